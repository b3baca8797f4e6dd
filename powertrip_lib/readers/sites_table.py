"""A user's table of sites: name, power, distance and bandwidth."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from powertrip_lib.errors import InputError
from powertrip_lib.readers.table import Column, Table
from powertrip_lib.scenario import MAX_SITES
from powertrip_lib.units import DISTANCE, RATE, Measure
from powertrip_lib.world.sites import Sites

SITE, POWER, DISTANCE_, BANDWIDTH = ("site", "site name", "name"), ("power",), ("distance",), ("bandwidth",)


def read_sites(path: Path) -> tuple[Sites, np.ndarray]:
    """The sites of a table, and each one's power as a share."""
    table = Table(path, (SITE, POWER, DISTANCE_, BANDWIDTH), MAX_SITES)
    power, bandwidth = table.column(POWER), table.column(BANDWIDTH)
    shares, bandwidth_bps = power.numbers(_share), bandwidth.numbers(_factor(RATE))
    if (shares > 1).any():
        raise power.error(int(np.argmax(shares > 1)), "power is a share from 0 to 1, or a percentage with %")
    if not bandwidth_bps.all():
        raise bandwidth.error(int(bandwidth_bps.argmin()), "a site needs some bandwidth")
    distance_m = table.column(DISTANCE_).numbers(_factor(DISTANCE))
    return Sites(_names(table.column(SITE)), distance_m, bandwidth_bps), shares


def _names(column: Column) -> tuple[str, ...]:
    first_row: dict[str, int] = {}
    for index, name in enumerate(column.cells):
        if not name:
            raise column.error(index, "the site has no name")
        if name in first_row:
            raise column.error(index, f"{name!r} is already in row {first_row[name]}; list a site once")
        first_row[name] = column.table.lines[index]
    return tuple(first_row)


def _share(unit: str) -> float:
    factors = {"": 1, "share": 1, "%": 0.01, "percent": 0.01, "pct": 0.01}
    if unit.lower() not in factors:
        raise InputError(f"power is a share from 0 to 1 or a percentage, not {unit!r}")
    return factors[unit.lower()]


def _factor(measure: Measure) -> Callable[[str], float]:
    def factor(unit: str) -> float:
        if not unit:
            raise InputError(f"there is no unit; put one in the header or the cell, like {measure.example!r}")
        return measure.factor(unit)

    return factor
