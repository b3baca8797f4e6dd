"""Which column of an nvidia-smi log holds what: by its header where that tells, else by its cells.

- Power is `power.draw`, else its `.average` or `.instant`, or a user's own header. Without one it is the cells in W,
  else those with two decimals. Whole watts beside them are limits.
- A GPU is named by `index`, `uuid`, `pci.bus_id`, `serial` or `gpu`, with `hostname`, `rack` or `meter` if there is
  one. Without those it is a UUID, a bus id, or small numbers that take turns; else rows that come in equal bursts.
- Time is `timestamp` or a user's own header; else dates, times of day or Unix times.
- The limit is `enforced.power.limit`, else `power.limit`.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.tables.notes import note

MOST_INDEX = 64  # GPUs in one machine
_UNIT = r"(?:in)?(?:[mk]?w|(?:milli|kilo)?watts?)?"
_DRAW = re.compile(
    r"(?:dcgmfidev(?:board)?|avg|average|mean|current)?(?:gpu(?P<before>\d*))?"
    r"(?:socket|graphics|gfx|package|board|card|chip|device){0,3}(?:power|pwr|watts?|wattage|draw)"
    rf"(?:draw|usage|used?|consumption|consumed|reading)?(?P<kind>average|avg|instant)?{_UNIT}(?:gpu)?(?P<after>\d*){_UNIT}"
)
_BY_GPU = re.compile(rf"gpu(\d+){_UNIT}")
_IN_WATTS = re.compile(r"(?i)[\W_]([mk]?w|watts?)\W*$")
_TOTAL = re.compile("total|sum")
_LIMIT = re.compile(rf"(?:enforced)?(?:gpu|socket)?(?:power|pwr)(?:limit|cap){_UNIT}")
_NOT_DRAW = re.compile("lim|max|min|cap|tdp|module|smoothing|cpu|ram|mem|total|^sum|spare|^other$")
_TIME = re.compile(
    r"(?:unix|epoch|elapsed|wall|local)?(?:timestamp|datetime|date|time|ts|t|elapsed|unix|seconds)"
    r"(?:in)?(?:utc|local|[mun]?s|sec|seconds|min|minutes|h|hours)?"
)
_GPU = re.compile(
    r"(?:gpu|device)?(?:index|idx|uuid)|(?:gpu|device)(?:id|no|num|number)|(?:pci|gpu)?busid|(?:gpu)?serial|entity"
)
_MAYBE_GPU = re.compile("gpu|device|id|card")
_HOST = re.compile("(?:host|node|server|machine|meter|rack|pdu|sensor)(?:name|id)?")
_DATE = r"20\d\d[01]\d[0-3]\d|\d{4}[/-]\d\d?[/-]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AP]M)?"
_STAMP = rf"(?:{_DATE})[ T_]+\d\d?:\d\d.*|\w{{3}} .*\d:\d\d:\d\d.*"
_CARD = r"(?:GPU|MIG)-[0-9a-fA-F-]{8,}|[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d"


@dataclass(frozen=True)
class Layout:
    """Column numbers. `draw` has one under "", or one under each GPU's name if the GPUs stand side by side."""

    draw: dict[str, int]
    limit: int | None
    time: list[int]  # none, one, or a date and a time of day
    gpu: int | None
    host: int | None
    meter: bool  # it is said to be watts, and not a GPU's, so it may be a whole server's


def facts_named(header: Sequence[str]) -> int:
    """How many cells of a line are headers that we know."""
    known = (_DRAW, _LIMIT, _TIME, _GPU, _MAYBE_GPU, _HOST, _BY_GPU)
    return sum(any(pattern.fullmatch(name) for pattern in known) for name in map(_plain, header))


def find_layout(header: list[str], cells: pd.DataFrame, source: str) -> Layout | None:
    """The columns of one section; None if none holds power."""
    columns = _Columns(header, cells)
    time = columns.time()
    draw, limit = columns.draw(source, dated=bool(time))
    if not draw:
        return None
    gpu = columns.gpu(taken={*time, *draw.values()}, guess="" in draw)
    return Layout(draw, limit, time, gpu, columns.host(), gpu is None and all(map(columns.is_meter, draw.values())))


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header[:100].lower())


class _Columns:
    def __init__(self, header: list[str], cells: pd.DataFrame) -> None:
        self.header, self.cells = header or [""] * cells.shape[1], cells
        self.names = [_plain(text) for text in self.header]
        some = cells.iloc[np.unique(np.random.default_rng(0).integers(len(cells), size=300))]
        stripped = ([cell.strip()[:100] for cell in some[at]] for at in cells)
        self.samples = [[cell for cell in one if re.search(r"\d", cell)] for one in stripped]

    def named(self, pattern: re.Pattern[str]) -> list[int]:
        return [at for at, name in enumerate(self.names) if pattern.fullmatch(name)]

    def holding(self, pattern: str, share: float = 0.5) -> list[int]:
        """The columns in which most cells with a digit are like `pattern`."""
        like = re.compile(pattern).fullmatch
        return [
            at for at, cells in enumerate(self.samples) if sum(bool(like(cell)) for cell in cells) > share * len(cells)
        ]

    def time(self) -> list[int]:
        clocks = self.holding(_CLOCK)
        if stamps := self.holding(_STAMP):
            return stamps[:1]
        if clocks:
            return [*self.holding(_DATE)[:1], clocks[0]]
        unix = [at for at in self.holding(r"[12]\d{9}(?:\d{3})*(?:[.,]\d+)?") if at == 0]
        return (self.named(_TIME) or unix)[:1]

    def draw(self, source: str, dated: bool) -> tuple[dict[str, int], int | None]:
        in_watts = self.holding(r".*\d\s*[mk]?W")
        numbers = {*in_watts, *self.holding(r"[-+]?\d[\d.,' ]*(?:[eE][-+]?\d+)?")}
        limits = sorted(numbers.intersection(self.named(_LIMIT)), key=lambda at: "enforced" not in self.names[at])
        limit = next(iter(limits), None)
        named = {at: match for at, name in enumerate(self.names) if (match := _DRAW.fullmatch(name))}
        free = [at for at in sorted(numbers) if not _NOT_DRAW.search(self.names[at])]
        if set(in_watts).intersection(free):  # the cells' units overrule a header that was typed in another order
            named = {at: match for at, match in named.items() if at in in_watts}
        likely = [at for at in free if at in in_watts or _IN_WATTS.search(self.header[at])]
        if usable := sorted(numbers.intersection(named)):
            draw = self._by_name({at: named[at] for at in usable}, source)
            self._warn_of([at for at in likely if at not in named and self.header[at]], draw, source)
            return draw, limit
        if blank := [at for at in named if not self.samples[at]]:
            return {"": blank[0]}, limit
        if each := [at for at in self.named(_BY_GPU) if at in numbers]:
            if not set(each) <= set(likely):
                note(f"{source}: took the columns {self._listed(each)} for each GPU's power in W.")
            return self._distinct_names([(re.sub(r"\D", "", self.names[at]), at) for at in each], source), limit

        found = likely
        if not found and (dated or not any(self.header)):  # nvidia-smi gives power, and little else, two decimals
            fixed = self.holding(r"\d+[.,]\d\d")
            found = [at for at in free if at in fixed and "." not in self.header[at]]
        if not found:
            return {}, None
        if len(said := [at for at in found if _IN_WATTS.search(self.header[at])]) > 1:
            return self._meters(said, numbers, source), limit
        caps = [at for at in found if at not in said and (self._values(at) % 1 == 0).all()]  # limits are whole watts
        found = [at for at in found if at not in caps] or found
        means = [self._values(at).mean() for at in found]
        if len(found) > 1 and (np.ptp(means) > 0.1 * means[0] or any(self.header)):
            raise self._ask(found, source)
        if found[0] not in likely:
            note(f"{source}: took column {found[0] + 1} for power in W. If that is wrong, give --columns.")
        self._warn_of(found[1:], {"": found[0]}, source)
        return {"": found[0]}, limit

    def is_meter(self, at: int) -> bool:
        in_watts = re.search(r"(?i)(?:\b|_)([mk]?w|\w*watts?)\W*$", self.header[at]) or at in self.holding(r".*W")
        return bool(in_watts) and not re.search("gpu|draw|pwr|dcgm", self.names[at])

    def _by_name(self, named: dict[int, re.Match[str]], source: str) -> dict[str, int]:
        """Of one GPU's columns, the plain one comes before its average or instant, and one that says GPU first."""
        ranked: dict[str, list[tuple[tuple[str, bool], int]]] = defaultdict(list)
        for at, match in named.items():
            ranked[match["before"] or match["after"]].append(((match["kind"] or "", "gpu" not in self.names[at]), at))
        best = [(name, at) for name, own in ranked.items() for rank, at in own if rank == min(own)[0]]
        draw = self._distinct_names([pair for pair in best if pair[0]] or best, source)
        self._warn_of([at for at in named if at not in draw.values() and not named[at]["kind"]], draw, source)
        return draw

    def _meters(self, found: list[int], numbers: set[int], source: str) -> dict[str, int]:
        """Columns of watts add up if their names differ by a number or a letter, or if a total says so."""
        names = [_IN_WATTS.sub("", self.header[at]).strip(" _") for at in found]
        together = sum(self._values(at).mean() for at in found)
        totals = [self._values(at).mean() for at in numbers if _TOTAL.search(self.names[at])]
        stems = {re.sub(r"\d+|(?<![a-z])[a-z](?![a-z])", "", name.lower()) for name in names}
        if len(stems) > 1 and not np.isclose(totals, together, rtol=0.01).any():
            raise self._ask(found, source)
        note(f"{source}: took the columns {self._listed(found)} for a meter each, which add up.")
        return self._distinct_names(list(zip(names, found, strict=True)), source)

    def _distinct_names(self, pairs: list[tuple[str, int]], source: str) -> dict[str, int]:
        if len(dict(pairs)) < len(pairs):
            raise self._ask([at for _, at in pairs], source)
        return dict(pairs)

    def _ask(self, found: list[int], source: str) -> InputError:
        return InputError(
            f"{source}: columns {self._listed(found)} could each be the power drawn. Name every column with --columns: "
            "the one to use as `watts`, or those to add up as `power_1_w,power_2_w`, and any to leave out as `other`."
        )

    def _warn_of(self, others: list[int], draw: dict[str, int], source: str) -> None:
        if others:
            used = self._listed(list(draw.values()))
            remedy = "If they add up, name them `power_1_w,power_2_w` with --columns"
            note(f"{source}: read the power in column {used}, and left out {self._listed(others)}. {remedy}.")

    def _listed(self, some: list[int]) -> str:
        return " and ".join(f"{at + 1}" + f" ({self.header[at][:40]})" * bool(self.header[at]) for at in some[:8])

    def host(self) -> int | None:
        return next((at for at in self.named(_HOST) if self._distinct(at)), None)

    def gpu(self, taken: set[int], guess: bool) -> int | None:
        """Of the columns that could tell GPUs apart, the one that tells most apart; an index before a UUID."""
        whole, rows = self.holding(r"\d+(?:\.0)?"), len(self.cells)
        with_unit = self.holding(r"[\d.,]+\s*(?:%|MiB|MHz|W|C)")
        free = [at for at in self.cells if at not in taken and at not in with_unit and self.samples[at]]
        sure = [at for at in free if at in self.named(_GPU) and self._distinct(at) < max(rows, MOST_INDEX)]
        sure += [at for at in self.holding(_CARD) if at in free]
        maybe = [at for at in free if at in self.named(_MAYBE_GPU)]
        if found := sure or [at for at in maybe if at not in whole or self._is_index(at, named=True)]:
            return max(found, key=lambda at: (self._distinct(at), -len(self.samples[at][0])))
        unnamed = [
            at for at in whole if at in free and not re.search("[.%]|util|temp|mem|fan", self.header[at].lower())
        ]
        return next((at for at in unnamed if guess and self._is_index(at, named=False)), None)

    def _distinct(self, at: int) -> int:
        """How many different names a column has. What nvidia-smi puts in brackets is none."""
        return len({cell.strip() for cell in self.cells[at].unique() if cell[:1] not in ("", "[")})

    def _values(self, at: int) -> pd.Series:
        digits = [re.sub(r"[^\d.]", "", cell.replace(",", ".")) for cell in self.samples[at]]
        return pd.to_numeric(pd.Series(digits), errors="coerce")

    def _is_index(self, at: int, named: bool) -> bool:
        """Small numbers that rise and start again; or, under a header such as `gpu`, that come equally often."""
        values = pd.to_numeric(self.cells[at], errors="coerce").dropna().to_numpy()
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) < 2 or distinct[-1] >= MOST_INDEX:
            return named and len(distinct) == 1 and bool(distinct[0] < 8)
        steps = np.diff(np.searchsorted(distinct, values))
        in_turn = np.mean(steps % len(distinct) == 1) >= (1 if len(values) < 10 else 0.7)
        if in_turn and (counts.max() > 2 or distinct[-1] == len(distinct) - 1):
            return True
        return named and bool(counts.min() >= 0.5 * counts.max())
