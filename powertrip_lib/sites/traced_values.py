"""Files with their own dates, steps and lengths, put on one calendar as signals.

A last day that is cut short is filled from the day before, so that noon stays noon.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.world.signals import Readings, Signal
from powertrip_lib.tables.dates import DAY_S

MAX_LEVELS = 20_000_000
_FIRST_DATE_S = 10**8  # in 1973. A trace that begins sooner has elapsed times, which count from a midnight
Kind = TypeVar("Kind", bound=Signal)


class Start(NamedTuple):
    """Time 0, in seconds since 1970; and the midnight from which elapsed times count, which is 0 without dates."""

    time_s: int
    midnight_s: int

    @property
    def dated_s(self) -> int | None:
        """Time 0, if it has a date."""
        return self.time_s if self.midnight_s else None


class Traced(NamedTuple):
    """One value for each site: its trace by seconds since 1970, or else its constant."""

    constants: np.ndarray
    traces: dict[int, pd.Series]

    def signal(self, kind: type[Kind], start: Start) -> Kind:
        """The values from the start on. Each trace keeps its own length."""
        constants, readings = self.constants.copy(), {}
        for site, trace in self.traces.items():
            constants[site] = trace.iloc[0]
            if len(trace) > 1:
                first_s = _first_s(trace, start.midnight_s) - start.time_s
                readings[site] = Readings(_whole_days(trace.to_numpy(), _step_s(trace)), _step_s(trace), first_s)
        if len(constants) * max((len(one.values) for one in readings.values()), default=0) > MAX_LEVELS:
            raise InputError(f"Sites times readings is over the limit of {MAX_LEVELS:,}. Shorten the traces.")
        return kind.of(constants, readings)


def common_start(path: Path, power: Traced, others: Sequence[Traced]) -> Start:
    """Where the last of the power traces begins; without any, where the last of the others does."""
    own = list(power.traces.values())
    rest = [trace for one in others for trace in one.traces.values() if len(trace) > 1]
    dated_s = [[int(one.index[0]) for one in group if one.index[0] >= _FIRST_DATE_S] for group in (own, rest)]
    midnight_s = int(max(dated_s[0] or dated_s[1], default=0) // DAY_S * DAY_S)
    start_s = max((_first_s(trace, midnight_s) for trace in own or rest), default=0)
    if any(_first_s(trace, midnight_s) + len(trace) * _step_s(trace) <= start_s for trace in own):
        raise InputError(f"The power traces of {path} have no time in common. Give them the same dates.")
    return Start(start_s, midnight_s)


def _first_s(trace: pd.Series, midnight_s: int) -> int:
    return int(trace.index[0]) + (midnight_s if trace.index[0] < _FIRST_DATE_S else 0)


def _step_s(trace: pd.Series) -> int:
    return int(trace.index[1] - trace.index[0])


def _whole_days(values: np.ndarray, step_s: int) -> np.ndarray:
    """A last day that is cut short ends as the day before did, so that a trace repeats at the same time of day.

    >>> _whole_days(np.array([1, 2, 3]), step_s=12 * 3600).tolist()
    [1, 2, 3, 2]
    """
    a_day = int(DAY_S // step_s)
    if DAY_S % step_s or len(values) < a_day:
        return values
    return np.append(values, values[-a_day:][: -len(values) % a_day])
