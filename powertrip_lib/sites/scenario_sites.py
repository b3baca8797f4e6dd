"""A scenario's sites and power, drawn or read from its files, as a finished `World`."""

import math
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import fingerprint
from powertrip_lib.base.paths import data_folders
from powertrip_lib.core.scenario import MAX_SITES, Scenario
from powertrip_lib.core.world.costs import Tariffs
from powertrip_lib.core.world.delay import Traffic
from powertrip_lib.core.world.fleet import Fleet, SiteCurve
from powertrip_lib.core.world.power import Power, shifting_power, uniform_power
from powertrip_lib.core.world.signals import Signal
from powertrip_lib.core.world.sites import draw_sites
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.core.world.world import World
from powertrip_lib.sites.google_power import traces
from powertrip_lib.sites.site_gpus import papers_gpus
from powertrip_lib.sites.site_power import beside
from powertrip_lib.sites.sites_table import SitesTable, read_sites
from powertrip_lib.sites.wind_and_solar import DUSK_HOUR, farms

KEPT_TABLES = 4
_tables: dict[object, tuple[SitesTable, str]] = {}  # those read last, each with a digest of its files


def assemble_world(scenario: Scenario, seed: int, curve: SiteCurve | None = None) -> World:
    """The world under this seed. With a `curve`, a site's speed is not in proportion to its power."""
    on_farms = scenario.power == "wind_and_solar"
    if table := listed_sites(scenario):
        sites, gpus, tariffs = table.geography.links(scenario.aggregator), table.gpus, table.tariffs
    else:
        sites = farms().sites(scenario) if on_farms else draw_sites(scenario, seed)
        gpus = papers_gpus(len(sites), scenario.gpus_per_site) if scenario.gpus_per_site else None
        tariffs = Tariffs(carbon=Signal.constant(farms().g_per_kwh) if on_farms else None)
    if table and table.batteries:
        warnings.warn(f"{scenario.sites_file}: only a plan uses batteries; these sites train without.", stacklevel=2)

    fleet = Fleet(gpus, curve)
    shares = table.shares if table and scenario.power == "table" else _power(scenario, len(sites), seed)
    if scenario.start_hour is None:
        start_s = DUSK_HOUR * 3600 if on_farms else 0.0
    else:
        start_s = _start_s(scenario.start_hour, [shares, *tariffs.signals], seed)
    power = replace(shares, levels=fleet.speed(shares.levels)).later(start_s)

    traffic = Traffic.between(sites, bool(table and table.real), update_bytes(scenario), None, scenario)
    traffic = replace(traffic, speed_m_per_s=scenario.signal_speed_m_per_s)
    world = World(scenario, sites, power, traffic, fleet, tariffs.later(start_s))
    return world.colocated() if scenario.colocated else world


def listed_sites(scenario: Scenario) -> SitesTable | None:
    """The scenario's `sites_file`, if it has one. It is read again only if one of its files has changed."""
    if not (path := scenario.sites_file):
        return None
    network, trace = (name and beside(path, name) for name in (scenario.network, scenario.power_trace))
    per_site, speed = scenario.gpus_per_site, scenario.signal_speed_m_per_s
    key = path, network, trace, per_site, speed, Path.cwd(), *data_folders()
    table, contents = _tables.pop(key, (None, ""))
    if not table or _contents(table) != contents:
        table = read_sites(
            path, network=network, power_trace=trace, gpus_per_site=per_site, speed_m_per_s=speed, max_rows=MAX_SITES
        )
        contents = _contents(table)
    _tables[key] = table, contents
    if len(_tables) > KEPT_TABLES:
        del _tables[next(iter(_tables))]
    return table


def _contents(table: SitesTable) -> str:
    return fingerprint(filter(Path.is_file, table.files))


def _start_s(start_hour: float | str, signals: list[Signal], seed: int) -> float:
    """How far into the signals a run begins."""
    if not (spans_s := [signal.span_s for signal in signals if signal.changes]):
        raise InputError("start_hour has no effect while the sites' power is constant; leave it out.")
    if isinstance(start_hour, str):
        return _spread_s(max(spans_s), seed)
    if start_hour * 3600 >= max(spans_s):
        hours = max(spans_s) / 3600
        raise InputError(f"start_hour: {start_hour:g} is past the end of the trace, which has {hours:g} hours.")
    return start_hour * 3600


def _spread_s(span_s: float, seed: int) -> float:
    """Days and times of day advance by irrational steps, so that any few seeds cover both about evenly."""
    day_s = min(span_s, 86_400)
    return round(day_s * (int(seed * (math.sqrt(2) - 1) % 1 * (span_s // day_s)) + seed * (math.sqrt(5) - 1) / 2 % 1))


def _power(scenario: Scenario, count: int, seed: int) -> Power:
    match scenario.power:
        case "uniform":
            return uniform_power(count, seed)
        case "shifting":
            return shifting_power(count, scenario.shift_time, seed)
        case "wind_and_solar":
            return farms().power()
        case str(source):
            return traces(source).spare_power(count, seed, from_midnight=scenario.start_hour is not None)
    return Power.constant(np.full(count, scenario.power))
