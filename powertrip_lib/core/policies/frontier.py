"""Frontier, our own policy: search over deadlines, and under each take the set whose data is most like the whole."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.settings import NonNegative, Share
from powertrip_lib.core.policies.likeness import Likeness, corrected_weights
from powertrip_lib.core.policies.policy import Policy, View
from powertrip_lib.core.policies.rankings import rank
from powertrip_lib.core.world.work import Work

CANDIDATES = 256  # the quickest sites; the search's cost grows with the square of this
PROGRESS = 0.002  # the least rise of the best progress that counts
STUCK = 0.88  # a round without progress multiplies the room above the bar by this


class Frontier(Policy):
    """Each round, the set with the most `(likeness − bar) / round time`.

    A set can only take the model as far as its data is like the whole (see `Likeness`), so what a round gains
    is about the set's likeness less a bar that stands for how far the model has come. The bar is 0 at first,
    when a few quick sites do, and rises with the square of the accuracy, which widens the deadline. Rounds
    without progress raise it further. The sites must report how many samples they have of each label.

    Args:
        pressure: the bar's height when accuracy is at the target.
        noise: how much the likeness favours more sites for their own sake.
        balance: leave out sites that are under the deadline but would skew the set.
        fill: beyond selection. Every site takes as many steps as it can before the deadline, and the updates
            are normalised by their steps (FedNova; Wang et al., 2020).
        reweight: beyond selection. Weight the average to correct the set's skew of labels.

    >>> Frontier(fill=True).label
    'frontier:fill=true'
    """

    name: ClassVar[str] = "frontier"
    pressure: Share = 0.85
    noise: NonNegative = 1.0
    balance: bool = True
    fill: bool = False
    reweight: bool = False

    def select(self, view: View) -> np.ndarray:
        bar, pooled = _rising_bar(view, self.pressure), view.scenario.work == "pooled"
        order = rank(view, "fastest")[:CANDIDATES]
        likeness = Likeness(view.labels, view.power if pooled else view.samples, order, self.noise)
        chosen, best, best_worth, count = np.zeros(len(order), bool), order[:1], -np.inf, 0
        while count < len(order) and (best_worth <= 0 or view.own_s[order[count]] * best_worth < 1 - bar):
            admitted, count = count, min(count + 1 + count // 16, len(order))
            chosen[admitted:count] = True
            if self.balance and not pooled:  # pooled sites all speed the round up
                likeness.improve(chosen, among=count)
            gain, seconds = likeness.score(chosen) - bar, view.round_s(order[chosen])
            view.weighed.append({"k": int(chosen.sum()), "round_s": seconds, "gain": gain})
            if (worth := gain / seconds if gain > 0 else gain) > best_worth:
                best, best_worth = order[chosen], worth
        return best

    def organise(self, work: Work, view: View) -> Work:
        if (self.fill or self.reweight) and view.scenario.work == "pooled":
            raise InputError("frontier: fill and reweight need work=per_site, as pooled sites share one batch.")
        if self.reweight:
            work = replace(work, weight=corrected_weights(view.labels, work.sites, work.weight))
        if self.fill and view.ready[work.sites].all():
            compute_s, delay_s = view.times_s(work.sites)
            samples = work.samples * (view.round_s(work.sites) - delay_s) / compute_s
            steps = ((samples + work.short) / work.batch + 1e-9).astype(np.int64)
            work = replace(work, steps=steps, weight=work.weight * (work.weight @ steps) / steps)
        return work


def _rising_bar(view: View, pressure: float) -> float:
    """How like the whole a set must be to gain anything now. Ask once a round: it counts those without progress."""
    best, stuck = view.memory.get("best", 0.0), view.memory.get("stuck", 0)
    if view.history:
        level = view.progress(view.history[-1])
        best, stuck = max(best, level), max(stuck + (1 if level < best + PROGRESS else -1), 0)
    view.memory.update(best=best, stuck=stuck)
    return 1 - (1 - pressure * min(best / view.goal, 1) ** 2) * STUCK**stuck
