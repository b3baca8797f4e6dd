"""Tunes a policy's main setting in hindsight, on the very seeds that it is then scored on."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from powertrip_lib.core.policies.fedcs import FedCS
from powertrip_lib.core.policies.fixed_count import FixedCount, Static
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.world.delay import delay_s
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.experiments.site_counts import SMALL_FLEET, fleet_size, whole_range
from powertrip_lib.experiments.statistics import merit, outcomes

DEADLINES = tuple(1.1 * 1.2**step for step in range(13))  # times what a near site at full power needs
STEPS = (1, 2, 3, 5, 10, 20, 40)
IN_STEP = ("overlap", "synchronous", "deadline:share=0.8", "deadline:share=0.6", "deadline:share=0.4")
BUFFERS = tuple(f"buffered:size={size}" for size in (1, 2, 3, 5, 10, 20, 40))
REFERENCES = ("fedbuff", "best_fixed")
"""Entrants that are the static policy with its k, steps and protocol tuned: among buffers, and among all protocols."""


@dataclass(frozen=True)
class Axis:
    """One setting's values in rising order, and where among them to start. With `every`, all are tried."""

    key: str
    values: Sequence[Any]
    start: int
    every: bool = False


def searches(entrant: Policy | str, scenario: Scenario, tune_steps: bool) -> list[list[Axis]]:
    """The axes of each walk that an entrant gets. FedBuff gets none where sites compute together."""
    if isinstance(entrant, Policy):
        return [axes_of(entrant, scenario, tune_steps)]
    steps, k = axes_of(Static(), scenario, tune_steps=True)
    steps = replace(steps, start=min(bisect_left(STEPS, scenario.local_steps), len(STEPS) - 1))
    in_step = [steps, k, Axis("protocol", IN_STEP, IN_STEP.index("synchronous"))]
    buffered = [
        steps,
        replace(k, start=min(k.start + 1, len(k.values) - 1)),
        Axis("protocol", BUFFERS, BUFFERS.index("buffered:size=5")),
    ]
    return [in_step] * (entrant == "best_fixed") + [buffered] * (not scenario.ends_together)


def axes_of(policy: Policy, scenario: Scenario, tune_steps: bool) -> list[Axis]:
    """What is left open: a k, or FedCS's deadline, that was not given, and the local steps if asked."""
    axes = [Axis("local_steps", STEPS, STEPS.index(5))] if tune_steps else []
    if isinstance(policy, FixedCount) and policy.k is None:
        fleet = fleet_size(scenario)
        counts, share = whole_range(fleet), 0.5 if scenario.round_time == "mean_power" else 0.15
        axes.append(Axis("k", counts, bisect_left(counts, round(share * fleet)), every=fleet <= SMALL_FLEET))
    if isinstance(policy, FedCS) and policy.deadline is None:
        sending_s = float(delay_s(0, scenario.bandwidth, update_bytes(scenario)))
        near_s = as_protocol(scenario.protocol).site_s(scenario.compute_time, sending_s)
        axes.append(Axis("deadline", [float(f"{near_s * factor:.3g}") for factor in DEADLINES], 2))
    return axes


def walk(axes: Sequence[Axis], rounds_at: Callable[[dict[str, Any]], pd.DataFrame]) -> list[pd.DataFrame]:
    """The rounds of every setting tried on the way downhill, until the best one's neighbours are all worse.

    With one axis, neighbours are two values on each side, as one may be worse by chance. While even the best
    setting misses the target on some seed, ever larger values are tried.
    """
    tried: dict[tuple[int, ...], pd.DataFrame] = {}
    merits: dict[tuple[int, ...], tuple[float, ...]] = {}
    best, reach = tuple(axis.start for axis in axes), 2 if len(axes) == 1 else 1
    longest = max((len(axis.values) for axis in axes), default=0)
    untried = list(dict.fromkeys([best, *_neighbours(best, axes, reach, reach)]))
    while untried:
        for point in untried:
            tried[point] = rounds_at({axis.key: axis.values[at] for axis, at in zip(axes, point, strict=True)})
            merits[point] = merit(outcomes(tried[point].assign(hold_rounds=1)))
        best = min(merits, key=merits.__getitem__)
        untried = [point for point in _neighbours(best, axes, reach, reach) if point not in tried]
        if not untried and merits[best][0] > 0:
            larger = (point for point in _neighbours(best, axes, 0, longest) if point not in tried)
            untried = sorted(larger, key=sum)[:1]
    return list(tried.values())


def _neighbours(point: tuple[int, ...], axes: Sequence[Axis], down: int, up: int) -> Iterator[tuple[int, ...]]:
    for number, (at, axis) in enumerate(zip(point, axes, strict=True)):
        places = range(len(axis.values))
        for near in places if axis.every else places[max(at - down, 0) : at + up + 1]:
            yield (*point[:number], near, *point[number + 1 :])
