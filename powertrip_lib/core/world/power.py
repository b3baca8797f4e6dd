"""Spare power over time, and how long work takes on it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from powertrip_lib.base.seeds import stream
from powertrip_lib.core.world.signals import Signal

LEAST_POWER = 0.1
SHIFTS = 256
_NEARLY_ALL = 1 - 1e-13  # work that ends just as the power does must not wait for it to come back


@dataclass(frozen=True)
class Power(Signal):
    """Each site's spare power as a share of full speed."""

    def next_on_s(self, sites: np.ndarray, time_s: float) -> float:
        """The first time, from `time_s` on, at which one of the sites has power; infinite if never."""
        if self.at(time_s, sites).any():
            return time_s
        sites = sites[self._sums[-1, sites] > 0]
        step_s, offset_s, lengths = self._clock[:, sites]
        samples = self._sample(time_s, sites) + np.arange(len(self.levels))[:, np.newaxis]
        lit = self.levels[samples % lengths.astype(np.int64), sites] > 0
        return float(np.min(samples * step_s - offset_s, where=lit, initial=np.inf))

    def duration_s(self, sites: np.ndarray, start_s: float, work_s: np.ndarray, pooled: bool) -> np.ndarray:
        """How long each site takes for work that would take `work_s` at full power.

        Pooled sites share all of the work and end together. Power may change on the way:

        >>> power = Power(np.array([[1.0], [0.5]]), step_s=10)
        >>> power.duration_s(np.array([0]), start_s=6, work_s=np.array([8.0]), pooled=False).round(9).tolist()
        [12.0]
        """
        rates, steady_s = self.at(start_s, sites), self.next_change_s(start_s, sites) - start_s
        if pooled:
            work_s, rates, steady_s = work_s.sum(keepdims=True), rates.sum(keepdims=True), steady_s.min()
        if rates.all() and (work_s <= rates * steady_s).all():
            return work_s / rates
        if pooled:
            return np.array([self._together_s(sites, start_s, work_s.item())])
        return self._each_s(sites, start_s, work_s)

    def dark_s(self, sites: np.ndarray, start_s: ArrayLike, seconds: ArrayLike) -> np.ndarray:
        """How much of a stretch of time each site is without power.

        >>> Power(np.array([[1.0], [0.0]]), step_s=10).dark_s(np.array([0]), start_s=5, seconds=30).tolist()
        [15.0]
        """
        return self._dark.integral(start_s, np.add(start_s, seconds), sites)

    def forecast(self, now_s: float, ahead_s: float, error: float, seed: int, purpose: str) -> np.ndarray:
        """As for any signal, but the error is a share of full power."""
        return np.clip(self.at(now_s + ahead_s) + self._errors(now_s, ahead_s, error, seed, purpose), 0, 1)

    def _each_s(self, sites: np.ndarray, start_s: float, work_s: np.ndarray) -> np.ndarray:
        """The inverse of each site's integral: whole repeats of its trace, whole steps, and a part of one."""
        step_s, offset_s, lengths = self._clock[:, sites]
        step_s, sums = np.where(np.isinf(step_s), 1, step_s), self._sums[:, sites]
        wanted = (self._so_far(start_s, sites) + _NEARLY_ALL * work_s) / step_s
        cycles = np.ceil(wanted / sums[-1]) - 1
        rest = np.clip(wanted - cycles * sums[-1], np.finfo(float).tiny, sums[-1])
        last = np.argmax(sums >= rest, axis=0)
        spare = (self._sums[last, sites] - rest) / self.levels[last, sites]
        return (cycles * lengths + last + 1 - spare) * step_s - offset_s - start_s

    def _together_s(self, sites: np.ndarray, start_s: float, work_s: float) -> float:
        from scipy.optimize import brentq  # slow to import

        def beyond(seconds: float) -> float:
            return self.integral(start_s, start_s + seconds, sites).sum() - _NEARLY_ALL * work_s

        enough_s = work_s / len(sites)
        while beyond(enough_s) < 0:
            enough_s *= 4
        return brentq(beyond, 0, enough_s, maxiter=500)

    @cached_property
    def _dark(self) -> Signal:
        return replace(self, levels=(self.levels == 0).astype(float))


def uniform_power(count: int, seed: int) -> Power:
    """Constant power, uniform in 0.1 to 1 (§5.1)."""
    return Power.constant(stream(seed, "power").uniform(LEAST_POWER, 1, count))


def shifting_power(count: int, shift_s: float, seed: int) -> Power:
    """The uniform power, drawn anew for every site each `shift_s`."""
    return Power(stream(seed, "power").uniform(LEAST_POWER, 1, (SHIFTS, count)), shift_s)
