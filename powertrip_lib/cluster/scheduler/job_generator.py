"""Jobs in the likeness of Microsoft's Philly trace (Jeon et al., USENIX ATC 2019; CC BY 4.0).

They draw from Philly's GPU counts, its durations for each count, its gaps between arrivals and its daily cycle. Jobs
are independent, so there are no busy weeks: of 82,247, at most 1,091 come in a day, where Philly had 3,643 (755 on
average). `benchmarks/scheduling.py` sets the two side by side.
"""

import json
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.base.seeds import stream
from powertrip_lib.cluster.scheduler.job_trace import LONGEST_S, MAX_JOBS
from powertrip_lib.tables.dates import DAY_S

STATISTICS = PROJECT / "traces" / "philly_statistics.json"
LARGE = 16  # jobs of this many GPUs or more are few, and share one distribution of durations
HOUR_S = 3600


def generate_jobs(count: int = 500, jobs_per_day: float | None = None, seed: int = 0) -> pd.DataFrame:
    """Jobs with Philly's GPU counts, durations for each count, gaps between arrivals and daily cycle.

    Draws are spread evenly over each distribution, so that a short trace gets its share of the long tail. Jobs are
    independent of each other, which Philly's are not. `jobs_per_day` is Philly's own rate unless given.

    >>> jobs = generate_jobs(1000)
    >>> round(float((jobs.gpus == 1).mean()), 2)
    0.93
    """
    facts = _statistics()
    rate = facts["jobs_per_day"] if jobs_per_day is None else jobs_per_day
    if not 1 <= count <= MAX_JOBS or seed < 0:
        raise InputError(f"Generate from 1 to {MAX_JOBS:,} jobs, with a seed that is not negative.")
    if not count * DAY_S / LONGEST_S <= rate <= 1e9:
        raise InputError(f"jobs_per_day: {rate:g} is out of range; let the jobs arrive within ten years.")
    rng = stream(seed, "jobs")

    def evenly(size: int) -> np.ndarray:
        return (rng.permutation(size) + rng.random(size)) / size

    def drawn(quantiles: list[float], size: int) -> np.ndarray:
        return np.expm1(np.interp(evenly(size), facts["levels"], np.log1p(quantiles)))

    sizes, shares = np.array([[int(size), share] for size, share in facts["gpus"].items()]).T
    gpus = sizes[np.searchsorted(np.cumsum(shares) / shares.sum(), evenly(count))].astype(int)
    duration_s = np.empty(count)
    for size, quantiles in facts["duration_s"].items():
        own = np.minimum(gpus, LARGE) == int(size)
        duration_s[own] = drawn(quantiles, own.sum())
    even_s = np.r_[0, np.cumsum(drawn(facts["gap_s"], count - 1))]
    even_s *= (count - 1) * DAY_S / rate / (even_s[-1] or 1)
    submit_s = warp(even_s, even_hours(facts["hours"]), np.arange(25))
    columns = {"submit_s": submit_s.round(), "duration_s": duration_s.round(), "gpus": gpus}
    return pd.DataFrame({"job": np.arange(count).astype(str), **columns, "model": "", "batch_size": 0})


def even_hours(shares: list[float]) -> np.ndarray:
    """Where each hour starts on a clock by which jobs arrive at the same rate all day."""
    return np.r_[0, np.cumsum(shares)] * 24 / sum(shares)


def warp(times_s: np.ndarray, from_hours: np.ndarray, to_hours: np.ndarray) -> np.ndarray:
    """Times on one daily clock, read on another."""
    days, rest_s = np.divmod(times_s, DAY_S)
    return days * DAY_S + np.interp(rest_s / HOUR_S, from_hours, to_hours) * HOUR_S


@cache
def _statistics() -> dict[str, Any]:
    return json.loads(STATISTICS.read_bytes())
