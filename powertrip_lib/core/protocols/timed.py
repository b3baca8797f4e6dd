"""Tempo's protocol: a site's turn is a length of time, and not a number of steps."""

from dataclasses import replace

import numpy as np

from powertrip_lib.base.settings import Count
from powertrip_lib.core.protocols.deadline import Deadline
from powertrip_lib.core.protocols.protocol import ROUNDING, Flights, Step
from powertrip_lib.core.world.work import Work, work_s
from powertrip_lib.core.world.world import World


class Timed(Deadline):
    """A deadline, before which each site computes for as long as its steps would take at its present power.

    If its power changes meanwhile it does more steps or fewer, and its update counts for that much more or less. It
    needs only its own clock for this. A real federation takes the planned steps instead, and waits for them.

    If a merge takes the `first` so many updates, the others are not dropped but join later ones, weighted by
    `1 / sqrt(1 + staleness)`. Unlike under `buffered`, a site waits for the merge of its update before it starts again.
    It never repeats what it has just sent, which would make the model overshoot.

    A round has so many `merges`, as waves are too short to be worth a score and a new plan each, and then any whose
    updates are already in. It ends sooner if one of its sites has lost its power.
    """

    merges: Count = 1

    def steps_of_round(self, world: World, flying: Flights, work: Work, now_s: float) -> list[Step]:
        steps = [self.step(world, flying, work, now_s)]
        while self.first and (flying := steps[-1].flying):
            now_s += steps[-1].seconds
            is_due = np.count_nonzero(flying.left_s(now_s) <= ROUNDING * now_s) >= self.first
            if not ((is_due or len(steps) < self.merges) and world.power.at(now_s, work.sites).all()):
                break
            steps.append(self.step(world, flying.a_round_later(), work, now_s))
        return steps

    def step(self, world: World, flying: Flights, work: Work, now_s: float) -> Step:
        work = replace(work, weight=work.weight * len(work.sites))  # 1 on average, as for the work under way
        flights = flying + Flights.begin(
            world, _done(world, work[~np.isin(work.sites, flying.work.sites)], now_s), now_s
        )
        left_s = flights.left_s(now_s)
        seconds = max(float(self._end_s(left_s)), 0)
        is_in = left_s <= seconds * (1 + ROUNDING)
        is_in[np.argsort(left_s, kind="stable")[self.first or len(left_s) :]] = False  # a tie goes to the older work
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
