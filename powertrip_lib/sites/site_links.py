"""The links that a sites table gives: to one aggregator, or by place, and so to an aggregator anywhere."""

import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from powertrip_lib.base.downloads import find
from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import DISTANCE, RATE
from powertrip_lib.core.world.sites import Sites
from powertrip_lib.sites.network_tables import MAX_REGIONS, Network, degrees, read_network
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import DEGREES, PRICE_PER_GB, SECONDS, Factor, angle, units_of
from powertrip_lib.tables.notes import note
from powertrip_lib.tables.table import Column, Names, Table

EARTH_RADIUS_M = 6_371_000
NEEDS = (
    (*headers.DISTANCE, *headers.ROUND_TRIP, *headers.LATITUDE, *headers.REGION),
    (*headers.BANDWIDTH, *headers.REGION),
)


def great_circle_m(latitude: ArrayLike, longitude: ArrayLike, to_latitude: float, to_longitude: float) -> np.ndarray:
    """Distance over the globe, from degrees.

    >>> round(float(great_circle_m(0, 0, 90, 0)) / 1000)
    10008
    """
    here, there, apart = np.radians(latitude), np.radians(to_latitude), np.radians(np.subtract(longitude, to_longitude))
    haversine = np.sin((here - there) / 2) ** 2 + np.cos(here) * np.cos(there) * np.sin(apart / 2) ** 2
    return 2 * EARTH_RADIUS_M * np.arcsin(np.sqrt(np.minimum(haversine, 1)))


class Geography:
    """What a table says of links. A site's own cells come first, then its region's, then its coordinates."""

    def __init__(self, table: Table, site: Column, network: Path | None, speed_m_per_s: float) -> None:
        self._table, self._site, self._speed = table, site, speed_m_per_s
        self._read: dict[str, Column] = {}
        round_trip_s = self._numbers(headers.ROUND_TRIP, SECONDS)
        self._distance_m = _filled(
            round_trip_s / 2 * speed_m_per_s, self._numbers(headers.DISTANCE, units_of(DISTANCE))
        )
        self._bandwidth_bps = self._numbers(headers.BANDWIDTH, units_of(RATE))
        if column := self._read.get("bandwidth"):
            column.refuse(self._bandwidth_bps == 0, "a site needs some bandwidth; or remove its row")
        self._egress = np.full(len(site.cells), np.nan)
        if column := table.find(headers.EGRESS, PRICE_PER_GB):
            self._egress, self._read["egress"] = column.prices(PRICE_PER_GB, optional=True), column

        self._places = np.full((2, len(site.cells)), np.nan)
        if np.isnan(self._distance_m).any() and (latitude := table.find(headers.LATITUDE, DEGREES)):
            longitude = table.column(headers.LONGITUDE, DEGREES)
            self._places = np.array([degrees(latitude, 90, optional=True), degrees(longitude, 180, optional=True)])
            for column, lacking in zip((latitude, longitude), np.isnan(self._places), strict=True):
                column.refuse(lacking & ~np.isnan(self._places).all(axis=0), "give both coordinates")
            self._read["latitude"] = latitude
        unplaced = np.isnan(self._distance_m) & np.isnan(self._places[0])
        self._regions = np.full(len(site.cells), "", dtype=object)
        self.network: Network | None = None
        if network or (unplaced | np.isnan(self._bandwidth_bps)).any():
            self._look_up_regions(network)

    @property
    def movable(self) -> bool:
        """Whether the links between all sites are known, so that any site could host the aggregator."""
        placed = ~np.isnan(self._places[0]) | (self._regions != "")
        return bool(np.isnan(self._distance_m).all() and placed.all())

    def links(self, aggregator: str | None = None, wider: np.ndarray | float = 1) -> Sites:
        """The links to a site's name, a region or "latitude, longitude"; by default as `docs/sites-table.md` says.

        `wider` multiplies each site's bandwidth.
        """
        names = self._site.cells
        aggregator = aggregator or (names[0] if self.movable else None)
        host, region, place = self._locate(aggregator) if aggregator else (None, "", np.full(2, np.nan))
        measured = np.full((4, len(names)), np.nan)
        if (network := self.network) and region:
            prices = network.egress_usd_per_gb
            matrices = (network.round_trip_s, network.bandwidth_bps, prices, prices.T)
            measured = np.array([_towards(matrix, self._regions, region) for matrix in matrices])
            measured[:, self._regions == region] = np.array([[0], [np.inf], [0], [0]])
        by_place_m = great_circle_m(self._places[0], self._places[1], *place)
        distance_m = _filled(self._distance_m, measured[0] / 2 * self._speed, by_place_m)
        bandwidth_bps = wider * _filled(self._bandwidth_bps, measured[1])
        up = _filled(self._egress, measured[2])
        egress = np.array(
            [up, _filled(np.full(len(names), np.nan if host is None else self._egress[host]), measured[3], up)]
        )
        own_bps, own_usd_per_gb = np.where(np.isnan(bandwidth_bps), np.inf, bandwidth_bps), np.nan_to_num(up)
        host_bps = np.nan if host is None else (wider * self._bandwidth_bps)[host]
        if host is not None:
            bandwidth_bps = np.where(bandwidth_bps > host_bps, host_bps, bandwidth_bps)
            distance_m[host], bandwidth_bps[host] = 0, np.inf

        self._require(
            distance_m, ("distance", "rtt", "latitude"), "a distance, a round trip or coordinates", aggregator
        )
        self._require(bandwidth_bps, ("bandwidth",), "a bandwidth", aggregator)
        remote = np.isfinite(bandwidth_bps)
        priced = "egress" in self._read or not np.isnan(egress[0, remote]).all()
        egress[:, ~remote] = 0
        if priced:
            self._require(egress[0], ("egress",), "an egress price", aggregator)
        fastest_bps = bandwidth_bps[remote].max() if remote.any() else np.inf
        # The aggregator has its host's link, or else the fastest that reaches it.
        shared_bps = float(fastest_bps if np.isnan(host_bps) else host_bps)
        place_name = aggregator if host is None else names[host]
        usd_per_gb = np.vstack([egress, own_usd_per_gb]) if priced else None
        return Sites(tuple(names), distance_m, bandwidth_bps, shared_bps, own_bps, usd_per_gb, place_name)

    def _numbers(self, names: Names, factor: Factor) -> np.ndarray:
        if not (column := self._table.find(names, factor)):
            return np.full(len(self._site.cells), np.nan)
        self._read[names[0]] = column
        return column.numbers(factor, optional=True)

    def _look_up_regions(self, folder: Path | None) -> None:
        column = self._table.column(headers.REGION) if folder else self._table.find(headers.REGION)
        if not column:
            return
        folder = folder or next((path.parent for path in find("cloud_network/throughput.csv")), None)
        if not folder:
            lacking = np.isnan(self._bandwidth_bps) | (np.isnan(self._distance_m) & np.isnan(self._places[0]))
            remedy = "fill in this row's distance and bandwidth, or give `network`, a folder of links between regions"
            raise column.error(int(lacking.argmax()), f"the site's link is not known; {remedy}")
        self._regions = np.array([cell.lower() for cell in column.cells], dtype=object)
        self.network = read_network(folder, sorted(set(self._regions) - {""})[:MAX_REGIONS])
        self._read["region"], known = column, self.network.regions
        if self.network.egress_usd_per_gb.size:
            self._table.currency = self._table.currency or self.network.currency
            if self.network.currency != self._table.currency:
                both = f"in {self.network.currency}, and {self._table.path} is in {self._table.currency}"
                note(f"The egress prices of {folder} are left out, as they are {both}. Give a column of egress prices.")
                self.network = replace(self.network, egress_usd_per_gb=pd.DataFrame(dtype=float))
        if (strange := ~pd.Index(self._regions).isin([*known, ""])).any():
            region = self._regions[strange.argmax()]
            nearest = [name for name in known if region in name] or get_close_matches(region, known, 1, 0)
            column.refuse(strange, f"{folder} has no such region; the nearest is {nearest[0]!r}")
        self._places = _filled(self._places, self.network.places.reindex(self._regions).to_numpy().T)

    def _locate(self, aggregator: str) -> tuple[int | None, str, np.ndarray]:
        """The aggregator's host, region and coordinates, as far as they are known."""
        names, given = self._site.cells, aggregator.strip().lower()
        if not self.network and np.isnan(self._places).all():
            raise InputError(f"aggregator has no effect, as {self._table.path} gives each link to it; leave it out.")
        hosts = (
            [names.index(aggregator)] if aggregator in names else [n for n, x in enumerate(names) if x.lower() == given]
        )
        if hosts:
            return hosts[0], self._regions[hosts[0]], self._places[:, hosts[0]]
        if self.network and given in self.network.regions:
            return None, given, self.network.places.reindex([given]).to_numpy()[0]
        parts = given.split(",") if "," in given else re.split(r" +(?=[-+\d])", given)
        if (
            len(parts) == 2
            and (abs(point := np.array(list(map(angle, parts, ("NS", "EW"))), float)) <= (90, 180)).all()
        ):
            return None, "", point
        remedy = f"give a site of {self._table.path} such as {names[0]!r}, a region, or coordinates like '53.3,-6.3'"
        raise InputError(f"aggregator: {aggregator!r} is not known; {remedy}.")

    def _require(self, values: np.ndarray, facts: tuple[str, ...], what: str, aggregator: str | None) -> None:
        if not np.isnan(values).any():
            return
        row = int(np.isnan(values).argmax())
        column = next((self._read[fact] for fact in (*facts, "region") if fact in self._read), self._site)
        if column is self._site:
            header = {"distance": "distance_km", "bandwidth": "bandwidth_gbps"}[facts[0]]
            raise InputError(f"{self._table.path} has no column for {what}. Add one such as {header}, with its unit.")
        if aggregator and column.cells[row]:
            raise column.error(row, f"the link to {aggregator!r} is not known; give {what}, or another aggregator")
        placed = self._regions[row] or (facts[0] == "distance" and not np.isnan(self._places[0, row]))
        other = ", or say where the `aggregator` is" if placed and not aggregator else ""
        raise column.error(row, "the cell is empty; " * (not column.cells[row]) + f"give {what}{other}")


def _towards(matrix: pd.DataFrame, regions: np.ndarray, to: str) -> np.ndarray:
    return matrix.reindex(columns=[to])[to].reindex(regions).to_numpy(float)


def _filled(values: np.ndarray, *fallbacks: np.ndarray) -> np.ndarray:
    for fallback in fallbacks:
        values = np.where(np.isnan(values), fallback, values)
    return values
