"""A scenario's sites and power for one seed, and the time of a round among them (Eq. 4 and 7)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from powertrip_lib.readers.sites_table import read_sites
from powertrip_lib.scenario import Scenario
from powertrip_lib.world.google import traces
from powertrip_lib.world.links import Traffic
from powertrip_lib.world.power import Power, active_gpus, shifting_power, uniform_power
from powertrip_lib.world.sites import Sites, draw_sites
from powertrip_lib.world.work import Work, work_s


def round_s(compute_s: np.ndarray | float, delay_s: np.ndarray) -> float:
    """A synchronous round ends when its slowest site has computed and sent (Eq. 4 and 7).

    >>> round_s(np.array([8.0, 16.0]), np.array([10.0, 1.0]))
    18.0
    """
    return float(np.max(compute_s + delay_s))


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
        return compute_s, self.traffic.delay_s(*links, senders=len(work.sites))

    def colocated(self) -> "World":
        """The same fleet in one place."""
        traffic = replace(self.traffic, aggregator_bps=math.inf)
        return replace(self, sites=self.sites.colocated(), traffic=traffic)


def build_world(scenario: Scenario, seed: int) -> World:
    """The world that every policy meets under this seed."""
    if scenario.sites_file:
        sites, listed = read_sites(scenario.sites_file)
    else:
        sites, listed = draw_sites(scenario.site_count, scenario.near_share, scenario.bandwidth, seed), None
    power = Power.constant(listed) if scenario.power == "table" else _power(scenario, len(sites), seed)
    if gpus := scenario.gpus_per_site:  # power in units of one GPU's draw
        power = replace(power, levels=active_gpus(gpus, power.levels * gpus, gpu_w=1, pue=1) / gpus)
    aggregator_bps = scenario.aggregator_bandwidth or math.inf
    traffic = Traffic(scenario.update_size, scenario.broadcast, aggregator_bps, scenario.signal_speed_m_per_s)
    world = World(scenario, sites, power, traffic)
    return world.colocated() if scenario.colocated else world


def _power(scenario: Scenario, count: int, seed: int) -> Power:
    match scenario.power:
        case "uniform":
            return uniform_power(count, seed)
        case "shifting":
            return shifting_power(count, scenario.shift_time, seed)
        case str(source):
            return traces(source).spare_power(count, seed)
    return Power.constant(np.full(count, scenario.power))
