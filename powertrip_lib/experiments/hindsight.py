"""Tunes a policy's settings in hindsight, on the very seeds that it is then scored on."""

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
from powertrip_lib.experiments.site_counts import SMALL_FLEET, fleet_size, ladder, whole_range
from powertrip_lib.experiments.statistics import merit, outcomes

DEADLINES = tuple(1.1 * 1.2**step for step in range(13))  # times what a near site at full power needs
STEPS = (1, 2, 3, 5, 10, 20, 40, 80, 160, 320)
IN_STEP = ("synchronous", "deadline:share=0.8", "deadline:share=0.6", "deadline:share=0.4")
BUFFERS = tuple(f"buffered:size={size}" for size in (1, 2, 3, 5, 10, 20, 40))
REFERENCES = ("best_steps", "best_fixed", "fedbuff", "async_diloco")
"""Entrants that are the static policy with its k and steps tuned together: under the scenario's protocol, under any,
under a plain buffer, and under a buffer with the remedies that DiLoCo needs."""
HEAT = 2
"""Where several settings are tuned together, seeds are run so many at a time."""
HOPELESS = 0.5
"""A setting is then given up once its total time is behind the leader's by this share of a run."""

Setting = dict[str, Any]
Point = tuple[int, ...]  # a place on each axis
Trials = Callable[[Sequence[Setting], Sequence[int]], list[pd.DataFrame]]
"""Gives the rounds of each setting, on some seeds."""


@dataclass(frozen=True)
class Axis:
    """One setting's values in rising order, and where among them to start. With `every`, all are tried."""

    key: str
    values: Sequence[Any]
    start: int = 0
    every: bool = False


def searches(entrant: Policy | str, scenario: Scenario, tune_steps: bool) -> list[list[Axis]]:
    """The axes of each walk that an entrant gets; none where it cannot run."""
    if isinstance(entrant, Policy):
        return [axes_of(entrant, scenario, tune_steps)]
    steps, k = axes_of(Static(), scenario, tune_steps=True)
    can_buffer = not scenario.ends_together and scenario.sync == "star"
    has_remedies = scenario.stale_updates != "plain"
    wider = replace(k, start=min(k.start + 1, len(k.values) - 1))
    buffered = [steps, wider, Axis("protocol", BUFFERS, min(max(wider.start - 3, 0), BUFFERS.index("buffered:size=5")))]
    in_step = [steps, k, Axis("protocol", IN_STEP if scenario.sync == "star" else IN_STEP[:1])]
    return {
        "best_steps": [[steps, k]],
        "best_fixed": [in_step, [steps, k, Axis("protocol", ["overlap"])], *[buffered] * can_buffer],
        "fedbuff": [buffered + [Axis("stale_updates", ["plain"])] * has_remedies] * can_buffer,
        "async_diloco": [buffered] * (can_buffer and has_remedies),
    }[entrant]


def axes_of(policy: Policy, scenario: Scenario, tune_steps: bool) -> list[Axis]:
    """What is left open: a k, or FedCS's deadline, that was not given, and the local steps if asked."""
    axes = [Axis("local_steps", STEPS, min(bisect_left(STEPS, scenario.local_steps), len(STEPS) - 1))] * tune_steps
    if isinstance(policy, FixedCount) and policy.k is None:
        fleet = fleet_size(scenario)
        counts, share = (ladder if axes else whole_range)(fleet), 0.5 if scenario.round_time == "mean_power" else 0.15
        start = min(bisect_left(counts, max(round(share * fleet), 5)), len(counts) - 1)
        axes.append(Axis("k", counts, start, every=fleet <= SMALL_FLEET and not axes))
    if isinstance(policy, FedCS) and policy.deadline is None:
        sending_s = float(delay_s(0, scenario.bandwidth, update_bytes(scenario)))
        near_s = as_protocol(scenario.protocol).site_s(scenario.compute_time, sending_s)
        axes.append(Axis("deadline", [float(f"{near_s * factor:.3g}") for factor in DEADLINES], 2))
    return axes


def walk(axes: Sequence[Axis], trials: Trials, seeds: Sequence[int]) -> list[pd.DataFrame]:
    """The rounds of the settings that ran on every seed, on the way downhill to one whose neighbours are all worse.

    With one axis, neighbours are two values on each side, as one may be worse by chance. Several axes have many more
    neighbours, so the walk first goes down on a few seeds, and then gives up each neighbour that falls far behind.
    While even the best setting misses the target on some seed, ever larger values are tried, but not of the local
    steps, where a miss would take very long to train.
    """
    size = HEAT if len(axes) > 1 else len(seeds)
    race = _Race(axes, trials, [seeds[first : first + size] for first in range(0, len(seeds), size)])
    start = race.downhill(tuple(axis.start for axis in axes), heats=1)[0]
    return [race.rounds(point) for point in race.downhill(start, heats=len(race.heats))]


class _Race:
    def __init__(self, axes: Sequence[Axis], trials: Trials, heats: Sequence[Sequence[int]]) -> None:
        self.axes, self.trials, self.heats = axes, trials, heats
        self.tried: dict[Point, list[pd.DataFrame]] = {}  # a table for each heat

    def rounds(self, point: Point, heats: int | None = None) -> pd.DataFrame:
        return pd.concat(self.tried[point][:heats], ignore_index=True)

    def downhill(self, best: Point, heats: int) -> list[Point]:
        """The points that ran all of so many heats, the best first."""
        reach, longest = 2 if len(self.axes) == 1 else 1, max((len(axis.values) for axis in self.axes), default=0)
        seen: set[Point] = set()
        field = [best, *self._neighbours(best, reach, reach)]
        while field:
            seen.update(field)
            self._run(list(dict.fromkeys([best, *field])), heats)
            done = (point for point, tables in self.tried.items() if len(tables) >= heats)
            merits = {point: _merit(self._outcomes(point, heats)) for point in done}
            best = min(merits, key=merits.__getitem__)
            field = [point for point in self._neighbours(best, reach, reach) if point not in seen]
            if not field and merits[best][0] > 0:
                larger = {at for at in self._neighbours(best, 0, longest) if self._steps(at) == self._steps(best)}
                field = sorted(larger - seen, key=lambda at: (sum(at), at))[:1]
        return sorted(merits, key=merits.__getitem__)

    def _run(self, field: list[Point], heats: int) -> None:
        for heat, seeds in enumerate(self.heats[:heats]):
            new = [point for point in field if len(self.tried.setdefault(point, [])) == heat]
            for point, rounds in zip(new, self.trials(list(map(self._setting, new)), seeds), strict=True):
                self.tried[point].append(rounds)
            so_far = {point: self._outcomes(point, heat + 1) for point in field}
            leader = min(so_far.values(), key=_merit)
            field = [point for point in field if not _is_hopeless(so_far[point], leader)]

    def _outcomes(self, point: Point, heats: int) -> pd.DataFrame:
        return outcomes(self.rounds(point, heats).assign(hold_rounds=1))

    def _setting(self, point: Point) -> Setting:
        return {axis.key: axis.values[at] for axis, at in zip(self.axes, point, strict=True)}

    def _steps(self, point: Point) -> int | None:
        return self._setting(point).get("local_steps")

    def _neighbours(self, point: Point, down: int, up: int) -> Iterator[Point]:
        for number, (at, axis) in enumerate(zip(point, self.axes, strict=True)):
            places = range(len(axis.values))
            for near in places if axis.every else places[max(at - down, 0) : at + up + 1]:
                yield (*point[:number], near, *point[number + 1 :])


def _merit(each: pd.DataFrame) -> tuple[float, ...]:
    """Of two settings that miss as often, the better comes closer. A miss's time only says how short rounds are."""
    missed = each[~each.reached]
    return (*merit(each)[:2], merit(missed if len(missed) else each)[2])


def _is_hopeless(own: pd.DataFrame, leader: pd.DataFrame) -> bool:
    if not leader.reached.all():
        return False
    return not own.reached.all() or own.time_s.sum() - leader.time_s.sum() > HOPELESS * leader.time_s.mean()
