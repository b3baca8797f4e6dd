"""A scenario's sites and power, drawn or read from its files, as a finished `World`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.scenario import MAX_SITES, Scenario
from powertrip_lib.core.world.delay import Traffic
from powertrip_lib.core.world.power import Power, shifting_power, uniform_power
from powertrip_lib.core.world.sites import Sites, draw_sites
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.core.world.world import World
from powertrip_lib.sites.google_power import traces
from powertrip_lib.sites.site_gpus import Gpus
from powertrip_lib.sites.site_power import beside
from powertrip_lib.sites.sites_table import SitesTable, read_sites
from powertrip_lib.sites.wind_and_solar import farms


def assemble_world(scenario: Scenario, seed: int, speed_at: Callable[..., np.ndarray] | None = None) -> World:
    """The world under this seed. `speed_at(shares, gpus)` is the sites' speed, if it is not in proportion to power."""
    if table := listed_sites(scenario):
        links = table.geography.links(scenario.aggregator)
        sites = Sites(table.names, links.distance_m, links.bandwidth_bps)
    elif scenario.power == "wind_and_solar":
        sites = farms().sites(scenario)
    else:
        sites = draw_sites(scenario, seed)
    power = table.shares if table and scenario.power == "table" else _power(scenario, len(sites), seed)
    power, gpus = _started(power, scenario.start_hour, seed), gpus_of(scenario, table)
    if speed_at:
        power = replace(power, levels=speed_at(power.levels, gpus))
    elif gpus:
        power = replace(power, levels=gpus.speed(power.levels))
    aggregator_bps = scenario.aggregator_bandwidth or math.inf
    traffic = Traffic(update_bytes(scenario), scenario.broadcast, aggregator_bps, scenario.signal_speed_m_per_s)
    in_proportion = partial(np.multiply, gpus.count / gpus.worth if gpus else 1.0)
    world = World(scenario, sites, power, traffic, partial(speed_at, gpus=gpus) if speed_at else in_proportion)
    return world.colocated() if scenario.colocated else world


def listed_sites(scenario: Scenario) -> SitesTable | None:
    """The scenario's `sites_file`, if it has one."""
    if not (path := scenario.sites_file):
        return None
    return read_sites(
        path,
        network=scenario.network and beside(path, scenario.network),
        power_trace=scenario.power_trace and beside(path, scenario.power_trace),
        gpus_per_site=scenario.gpus_per_site,
        speed_m_per_s=scenario.signal_speed_m_per_s,
        max_rows=MAX_SITES,
    )


def gpus_of(scenario: Scenario, table: SitesTable | None) -> Gpus | None:
    """The sites' GPUs, if the table or `gpus_per_site` counts them."""
    if table:
        return table.gpus
    count = len(farms().table) if scenario.power == "wind_and_solar" else scenario.site_count
    return Gpus.alike(count, scenario.gpus_per_site) if scenario.gpus_per_site else None


def _started(power: Power, start_hour: float | str | None, seed: int) -> Power:
    """The power from the scenario's `start_hour` on."""
    if start_hour is None:
        return power
    if math.isinf(span_s := len(power.levels) * power.step_s):
        raise InputError("start_hour has no effect while the sites' power is constant; leave it out.")
    if isinstance(start_hour, str):
        return replace(power, offset_s=_spread_s(span_s, seed))
    if start_hour * 3600 >= span_s:
        raise InputError(f"start_hour: {start_hour:g} is past the end of the trace, which has {span_s / 3600:g} hours.")
    return replace(power, offset_s=start_hour * 3600)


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
