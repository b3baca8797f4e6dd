"""The two halves of Algorithm 1's efficiency: the gain that k sites would bring, and their time.

The paper describes the gain in one sentence: the recent trend, normalised by the number of sites, with a
logarithm for diminishing returns. Each `Gain` is one reading of that sentence.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from powertrip_lib.core.policies.policy import Round, View
from powertrip_lib.core.world.work import usual_work_s, work_s

Gain = Literal["literal", "stall", "ratio", "fitted", "measured"]
TREND_ROUNDS = 3
FIT_ROUNDS = 8
LEAST_GAIN = 1e-4


def projected_gain(reading: Gain, ks: np.ndarray, history: Sequence[Round]) -> np.ndarray:
    """Accuracy that one more round would add, for each number of sites in `ks`.

    literal, stall: `trend · log(1+k) / log(1+k_now)`.
    ratio: `trend · (1 + log(k / k_now))`.
    fitted: `a · log(1+k) − b · accuracy`, with a and b fitted to the last rounds. Each k then has an
    accuracy at which it levels off, and more sites are worth most just when progress ends.
    measured: `log(1+k)` times the recent mean of each round's gain over the `log(1+k)` of its own sites.
    """
    k_now = len(history[-1].selected)
    if reading == "measured":
        workers = np.log1p([len(past.selected) for past in history[-TREND_ROUNDS:]])
        return max(float(np.mean(_gains(history) / workers)), LEAST_GAIN) * np.log1p(ks)
    if reading == "fitted" and (fit := _fit(history[-FIT_ROUNDS - 1 :])):
        return np.maximum(fit[0] * np.log1p(ks) - fit[1] * history[-1].accuracy, LEAST_GAIN * np.log1p(ks))
    if reading == "ratio":
        return trend(history) * np.maximum(1 + np.log(ks / k_now), 0)
    return trend(history) * np.log1p(ks) / np.log1p(k_now)


def trend(history: Sequence[Round]) -> float:
    """The mean gain of the last three rounds, kept above zero. Accuracy counts as 0 before the first."""
    accuracy = [0.0, *(past.accuracy for past in history[-TREND_ROUNDS - 1 :])][-TREND_ROUNDS - 1 :]
    return max((accuracy[-1] - accuracy[0]) / (len(accuracy) - 1), LEAST_GAIN)


def measured_efficiency(history: Sequence[Round], span: int) -> float:
    """Eq. 5 of the last `span` rounds: what they really gained, over the time that they really took."""
    return float(_gains(history, span).sum() / sum(past.seconds for past in history[-span:]))


def _gains(history: Sequence[Round], span: int = TREND_ROUNDS) -> np.ndarray:
    return np.diff([0.0, *(past.accuracy for past in history[-span - 1 :])])[-span:]


def _fit(recent: Sequence[Round]) -> tuple[float, float] | None:
    if len(recent) <= TREND_ROUNDS:
        return None
    accuracy = np.array([past.accuracy for past in recent])
    terms = np.column_stack([np.log1p([len(past.selected) for past in recent[1:]]), -accuracy[:-1]])
    a, b = np.linalg.lstsq(terms, np.diff(accuracy))[0]
    return (a, b) if a > 0 and b > 0 else None


def estimated_round_s(view: View, sites: np.ndarray) -> float:
    """The paper's estimate of a round: work over mean power (summed, when pooled) plus the longest delay."""
    scenario = view.scenario
    if scenario.work == "pooled":
        compute_s = work_s(scenario, scenario.local_steps, scenario.global_batch) / view.power[sites].sum()
    else:
        compute_s = usual_work_s(scenario, view.samples[sites]).mean() / view.power[sites].mean()
    links = view.sites.distance_m[sites], view.sites.bandwidth_bps[sites]
    return float(view.protocol.expected_s(compute_s, view.traffic.delay_s(*links)))


def efficiency(gain: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Accuracy gained a second (Eq. 5).

    >>> efficiency(np.array([0.02]), np.array([10.0])).tolist()
    [0.002]
    """
    return gain / seconds
