"""FedBuff (Nguyen et al., 2022): nobody waits for anybody.

Under delayed Nesterov, sites that finish within one local step of a merge all join it. At equal speeds, and with the
same momentum, that is exactly DiLoCo.
"""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.settings import Count
from powertrip_lib.core.protocols.protocol import NO_FLIGHTS, Flights, Protocol, Step
from powertrip_lib.core.protocols.synchronous import SYNCHRONOUS
from powertrip_lib.core.world.work import Work, work_s
from powertrip_lib.core.world.world import World


class Buffered(Protocol):
    """The aggregator steps after `size` updates, each weighted by `1 / sqrt(1 + staleness)`.

    A site that the policy still wants starts again from the newest model as soon as its update has arrived, so a
    quick one may fill several places. A buffer that has a place for every site waits for each of them once.

    Where stale updates are `corrected` it is Async Local-SGD (Liu et al., arXiv 2401.09135), which takes stale updates
    at their full weight and has a grace period.

    >>> float(Buffered(size=2).expected_s(np.array([4.0, 8.0, 8.0]), 0.0))
    4.0
    """

    name: ClassVar[str] = "buffered"
    size: Count = 10

    def step(self, world: World, flying: Flights, work: Work, now_s: float) -> Step:
        if not flying and len(work.sites) <= self.size:
            return SYNCHRONOUS.step(world, flying, work, now_s)
        if world.scenario.ends_together:
            raise InputError(
                "protocol: buffered lets each site go at its own pace, but under work=pooled or round_time=mean_power"
                " a round's sites compute together. Use deadline or overlap."
            )
        wanted = Flights.begin(world, replace(work, weight=work.weight * len(work.sites)), now_s)  # 1 on average
        flights, merged = flying + wanted[~np.isin(work.sites, flying.work.sites)], NO_FLIGHTS
        while flights and len(merged) < self.size:
            is_next = np.arange(len(flights)) == flights.left_s(now_s).argmin()
            arrived, flights = flights[is_next], flights[~is_next]
            merged, seconds = merged + arrived, max(arrived.left_s(now_s).item(), 0)
            if len(merged) < self.size < len(wanted):
                again = wanted[work.sites == arrived.work.sites].postponed(world, now_s + seconds)
                turn = np.where(arrived.work.staleness, 0, arrived.work.turn + 1)
                flights += replace(again, work=replace(again.work, turn=turn))
        is_corrected = world.scenario.stale_updates != "plain"
        if is_corrected:
            seconds, merged, flights, _ = _with_grace(world, Step(seconds, merged, flights), now_s)
        weight = merged.work.weight / merged.work.weight.sum()
        if not is_corrected:
            weight = weight / np.sqrt(1 + merged.work.staleness)
        return Step(seconds, replace(merged, work=replace(merged.work, weight=weight)), flights)

    def expected_s(self, compute_s: Any, delay_s: Any, chosen: np.ndarray | bool = True) -> np.ndarray:
        rates = np.where(chosen, 1 / self.site_s(compute_s, delay_s), 0)
        waits_for_all = np.count_nonzero(rates, axis=-1) <= self.size
        return np.where(waits_for_all, super().expected_s(compute_s, delay_s, chosen), self.size / rates.sum(axis=-1))


def _with_grace(world: World, step: Step, now_s: float) -> Step:
    """Sites that finish within one local step of the merge all take part in it, and start again from its result."""
    grace_s = float(work_s(world.scenario, 1, world.scenario.batch_size))
    has_just_arrived = np.isin(step.flying.work.sites, step.merged.work.sites)
    has_just_arrived &= step.flying.start_s >= now_s + step.seconds - grace_s
    flying = step.flying[~has_just_arrived]
    is_near = flying.left_s(now_s) <= step.seconds + grace_s
    seconds = float(flying.left_s(now_s)[is_near].max(initial=step.seconds))
    return Step(seconds, step.merged + flying[is_near], flying[~is_near])
