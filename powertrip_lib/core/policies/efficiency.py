"""The two halves of Algorithm 1's efficiency: the gain that k sites would bring, and their time.

The paper describes the gain in one sentence: the recent trend, normalised by the number of sites, with a
logarithm for diminishing returns. Each `Gain` is one reading of that sentence.
"""

from typing import Literal

import numpy as np

from powertrip_lib.core.policies.policy import View
from powertrip_lib.core.world.work import usual_work_s, work_s

Gain = Literal["literal", "stall", "ratio", "fitted", "measured"]
TREND_ROUNDS = 3
FIT_ROUNDS = 8
LEAST_GAIN = 1e-4


def projected_gain(reading: Gain, ks: np.ndarray, view: View) -> np.ndarray:
    """The progress that one more round would add, for each number of sites in `ks`. The paper's is accuracy.

    literal, stall: `trend · log(1+k) / log(1+k_now)`.
    ratio: `trend · (1 + log(k / k_now))`.
    fitted: `a · log(1+k) − b · progress`, with a and b fitted to the last rounds. Each k then has a
    level at which it stops, and more sites are worth most just when progress ends.
    measured: `log(1+k)` times the recent mean of each round's gain over the `log(1+k)` of its own sites.
    """
    last = view.history[-1]
    if reading == "measured":
        workers = np.log1p([len(past.selected) for past in view.history[-TREND_ROUNDS:]])
        return max(float(np.mean(_gains(view) / workers)), LEAST_GAIN) * np.log1p(ks)
    if reading == "fitted" and (fit := _fit(view)):
        return np.maximum(fit[0] * np.log1p(ks) - fit[1] * view.progress(last), LEAST_GAIN * np.log1p(ks))
    if reading == "ratio":
        return trend(view) * np.maximum(1 + np.log(ks / len(last.selected)), 0)
    return trend(view) * np.log1p(ks) / np.log1p(len(last.selected))


def trend(view: View) -> float:
    """The mean gain of the last three rounds, kept above zero."""
    levels = _levels(view, TREND_ROUNDS)
    return max((levels[-1] - levels[0]) / (len(levels) - 1), LEAST_GAIN)


def measured_efficiency(view: View, span: int) -> float:
    """Eq. 5 of the last `span` rounds: what they really gained, over the time that they really took."""
    return float(_gains(view, span).sum() / sum(past.seconds for past in view.history[-span:]))


def _levels(view: View, span: int) -> list[float]:
    """The progress before the last `span` rounds, and after each. It counts as 0 before the first round."""
    return [0.0, *map(view.progress, view.history[-span - 1 :])][-span - 1 :]


def _gains(view: View, span: int = TREND_ROUNDS) -> np.ndarray:
    return np.diff(_levels(view, span))


def _fit(view: View) -> tuple[float, float] | None:
    recent = view.history[-FIT_ROUNDS - 1 :]
    if len(recent) <= TREND_ROUNDS:
        return None
    levels = np.array([view.progress(past) for past in recent])
    terms = np.column_stack([np.log1p([len(past.selected) for past in recent[1:]]), -levels[:-1]])
    a, b = np.linalg.lstsq(terms, np.diff(levels))[0]
    return (a, b) if a > 0 and b > 0 else None


def estimated_round_s(view: View, sites: np.ndarray) -> float:
    """The paper's estimate of a round: work over mean power (summed, when pooled) plus the longest delay."""
    scenario = view.scenario
    if scenario.work == "pooled":
        compute_s = work_s(scenario, scenario.local_steps, scenario.global_batch) / view.power[sites].sum()
    else:
        compute_s = usual_work_s(scenario, view.samples[sites]).mean() / view.power[sites].mean()
    return float(view.protocol.expected_s(compute_s, view.delays_s(sites)))


def efficiency(gain: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Accuracy gained a second (Eq. 5).

    >>> efficiency(np.array([0.02]), np.array([10.0])).tolist()
    [0.002]
    """
    return gain / seconds
