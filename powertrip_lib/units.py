"""Quantities as people write them ("1.5 GB", "10 Gbit/s", "1000 mi") to and from SI numbers."""

import math
import re
from dataclasses import dataclass

from powertrip_lib.errors import InputError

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
            if (value >= self.units[unit] or unit == self.shown[0]) and self.parse(text) == value:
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
    {"ms": 1e-3, "s": 1, "sec": 1, "seconds": 1, "min": 60, "minutes": 60, "h": 3600, "hours": 3600},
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
