"""Quantities as people write and read them ("1.5 GB", "10 Gbit/s", "44.8 min"), to and from SI numbers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from powertrip_lib.base.errors import InputError

LEAST, MOST = 1e-12, 1e18  # in SI, of a quantity that is not 0
MILE_M = 1609.344
J_PER_KWH = 3.6e6
_PREFIXES = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([a-zA-Z/]*)")


@dataclass(frozen=True)
class Measure:
    """One kind of quantity and its units."""

    example: str
    units: dict[str, float]
    shown: tuple[str, ...]  # the units that `format` chooses among, the SI one first
    least_bare: float  # a smaller number without a unit was surely not meant in SI

    def parse(self, given: object) -> float:
        """The quantity in SI.

        >>> SIZE.parse("1.5 GB"), RATE.parse("1 GB/s"), DURATION.parse("2 min")
        (1500000000.0, 8000000000.0, 120.0)
        """
        match = _QUANTITY.fullmatch(str(given).strip())
        if match is None:
            raise InputError(f"{given!r} is not a quantity; write it like {self.example!r}")
        number, unit = float(match[1]), match[2]
        if not unit and 0 < number < self.least_bare:
            raise InputError(f"{given!r} has no unit; write it like {self.example!r}")
        value = number * self.factor(unit) if unit else number
        if not 0 <= value < math.inf:
            raise InputError(f"{given!r} must be finite and not negative")
        if value and not LEAST <= value <= MOST:
            raise InputError(f"{given!r} is outside the limits, {LEAST:g} to {MOST:g} {self.shown[0]}")
        return value

    def factor(self, unit: str) -> float:
        """How many SI units one `unit` is. Letter case matters only where it tells bits from bytes."""
        for spelling in (unit, unit.lower()):
            if spelling in self.units:
                if math.isnan(self.units[spelling]):
                    raise InputError(f"{unit!r} could be bits or bytes; write it like {self.example!r}")
                return self.units[spelling]
        raise InputError(f"{unit!r} is not one of the units {', '.join(self.shown)}")

    def format(self, value: float) -> str:
        """Text that `parse` turns back into exactly `value`.

        >>> SIZE.format(1.5e9)
        '1.5 GB'
        """
        for unit in reversed(self.shown):
            text = f"{value / self.units[unit]:.6g} {unit}"
            if (value >= self.units[unit] or unit == self.shown[0]) and float(text.split()[0]) * self.units[
                unit
            ] == value:
                return text
        return f"{float(value)!r} {self.shown[0]}"


def _prefixed(suffixes: str, scale: float, lower: bool = True) -> dict[str, float]:
    units = {p + s: factor * scale for p, factor in _PREFIXES.items() for s in suffixes.split()}
    return units | {(u.lower() if lower else u[0].upper() + u[1:]): v for u, v in units.items()}


SIZE = Measure(
    "1.5 GB",
    _prefixed("B byte bytes", 1)
    | _prefixed("bit bits", 1 / 8)
    | {f"{p}ib": 1024.0 ** (i + 1) for i, p in enumerate("kmgt")}
    | dict.fromkeys(("Kb", "Mb", "Gb", "Tb"), math.nan),
    ("B", "kB", "MB", "GB", "TB"),
    least_bare=1e4,
)
RATE = Measure(
    "10 Gbit/s",
    _prefixed("bit/s bits/s b/s bps", 1) | _prefixed("B/s Bps", 8, lower=False),
    ("bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"),
    least_bare=1e4,
)
DURATION = Measure(
    "8 s",
    {"ms": 1e-3, "s": 1, "sec": 1, "seconds": 1, "min": 60, "minutes": 60, "h": 3600, "hours": 3600}
    | {"d": 86_400, "day": 86_400, "days": 86_400, "weeks": 7 * 86_400, "w": 7 * 86_400}
    | dict.fromkeys(("y", "year", "years"), 365 * 86_400),
    ("s",),
    least_bare=0,
)
DISTANCE = Measure(
    "1000 mi",
    {"m": 1, "km": 1e3, "mi": MILE_M, "mile": MILE_M, "miles": MILE_M},
    ("m", "km", "mi"),
    least_bare=math.inf,
)
POWER = Measure(
    "10 kW",
    _prefixed("W watt watts", 1),
    ("W", "kW", "MW", "GW"),
    least_bare=0,
)


_DURATIONS = ((2 * 86_400, 86_400, "days"), (2 * 3600, 3600, "h"), (180, 60, "min"), (0, 1, "s"))


def figure(value: float) -> str:
    """Three significant digits, and no exponent on a large number.

    >>> figure(1234567.8), figure(0.012345), figure(float("nan"))
    ('1,230,000', '0.0123', '')
    """
    if math.isnan(value):
        return ""
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    """Seconds in the unit that suits them.

    >>> duration(112), duration(2688)
    ('112 s', '44.8 min')
    """
    if math.isnan(seconds):
        return ""
    size, unit = duration_unit(seconds)
    return f"{figure(seconds / size)} {unit}"


def duration_unit(seconds: float) -> tuple[int, str]:
    """The unit that suits some seconds, and its length."""
    return next((size, unit) for least, size, unit in _DURATIONS if abs(seconds) >= least)


def energy_unit(joules: float) -> tuple[float, str]:
    """The unit that suits some joules, and its size.

    >>> energy_unit(250), energy_unit(7.2e6)
    ((1, 'J'), (3600000.0, 'kWh'))
    """
    return (J_PER_KWH, "kWh") if joules >= J_PER_KWH / 100 else (1, "J")


def amount(value: float) -> str:
    """Parameters or tokens.

    >>> amount(7e9), amount(2.5e8)
    ('7B', '250M')
    """
    size, suffix = next((pair for pair in ((1e12, "T"), (1e9, "B"), (1e6, "M")) if value >= pair[0]), (1, ""))
    return figure(value / size) + suffix


def listed(names: Sequence[str] | None, most: int = 6) -> str:
    """Some names, and how many more.

    >>> listed(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    if names is None:
        return "too many to list"
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
