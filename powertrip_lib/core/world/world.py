"""The one account of a fleet: how long its sites take to compute and to send, and what that costs."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.world.costs import Costs, Tariffs, site_costs, totalled
from powertrip_lib.core.world.delay import Traffic
from powertrip_lib.core.world.fleet import Fleet
from powertrip_lib.core.world.power import Power
from powertrip_lib.core.world.signals import edges_s
from powertrip_lib.core.world.sites import Sites
from powertrip_lib.core.world.work import Work, work_s


@dataclass(frozen=True)
class World:
    """Everything that decides a round's time, energy, money and carbon."""

    scenario: Scenario
    sites: Sites
    power: Power  # as speed: what the fleet makes of each site's spare power
    traffic: Traffic
    fleet: Fleet = field(default_factory=Fleet)
    tariffs: Tariffs = field(default_factory=Tariffs)

    def times_s(self, work: Work, start_s: float) -> tuple[np.ndarray, np.ndarray]:
        """How long the sites compute and how long they send, in a round of this work from `start_s`."""
        full_power_s = work_s(self.scenario, work.steps, work.batch, work.short) / work.used / (1 - work.stalled)
        compute_s = self.power.duration_s(work.sites, start_s, full_power_s, self.scenario.ends_together)
        gpus = self.fleet.load(self.power.at(start_s, work.sites), work.sites).active
        return compute_s, self.traffic.round_delays_s(self.sites, work.sites, gpus, np.full(len(work.sites), True))

    def costs(self, work: Work, busy_s: np.ndarray, held_s: tuple[float, float], sent: np.ndarray) -> Costs:
        """The costs of a stretch of time, `held_s`, through which all the sites of some work are held.

        Each entry of the work computes from `busy_s[0]` to `busy_s[1]`, as far as that is within the stretch.
        `sent` are the sites whose updates left in it. Each moment has its own power, price and carbon.
        """
        costs: Costs = {}
        if gpus := self.fleet.gpus:
            edges = edges_s([self.power, *self.tariffs.signals], *held_s)[:, np.newaxis]  # [pieces + 1, 1]
            middles, sites = (edges[:-1] + edges[1:]) / 2, np.unique(work.sites)
            computing_s = np.zeros((len(middles), len(sites)))
            overlaps_s = np.diff(np.clip(edges, *busy_s), axis=0) * (1 - work.stalled)  # [pieces, entries]
            np.add.at(computing_s.T, np.searchsorted(sites, work.sites), overlaps_s.T)
            load = self.fleet.load(self.power.at(middles, sites), sites)
            load, rates = load._replace(active=work.used * load.active), self.tariffs.at(middles)
            costs = site_costs(gpus, self.tariffs, rates, sites, load, np.diff(edges, axis=0), computing_s)
        if (egress_usd := self.traffic.egress_usd(self.sites)) is not None:
            costs["egress_usd"] = egress_usd[sent] * self.traffic.copies(len(sent))
        return {name: float(each.sum()) for name, each in costs.items()}

    def bill(self, costs: Costs, seconds: float) -> Costs:
        """`costs` with the GPUs that were reserved for so long, and with the sum of the money."""
        return totalled(costs, self.tariffs.reserved_usd_per_s * seconds)

    def at_share(self, share: float) -> "World":
        """The same fleet with every site at one share of its full power. It may run a part of a GPU."""
        fleet, gpus = self.fleet, self.fleet.gpus
        shares = np.full(len(self.sites), share)
        speed = shares * (gpus.count / gpus.worth) if gpus and not fleet.curve else fleet.speed(shares)
        return replace(self, power=Power.constant(speed))

    def colocated(self) -> "World":
        """The same fleet in one place."""
        traffic = replace(self.traffic, aggregator_bps=math.inf, merge_gpu_s=0.0)
        return replace(self, sites=self.sites.colocated(), traffic=traffic)
