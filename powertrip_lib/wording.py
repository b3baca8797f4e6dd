"""Numbers and lists as people read them."""

import math
from collections.abc import Sequence

from powertrip_lib.units import J_PER_KWH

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
