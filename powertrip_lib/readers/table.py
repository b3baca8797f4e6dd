"""A delimited table as people save it: any delimiter, a title above the header, units anywhere."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from powertrip_lib.errors import InputError
from powertrip_lib.readers.text import read_text

LIMIT_BYTES = 50_000_000
HEADER_WITHIN = 30
_CELL = re.compile(r"([-+]?[\d.,' ]*\d[.]?(?:[eE][-+]?\d+)?)\s*([^\d\s.,]*)")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Column:
    """One column's cells as text, with the unit that its header names."""

    table: "Table"
    header: str
    unit: str
    cells: list[str]

    def error(self, index: int, problem: str) -> InputError:
        """An error that names the file, the row and the column."""
        return InputError(f"{self.table.path}, row {self.table.lines[index]}, column {self.header}: {problem}.")

    def numbers(self, factor: Callable[[str], float]) -> np.ndarray:
        """The cells as numbers that are not negative, each times the `factor` of its unit."""
        values = np.empty(len(self.cells))
        for index, cell in enumerate(self.cells):
            match = _CELL.fullmatch(cell)
            try:
                if match is None:
                    raise InputError(f"{cell!r} is not a number" if cell else "the cell is empty")
                values[index] = self.table.number(match[1]) * factor(match[2] or self.unit)
                if not 0 <= values[index] < math.inf:
                    raise InputError(f"{cell!r} must be finite and not negative")
            except InputError as error:
                raise self.error(index, str(error)) from None
        return values


class Table:
    """The rows below the first line that names a column out of each group in `needs`."""

    def __init__(self, path: Path, needs: Collection[Collection[str]], max_rows: int) -> None:
        self.path = path
        text = read_text(path, LIMIT_BYTES)
        try:
            delimiter, header_line, self.header = self._find_header(text, needs)
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ((reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader)
            body = ((n, row) for n, row in rows if n > header_line and any(row) and row != self.header)
            kept = list(islice(body, max_rows + 1))
        except csv.Error as error:
            raise InputError(f"{path} is not a table: {error}.") from None
        if not 0 < len(kept) <= max_rows:
            raise InputError(f"{path} should have from 1 to {max_rows:,} rows below its header.")
        self.lines, self.rows = [line for line, _ in kept], [row for _, row in kept]
        for line, row in kept:
            if any(row[len(self.header) :]):
                raise InputError(f"{path}, row {line} has more cells than the header; quote any {delimiter!r}.")
        self._decimal = self._decimal_mark(delimiter)

    def column(self, names: Collection[str]) -> Column:
        """The one column whose header is one of `names`, with or without a unit."""
        found = [(i, unit) for i, text in enumerate(self.header) if (unit := _unit(text, names)) is not None]
        if len(found) > 1:
            found = [(i, unit) for i, unit in found if not unit or _UNIT.fullmatch(unit)] or found
        if len(found) > 1:
            both = " and ".join(self.header[i] for i, _ in found)
            raise InputError(f"{self.path}: the columns {both} give the same fact; keep one.")
        at, unit = found[0]
        return Column(self, self.header[at], unit, [row[at] if at < len(row) else "" for row in self.rows])

    def number(self, text: str) -> float:
        """A number with this file's decimal mark and any thousands separators."""
        plain = text.replace(" ", "").replace("'", "")
        if self._decimal is None and _AMBIGUOUS.fullmatch(plain):
            raise InputError(f"{text!r} could have a decimal mark or a thousands mark; write it without")
        decimal = self._decimal or "."
        thousands = "," if decimal == "." else "."
        if thousands in plain and not re.fullmatch(
            rf"[-+]?[1-9]\d{{0,2}}(\{thousands}\d{{3}})+(\{decimal}\d*)?", plain
        ):
            raise InputError(f"{text!r} does not fit this file, whose decimal mark is {decimal!r}")
        try:
            return float(plain.replace(thousands, "").replace(decimal, "."))
        except ValueError:
            raise InputError(f"{text!r} is not a number") from None

    def _find_header(self, text: str, needs: Collection[Collection[str]]) -> tuple[str, int, list[str]]:
        fewest = list(needs)
        for number, line in enumerate(islice(io.StringIO(text), HEADER_WITHIN), start=1):
            for delimiter in ",;\t|":
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                header = [" ".join(cell.split()) for cell in cells]
                missing = [names for names in needs if all(_unit(cell, names) is None for cell in header)]
                if not missing:
                    return delimiter, number, header
                fewest = min(fewest, missing, key=len)
        wanted = " and ".join(repr(next(iter(names))) for names in fewest)
        raise InputError(f"{self.path} has no column for {wanted}. Add it to the header row.")

    def _decimal_mark(self, delimiter: str) -> str | None:
        """What the numbers that can be read in one way only say; None if nothing tells."""
        votes = {".": 0, ",": 0}
        for row in self.rows[:1000]:
            for match in filter(None, map(_CELL.fullmatch, row)):
                marks = re.findall("[.,]", match[1])
                if marks and marks.count(marks[-1]) == 1 and not _AMBIGUOUS.fullmatch(match[1]):
                    votes[marks[-1]] += 1
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        return "." if delimiter == "," else None


_UNIT = re.compile(r"%|percent|pct|share|k?m|mi|miles?|[kmgt]?(bps|b/s|bits?/s)", re.IGNORECASE)


def _unit(header: str, names: Collection[str]) -> str | None:
    """The unit in a header such as "Distance (km)" or "distance_km"; None if it is another column's."""
    words = re.sub(r"[\s_()\[\],-]+", " ", header.replace("%", " %")).strip()
    for name in sorted(names, key=len, reverse=True):
        if match := re.fullmatch(rf"{name}(?: (?:in )?(\S+))?", words, re.IGNORECASE):
            return match[1] or ""
    return None
