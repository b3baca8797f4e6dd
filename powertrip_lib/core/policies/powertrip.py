"""PowerTrip: Algorithm 1 of arXiv 2507.17904 (§3.3), and the variant of §4 that adds one site at a time."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from powertrip_lib.base.settings import Count, Share, Whole
from powertrip_lib.core.policies.efficiency import (
    Gain,
    efficiency,
    estimated_round_s,
    measured_efficiency,
    projected_gain,
)
from powertrip_lib.core.policies.policy import Policy, View
from powertrip_lib.core.policies.rankings import Ranking, rank

TUNED = {"fitted": (5, 2), "measured": (5, 3), "stall": (5, 5), "ratio": (10, 1), "literal": (10, 5)}
"""The best `start` and `window` of each reading in `params/scenarios/tuning.yaml`."""


class PowerTrip(Policy):
    """Start with a few top-ranked sites, then move to the most efficient number near the present one.

    Args:
        gain: how the paper's projected gain is read; see `efficiency.projected_gain`. Under `literal` the
            trend cancels out of the choice, so accuracy never matters and a run can freeze short of its
            target. `measured` follows §3.3 and §4 to the letter: it adds sites while their estimate beats the last
            round's measured efficiency, and else holds or shrinks. The other readings add our rule for a stall.
        start: sites in the first round. Its default, and the next, are those of `TUNED`.
        window: how far k may move in one round.
        patience: rounds to wait before shrinking, and rounds of slow progress that make a stall.
        stall: progress is slow when the best accuracy rises by less than this in a round. After a stall
            the top of the window is the least k from then on.
        ranking: the order in which sites are taken.
        span: under `measured`, how many of the last rounds give the measured efficiency.

    >>> PowerTrip(gain="literal", window=10).label
    'powertrip:gain=literal,window=10'
    """

    name: ClassVar[str] = "powertrip"
    gain: Gain = "fitted"
    start: Count = Field(default_factory=lambda above: TUNED[above["gain"]][0])
    window: Count = Field(default_factory=lambda above: TUNED[above["gain"]][1])
    patience: Whole = 3
    stall: Share = 0.005
    ranking: Ranking = "power_to_cost"
    span: Count = 1

    @property
    def always_shown(self) -> tuple[str, ...]:  # type: ignore[override]
        """Stored records name `stall` and `ratio` bare where they had 10 and 5, so these two are spelt out."""
        is_spelt_out = self.gain in ("stall", "ratio") and not isinstance(self, PowerTripGreedy)
        return ("gain", "start", "window") if is_spelt_out else ("gain",)

    def select(self, view: View) -> np.ndarray:
        order = rank(view, self.ranking)
        if not view.history:
            view.memory.update(least=1, best_accuracy=0.0, slow_rounds=0, waited=0)
            return order[: self.start]
        k_now = min(len(view.history[-1].selected), len(order))
        top = min(k_now + self.window, len(order))
        if self.gain not in ("literal", "measured") and self._stalled(view):
            view.memory["least"] = top
        least = min(view.memory["least"], top)

        ks = np.arange(max(k_now - self.window, 1), top + 1)
        gain = projected_gain(self.gain, ks, view)
        seconds = np.array([estimated_round_s(view, order[:k]) for k in ks])
        worth = efficiency(gain, seconds)
        allowed = ks >= least
        if self.gain == "measured":
            allowed = np.logical_and.accumulate((ks <= k_now) | (worth > measured_efficiency(view, self.span)))
        if self.gain == "measured" and ks[allowed][-1] > k_now:
            chosen, view.memory["waited"] = int(ks[allowed][-1]), 0
        else:
            chosen = self._choose(view, ks[allowed], worth[allowed], k_now)
        view.weighed.extend(
            {"k": k, "gain": g, "round_s": s, "efficiency": e, "allowed": a, "chosen": k == chosen}
            for k, g, s, e, a in zip(*(row.tolist() for row in (ks, gain, seconds, worth, allowed)), strict=True)
        )
        return order[:chosen]

    def _choose(self, view: View, ks: np.ndarray, worth: np.ndarray, k_now: int) -> int:
        """The most efficient k; a smaller one only after wanting it for `patience` rounds."""
        best = int(ks[worth.argmax()])
        if best < k_now and view.memory["waited"] < self.patience:
            view.memory["waited"] += 1
            return k_now
        view.memory["waited"] = 0
        return best

    def _stalled(self, view: View) -> bool:
        memory = view.memory
        best = max(memory["best_accuracy"], view.progress(view.history[-1]))
        slow = round(best - memory["best_accuracy"], 9) < self.stall
        slow_rounds = memory["slow_rounds"] + 1 if slow else 0
        stalled = slow and slow_rounds >= self.patience
        memory.update(best_accuracy=best, slow_rounds=0 if stalled else slow_rounds)
        return stalled


class PowerTripGreedy(PowerTrip):
    """Add the next-ranked site while that raises the estimated efficiency, at most `window` a round.

    Each set is held against the estimate for the set before it. The paper holds it against the last
    measured round, but one round's gain is so noisy that this soon takes every site.

    >>> PowerTripGreedy(gain="literal").label
    'powertrip_greedy:gain=literal'
    """

    name: ClassVar[str] = "powertrip_greedy"
    gain: Gain = "stall"
    start: Count = Field(default_factory=lambda above: 5 if above["gain"] in ("fitted", "measured") else 10)
    window: Count = Field(default_factory=lambda above: {"fitted": 2, "measured": 3}.get(above["gain"], 5))

    def _choose(self, view: View, ks: np.ndarray, worth: np.ndarray, k_now: int) -> int:
        at = int(np.searchsorted(ks, k_now))
        while at + 1 < len(ks) and worth[at + 1] > worth[at]:
            at += 1
        return int(ks[at])
