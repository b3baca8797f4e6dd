"""A site at each of 27 Australian wind and solar farms, with their output in June 2017 (Xenophon and Hill, 2018)."""

import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from powertrip_lib.base.downloads import fetch, find
from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import digest, read_text
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.world.power import Power
from powertrip_lib.core.world.sites import Sites, bandwidth_bps
from powertrip_lib.sites.site_links import great_circle_m

STEP_S = 1800
SYDNEY = -33.87, 151.21  # where the aggregator is
DUSK_HOUR = 17.48  # a minute before the first day's last sunlight ends
LIFE_CYCLE_G_PER_KWH = {"wind": 11.0, "solar": 48.0}  # the medians of the IPCC's fifth report, Annex III
LIMIT_BYTES = 50_000_000


@dataclass(frozen=True)
class Farms:
    """`table` has a row a farm, and `shares` its output over its capacity: a row a half hour, from local midnight."""

    table: pd.DataFrame
    shares: np.ndarray

    @property
    def description(self) -> str:
        """What a figure must say of this power."""
        return f"{len(self.table)} wind and solar farms' output (AEMO, June 2017; Xenophon and Hill, CC BY 4.0)"

    @property
    def fingerprint(self) -> str:
        """A digest of the readings."""
        return digest(self.shares.round(6))

    @property
    def g_per_kwh(self) -> np.ndarray:
        """The carbon of each farm's power, over the farm's whole life."""
        return self.table.kind.map(LIFE_CYCLE_G_PER_KWH).to_numpy()

    def sites(self, scenario: Scenario) -> Sites:
        """The distances are real. No link was measured, so bandwidth follows the scenario's rule."""
        distance_m = great_circle_m(self.table.latitude.to_numpy(), self.table.longitude.to_numpy(), *SYDNEY)
        rates = bandwidth_bps(distance_m, scenario.bandwidth, scenario.bandwidth_fall)
        return Sites(tuple(self.table.index), distance_m, rates)

    def power(self) -> Power:
        """A site can use all of its farm's output, and is at full speed when that is at capacity."""
        return Power(self.shares, STEP_S)


def farms() -> Farms:
    """From a local `wind_and_solar/farms.csv` and `output_mw.csv`, or else from the official files."""
    local = [*find("wind_and_solar/farms.csv"), *find("wind_and_solar/output_mw.csv")]
    return _farms(
        tuple((path, path.stat().st_mtime_ns) for path in (local if len(local) == 2 else fetch("wind_and_solar")))
    )


@cache
def _farms(files: tuple[tuple[Path, int], ...]) -> Farms:
    try:
        *tables, output_mw = (pd.read_csv(io.StringIO(read_text(path, LIMIT_BYTES)), index_col=0) for path, _ in files)
        table = tables[0] if len(tables) == 1 else _from_official(tables[0], tables[1], output_mw)
        table = table[["kind", "capacity_mw", "latitude", "longitude"]].sort_index()
        shares = (output_mw[table.index].astype(float) / table.capacity_mw).clip(0, 1)  # a still farm draws a little
        steps = pd.to_datetime(output_mw.index).to_series().diff().dropna().dt.total_seconds()
        if shares.isna().any(axis=None) or table.isna().any(axis=None) or set(steps) != {STEP_S}:
            raise ValueError("a value or a half hour is missing")
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{files[0][0].parent} does not hold the farms and their output ({error}). Restore it."
        ) from None
    return Farms(table, shares.to_numpy())


def _from_official(generators: pd.DataFrame, nodes: pd.DataFrame, output_mw: pd.DataFrame) -> pd.DataFrame:
    """The wind and solar farms that gave any power in the month, each at its node of the grid."""
    table = generators.join(nodes[["LATITUDE", "LONGITUDE"]], on="NODE").rename(columns=str.lower)
    table = table.assign(kind=table.fuel_type.str.lower(), capacity_mw=table.reg_cap)
    return table[table.kind.isin(LIFE_CYCLE_G_PER_KWH) & (output_mw.max().reindex(table.index) > 0)]
