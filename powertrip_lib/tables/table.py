"""A table as people save it: CSV or xlsx, a title above the header, units in the header or in the cells."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress, islice
from pathlib import Path

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import listed
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import (
    CURRENCY_WORDS,
    MONEY,
    PLAIN,
    Factor,
    compact,
    currencies,
    decimal_mark,
    knows,
    number,
    split,
    words,
)
from powertrip_lib.tables.file_rows import HEADER_WITHIN, LIMIT_COLUMNS, Reading, readings, too_long
from powertrip_lib.tables.notes import note, report

LARGEST = 1e18
Names = Sequence[str]
"""The headers that one fact goes by, the usual one first."""

_UNIT = re.compile(r"%|percent|share|name|text|utc|k?m|mi|miles?|m?s|[km]?w|\w*bps|[^./]*/[^./]{1,6}", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class NoRowsError(InputError):
    """A table with nothing but its header."""


@dataclass(frozen=True)
class Column:
    """One column's cells as text, with the unit that its header names."""

    table: "Table"
    header: str
    unit: str
    cells: list[str]
    is_place: bool = False  # its header is the name of a site or a region

    def error(self, index: int, problem: str) -> InputError:
        """An error that names the file, the row and the column."""
        return InputError(f"{self.table.path}, row {self.table.lines[index]}, column {self.header}: {problem}.")

    def refuse(self, wrong: np.ndarray, remedy: str) -> None:
        """Raise the error of the first cell that is `wrong`, if any is."""
        if wrong.any():
            cell = self.cells[index := int(wrong.argmax())]
            raise self.error(
                index, f"{cell[:60]!r} cannot be used; {remedy}" if cell else f"the cell is empty; {remedy}"
            )

    def numbers(self, factor: Factor, optional: bool = False, signed: bool = False) -> np.ndarray:
        """The cells as numbers, each times the `factor` of its unit. `optional` cells are NaN if empty."""
        values = self._plain_numbers(factor)
        if values is None:
            known: dict[str, float] = {"": np.nan}
            factors: dict[str, float] = {}
            for index, cell in enumerate(self.cells):
                if cell not in known:
                    try:
                        known[cell] = self._number(cell, factor, factors)
                    except InputError as error:
                        raise self.error(index, str(error)) from None
            values = np.array([known[cell] for cell in self.cells])
        self.refuse(np.isnan(values) & (not optional), "give a number")
        self.refuse((values < 0) & (not signed), "give a number that is not negative")
        self.refuse(abs(values) > LARGEST, "it is too large")
        self.refuse((values != 0) & (abs(values) < 1 / LARGEST), "it is too small")
        return values

    def counts(self, most: int, optional: bool = False) -> np.ndarray:
        """Whole numbers from 1 up. `optional` cells are 0 if empty."""
        values = self.numbers(PLAIN, optional)
        self.refuse((values < 1) | (values > most) | (values % 1 > 0), f"give a whole number from 1 to {most:,}")
        return np.nan_to_num(values).astype(np.int64)

    def prices(self, factor: Factor, optional: bool = False, signed: bool = False) -> np.ndarray:
        """Amounts of money. All prices of a table must be in one currency, which becomes the table's."""
        table, stated = self.table, self.table.find(headers.CURRENCY)
        above = MONEY.findall(self.unit) + ([] if self.is_place else currencies(self.header))
        for index, cell in enumerate(self.cells):
            named = above + MONEY.findall(cell) + (stated.cells[index].split() if stated else [])
            for currency in (CURRENCY_WORDS.get(word.lower(), word.upper()) for word in named if cell):
                table.currency = table.currency or currency
                if currency != table.currency:
                    raise self.error(index, f"{currency} cannot be added to {table.currency}; use one currency")
        bare = [MONEY.sub("", cell).strip() or cell for cell in self.cells]
        return Column(table, self.header, self.unit, bare).numbers(factor, optional, signed)

    def among(self, *words: str) -> np.ndarray:
        """Whether each cell is one of some words in lower case."""
        return np.array([cell.lower() in words for cell in self.cells])

    def unit_at(self, index: int) -> str:
        """The unit of one cell."""
        return (split(self.cells[index]) or ("", ""))[1] or self.unit

    def _plain_numbers(self, factor: Factor) -> np.ndarray | None:
        """The whole column at once, if it holds nothing but bare numbers."""
        joined, mark = "\n".join(self.cells), self.table.decimal or ""
        if re.fullmatch(rf"[-+0-9eE\n{mark}]*", joined):
            with suppress(ValueError), np.errstate(over="ignore"):
                return np.array(joined.replace(",", ".").split("\n"), float) * factor(self.unit)
        return None

    def _number(self, cell: str, factor: Factor, factors: dict[str, float]) -> float:
        if (parts := split(cell)) is None:
            raise InputError(f"{cell[:60]!r} is not a number; write one, with nothing but its unit beside it")
        if (unit := parts[1] or self.unit) not in factors:
            factors[unit] = factor(unit)
        return number(parts[0], self.table.decimal) * factors[unit]


class Table:
    """The rows below the line that names a column out of each group in `needs`."""

    def __init__(self, path: Path, needs: Collection[Names], max_rows: int, hint: str = "") -> None:
        self.path, self._hint = path, hint
        self.currency: str | None = None
        reading, header_line, top = self._find_header(needs, max_rows)
        self.header = [_tidy(cell) for cell in top[header_line - 1]]
        below = enumerate(chain(top[header_line:], reading.rows), start=header_line + 1)
        body = ((line, tuple(row)) for line, row in below if _is_data(row) and row != top[header_line - 1])
        kept = list(islice(body, max_rows + 3))  # with room for a row of units and one of totals
        self._units = [""] * len(self.header)
        if kept and _is_units(kept[0][1]):
            self._units = [*map(compact, kept.pop(0)[1]), *self._units]
        if len(kept) > 1 and any(_TOTAL.fullmatch(cell.strip()) for cell in kept[-1][1][:2]):
            note(f"{path}, row {kept.pop()[0]} is left out as a row of totals.")
        if not kept:
            raise NoRowsError(f"{path} has no rows below its header. Add some.")
        if len(kept) > max_rows:
            raise too_long(path, max_rows)
        self.lines, self.rows = [line for line, _ in kept], [row for _, row in kept]
        width = max(at for at, text in enumerate(self.header, start=1) if text)
        for line, row in kept:
            if len(row) > width and "".join(row[width:]).strip():
                remedy = f"name that column, or quote any {reading.delimiter!r} inside a cell"
                raise InputError(f"{path}, row {line} has more cells than the header; {remedy}.")
        told = reading.decimal or decimal_mark(map(str.strip, islice(chain(*self.rows[:1000]), 50_000)))
        self.decimal = told or ("." if reading.delimiter == "," else None)
        self._used: dict[int, str] = {}
        self.zone = ""  # of its times, once they are read

    def find(self, names: Names, factor: Factor | None = None) -> Column | None:
        """The column headed by one of `names`, alone or with a unit if it has a `factor`; None if there is none."""
        rests = {at: found for at, text in enumerate(self.header) if (found := _rests(text, names))}
        units = {at: rest for at in rests for rest in rests[at] if not rest or (factor and knows(factor, rest))}
        if factor and not units:
            units = {at: unit for at, text in self.free() if (unit := _meant(text, names, factor))}
            if len(units) > 1:
                raise self.same_fact([self.header[at] for at in units])
        if factor and not units:  # a unit that we do not know is an error, not an extra column
            units = {at: rests[at][-1] for at in rests if _has_unit(self.header[at], rests[at][-1])}
        if len(units) > 1:  # the usual name comes first, so that `name` beside `site` is just an extra column
            named = {at: compact(self.header[at]).removesuffix(unit).lower() for at, unit in units.items()}
            first = next(start for name in names if (start := name.replace(" ", "")) in named.values())
            units = {at: unit for at, unit in units.items() if named[at] == first}
        if len(units) > 1:
            raise self.same_fact([self.header[at] for at in units])
        return self.take(*units.popitem(), factor) if units else None

    def column(self, names: Names, factor: Factor | None = None) -> Column:
        """`find` for a column that must be there. Failing that, the only header that starts with one of `names`."""
        if column := self.find(names, factor):
            return column
        alike = [(at, rests[-1]) for at, text in enumerate(self.header) if (rests := _rests(text, names))]
        alike = [(at, rest) for at, rest in alike if rest in _ends(self.header[at])]
        if not alike:
            raise self._lacks([names])
        if len(alike) > 1:
            several = listed([self.header[at] for at, _ in alike])
            remedy = f"Head the right one {names[0]!r}, with its unit if it has one"
            raise InputError(f"{self.path}: the columns {several} could each give {names[0]!r}. {remedy}.")
        return self.take(*alike[0], factor)

    def headed(self, names: Names, factor: Factor) -> list[tuple[int, str]]:
        """The number and unit of each column with one of `names` and a unit that `factor` knows."""
        rests = ((at, rest) for at, text in self.free() for rest in _rests(text, names))
        return [(at, rest) for at, rest in rests if rest and knows(factor, rest)]

    def free(self) -> list[tuple[int, str]]:
        """The number and header of each column that nobody has asked for."""
        return [(at, text) for at, text in enumerate(self.header) if text and at not in self._used]

    def unused(self) -> list[str]:
        """The headers that nobody has asked for."""
        return [text for _, text in self.free()]

    def leave_out(self, wrong: np.ndarray, why: str) -> None:
        """Drop some rows, and say so. Columns that were taken before still hold them."""
        if wrong.all():
            raise InputError(f"{self.path} has no row to use: all that are left are {why}. Add some others.")
        if wrong.any():
            first = self.lines[wrong.argmax()]
            note(f"{self.path}: left out {wrong.sum():,} of {len(wrong):,} rows, from row {first}: {why}.")
            self.lines, self.rows = list(compress(self.lines, ~wrong)), list(compress(self.rows, ~wrong))

    def report(self) -> None:
        """Say what was read. Every reader ends with this."""
        rows = f"{len(self.rows):,} row{'s' * (len(self.rows) > 1)}"
        used = [text for _, text in sorted(self._used.items())]
        report(self.path, [rows, f"times in {self.zone}" * bool(self.zone), *used], self.unused())

    def same_fact(self, both: Sequence[str]) -> InputError:
        """The error for columns of which only one can be used."""
        return InputError(f"{self.path}: the columns {' and '.join(both)} give the same fact; keep one.")

    def take(self, at: int, unit: str, factor: Factor | None) -> Column:
        """The column of this number, whose header gives this unit."""
        below = self._units[at]
        if factor and unit and below and knows(factor, unit) and knows(factor, below) and factor(unit) != factor(below):
            raise InputError(f"{self.path}, column {self.header[at]}: the row of units says {below}; keep one unit.")
        cells = [row[at] if at < len(row) else "" for row in self.rows]
        if len(f".{''.join(cells)}.".split()) > 1:
            cells = list(map(_tidy, cells))
        unit, header = unit or below, self.header[at]
        usual, publisher = headers.PUBLISHED_UNITS.get(compact(header).lower(), ("", ""))
        stated = unit or any((split(cell) or ("", ""))[1] for cell in cells[:20]) or self._has(headers.UNIT)
        if factor and usual and not stated:
            unit = usual
            note(f"{self.path}: {header} has no unit, so it is read in {usual}, as {publisher} writes it.")
        self._used[at] = header + f" in {unit}" * bool(factor and unit and knows(factor, unit))
        return Column(self, header, unit, cells)

    def _has(self, names: Names) -> bool:
        return any(text.lower() in names for text in self.header)

    def _find_header(self, needs: Collection[Names], max_rows: int) -> tuple[Reading, int, list[list[str]]]:
        """Of the first lines that name all that is needed, the one with the most cells: a title has fewer."""
        fewest, failure = list(needs), None
        for reading in readings(self.path, max_rows):
            try:
                top = list(islice(reading.rows, HEADER_WITHIN))
            except InputError as error:
                failure = failure or error
                continue
            missing = [
                [names for names in needs if not any(_may_head(cell, names) for cell in row[:LIMIT_COLUMNS])]
                for row in top
            ]
            if whole := [line for line, lacking in enumerate(missing, start=1) if not lacking]:
                return reading, max(whole, key=lambda line: sum(map(bool, top[line - 1]))), top
            fewest = min([fewest, *missing], key=len)
        raise failure or self._lacks(fewest)

    def _lacks(self, groups: Collection[Names]) -> InputError:
        wanted = " and ".join(repr(names[0]) for names in groups)
        return InputError(
            f"{self.path} has no column for {wanted}. Rename the column that holds it, or add one.{self._hint}"
        )


def _tidy(cell: str) -> str:
    return " ".join(cell.split())


def _rests(header: str, names: Names) -> list[str]:
    """What follows each of `names` that the header starts with, the longest rest first.

    >>> _rests("Spare power (kW)", ["spare", "spare power", "power"])
    ['powerkW', 'kW']
    """
    text = compact(header) if len(header) < 200 else ""
    starts = _starts(tuple(names))
    return [text[at:] for at in range(len(text) + 1) if text[:at].lower() in starts]


@lru_cache(maxsize=256)
def _starts(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name.replace(" ", "") for name in names)


def _ends(header: str) -> list[str]:
    """What is left of a header after each of its words, the longest first.

    >>> _ends("District (km)")
    ['Districtkm', 'km', '']
    """
    own = words(header[:200])
    return list(dict.fromkeys(compact(" ".join(own[at:])) for at in range(len(own) + 1)))


def _has_meaning(header: str, names: Names) -> bool:
    if names[0] not in headers.MEANINGS or (names in (headers.ELECTRICITY, headers.EGRESS) and not currencies(header)):
        return False
    (wanted, unwanted), own = headers.MEANINGS[names[0]], {word.lower() for word in words(header[:200])}
    return own.isdisjoint(unwanted.split()) and not own.isdisjoint(wanted.split())


def _meant(header: str, names: Names, factor: Factor) -> str:
    """The unit of a header that is none of `names`, but has a word of their meaning and a unit of their kind."""
    ends = _ends(header) if _has_meaning(header, names) else []
    return next((end for end in ends if end and knows(factor, end)), "")


def _may_head(header: str, names: Names) -> bool:
    return bool(_rests(header, names)) or _has_meaning(header, names)


def _has_unit(header: str, rest: str) -> bool:
    bracketed = re.search(r"[(\[](.*)[)\]]$", header)
    return ("/" in rest and rest in _ends(header)) or bool(bracketed and compact(bracketed[1]) == rest)


def _is_data(row: list[str]) -> bool:
    """Not an empty row, a comment or the fence of a pasted block."""
    text = "".join(row).strip()
    return bool(text) and not (text.startswith(("```", "# ")) and text == row[0].strip())


def _is_units(row: Sequence[str]) -> bool:
    """No number, and nothing but units; or some unit, under an empty first cell."""
    cells = [compact(cell) for cell in row]
    only_units = all(
        _UNIT.fullmatch(cell) or not cell or text.strip()[0] in "([" for cell, text in zip(cells, row, strict=True)
    )
    return not any(map(split, cells)) and (only_units or (not cells[0] and any(map(_UNIT.fullmatch, cells))))
