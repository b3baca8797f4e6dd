"""A scenario's sites and power for one seed, and the time of a round among them (Eq. 4 and 7)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from powertrip_lib.cluster.catalogue import load_profile, profile_names
from powertrip_lib.cluster.site_curve import SiteCurve
from powertrip_lib.readers.site_gpus import Gpus
from powertrip_lib.readers.site_power import beside
from powertrip_lib.readers.sites_table import SitesTable, read_sites
from powertrip_lib.scenario import MAX_SITES, Scenario
from powertrip_lib.world.google import traces
from powertrip_lib.world.links import Traffic
from powertrip_lib.world.power import Power, shifting_power, uniform_power
from powertrip_lib.world.sites import Sites, draw_sites
from powertrip_lib.world.update import update_bytes
from powertrip_lib.world.work import Work, work_s


def round_s(compute_s: np.ndarray | float, delay_s: np.ndarray) -> float:
    """A synchronous round ends when its slowest site has computed and sent (Eq. 4 and 7).

    >>> round_s(np.array([8.0, 16.0]), np.array([10.0, 1.0]))
    18.0
    """
    return float(rounds_s(compute_s, delay_s))


def rounds_s(compute_s: np.ndarray | float, delay_s: np.ndarray, chosen: np.ndarray | bool = True) -> np.ndarray:
    """`round_s` of many sets at once: a row of `chosen` says which sites are in one set."""
    return np.max(compute_s + delay_s, axis=-1, where=chosen, initial=0)


@dataclass(frozen=True)
class World:
    """Everything that decides how long a round takes."""

    scenario: Scenario
    sites: Sites
    power: Power
    traffic: Traffic

    def times_s(self, work: Work, start_s: float) -> tuple[np.ndarray, np.ndarray]:
        """How long the sites compute and how long they send, in a round of this work from `start_s`."""
        full_power_s = work_s(self.scenario, work.steps, work.batch)
        compute_s = self.power.duration_s(work.sites, start_s, full_power_s, self.scenario.work == "pooled")
        links = self.sites.distance_m[work.sites], self.sites.bandwidth_bps[work.sites]
        return compute_s, self.traffic.delay_s(*links)

    def at_share(self, share: float) -> "World":
        """The same fleet with every site at one share of its full power."""
        shares, curve = np.full(len(self.sites), share), curve_of(self.scenario)
        return replace(self, power=Power.constant(curve.speed(shares) if curve else shares))

    def colocated(self) -> "World":
        """The same fleet in one place."""
        traffic = replace(self.traffic, aggregator_bps=math.inf)
        return replace(self, sites=self.sites.colocated(), traffic=traffic)


def build_world(scenario: Scenario, seed: int) -> World:
    """The world that every policy meets under this seed."""
    if table := listed_sites(scenario):
        links = table.geography.links(scenario.aggregator)
        sites = Sites(table.names, links.distance_m, links.bandwidth_bps)
    else:
        sites = draw_sites(scenario.site_count, scenario.near_share, scenario.bandwidth, seed)
    power = table.shares if table and scenario.power == "table" else _power(scenario, len(sites), seed)
    gpus = gpus_of(scenario, table)
    if curve := curve_of(scenario):
        power = replace(power, levels=curve.speed(power.levels, gpus))
    elif gpus:
        power = replace(power, levels=gpus.speed(power.levels))
    aggregator_bps = scenario.aggregator_bandwidth or math.inf
    traffic = Traffic(update_bytes(scenario), scenario.broadcast, aggregator_bps, scenario.signal_speed_m_per_s)
    world = World(scenario, sites, power, traffic)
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
    return Gpus.alike(scenario.site_count, scenario.gpus_per_site) if scenario.gpus_per_site else None


def curve_of(scenario: Scenario) -> SiteCurve | None:
    """The scenario's `gpu_curve`, if it has one. A table is also looked for beside the `sites_file`."""
    if not (given := scenario.gpu_curve):
        return None
    if scenario.sites_file and given.lower() not in profile_names():
        given = str(beside(scenario.sites_file, given[:250]))
    return SiteCurve.of(load_profile(given), scenario.host_power_w)


def _power(scenario: Scenario, count: int, seed: int) -> Power:
    match scenario.power:
        case "uniform":
            return uniform_power(count, seed)
        case "shifting":
            return shifting_power(count, scenario.shift_time, seed)
        case str(source):
            return traces(source).spare_power(count, seed)
    return Power.constant(np.full(count, scenario.power))
