"""Tunes a policy's main setting in hindsight, on the very seeds that it is then scored on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from powertrip_lib.experiments.statistics import outcomes
from powertrip_lib.policies.base import Policy
from powertrip_lib.policies.fedcs import FedCS
from powertrip_lib.policies.fixed_count import FixedCount, Static
from powertrip_lib.scenario import Scenario
from powertrip_lib.world.links import delay_s

KS = (2, 3, 5, 7, 10, 15, 20, 25, 30, 40, 50, 70, 100)
DEADLINES = tuple(1.1 * 1.2**step for step in range(13))  # times what a near site at full power needs
STEPS = (1, 2, 3, 5, 10, 20, 40)


@dataclass(frozen=True)
class Axis:
    """One setting's values in order, where to start, and how many values on each side of the best must be tried."""

    key: str
    values: Sequence[Any]
    start: int
    reach: int = 1


def axes_of(policy: Policy, scenario: Scenario, tune_steps: bool) -> list[Axis]:
    """What is left open: a k, or FedCS's deadline, that was not given, and the local steps if asked."""
    axes = [Axis("local_steps", STEPS, STEPS.index(5))] if tune_steps else []
    if isinstance(policy, FixedCount) and policy.k is None:
        is_baseline = isinstance(policy, Static) and not tune_steps
        axes.append(Axis("k", KS, KS.index(15), reach=2 if is_baseline else 1))
    if isinstance(policy, FedCS) and policy.deadline is None:
        near_s = scenario.compute_time + float(delay_s(0, scenario.bandwidth, scenario.update_size))
        axes.append(Axis("deadline", [float(f"{near_s * factor:.3g}") for factor in DEADLINES], 2))
    return axes


def walk(axes: Sequence[Axis], rounds_at: Callable[[dict[str, Any]], pd.DataFrame]) -> list[pd.DataFrame]:
    """The rounds of every setting tried on the way downhill, until the best one's neighbours are all worse."""
    tried: dict[tuple[int, ...], pd.DataFrame] = {}
    best = tuple(axis.start for axis in axes)
    while untried := [point for point in dict.fromkeys([best, *_neighbours(best, axes)]) if point not in tried]:
        for point in untried:
            tried[point] = rounds_at({axis.key: axis.values[at] for axis, at in zip(axes, point, strict=True)})
        best = min(tried, key=lambda point: merit(outcomes(tried[point].assign(hold_rounds=1))))
    return list(tried.values())


def merit(each: pd.DataFrame) -> tuple[float, float]:
    """Less is better, as in Eq. 9: first the share of runs that missed, then the mean time."""
    return 1 - each.reached.mean(), each.time_s.mean() if each.reached.any() else -each.accuracy.mean()


def _neighbours(point: tuple[int, ...], axes: Sequence[Axis]) -> Iterator[tuple[int, ...]]:
    for number, (at, axis) in enumerate(zip(point, axes, strict=True)):
        for near in range(max(at - axis.reach, 0), min(at + axis.reach + 1, len(axis.values))):
            yield (*point[:number], near, *point[number + 1 :])
