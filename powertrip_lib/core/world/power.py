"""Spare power over time. Constant, generated and measured power look alike to the round loop."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from powertrip_lib.base.seeds import stream

LEAST_POWER = 0.1
SHIFTS = 256
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Power:
    """Each site's spare power as a share of full speed: a step function that repeats when it runs out."""

    levels: np.ndarray  # [samples, sites]
    step_s: float = math.inf
    offset_s: float = 0.0  # how far into the levels a run begins

    @classmethod
    def constant(cls, shares: ArrayLike) -> "Power":
        """Power that never changes."""
        return cls(np.asarray(shares, float)[np.newaxis])

    def at(self, time_s: float) -> np.ndarray:
        """Every site's power at a time."""
        return self.levels[self._sample(time_s) % len(self.levels)].copy()

    def next_on_s(self, sites: np.ndarray, time_s: float) -> float:
        """The first time, from `time_s` on, at which one of the sites has power; infinite if never."""
        first = self._sample(time_s)
        for sample in range(first, first + len(self.levels)):
            if self.levels[sample % len(self.levels), sites].any():
                return time_s if sample == first else sample * self.step_s - self.offset_s
        return math.inf

    def duration_s(self, sites: np.ndarray, start_s: float, work_s: np.ndarray, pooled: bool) -> np.ndarray:
        """How long each site takes for work that would take `work_s` at full power.

        Pooled sites share all of the work and end together. Power may change on the way:

        >>> power = Power(np.array([[1.0], [0.5]]), step_s=10)
        >>> power.duration_s(np.array([0]), start_s=6, work_s=np.array([8.0]), pooled=False).tolist()
        [12.0]
        """
        first = self._sample(start_s)
        left_s = work_s.sum(keepdims=True) if pooled else work_s

        def rates(samples: np.ndarray) -> np.ndarray:  # [samples, sites], or [samples, 1] when pooled
            levels = self.levels[np.ix_(samples % len(self.levels), sites)]
            return levels.sum(axis=1, keepdims=True) if pooled else levels

        rate_now = rates(np.array([first]))[0]
        sample_left_s = (first + 1) * self.step_s - self.offset_s - start_s
        if (left_s <= rate_now * sample_left_s).all():
            return left_s / rate_now
        cycle = rates(first + np.arange(len(self.levels)))
        done_before_s = rate_now * (self.step_s - sample_left_s)
        return _time_to_do(left_s + done_before_s, cycle, self.step_s) - (self.step_s - sample_left_s)

    def dark_s(self, sites: np.ndarray, start_s: ArrayLike, seconds: ArrayLike) -> np.ndarray:
        """How much of a stretch of time each site is without power.

        >>> Power(np.array([[1.0], [0.0]]), step_s=10).dark_s(np.array([0]), start_s=5, seconds=30).tolist()
        [15.0]
        """
        dark = self.levels[:, sites] == 0
        if len(dark) == 1 or not dark.any():
            return dark[0] * np.asarray(seconds, float)
        samples = (
            np.array(np.broadcast_arrays(start_s, np.add(start_s, seconds), sites)[:2]) + self.offset_s
        ) / self.step_s
        (cycles, at), column = np.divmod(samples.astype(np.int64), len(dark)), np.arange(len(sites))
        so_far = cycles * dark.sum(axis=0) + dark.cumsum(axis=0)[at, column] - dark[at, column] * (1 - samples % 1)
        return (so_far[1] - so_far[0]) * self.step_s

    def forecast(self, now_s: float, error: float, seed: int, ahead_s: float) -> np.ndarray:
        """Every site's power some time ahead. Only the present step is exact; asking again gives the same errors."""
        if (sample := self._sample(now_s + ahead_s)) <= self._sample(now_s):
            return self.at(now_s)
        off = stream(seed, "forecast", sample).normal(0, error, self.levels.shape[1])
        return np.clip(self.at(now_s + ahead_s) + off, 0, 1)

    def _sample(self, time_s: float) -> int:
        return int((time_s + self.offset_s) / self.step_s + _ROUNDING)


def _time_to_do(work_s: np.ndarray, cycle: np.ndarray, step_s: float) -> np.ndarray:
    """When each column of a repeating [samples, sites] table of rates has done its work."""
    done_s = np.cumsum(cycle, axis=0) * step_s
    cycles = np.ceil(work_s / done_s[-1]) - 1
    rest_s = np.clip(work_s - cycles * done_s[-1], np.finfo(float).tiny, done_s[-1])
    last, column = np.argmax(done_s >= rest_s, axis=0), np.arange(cycle.shape[1])
    spare_s = (done_s[last, column] - rest_s) / cycle[last, column]
    return (cycles * len(cycle) + last + 1) * step_s - spare_s


def uniform_power(count: int, seed: int) -> Power:
    """Constant power, uniform in 0.1 to 1 (§5.1)."""
    return Power.constant(stream(seed, "power").uniform(LEAST_POWER, 1, count))


def shifting_power(count: int, shift_s: float, seed: int) -> Power:
    """The uniform power, drawn anew for every site each `shift_s`."""
    return Power(stream(seed, "power").uniform(LEAST_POWER, 1, (SHIFTS, count)), shift_s)


def active_gpus(inventory: ArrayLike, spare_w: ArrayLike, gpu_w: float, pue: float = 1.1) -> np.ndarray:
    """Whole GPUs that a site can run (Eq. 6): what it owns or what it can power, whichever is less.

    >>> active_gpus(inventory=[1000, 100], spare_w=[440e3, 440e3], gpu_w=700).tolist()
    [571.0, 100.0]
    """
    return np.minimum(inventory, np.floor(np.divide(spare_w, gpu_w * pue) + _ROUNDING))
