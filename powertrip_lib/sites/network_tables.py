"""Measured links between cloud regions: a folder of tables with a row for each directed pair, or square.

Of Skyplane's own file of throughputs, the received rate of the premium tier's successful rows is taken.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import RATE
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import (
    DEGREES,
    PRICE_PER_GB,
    SECONDS,
    Factor,
    angle,
    compact,
    knows,
    split,
    units_of,
)
from powertrip_lib.tables.series import side_by_side
from powertrip_lib.tables.table import Column, Names, NoRowsError, Table

MAX_REGIONS = 1000
MAX_PAIRS = 250_000
_WORDED = re.compile(r"(?i)[NSW°º]|E(?![-+]?\d)|^E")
_SHAPES = " Give rows of src_region, dst_region and a value; or a row and a column for each region."
_KINDS = (".csv", ".tsv", ".xlsx", ".csv.gz")


@dataclass(frozen=True)
class Network:
    """Square tables, from a row's region to a column's, in lower case. NaN is a pair that was not measured."""

    folder: Path
    bandwidth_bps: pd.DataFrame
    round_trip_s: pd.DataFrame
    egress_usd_per_gb: pd.DataFrame
    places: pd.DataFrame  # latitude and longitude of each region
    currency: str = "USD"  # of the egress prices

    @property
    def regions(self) -> list[str]:
        """Those that any table names."""
        matrices = self.bandwidth_bps, self.round_trip_s, self.egress_usd_per_gb
        return sorted({*self.places.index, *(name for one in matrices for axis in one.axes for name in axis)})


def read_network(folder: Path, regions: Collection[str] = ()) -> Network:
    """Those of `throughput.csv`, `rtt.csv`, `egress_price.csv` and `regions.csv` that the folder has.

    A table with a column for each region is known by `regions` among its headers.
    """
    bandwidth_bps, _ = _matrix(_file(folder, "throughput"), headers.THROUGHPUT, units_of(RATE), regions)
    round_trip_s, _ = _matrix(_file(folder, "rtt", "latency"), headers.ROUND_TRIP, SECONDS, regions)
    round_trip_s = round_trip_s.combine_first(round_trip_s.T)  # a round trip is the same from either end
    egress, currency = _matrix(_file(folder, "egress_price"), headers.EGRESS, PRICE_PER_GB, regions)
    bandwidth_bps = bandwidth_bps.where(bandwidth_bps > 0)
    network = Network(folder, bandwidth_bps, round_trip_s, egress, _places(folder), currency or "USD")
    if not network.regions:
        wanted = "a folder with rows in throughput.csv, rtt.csv or regions.csv"
        raise InputError(f"network: {folder} should be {wanted}; see docs/sites-table.md.")
    return network


def degrees(column: Column, limit: float, optional: bool = False) -> np.ndarray:
    """A column of latitudes or longitudes: signed numbers, or like 53.3 N or 6°15'W."""
    sides = "NS" if limit == 90 else "EW"
    remedy = f"give degrees from -{limit} to {limit}, or without a sign and with {' or '.join(sides)}"
    worded = np.array([bool(_WORDED.search(cell)) for cell in column.cells])
    plain = replace(column, cells=["0" if own else cell for cell, own in zip(column.cells, worded, strict=True)])
    values = plain.numbers(DEGREES, optional, signed=True)
    values[worded] = [angle(cell, sides) for cell in compress(column.cells, worded)]
    column.refuse((worded & np.isnan(values)) | (abs(values) > limit), remedy)
    return values


def _file(folder: Path, *stems: str) -> Path | None:
    """The file of this name in any letter case, as Windows and macOS would find it."""
    found = {path.name.lower(): path for path in sorted(folder.glob("*"))}
    return next((found[stem + kind] for stem in stems for kind in _KINDS if stem + kind in found), None)


def _matrix(
    path: Path | None, names: Names, factor: Factor, regions: Collection[str]
) -> tuple[pd.DataFrame, str | None]:
    """A square table, and its currency if it has one."""
    if not path:
        return pd.DataFrame(dtype=float), None
    try:
        table = _open(path, names, [compact(name).lower() for name in regions])
    except NoRowsError:
        return pd.DataFrame(dtype=float), None
    read = Column.prices if factor is PRICE_PER_GB else Column.numbers
    matrix = (_by_pair if table.find(headers.TO) else _by_column)(table, names, factor, read)
    table.report()
    return matrix, table.currency


def _open(path: Path, names: Names, regions: list[str]) -> Table:
    """By its headers for pairs, or else by a line that names two of the regions."""
    try:
        return Table(path, (headers.FROM, headers.TO, names), MAX_PAIRS, _SHAPES)
    except NoRowsError:
        raise
    except InputError:
        with suppress(InputError):
            square = Table(path, (regions[::2], regions[1::2] or regions), MAX_REGIONS) if regions else None
            if square and not any(map(split, square.header)):
                return square
        raise


def _by_pair(table: Table, names: Names, factor: Factor, read: Callable[..., np.ndarray]) -> pd.DataFrame:
    if success := table.find(headers.SUCCESS):
        table.leave_out(success.among("false", "0", "no"), "measurements that failed")
    for name in headers.TIERS:
        if (tier := table.find([name])) and tier.among("premium").any():
            table.leave_out(~tier.among("premium"), "links of another tier than the premium one, which is the default")
    source = table.column(headers.FROM)
    pairs = pd.DataFrame({"from": _lower(source), "to": _lower(table.column(headers.TO))})
    source.refuse(pairs.duplicated().to_numpy(), "this pair of regions is listed twice; keep one row")
    if pairs.nunique().max() > MAX_REGIONS:
        raise InputError(f"{table.path} is over the limit of {MAX_REGIONS:,} regions. Leave some out.")
    values = read(table.column(names, factor), factor, optional=True)
    if suspect := table.find(headers.SUSPECT):
        values[suspect.among("true", "1", "yes")] = np.nan
    return pairs.assign(value=values).pivot(index="from", columns="to", values="value")


def _by_column(table: Table, names: Names, factor: Factor, read: Callable[..., np.ndarray]) -> pd.DataFrame:
    """From the first column's regions to the header's. The unit may stand in the corner, as in `rtt (ms)`."""
    source = table.take(0, "", None)
    source.refuse(pd.Index(_lower(source)).duplicated(), "list a region once")
    corner = compact(source.header)
    unit = next((corner[at:] for at in range(len(corner)) if knows(factor, corner[at:])), "")
    columns = side_by_side(
        table, names, factor, {*_lower(source), *(text.lower() for text in table.unused() if "(" not in text)}
    )
    values = {name: read(replace(one, unit=one.unit or unit), factor, optional=True) for name, one in columns.items()}
    return pd.DataFrame(values, _lower(source))


def _places(folder: Path) -> pd.DataFrame:
    if not (path := _file(folder, "regions")):
        return pd.DataFrame(columns=["latitude", "longitude"], dtype=float)
    table = Table(path, (headers.REGION, headers.LATITUDE, headers.LONGITUDE), MAX_REGIONS)
    latitude, longitude = (
        degrees(table.column(headers.LATITUDE, DEGREES), 90),
        degrees(table.column(headers.LONGITUDE, DEGREES), 180),
    )
    region = table.column(headers.REGION)
    places = pd.DataFrame({"latitude": latitude, "longitude": longitude}, index=_lower(region))
    region.refuse(places.index.duplicated(), "list a region once")
    table.report()
    return places


def _lower(column: Column) -> list[str]:
    column.refuse(column.among(""), "name a region")
    return [cell.lower() for cell in column.cells]
