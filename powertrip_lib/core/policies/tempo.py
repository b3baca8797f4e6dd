"""Tempo, the policy that we recommend. `turns.py` lists what it chooses among, and `protocols/timed.py` plays it."""

import math
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.settings import NonNegative, Share, Whole
from powertrip_lib.core.policies.likeness import corrected_weights, coverage
from powertrip_lib.core.policies.policy import Policy, View
from powertrip_lib.core.policies.turns import Sets, across
from powertrip_lib.core.protocols.buffered import Buffered
from powertrip_lib.core.protocols.protocol import Protocol
from powertrip_lib.core.protocols.synchronous import Synchronous
from powertrip_lib.core.protocols.timed import Timed
from powertrip_lib.core.world.costs import Aim
from powertrip_lib.core.world.work import Work

# These were chosen by trial in the arena, on seeds 100 and up.
FIRST_SCALE, LARGEST_SCALE = 5, 60  # of noise: before it is measured, and the most that a few rounds can tell
LEAST_CRITICAL, CRITICAL_SHARE = 2, 0.3  # the critical number of sites is the first plus that share of the scale
SKEW_CRITICAL = 6  # plus this times the skew, which is 0 on alike data and nears 1 as the sites' labels differ
LEAST_DRIFT = 1 / 100  # even on alike data, 100 local steps are worth 50 shared ones
WAVE_DRIFT = 0.05  # what each further wave adds to that
SWING, SWING_ROUNDS = 0.05, 12  # a loss so far above its best, over so many rounds, leaves a third of the waves
MOMENTUM_STEPS = 16  # the local steps that it takes to undo the noise of one outer step, at a momentum of 1
ROUND_STEPS, LAST_ROUNDS_STEPS = 0.5, 4  # what a round costs in steps: at least, and more once rounds are scarce
LABELS_AHEAD = 0.2  # how far a set's share of the labels must be above the best accuracy so far
NEARLY = 0.02  # for so little time, more sites are not worth their energy
SLACK = 1.25  # the deadline, as a multiple of the planned turn


class Plans(NamedTuple):
    """A row for each set of sites."""

    on: np.ndarray  # this and the next two have a column for each site
    steps: np.ndarray
    turn_s: np.ndarray
    waves: np.ndarray
    speed: np.ndarray  # useful steps a second
    cost: np.ndarray  # a second


class Tempo(Policy):
    """Each round, the sites, steps and protocol that make the most useful steps a second.

    In a *turn*, each site takes the local steps that fit and sends its update. If k sites take s steps, that is worth

        s / (1 + drift · s) / (1 + critical / k)

    steps of training in one place with no noise. The first divisor is for sites drifting apart, which they do sooner
    the more their labels differ. The second is the law of McCandlish et al. (arXiv 1812.06162): more sites help up to
    a critical number, which follows the noise scale that the last rounds measured. Unequal sites count by their steps.

    A set must also hold more of the labels than the accuracy has reached, as it cannot teach those that it lacks.

    Sites may also take turns in *waves*. The aggregator then merges some while the others compute, and no quick site
    waits for a slow one. As under FedBuff, w waves move the model √w times as far in a turn, by updates that are stale.
    Too many make the loss swing, so there are more while it falls steadily and fewer while it is above its best. Outer
    momentum cannot bear any, so under DiLoCo there is one wave. A scenario that names a protocol keeps it.

    Args:
        minimise: "time", or else the "energy", "money" or "carbon" of a useful step.
        within: how much slower than the quickest plan that cheapest one may be.
        noise: multiplies the critical number.
        window: the rounds over which the noise scale is averaged. With 0 it is not measured.
        drift: what a skew of 1 adds to the drift. The skew is about the share of all labels that a site lacks.
        reweight: how many times the average's weights are corrected towards the labels of the whole.
        waves: the most waves beyond the first.

    >>> Tempo(minimise="carbon", within=0.2).label
    'tempo:minimise=carbon,within=0.2'
    """

    name: ClassVar[str] = "tempo"
    minimise: Aim = "time"
    within: Share = 0.05
    noise: NonNegative = 1.0
    window: Whole = 6
    drift: NonNegative = 0.15
    reweight: Whole = 5
    waves: NonNegative = 8

    def select(self, view: View) -> np.ndarray:
        sets, scale = Sets.of(view, self.minimise), self._noise_scale(view)
        kinds = [self._plans(view, sets, scale, waves) for waves in self._waves(view)]
        plans = Plans(*map(np.concatenate, zip(*kinds, strict=True)))

        slowdown = NEARLY if self.minimise == "time" else self.within
        best = np.where(plans.speed * (1 + slowdown) >= plans.speed.max(), plans.cost / plans.speed, np.inf).argmin()
        on, steps, turn_s, waves, speed, _ = (part[best] for part in plans)
        plan = {"k": int(on.sum()), "steps": steps[on].mean(), "round_s": turn_s[on].max(), "waves": waves.item()}
        view.weighed.append(plan | {"gain": speed.item() * plan["round_s"], "noise_scale": scale})
        view.memory["plan"] = plan | {"sites": sets.sites[on].tolist(), "steps": steps[on].astype(int).tolist()}
        return sets.sites[on]

    def organise(self, work: Work, view: View) -> Work:
        plan = view.memory["plan"]
        steps = np.take(plan["steps"], np.searchsorted(plan["sites"], work.sites))
        weight = work.weight * (steps if plan["waves"] == 1 else 1)  # in waves, quick sites count by coming more often
        if view.scenario.work != "pooled":
            weight = corrected_weights(view.labels, work.sites, weight / weight.sum(), self.reweight)
        return replace(work, steps=steps, weight=weight / weight.sum(), short=0)

    def protocol_for(self, work: Work, view: View) -> Protocol:
        if not isinstance(view.protocol, Synchronous):
            return view.protocol
        plan = view.memory["plan"]
        first = math.ceil(plan["k"] / plan["waves"]) if plan["waves"] > 1 else None
        part = np.interp(_spent(view), [0.25, 0.6], [1 / 3, 1])  # of a turn in one round, which grows as they run out
        return Timed(after=SLACK * plan["round_s"], first=first, merges=max(round(part * plan["waves"]), 1))

    def _plans(self, view: View, sets: Sets, scale: float, most_waves: float) -> Plans:
        """Each set's best turn, and its speed by the law above."""
        scenario, waves = view.scenario, np.clip(across(sets.on) / 2, 1, most_waves)  # of two sites or more
        skew = 1 - coverage(view.labels[view.samples > 0], view.labels.sum(axis=0)).mean()
        drift = LEAST_DRIFT + self.drift * skew / math.sqrt(1 - skew if scenario.ends_together else 1)
        drift = drift + WAVE_DRIFT * (waves - 1)
        critical = LEAST_CRITICAL + CRITICAL_SHARE * scale + SKEW_CRITICAL * skew
        critical = self.noise * critical * (1 + scenario.outer_momentum)
        undone = MOMENTUM_STEPS * scenario.outer_momentum

        # If a turn loses the time of some steps, s / (1 + drift · s) / (s + lost) is greatest at s = √(lost / drift).
        lost = np.maximum(sets.idle_steps, ROUND_STEPS) + undone + LAST_ROUNDS_STEPS * _scarcity(view)
        in_step = (waves == 1) & (not isinstance(view.protocol, Buffered))
        steps, turn_s = sets.turns(np.maximum(np.sqrt(lost / drift), 1), in_step)

        weight = sets.on * np.where(in_step, steps, 1 / turn_s)
        weight = weight / across(weight)
        s, k = across(weight * steps), 1 / across(weight**2)
        useful = np.sqrt(waves) * s / (1 + undone / s) / (1 + drift * s) / (1 + critical / k)
        cost = across(sets.on) if self.minimise == "time" else sets.costs(self.minimise, steps, turn_s)
        return Plans(sets.on, steps, turn_s, waves, _can_teach(sets) * useful / across(weight * turn_s), cost)

    def _noise_scale(self, view: View) -> float:
        """From the mean of the last rounds' agreement, as one round's scale may well be infinite."""
        recent = [past for past in view.history[::-1][: self.window] if not math.isnan(past.noise_scale)]
        if not recent:
            return FIRST_SCALE
        weights = [len(past.sites) / 1.5**age for age, past in enumerate(recent)]
        agreement = np.average([past.agreement or 0 for past in recent], weights=weights)
        return max(1 / max(float(agreement), 1 / (1 + LARGEST_SCALE)) - 1, 0)

    def _waves(self, view: View) -> list[float]:
        """One, and as many as may be."""
        scenario = view.scenario
        is_free = isinstance(view.protocol, Synchronous) and scenario.sync == "star" and not scenario.ends_together
        if not (is_free and self.waves) or scenario.outer_momentum or scenario.stale_updates != "plain":
            return [1]
        return [1, 1 + self.waves * _calm(view) * (1 - _scarcity(view))]

    @model_validator(mode="after")
    def _has_an_aim(self) -> Self:
        if self.minimise == "time" and self.within != Tempo.model_fields["within"].default:
            raise InputError("within has no effect unless minimise is energy, money or carbon; leave it out")
        return self


def _can_teach(sets: Sets) -> np.ndarray:
    """Accuracy stays below the share of all labels that a set has. One too near that gains next to nothing."""
    view = sets.view
    covered = coverage(sets.on @ view.labels[sets.sites].astype(float), view.labels.sum(axis=0))[:, np.newaxis]
    best = max((past.accuracy for past in view.history if past.accuracy >= 0), default=0)
    return np.where(covered >= min(best + LABELS_AHEAD, covered.max() - 0.02), 1, 1e-9)


def _calm(view: View) -> float:
    """1 if each of the last rounds brought the best loss yet, and nearer to 0 the further they were above that."""
    losses = np.array([past.loss for past in view.history])
    best = np.minimum.accumulate(losses)
    swings = np.append(np.full(SWING_ROUNDS, SWING), (losses - best) / np.maximum(np.abs(best), 1e-12))
    return math.exp(-swings[-SWING_ROUNDS:].mean() / SWING)


def _scarcity(view: View) -> float:
    """From 0 to 1 as `max_rounds` comes near. Turns then grow and waves cease, so that the run still arrives."""
    return float(np.interp(_spent(view), [0.55, 0.9], [0, 1]))


def _spent(view: View) -> float:
    return len(view.history) / view.scenario.max_rounds
