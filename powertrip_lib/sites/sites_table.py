"""A user's table of sites, which drives both plans and training. `docs/sites-table.md` lists its columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.world.costs import Tariffs
from powertrip_lib.core.world.delay import FIBRE_M_PER_S
from powertrip_lib.core.world.fleet import Gpus
from powertrip_lib.core.world.power import Power
from powertrip_lib.core.world.signals import Signal
from powertrip_lib.sites.gpu_kinds import Kinds
from powertrip_lib.sites.site_gpus import read_gpus
from powertrip_lib.sites.site_links import NEEDS, Geography
from powertrip_lib.sites.site_power import files_of, power_column, read_power, spare_power
from powertrip_lib.sites.site_tariffs import reserved_gpus, site_carbon, site_prices
from powertrip_lib.sites.traced_values import common_start
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import WATTS, units
from powertrip_lib.tables.table import Table

MAX_ROWS = 250_000
_PRICE_PER_H = units("2.50 USD/h", {"|/h|/hr|/hour|/gpuh|/gpuhour": 1})
_WATT_HOURS = units("20 MWh", {"kwh": 1e3, "mwh": 1e6, "gwh": 1e9})


class Batteries(NamedTuple):
    """What each site's battery holds, and how fast it fills or empties. 0 is none."""

    watt_hours: np.ndarray
    watts: np.ndarray


@dataclass(frozen=True)
class SitesTable:
    """All that a table says, one entry a site. Time 0 of its signals is `start_s`."""

    names: tuple[str, ...]
    spare: Power  # as a share of each site's own full power; over 1 if that is more than its GPUs can take
    start_s: int | None  # since 1970; None if its files have no dates
    gpus: Gpus | None
    geography: Geography
    tariffs: Tariffs
    batteries: Batteries | None
    unused: list[str]  # the headers of the columns that were not read
    files: list[Path]  # all that were read
    real: bool = False  # whether it counts its GPUs, and so has the synchronisation of real sites, not the paper's
    mixed: bool = False  # whether some site has several kinds of GPU

    @cached_property
    def shares(self) -> Power:
        """The spare power that each site can use."""
        return replace(self.spare, levels=np.minimum(self.spare.levels, 1))

    @property
    def signals(self) -> list[Signal]:
        """Power, and price and carbon if they are known."""
        return [self.spare, *self.tariffs.signals]

    @property
    def currency(self) -> str:
        """That of all its prices."""
        return self.tariffs.currency

    def later(self, seconds: float) -> "SitesTable":
        """The same, with time 0 so much later."""
        return replace(self, spare=self.spare.later(seconds), tariffs=self.tariffs.later(seconds))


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
) -> SitesTable:
    """Read a table and the files that go with it. A round trip counts as the distance covered in half of it."""
    power_names = (*headers.POWER, *headers.POWER_FILE, *headers.GPU_MEGAWATTS, *chain(*headers.POWER_OF.values()))
    table = Table(path, (headers.SITE, *([] if power_trace else [power_names]), *NEEDS), max_rows)
    site = table.column(headers.SITE)
    kinds = Kinds(table, site)

    # What belongs to a kind of GPU, and so to a row.
    power, feeds = power_column(table, traced=bool(power_trace or table.find(headers.POWER_FILE)))
    gpus = read_gpus(table, gpus_per_site, gpu, gpu_tflops, feeds or "facility")
    spare, in_watts = spare_power(power, len(table.rows), gpus)
    shares = gpus.share_of(spare) if gpus and in_watts else spare
    rent = table.find(headers.GPU_PRICE, _PRICE_PER_H) if gpus else None
    usd_per_h = rent.prices(_PRICE_PER_H) if rent else None
    reserved = reserved_gpus(table, gpus.count) if gpus and rent else None
    pue = table.find(headers.PUE) if gpus else None
    of_a_kind = set(table.header) - {*table.unused(), pue and pue.header}  # all else that has been read so far
    if kinds.mixed:
        if not gpus:
            raise InputError(f"{path} lists several kinds of GPU at a site, but has no column for 'gpus'. Add it.")
        running = kinds.running(gpus, spare, in_watts)
        usd_per_h = None if usd_per_h is None else kinds.mean(usd_per_h, gpus, running)
        reserved = None if reserved is None else kinds.total(reserved)
        gpus = kinds.blend(gpus, running)
        shares = kinds.total(running) / np.maximum(gpus.count, 1)
        power, site = kinds.keep_first_rows(power), table.column(headers.SITE)

    # What belongs to a site.
    shares_traced = read_power(table, site, power, shares, gpus, power_trace)
    price, carbon = (site_prices(table, site), site_carbon(table, site)) if gpus else (None, None)
    batteries = _batteries(table) if gpus else None
    geography = Geography(table, site, network, speed_m_per_s)
    kinds.check_shared(of_a_kind)
    table.report()

    start = common_start(path, shares_traced, [one for one in (price, carbon) if one])
    price_signal, carbon_signal = (one.signal(Signal, start) if one else None for one in (price, carbon))
    return SitesTable(
        names=tuple(site.cells),
        spare=shares_traced.signal(Power, start),
        start_s=start.dated_s,
        gpus=gpus,
        geography=geography,
        tariffs=Tariffs(usd_per_h, price_signal, carbon_signal, reserved, table.currency or "USD"),
        batteries=batteries,
        unused=table.unused(),
        files=[path, *filter(None, [power_trace]), *_files(table, geography)],
        real=bool(gpus) and not gpus_per_site,
        mixed=kinds.mixed,
    )


def _batteries(table: Table) -> Batteries | None:
    """Without its own power, a battery takes and gives any."""
    size = next((table.take(at, unit, _WATT_HOURS) for at, unit in table.headed(headers.BATTERY, _WATT_HOURS)), None)
    rate = next((table.take(at, unit, WATTS) for at, unit in table.headed(headers.BATTERY_POWER, WATTS)), None)
    if rate and not size:
        raise InputError(f"{table.path}: {rate.header} needs the battery's size. Add a column battery_mwh.")
    if not size:
        return None
    watt_hours = np.nan_to_num(size.numbers(_WATT_HOURS, optional=True))
    watts = np.nan_to_num(rate.numbers(WATTS, optional=True), nan=np.inf) if rate else np.full(len(watt_hours), np.inf)
    return Batteries(watt_hours, watts) if watt_hours.any() else None


def _files(table: Table, geography: Geography) -> list[Path]:
    """Those that the table's cells and its regions led to."""
    unused = table.unused()
    columns = [table.find(names) for names in (headers.POWER_FILE, headers.PRICE_FILE, headers.CARBON_FILE)]
    named = [path for column in columns if column and column.header not in unused for path, _ in files_of(column)]
    return named + (sorted(filter(Path.is_file, geography.network.folder.iterdir())) if geography.network else [])
