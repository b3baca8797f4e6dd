"""Tempo, our own policy: choose how long a site's turn lasts, and let every site that can help in that time fill it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np

from powertrip_lib.base.settings import Count, NonNegative, Share, Whole
from powertrip_lib.core.policies.frontier import CANDIDATES, rising_bar
from powertrip_lib.core.policies.likeness import corrected_weights, coverage
from powertrip_lib.core.policies.policy import Policy, View
from powertrip_lib.core.policies.rankings import rank
from powertrip_lib.core.protocols.buffered import Buffered
from powertrip_lib.core.protocols.deadline import Deadline
from powertrip_lib.core.protocols.protocol import Protocol
from powertrip_lib.core.protocols.synchronous import Synchronous
from powertrip_lib.core.world.work import Work, local_steps, work_s

LENGTHS = 1.2 ** np.arange(20)  # that a turn may have, as multiples of the quickest site's single step and delay
LEAST_STEPS = (0, 0.4, 0.7)  # that a site must manage, as shares of the quickest site's
SHARES = 0.7 ** np.arange(7)  # of the sites, the nearest and the strongest, where they compute together
SLACK = 1.25  # the deadline, as a multiple of the planned length
NEGLIGIBLE = 0.1  # of the mean weight
LEAST_DRIFT = 0.01  # even on alike data, 100 local steps are worth 50 shared ones
LEAST_NOISE = 0.15  # and more sites give a steadier average


class Plan(NamedTuple):
    """A turn's length, and its work with an entry a site."""

    seconds: float
    sites: np.ndarray
    steps: np.ndarray
    weight: np.ndarray


class Tempo(Policy):
    """Each round, the plan with the most `(likeness − bar) · useful steps / seconds`.

    A plan is a length of turn, and the least steps for which a site is asked. Every site takes as many local steps as
    fit, and the weights of the average, which add up to 1, make the sites' labels more like the whole. Likeness and
    the bar are `Frontier`'s. Local steps are worth less the more there are and the more the sites' labels differ: that
    is the *skew*, from 0 to 1.

    On alike data a round ends at a deadline. With skew the updates are merged in waves, by `buffered`. A scenario that
    names a protocol other than `synchronous` keeps it.

    Args:
        pressure: the bar's height when accuracy is at the target.
        noise: how much the likeness favours more sites for their own sake.
        drift: at full skew, 1 / drift local steps are worth half as many shared ones.
        most: the most local steps of a turn.
        reweight: how many times the weights are corrected towards the whole's labels.
        waves: how many more times than once the aggregator steps in a turn, at full skew.

    >>> Tempo(waves=0).label
    'tempo:waves=0.0'
    """

    name: ClassVar[str] = "tempo"
    pressure: Share = 0.85
    noise: NonNegative = 1.0
    drift: NonNegative = 0.15
    most: Count = 20
    reweight: Whole = 5
    waves: NonNegative = 3

    def select(self, view: View) -> np.ndarray:
        whole, together = view.labels.sum(axis=0), view.scenario.ends_together
        skew = 1 - coverage(view.labels[view.samples > 0], whole).mean()
        drift, noise = self.drift * skew + LEAST_DRIFT, self.noise * (skew + LEAST_NOISE)
        waves = 1 if together else round(1 + self.waves * skew * _rounds_to_spare(view))
        bar, worths = rising_bar(view, self.pressure, waves), []
        plans = list(self._shared_turns(view, drift / np.sqrt(1 - skew)) if together else self._own_turns(view))
        for seconds, sites, steps, weight in plans:
            mix = weight @ (view.labels[sites] / view.samples[sites, np.newaxis])
            room, stride = coverage(mix, whole) / (1 + noise * weight @ weight) - bar, weight @ steps
            gain = room * stride / (1 + drift * stride)
            view.weighed.append({"k": len(sites), "steps": stride, "round_s": seconds, "gain": gain})
            worths.append(gain / seconds if gain > 0 else room)
        best = plans[np.argmax(worths)]
        view.memory["plan"] = {key: np.asarray(value).tolist() for key, value in best._asdict().items()}
        view.memory["waves"] = waves
        return best.sites

    def organise(self, work: Work, view: View) -> Work:
        plan = Plan(**view.memory["plan"])
        at = np.searchsorted(plan.sites, work.sites)
        steps = np.take(plan.steps, at)
        weight = work.weight if view.scenario.work == "pooled" else np.take(plan.weight, at) / np.sqrt(steps)
        return replace(work, steps=steps, weight=weight / weight.sum(), short=0)

    def protocol_for(self, work: Work, view: View) -> Protocol:
        plan, waves = Plan(**view.memory["plan"]), view.memory["waves"]
        if not isinstance(view.protocol, Synchronous):
            return view.protocol
        if waves == 1 and not (view.history and view.history[-1].flying):
            return Deadline(after=SLACK * plan.seconds)
        return Buffered(size=math.ceil(len(plan.sites) / max(waves, SLACK)))  # never all, as one may go dark

    def _own_turns(self, view: View) -> Iterator[Plan]:
        sites = np.sort(rank(view, "fastest")[:CANDIDATES])
        step_s = work_s(view.scenario, 1, view.scenario.batch_size) / view.power[sites]
        for seconds, least in product((step_s + view.delay_s[sites]).min() * LENGTHS, LEAST_STEPS):
            steps = np.clip((seconds - view.delay_s[sites]) / step_s + 1e-9, 0, self.most).astype(np.int64)
            steps[steps < least * steps.max()] = 0
            kept, weight = self._weights(view, sites, np.sqrt(steps))
            delay_s = view.delays_s(sites[kept])
            yield Plan((steps[kept] * step_s[kept] + delay_s).max(), sites[kept], steps[kept], weight)

    def _shared_turns(self, view: View, drift: float) -> Iterator[Plan]:
        """Where sites compute together all take the same steps, and the best number of them has a closed form.

        No idle time is filled there, so each step costs in full, and the `drift` given is the more wary of skew.
        """
        ready, pooled = np.flatnonzero(view.ready), view.scenario.work == "pooled"
        nearest = ready[view.delay_s[ready].argsort(kind="stable")][:CANDIDATES]
        for near, strong in product(SHARES, SHARES[: 1 if pooled else 4]):
            sites = nearest[: int(np.ceil(near * len(nearest)))]
            sites = np.sort(sites[view.power[sites] >= np.quantile(view.power[sites], 1 - strong)])
            if pooled:
                weight = view.power[sites] / view.power[sites].sum()
            else:
                kept, weight = self._weights(view, sites, np.ones(len(sites)))
                sites = sites[kept]
            compute_s, delay_s = (part.max() for part in view.times_s(sites))
            step_s = compute_s / local_steps(view.scenario, view.samples[sites]).mean()
            steps = int(np.clip(np.sqrt(delay_s / (drift * step_s)), 1, self.most))
            yield Plan(steps * step_s + delay_s, sites, np.full(len(sites), steps), weight)

    def _weights(self, view: View, sites: np.ndarray, trust: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the sites are worth their energy, and the weights of those."""
        weight = view.samples[sites] * trust
        weight = corrected_weights(view.labels, sites, weight / weight.sum(), self.reweight)
        kept = weight >= NEGLIGIBLE * weight[trust > 0].mean()
        return kept, weight[kept] / weight[kept].sum()


def _rounds_to_spare(view: View) -> float:
    """1 for the first half of `max_rounds`, then falling to 0 at three quarters: each wave uses up a round."""
    return float(np.clip(3 - 4 * len(view.history) / view.scenario.max_rounds, 0, 1))
