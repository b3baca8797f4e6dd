"""A value over time for each site. Power, price and carbon, constant or measured, all look alike."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.seeds import stream

EVERY_SITE = slice(None)
MOST_CHANGES = 10_000_000  # of a signal, in one stretch of time that is added up
_ROUNDING = 1e-9


class Readings(NamedTuple):
    """One site's values at even steps, the first of them from `first_s` on."""

    values: np.ndarray
    step_s: float
    first_s: float


@dataclass(frozen=True)
class Signal:
    """A step function for each site. Each has its own step and length, and repeats when it runs out.

    >>> price = Signal.of([0.0, 0.3], {0: Readings(np.array([0.1, 0.2]), step_s=60, first_s=0)})
    >>> price.at(70).tolist(), price.at(130).tolist()
    ([0.2, 0.3], [0.1, 0.3])
    """

    levels: np.ndarray  # [samples, sites]
    step_s: Any = math.inf  # this and the next two: one number, or one a site
    offset_s: Any = 0.0  # how far into the levels time 0 is
    lengths: Any = None  # the samples that count; by default all

    @classmethod
    def constant(cls, values: ArrayLike) -> Self:
        """A signal that never changes."""
        return cls(np.asarray(values, float)[np.newaxis])

    @classmethod
    def of(cls, constants: ArrayLike, traced: Mapping[int, Readings]) -> Self:
        """The readings of the sites that have some, and for the others their constant."""
        if not traced:
            return cls.constant(constants)
        count = np.size(constants)
        levels = np.zeros((max(len(one.values) for one in traced.values()), count))
        levels[0] = constants
        step_s, offset_s, lengths = np.full(count, math.inf), np.zeros(count), np.ones(count, np.int64)
        for site, one in traced.items():
            levels[: len(one.values), site] = one.values
            step_s[site], offset_s[site], lengths[site] = one.step_s, -one.first_s, len(one.values)
        return cls(levels, step_s, offset_s, lengths)

    @property
    def changes(self) -> bool:
        """Whether it has more than one reading for some site."""
        return len(self.levels) > 1

    @property
    def span_s(self) -> float:
        """The length of its longest trace; infinite if it is constant."""
        spans_s = self._clock[0] * self._clock[2]
        return float(spans_s[np.isfinite(spans_s)].max()) if self.changes else math.inf

    def covers(self, start_s: float, end_s: float) -> np.ndarray:
        """Whether each site's own readings cover a stretch of time, so that none is repeated."""
        step_s, offset_s, lengths = self._clock
        return np.isinf(step_s) | ((start_s + offset_s >= 0) & (end_s + offset_s <= step_s * lengths))

    def later(self, seconds: float) -> Self:
        """The same, with time 0 so much later."""
        return replace(self, offset_s=self.offset_s + seconds)

    def at(self, time_s: ArrayLike, sites: Any = EVERY_SITE) -> np.ndarray:
        """The sites' values at a time. For a column of times, a row each."""
        lengths = self._clock[2, sites].astype(np.int64)
        return self.levels[self._sample(time_s, sites) % lengths, self._columns[sites]]

    def next_change_s(self, time_s: float, sites: Any = EVERY_SITE) -> np.ndarray:
        """When each site's present reading ends."""
        step_s, offset_s, _ = self._clock[:, sites]
        return (self._sample(time_s, sites) + 1) * step_s - offset_s

    def integral(self, start_s: ArrayLike, end_s: ArrayLike, sites: Any = EVERY_SITE) -> np.ndarray:
        """Each site's values added up over a stretch of time.

        >>> Signal(np.array([[1.0], [3.0]]), step_s=10).integral(5, 25).tolist()
        [40.0]
        """
        return self._so_far(end_s, sites) - self._so_far(start_s, sites)

    def forecast(self, now_s: float, ahead_s: float, error: float, seed: int, purpose: str) -> np.ndarray:
        """Every site's value some time ahead, off by a random share. Asking again gives the same errors."""
        return self.at(now_s + ahead_s) * np.maximum(1 + self._errors(now_s, ahead_s, error, seed, purpose), 0)

    def _errors(self, now_s: float, ahead_s: float, error: float, seed: int, purpose: str) -> np.ndarray:
        """Normal numbers for each reading, and 0 for those that are no later than the present one."""
        samples, errors = self._sample(now_s + ahead_s), np.zeros(self.levels.shape[1])
        future = samples > self._sample(now_s)
        for sample in np.unique(samples[future]).tolist():
            own = future & (samples == sample)
            errors[own] = stream(seed, purpose, sample % 2**32).normal(0, error, len(errors))[own]
        return errors

    def _sample(self, time_s: ArrayLike, sites: Any = EVERY_SITE) -> np.ndarray:
        step_s, offset_s, _ = self._clock[:, sites]
        return np.floor((time_s + offset_s) / step_s + _ROUNDING).astype(np.int64)

    def _so_far(self, time_s: ArrayLike, sites: Any) -> np.ndarray:
        """The integral from the first reading on."""
        step_s, offset_s, lengths = self._clock[:, sites]
        step_s, columns = np.where(np.isinf(step_s), 1, step_s), self._columns[sites]
        cycles, samples = np.divmod((time_s + offset_s) / step_s, lengths)
        sample = np.minimum(samples, lengths - 1).astype(np.int64)
        unused = (sample + 1 - samples) * self.levels[sample, columns]
        return (cycles * self._sums[-1, columns] + self._sums[sample, columns] - unused) * step_s

    @cached_property
    def _sums(self) -> np.ndarray:
        """The running sum of each site's own samples."""
        own = np.arange(len(self.levels))[:, np.newaxis] < self._clock[2]
        return np.cumsum(self.levels * own, axis=0)

    @cached_property
    def _clock(self) -> np.ndarray:
        """[3, sites]: each site's step, offset and length."""
        lengths = len(self.levels) if self.lengths is None else self.lengths
        return np.array(np.broadcast_arrays(self.step_s, self.offset_s, lengths, self._columns)[:3], float)

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.arange(self.levels.shape[1])

    @cached_property
    def _beats(self) -> set[tuple[float, float]]:
        """The different steps, each with a moment at which one begins."""
        step_s, offset_s, _ = self._clock[:, np.isfinite(self._clock[0])]
        return set(zip(step_s.tolist(), (-offset_s % step_s).tolist(), strict=True))


def count_changes(signals: Iterable[Signal], seconds: float) -> float:
    """At most how often some signals change in so long."""
    return sum(seconds / step_s + 1 for step_s, _ in _beats(signals))


def edges_s(signals: Iterable[Signal], start_s: float, end_s: float) -> np.ndarray:
    """The ends of a stretch of time, and the moments between them at which any of the signals changes.

    >>> edges_s([Signal(np.ones((2, 1)), step_s=10)], 5, 25).tolist()
    [5.0, 10.0, 20.0, 25.0]
    """
    signals = list(signals)
    if count_changes(signals, end_s - start_s) > MOST_CHANGES:
        raise InputError(f"Power, price or carbon changes over {MOST_CHANGES:,} times in a round. Give longer steps.")
    moments = [
        phase_s + step_s * np.arange((start_s - phase_s) // step_s + 1, math.ceil((end_s - phase_s) / step_s))
        for step_s, phase_s in _beats(signals)
    ]
    return np.unique(np.concatenate([[float(start_s), end_s], *moments]))


def _beats(signals: Iterable[Signal]) -> set[tuple[float, float]]:
    return {beat for signal in signals for beat in signal._beats}
