"""A job on some sites at one moment, and the time and cost of any set of them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from powertrip_lib.cluster.gpus.site_curve import Load, SiteCurve
from powertrip_lib.core.world.delay import Traffic, delay_s
from powertrip_lib.planner.job_pace import Pace, Pacer
from powertrip_lib.planner.round_costs import Meter
from powertrip_lib.planner.token_costs import batch_factor, replica_factor
from powertrip_lib.planner.training_job import Job
from powertrip_lib.sites.site_links import Links
from powertrip_lib.sites.sites_table import SitesTable


class Round(NamedTuple):
    """A round of each of some sets. Each field broadcasts to [sets, sites]."""

    k: np.ndarray
    compute_s: np.ndarray
    sending_s: np.ndarray
    round_s: np.ndarray
    pace: Pace


@dataclass(frozen=True)
class Problem:
    """A set is an array of site numbers. Many sets at once are the rows of `chosen`, a mask over such an array.

    The array may itself have a row for each set.
    """

    job: Job
    table: SitesTable
    links: Links
    shares: np.ndarray  # of each site's own full power
    time_s: float | None = None  # since 1970, of the hour for the carbon intensity; None takes its mean
    curve: SiteCurve | None = None  # None takes speed to be proportional to power
    named: np.ndarray | None = None  # the set that the user wants priced
    token_cost: float = 1.0  # see `Pacer`, as for the next
    most_batch: float = math.inf

    def changed(self, **options: Any) -> Self:
        """The same with other options of the job, which are not checked."""
        return replace(self, job=self.job.model_copy(update=options))

    @cached_property
    def speed(self) -> np.ndarray:
        """The paper's power: 1 is a site at full power, and the fastest one if their GPUs differ."""
        if self.curve:
            return self.curve.speed(self.shares, self.table.gpus)
        return self.table.gpus.speed(self.shares) if self.table.gpus else self.shares

    @cached_property
    def load(self) -> Load | None:
        """How the sites cap their GPUs, if there is a curve."""
        return self.curve.load(self.speed, self.table.gpus) if self.curve else None

    @cached_property
    def active(self) -> np.ndarray:
        """The GPUs that have power at each site; the share of them if they are not counted."""
        if self.load:
            return self.load.active
        return self.table.gpus.active(self.shares) if self.table.gpus else self.shares

    @cached_property
    def slowness(self) -> np.ndarray:
        """How many of each site's GPUs make a speed of 1. Work goes by speed, so a set's slowest get fewest tokens."""
        if not self.job.paced:
            return np.ones(len(self.speed))
        return (self.active / np.where(self.speed > 0, self.speed, 1)).round(9)

    @cached_property
    def work_s(self) -> float:
        """A round's work at speed 1; one token's if the round is still to be chosen."""
        gpus = self.table.gpus
        tflops = (gpus.count * gpus.tflops).max() if gpus else math.nan
        return self.job.work_s(tflops, 1 if self.job.paced else None)

    @cached_property
    def needed(self) -> np.ndarray:
        """The GPUs that hold a real job's weights, gradients and optimiser at each site."""
        if not (self.job.parameters and (gpus := self.table.gpus)):
            return np.zeros(len(self.shares))
        return np.ceil(self.job.state_bytes / (gpus.memory_gb * 1e9) - 1e-9)

    @cached_property
    def least_used(self) -> np.ndarray:
        """The share of its active GPUs that each site needs for that."""
        return self.needed / np.maximum(self.active, 1e-9)

    @cached_property
    def fed(self) -> np.ndarray:
        """The share of its active GPUs that the batch could feed, if a site had all of it."""
        batch = self.job.batch or self.job.round_tokens or math.inf
        return np.minimum(batch / self.job.min_tokens_per_gpu / np.maximum(self.active, 1e-9), 1)

    @cached_property
    def usable(self) -> np.ndarray:
        """The sites that could take part."""
        return np.flatnonzero((self.speed > 0) & (self.least_used <= self.fed * (1 + 1e-9)))

    @cached_property
    def remote(self) -> np.ndarray:
        """Whether each site sends over a link, rather than being beside the aggregator. In a ring all do."""
        return np.isfinite(self.links.bandwidth_bps) | (self.job.sync == "ring")

    @cached_property
    def aggregator_bps(self) -> float:
        """The paper's model has no limit on the aggregator's link; a real job has."""
        return self.job.aggregator_bandwidth or (self.links.aggregator_bps if self.job.parameters else math.inf)

    @cached_property
    def traffic(self) -> Traffic:
        """What crosses a star's links. A link that falls short of its rate is as if the update were larger."""
        return Traffic(self.job.update_bytes / self.job.link_efficiency, self.job.broadcast, self.aggregator_bps)

    @cached_property
    def merge_s(self) -> np.ndarray:
        """How long each site of a real job takes to prepare and apply an update. Each GPU's host does a part."""
        return self.job.update_values / self.job.merge_rate / np.maximum(self.active, 1)

    @cached_property
    def meter(self) -> Meter:
        """The sites' prices now."""
        tariffs, egress = self.table.tariffs, self.links.egress_usd_per_gb
        if egress is not None and self.job.sync == "ring":
            egress = np.array([self.links.own_usd_per_gb])
        traffic = Traffic(self.job.update_bytes, self.job.broadcast)
        return Meter(self.table.gpus, tariffs, tariffs.carbon(self.time_s, 3600), egress, traffic, self.load)

    @cached_property
    def pacer(self) -> Pacer:
        """The chooser of a real job's batch and local steps."""
        job, sites = self.job, self.usable if self.named is None else self.named
        gpus = self.needed[sites].min() if job.batch or job.round_tokens else self.needed[sites].max()
        if self.named is not None:
            gpus = self.speed[sites].sum() * self.slowness[sites].max() * self.least_used[sites].max()
        return Pacer(job, self.work_s, gpus * job.min_tokens_per_gpu, self.token_cost, self.most_batch)

    def delays_s(self, sites: np.ndarray, senders: int | np.ndarray) -> np.ndarray:
        """The sites' times to synchronise among so many `senders`, which never fall as these grow.

        A ring takes 2(k − 1) steps, in each of which a site passes on a k-th of the update.
        """
        distance_m = self.links.distance_m[sites]
        if self.job.sync == "ring":
            k = np.maximum(senders, 2)
            wire_s = 2 * (k - 1) * delay_s(distance_m, self.links.own_bps[sites] * k, self.traffic.update_bytes)
        else:
            wire_s = self.traffic.delay_s(distance_m, self.links.bandwidth_bps[sites], senders)
        return wire_s + self.merge_s[sites]

    def own_compute_s(self, sites: np.ndarray) -> np.ndarray:
        """Each site's time for a whole round's work, as `per_site` work asks of it."""
        return self.work_s / (self.speed[sites] * self.fed[sites])

    def pooled(self, speed: Any, slowness: Any, sync_s: Any, k: Any, least_used: Any = 0) -> Pace:
        """The pace of sets that pool their work, from columns of their sums and their extremes."""
        if not self.job.paced:
            return Pace(self.work_s / speed, self.job.base_rounds)
        return self.pacer.best(speed, self.job.min_tokens_per_gpu * speed * slowness, sync_s, k, least_used)

    def each(self, sites: np.ndarray, k: Any) -> Pace:
        """The pace of k sites with `per_site` work. `critical_sites` stands for what more than two replicas cost."""
        job, rounds = self.job, self.job.base_rounds * self.job.rounds_factor(k)
        if not job.parameters:
            return Pace(self.own_compute_s(sites), rounds)
        factor = batch_factor(job.batch, job.tokens) * replica_factor(job.parameters, np.minimum(k, 2), job.steps)
        factor = factor**self.token_cost
        rounds = rounds if job.rounds else rounds * factor
        return Pace(self.own_compute_s(sites), rounds, self.fed[sites], job.steps, job.batch, factor)

    def round(self, sites: np.ndarray, chosen: np.ndarray | None = None) -> Round:
        """How long the sites compute and send, by the clock of the job's protocol."""
        chosen = _whole(sites) if chosen is None else chosen

        def most(values: np.ndarray) -> np.ndarray:
            return (chosen * values).max(axis=1, keepdims=True)

        k, senders = (mask.sum(axis=1, keepdims=True) for mask in (chosen, chosen & self.remote[sites]))
        sending_s = self.delays_s(sites, senders) * (self._copies(k) > 0)
        sync_s = most(sending_s)
        if self.job.sync == "ring":  # which starts with its last site, and goes at the pace of its slowest
            sending_s = sync_s
        if self.job.work == "pooled":
            speed = (chosen * self.speed[sites]).sum(axis=1, keepdims=True)
            pace = self.pooled(speed, most(self.slowness[sites]), sync_s, k, most(self.least_used[sites]))
        else:
            pace = self.each(sites, k)
        round_s = self.job.protocol.expected_s(pace.compute_s, sending_s, chosen)[:, np.newaxis]
        return Round(k, pace.compute_s, sending_s, round_s, pace)

    def outcomes(
        self, sites: np.ndarray, chosen: np.ndarray | None = None, costs: bool = True
    ) -> dict[str, np.ndarray]:
        """For each set: `k`, `round_s`, and the whole job's `rounds`, `time_s` and, if asked, its known costs.

        They are infinite for a set that cannot run.
        """
        chosen = _whole(sites) if chosen is None else chosen
        one = self.round(sites, chosen)
        pace = one.pace
        found = {"round_s": one.round_s, "rounds": pace.rounds, "time_s": pace.rounds * one.round_s}
        if self.job.parameters:
            found |= {"local_steps": pace.local_steps, "batch_tokens": np.ceil(pace.batch_tokens)}
        for name, cost in self._costs(sites, one).items() if costs else ():
            found[name] = pace.rounds * (cost * chosen).sum(axis=1, keepdims=True)
        fits = np.broadcast_to(pace.fits, one.k.shape)
        return {"k": one.k[:, 0]} | {name: np.where(fits, values, np.inf)[:, 0] for name, values in found.items()}

    def outcome(self, sites: np.ndarray, costs: bool = True) -> dict[str, float]:
        """`outcomes` of one set."""
        return {name: values.item() for name, values in self.outcomes(sites, costs=costs).items()}

    def job_s(self, sites: np.ndarray) -> float:
        """The whole job's time on one set, which is what a plan minimises."""
        return self.outcome(sites, costs=False)["time_s"]

    def alone(self, costs: bool = True) -> dict[str, np.ndarray]:
        """`outcomes` of each usable site on its own."""
        return self.outcomes(self.usable[:, np.newaxis], costs=costs)

    def site_costs(self, sites: np.ndarray) -> dict[str, np.ndarray]:
        """What each site of one set costs in a round."""
        return {name: cost[0] for name, cost in self._costs(sites, self.round(sites)).items()}

    def ring_round_s(self, sites: np.ndarray) -> float:
        """The same round's length if it ended in a ring all-reduce."""
        ring_s = self.changed(sync="ring").delays_s(sites, len(sites)).max() * (len(sites) > 1)
        return float(self.job.protocol.expected_s(self.round(sites).compute_s, ring_s).max())

    def _costs(self, sites: np.ndarray, one: Round) -> dict[str, np.ndarray]:
        copies, used = self._copies(one.k), one.pace.used
        return self.meter.read(sites, self.speed[sites], one.compute_s, one.round_s, copies, used)

    def _copies(self, k: np.ndarray) -> np.ndarray:
        """How many updates' worth a site sends. One alone sends nothing, except in the paper's own model."""
        return 2 * (k - 1) / k if self.job.sync == "ring" else k > bool(self.job.parameters)


def _whole(sites: np.ndarray) -> np.ndarray:
    return np.full(np.atleast_2d(sites).shape, True)
