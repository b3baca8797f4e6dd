"""Tempo's protocol: a site's turn is a length of time, and not a number of steps."""

from dataclasses import replace

import numpy as np

from powertrip_lib.core.protocols.deadline import Deadline
from powertrip_lib.core.protocols.protocol import ROUNDING, Flights, Step
from powertrip_lib.core.world.work import Work, work_s
from powertrip_lib.core.world.world import World


class Timed(Deadline):
    """A deadline, before which each site computes for as long as its steps would take at its present power.

    If its power changes meanwhile it does more steps or fewer, and its update counts for that much more or less. It
    needs only its own clock for this. A real federation takes the planned steps instead, and waits for them.

    If the round ends with the `first` so many updates, the others are not dropped but join later rounds, weighted by
    `1 / sqrt(1 + staleness)`. Unlike under `buffered`, a site waits for the merge of its update before it starts again.
    It never repeats what it has just sent, which would make the model overshoot.
    """

    def step(self, world: World, flying: Flights, work: Work, now_s: float) -> Step:
        work = replace(work, weight=work.weight * len(work.sites))  # 1 on average, as for the work under way
        flights = flying + Flights.begin(
            world, _done(world, work[~np.isin(work.sites, flying.work.sites)], now_s), now_s
        )
        left_s = flights.left_s(now_s)
        seconds = max(float(self._end_s(left_s)), 0)
        is_in = left_s <= seconds * (1 + ROUNDING)
        merged, late = flights[is_in], flights[~is_in]
        weight = merged.work.weight / (merged.work.weight.sum() or 1) / np.sqrt(1 + merged.work.staleness)
        merged = replace(merged, work=replace(merged.work, weight=weight))
        return Step(seconds, merged, flying=late) if self.first else Step(seconds, merged, dropped=late)


def _done(world: World, work: Work, now_s: float) -> Work:
    """What becomes of the work as power changes. A site takes one step at least, however long that is."""
    if world.scenario.ends_together or not world.power.changes:
        return work
    step_s = work_s(world.scenario, 1, work.batch)
    end_s = now_s + work.steps * step_s / world.power.at(now_s, work.sites)
    fit = world.power.integral(now_s, end_s, work.sites) / step_s
    steps = np.maximum(fit.round(6), 1).astype(np.int64)
    return replace(work, steps=steps, weight=work.weight * steps / work.steps)
