"""A scenario's sites and power for one seed, and how long each site takes to compute and to send."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.world.delay import Traffic
from powertrip_lib.core.world.power import Power
from powertrip_lib.core.world.sites import Sites
from powertrip_lib.core.world.work import Work, work_s


@dataclass(frozen=True)
class World:
    """Everything that decides how long a round takes."""

    scenario: Scenario
    sites: Sites
    power: Power
    traffic: Traffic
    speed_at: Callable[[np.ndarray], np.ndarray] = np.asarray  # how fast a site is at a share of its full power

    def times_s(self, work: Work, start_s: float) -> tuple[np.ndarray, np.ndarray]:
        """How long the sites compute and how long they send, in a round of this work from `start_s`."""
        full_power_s = work_s(self.scenario, work.steps, work.batch, work.short)
        compute_s = self.power.duration_s(work.sites, start_s, full_power_s, self.scenario.ends_together)
        links = self.sites.distance_m[work.sites], self.sites.bandwidth_bps[work.sites]
        return compute_s, self.traffic.delay_s(*links)

    def at_share(self, share: float) -> "World":
        """The same fleet with every site at one share of its full power."""
        return replace(self, power=Power.constant(self.speed_at(np.full(len(self.sites), share))))

    def colocated(self) -> "World":
        """The same fleet in one place."""
        traffic = replace(self.traffic, aggregator_bps=math.inf)
        return replace(self, sites=self.sites.colocated(), traffic=traffic)
