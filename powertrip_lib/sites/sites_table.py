"""A user's table of sites, which drives both plans and training. `docs/sites-table.md` lists its columns."""

from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.world.delay import FIBRE_M_PER_S
from powertrip_lib.core.world.power import Power
from powertrip_lib.sites.carbon_trace import G_PER_KWH, carbon_at, read_carbon
from powertrip_lib.sites.gpu_kinds import Kinds
from powertrip_lib.sites.site_gpus import Gpus, read_gpus, with_hosts
from powertrip_lib.sites.site_links import NEEDS, Geography
from powertrip_lib.sites.site_power import files_of, power_column, read_power, spare_power
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import units
from powertrip_lib.tables.table import Column, Table

MAX_ROWS = 250_000
_PRICE_PER_H = units("2.50 USD/h", {"|/h|/hr|/hour|/gpuh|/gpuhour": 1})
_PRICE_PER_KWH = units("0.08 USD/kWh", {"/kwh|kwh": 1, "/mwh|mwh": 1e-3, "c/kwh|ct/kwh|cents/kwh|¢/kwh": 0.01})


@dataclass(frozen=True)
class Tariffs:
    """What each site charges and emits. None is not given."""

    gpu_usd_per_h: np.ndarray | None = None
    usd_per_kwh: np.ndarray | None = None
    g_per_kwh: np.ndarray | None = None  # a grid's mean, where a file gives it over time
    grids: list[tuple[np.ndarray, pd.Series]] = field(default_factory=list)  # some sites, and their file's readings

    def carbon(self, time_s: float | None, span_s: float = 0) -> np.ndarray | None:
        """Each site's carbon intensity at a time since 1970 or over a span from then; without a time, its mean."""
        if self.g_per_kwh is None or time_s is None:
            return self.g_per_kwh
        now = self.g_per_kwh.copy()
        for sites, readings in self.grids:
            now[sites] = carbon_at(readings, time_s, span_s)
        return now


@dataclass(frozen=True)
class SitesTable:
    """All that a table says, one entry a site."""

    names: tuple[str, ...]
    shares: Power  # of each site's own full power
    start_s: int | None  # when the traces or the carbon files start, since 1970; None if nothing changes
    gpus: Gpus | None
    geography: Geography
    tariffs: Tariffs
    unused: list[str]  # the headers of the columns that were not read
    currency: str = "USD"  # of all its prices, whatever their names in the code say
    mixed: bool = False  # whether some site has several kinds of GPU


def read_sites(
    path: Path,
    *,
    network: Path | None = None,
    power_trace: Path | None = None,
    gpus_per_site: int | None = None,
    gpu: str | None = None,
    gpu_tflops: float | None = None,
    speed_m_per_s: float = FIBRE_M_PER_S,
    max_rows: int = MAX_ROWS,
    hosts: bool = False,
) -> SitesTable:
    """Read a table and the files that go with it. A round trip counts as the distance covered in half of it.

    `hosts` counts the power of hosts and network even if no header speaks of it.
    """
    power_names = (*headers.POWER, *headers.POWER_FILE, *headers.GPU_MEGAWATTS, *chain(*headers.POWER_OF.values()))
    table = Table(path, (headers.SITE, *([] if power_trace else [power_names]), *NEEDS), max_rows)
    site = table.column(headers.SITE)
    kinds = Kinds(table, site)
    power, feeds = power_column(table, traced=bool(power_trace or table.find(headers.POWER_FILE)))
    gpus = read_gpus(table, gpus_per_site, gpu, gpu_tflops)
    gpus = gpus and with_hosts(table, gpus, feeds, hosts)
    spare, in_watts = spare_power(power, len(table.rows), gpus)
    shares = gpus.share_of(spare) if gpus and in_watts else spare
    price = table.find(headers.GPU_PRICE, _PRICE_PER_H) if gpus else None
    usd_per_h = price.prices(_PRICE_PER_H) if price else None
    pue = table.find(headers.PUE) if gpus else None
    of_a_kind = set(table.header) - {*table.unused(), pue and pue.header}  # all else that has been read so far
    if kinds.mixed:
        if not gpus:
            raise InputError(f"{path} lists several kinds of GPU at a site, but has no column for 'gpus'. Add it.")
        running = kinds.running(gpus, spare, in_watts)
        usd_per_h = None if usd_per_h is None else kinds.mean(usd_per_h, gpus, running)
        gpus = kinds.blend(gpus, running)
        shares = kinds.total(running) / np.maximum(gpus.count, 1)
        power, site = kinds.keep_first_rows(power), table.column(headers.SITE)
    levels, start_s = read_power(table, site, power, shares, gpus, power_trace)
    tariffs = _tariffs(table, site, usd_per_h) if gpus else Tariffs()
    geography = Geography(table, site, network, speed_m_per_s)
    kinds.check_shared(of_a_kind)
    table.report()
    if start_s is None and tariffs.grids:
        start_s = int(max(readings.index[0] for _, readings in tariffs.grids))
    currency = table.currency or "USD"
    return SitesTable(
        tuple(site.cells), levels, start_s, gpus, geography, tariffs, table.unused(), currency, kinds.mixed
    )


def _tariffs(table: Table, site: Column, gpu_usd_per_h: np.ndarray | None) -> Tariffs:
    electricity = table.find(headers.ELECTRICITY, _PRICE_PER_KWH)
    prices = gpu_usd_per_h, electricity.prices(_PRICE_PER_KWH) if electricity else None
    constant = table.find(headers.CARBON, G_PER_KWH)
    if not (files := table.find(headers.CARBON_FILE)):
        return Tariffs(*prices, constant.numbers(G_PER_KWH) if constant else None)
    mean = constant.numbers(G_PER_KWH, optional=True) if constant else np.full(len(table.rows), np.nan)
    grids: list[tuple[np.ndarray, pd.Series]] = []
    for path, sites in files_of(files):
        found = read_carbon(path, [site.cells[number] for number in sites])
        if len(found) == 1 and not found.keys() & set(site.cells):  # one grid, under any name
            grids.append((sites, found.popitem()[1]))
            continue
        for number in sites:
            if site.cells[number] not in found:
                raise files.error(number, f"{path} has no readings of {site.cells[number]!r}; add them")
            grids.append((np.array([number]), found[site.cells[number]]))
    for sites, readings in grids:
        mean[sites] = readings.mean()
    files.refuse(np.isnan(mean), "name a file, or give carbon_g_per_kwh")
    return Tariffs(*prices, mean, grids)
