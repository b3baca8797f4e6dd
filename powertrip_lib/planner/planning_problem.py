"""A job on some sites while nothing changes, and the time and cost of any set of them.

In the paper's job a site has the speed `P` and the delay `T = distance / c + update size / bandwidth`. With `per_site`
work a round takes `max(compute_time / P + T)`, and the plan minimises `round_s · (1 + critical_sites / k)`. With
`pooled` work it minimises the round, `compute_time / ΣP + max T`.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from powertrip_lib.core.world.costs import Costs, Rates, site_costs, totalled
from powertrip_lib.core.world.delay import Traffic
from powertrip_lib.core.world.fleet import Fleet, Load, SiteCurve
from powertrip_lib.core.world.sites import Sites
from powertrip_lib.planner.job_pace import MONOTONE_GOODPUT, Pace, Pacer
from powertrip_lib.planner.training_job import Job
from powertrip_lib.sites.sites_table import SitesTable

Outcomes = dict[str, np.ndarray]


class SetRound(NamedTuple):
    """A round of each of some sets. Each field broadcasts to [sets, sites]."""

    k: np.ndarray
    compute_s: np.ndarray
    sending_s: np.ndarray
    round_s: np.ndarray
    pace: Pace


@dataclass(frozen=True)
class Problem:
    """A set is an array of site numbers. Many sets at once are the rows of `chosen`, a mask over such an array.

    The array may itself have a row for each set. Or `shares` and `rates` may: each set then has its own moment.
    """

    job: Job
    table: SitesTable
    links: Sites
    shares: np.ndarray  # of each site's own full power
    rates: Rates
    curve: SiteCurve | None = None  # None takes speed to be proportional to power
    named: np.ndarray | None = None  # the set that the user wants priced
    token_cost: float = 1.0  # see `Pacer`, as for the next
    most_batch: float = math.inf

    def changed(self, **options: Any) -> Self:
        """The same with other options of the job, which are not checked."""
        return replace(self, job=self.job.model_copy(update=options))

    def at_speed(self, speed: np.ndarray) -> Self:
        """The same at a moment for which the sites' `speed` is known, in place of their shares of power."""
        other = replace(self)
        vars(other)["speed"] = speed
        return other

    @cached_property
    def fleet(self) -> Fleet:
        """The table's GPUs, and how they are capped."""
        return Fleet(self.table.gpus, self.curve)

    @cached_property
    def traffic(self) -> Traffic:
        """How the sites synchronise. A real job has no aggregator that needs the model of a site that is alone."""
        job, real = self.job, bool(self.job.parameters)
        traffic = Traffic.between(self.links, real or self.table.real, job.update_bytes, job.update_values, job)
        return replace(traffic, alone_sends=not real)

    @cached_property
    def speed(self) -> np.ndarray:
        """The paper's power: 1 is a site at full power, and the fastest one if their GPUs differ."""
        return self.fleet.speed(self.shares)

    @cached_property
    def load(self) -> Load:
        """How the sites run at that speed."""
        return self.fleet.load(self.speed)

    @property
    def active(self) -> np.ndarray:
        """The GPUs that have power at each site; the share of them if they are not counted."""
        return self.load.active

    @cached_property
    def slowness(self) -> np.ndarray:
        """How many of each site's GPUs make a speed of 1. Work goes by speed, so a set's slowest get fewest tokens."""
        if not self.job.paced:
            return np.ones(self.speed.shape)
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
            return np.zeros(len(self.links))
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
    def able(self) -> np.ndarray:
        """Whether each site could take part."""
        return (self.speed > 0) & (self.least_used <= self.fed * (1 + 1e-9))

    @cached_property
    def usable(self) -> np.ndarray:
        """The sites that are `able`, at some moment."""
        return np.flatnonzero(np.atleast_2d(self.able).any(axis=0))

    @cached_property
    def remote(self) -> np.ndarray:
        """Whether each site sends over a link."""
        return self.traffic.remote(self.links)

    @cached_property
    def pacer(self) -> Pacer:
        """The chooser of a real job's batch and local steps."""
        job = self.job
        if (named := self.named) is not None:
            gpus = self.speed[named].sum() * self.slowness[named].max() * self.least_used[named].max()
        else:
            needed = self.needed[self.usable if self.shares.ndim == 1 else self.needed <= self._owned]
            gpus = needed.min() if job.batch or job.round_tokens else needed.max()
        holding_batch, over_time = gpus * job.min_tokens_per_gpu, self.shares.ndim > 1
        return Pacer(job, self.work_s, holding_batch, self.token_cost, self.most_batch, stretches=over_time)

    @property
    def _owned(self) -> Any:
        return self.table.gpus.count if self.table.gpus else math.inf

    def delays_s(self, sites: Any, senders: int | np.ndarray) -> np.ndarray:
        """The sites' times to synchronise among so many `senders`, which never fall as these grow."""
        return self.traffic.delays_s(self.links, sites, self.active[..., sites], senders)

    def own_compute_s(self, sites: Any) -> np.ndarray:
        """Each site's time for a whole round's work, as `per_site` work asks of it, with its own failures."""
        fed = self.fed[..., sites]
        return self.work_s / (self.speed[..., sites] * fed * self._own_losses(sites).goodput)

    def _own_losses(self, sites: Any) -> Any:
        return self.job.failures.losses(self.active[..., sites] * self.fed[..., sites])

    def exposed(self, sites: Any, chosen: np.ndarray) -> np.ndarray:
        """The GPUs of each set that one failure stalls: all; or under a deadline one site's, averaged by speed."""
        active = chosen * self.active[..., sites]
        if self.job.protocol != "deadline":
            return active.sum(axis=1, keepdims=True)
        speed = chosen * self.speed[..., sites]
        return (active * speed).sum(axis=1, keepdims=True) / speed.sum(axis=1, keepdims=True)

    def pooled(
        self, speed: Any, slowness: Any, sync_s: Any, k: Any, exposed: Any, least_used: Any = 0, bound: bool = False
    ) -> Pace:
        """The pace of sets that pool their work, from columns of their sums and their extremes.

        As a `bound`, it is also no slower than that of any set with less speed.
        """
        if not self.job.paced:
            return Pace(self.work_s / speed, self.job.base_rounds)
        pacer = replace(self.pacer, least_goodput=MONOTONE_GOODPUT) if bound else self.pacer
        return pacer.best(speed, self.job.min_tokens_per_gpu * speed * slowness, sync_s, k, exposed, least_used)

    def each(self, sites: Any, k: Any) -> Pace:
        """The pace of k sites with `per_site` work. `critical_sites` stands for what more than two replicas cost."""
        job, rounds = self.job, self.job.base_rounds * self.job.rounds_factor(k)
        if not job.parameters:
            return Pace(self.own_compute_s(sites), rounds)
        factor = job.token_factor(job.batch, np.minimum(k, 2), job.steps) ** self.token_cost
        rounds = rounds if job.fixed_length else rounds * factor
        pace = job.steps, job.batch, factor
        return Pace(self.own_compute_s(sites), rounds, self.fed[..., sites], *pace, *self._own_losses(sites))

    def round(self, sites: Any, chosen: np.ndarray | None = None) -> SetRound:
        """How long the sites compute and send, by the clock of the job's protocol."""
        chosen = _whole(sites) if chosen is None else chosen

        def most(values: np.ndarray) -> np.ndarray:
            return (chosen * values).max(axis=1, keepdims=True)

        k = chosen.sum(axis=1, keepdims=True)
        sending_s = self.traffic.round_delays_s(self.links, sites, self.active[..., sites], chosen)
        if self.job.work == "pooled":
            speed = (chosen * self.speed[..., sites]).sum(axis=1, keepdims=True)
            slowness, least_used = most(self.slowness[..., sites]), most(self.least_used[..., sites])
            pace = self.pooled(speed, slowness, most(sending_s), k, self.exposed(sites, chosen), least_used)
        else:
            pace = self.each(sites, k)
        round_s = self.job.clock.expected_s(pace.compute_s, sending_s, chosen)[:, np.newaxis]
        return SetRound(k, pace.compute_s, sending_s, round_s, pace)

    def outcomes(self, sites: Any, chosen: np.ndarray | None = None, costs: bool = True) -> Outcomes:
        """For each set: `k`, `round_s`, and the whole job's `rounds`, `time_s` and, if asked, its known costs.

        They are infinite for a set that cannot run.
        """
        chosen = _whole(sites) if chosen is None else chosen
        one = self.round(sites, chosen)
        pace = one.pace
        found = {"round_s": one.round_s, "rounds": pace.rounds, "time_s": pace.rounds * one.round_s}
        if self.job.parameters:
            found |= {"local_steps": pace.local_steps, "batch_tokens": np.ceil(pace.batch_tokens)}
        if costs:
            each = self.round_costs(sites, one)
            sums = {name: pace.rounds * np.sum(cost * chosen, axis=1, keepdims=True) for name, cost in each.items()}
            found |= totalled(sums, self.table.tariffs.reserved_usd_per_s * found["time_s"])
        fits = np.broadcast_to(pace.fits, one.k.shape)
        return {"k": one.k[:, 0]} | {name: np.where(fits, values, np.inf)[:, 0] for name, values in found.items()}

    def outcome(self, sites: np.ndarray, costs: bool = True) -> dict[str, float]:
        """`outcomes` of one set."""
        return {name: values.item() for name, values in self.outcomes(sites, costs=costs).items()}

    def job_s(self, sites: np.ndarray) -> float:
        """The whole job's time on one set, which is what a plan minimises."""
        return self.outcome(sites, costs=False)["time_s"]

    def alone(self, costs: bool = True) -> Outcomes:
        """`outcomes` of each usable site on its own."""
        return self.outcomes(self.usable[:, np.newaxis], costs=costs)

    def round_costs(self, sites: Any, one: SetRound) -> Costs:
        """What each site would cost in a round of each set, but for GPUs that are reserved anyway."""
        costs: Costs = {}
        if gpus := self.table.gpus:
            draw = self.load.draw[..., sites] if self.curve else 1
            load = Load(one.pace.used * self.active[..., sites], draw)
            busy_s = np.minimum(one.compute_s, one.round_s) * (1 - one.pace.stalled)
            costs = site_costs(gpus, self.table.tariffs, self.rates, sites, load, one.round_s, busy_s)
        if (egress_usd := self.traffic.egress_usd(self.links)) is not None:
            costs["egress_usd"] = egress_usd[sites] * self.traffic.copies(one.k)
        return costs

    def ring_round_s(self, sites: np.ndarray) -> float:
        """The same round's length if it ended in a ring all-reduce."""
        ring_s = self.changed(sync="ring").delays_s(sites, len(sites)).max() * (len(sites) > 1)
        return float(self.job.clock.expected_s(self.round(sites).compute_s, ring_s).max())


def _whole(sites: np.ndarray) -> np.ndarray:
    return np.full(np.atleast_2d(sites).shape, True)
