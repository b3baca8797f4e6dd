"""One GPU's readings as the energy that it used over time.

A counter that falls is taken to have been reset to zero. A rise that no GPU could draw is left out, with a warning.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from powertrip_lib.cluster.telemetry.gpu_log import MOST_W, GpuLog
from powertrip_lib.tables.notes import note

GAP_STEPS, LEAST_GAP_S = 10, 10.0  # a silence longer than both is a pause in the log, not a slow reading


@dataclass(frozen=True)
class Usage:
    """The joules used between each time and the next, NaN where nothing measured them."""

    times_s: np.ndarray
    joules: np.ndarray

    @property
    def energy_j(self) -> float:
        """In all the time that was measured."""
        return float(np.nansum(self.joules))

    @property
    def seconds(self) -> float:
        """How much time was measured."""
        return float(np.diff(self.times_s)[~np.isnan(self.joules)].sum())

    def between(self, edges_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The joules and the measured seconds between each edge and the next."""
        if not len(self.times_s):
            return np.zeros(len(edges_s) - 1), np.zeros(len(edges_s) - 1)
        spans = np.nan_to_num(self.joules), np.diff(self.times_s) * ~np.isnan(self.joules)
        joules, seconds = (np.diff(np.interp(edges_s, self.times_s, np.r_[0, span.cumsum()])) for span in spans)
        return joules, seconds


def usage_of(log: GpuLog, timed: bool = True) -> Usage:
    """From the energy counter, which misses nothing between readings; from power if that covers more of the log.

    >>> usage_of(GpuLog("0", watts=pd.Series([100.0, 300.0, 300.0], [0.0, 2.0, 3.0]))).energy_j
    700.0
    """
    if log.runs_j is not None:
        return Usage(log.runs_j.index.to_numpy(float), log.runs_j.to_numpy(float)[:-1])
    watts, times_s = log.watts.to_numpy(float), log.watts.index.to_numpy(float)
    joules = np.diff(times_s) * (watts[1:] + watts[:-1]) / 2 if timed else np.full(len(watts[1:]), np.nan)
    sampled = Usage(times_s, np.where(_pauses(times_s), np.nan, joules))
    if not log.counters_j:
        return sampled
    counted = _sum([_counted(counter, MOST_W * log.count if timed else np.inf) for counter in log.counters_j])
    stuck = not counted.energy_j and len(watts) > 0
    return sampled if stuck or counted.seconds < 0.9 * sampled.seconds else counted


def _pauses(times_s: np.ndarray) -> np.ndarray:
    steps_s = np.diff(times_s)
    usual_s = np.quantile(steps_s, 0.5, method="lower") if len(steps_s) else 0
    return steps_s > max(GAP_STEPS * usual_s, LEAST_GAP_S)


def _counted(counter: pd.Series, most_w: float) -> Usage:
    """A fall is a reset to zero, as Prometheus takes it."""
    times_s, totals = counter.index.to_numpy(float), counter.to_numpy(float)
    reset = np.diff(totals) < 0
    joules = np.where(reset, totals[1:], np.diff(totals))
    joules[reset & _pauses(times_s)] = np.nan  # what was used before the reset is lost
    if (joules == 0).any():
        # Read more often than it is updated, a counter is a staircase. Spread each rise over the time that it took;
        # the first and last took an unknown time, so they join their neighbours.
        keep = np.r_[True, joules != 0]
        keep[np.flatnonzero(keep)[1:][[0, -1]] if keep[1:].any() else []] = False
        keep[np.r_[np.isnan(joules), True] | np.r_[True, np.isnan(joules)]] = True
        times_s, joules = times_s[keep], np.add.reduceat(joules, np.flatnonzero(keep)[:-1])
    if (leaps := joules > most_w * np.maximum(np.diff(times_s), LEAST_GAP_S)).any():
        note(f"Left out rises of an energy counter that mean over {MOST_W:,} W a GPU. If it is a sum, give --gpus.")
    return Usage(times_s, np.where(leaps, np.nan, joules))


def _sum(parts: list[Usage]) -> Usage:
    """Parts of one GPU's energy, over the time that all of them cover."""
    if len(parts) == 1:
        return parts[0]
    times_s = reduce(np.union1d, (part.times_s for part in parts))
    joules, seconds = np.array([part.between(times_s) for part in parts]).transpose(1, 0, 2)
    return Usage(times_s, np.where((seconds > 0).all(axis=0), joules.sum(axis=0), np.nan))
