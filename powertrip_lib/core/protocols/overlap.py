"""Compute while sending, with a whole round of overlap, as in Kale et al. (arXiv 2502.12996)."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from powertrip_lib.core.protocols.protocol import Flights, Protocol, Step
from powertrip_lib.core.world.work import Work
from powertrip_lib.core.world.world import World


class Overlap(Protocol):
    """A site computes its next update while its last is on the way, so that updates are one round stale.

    A round merges the work that the round before began. The first round begins two. Unless the scenario's
    `stale_updates` are `plain`, which is that paper's baseline, a site starts ahead of the model that it last received.

    >>> float(Overlap().expected_s(np.array([8.0, 16.0]), np.array([10.0, 1.0])))
    16.0
    """

    name: ClassVar[str] = "overlap"

    def step(self, world: World, flying: Flights, work: Work, now_s: float) -> Step:
        if world.scenario.stale_updates != "plain":
            work = replace(work, lead=world.scenario.stale_updates)
        if not flying:
            flying, work = Flights.begin(world, work, now_s), replace(work, turn=1)
        computed_s, sent_s = np.full((2, len(world.sites)), float(now_s))  # when each site, and its link, is free
        np.maximum.at(computed_s, flying.work.sites, flying.start_s + flying.compute_s)
        np.maximum.at(sent_s, flying.work.sites, now_s + flying.left_s(now_s))
        begun = Flights.begin(world, work, now_s).postponed(world, computed_s[work.sites])
        queued_s = np.maximum(sent_s[work.sites] - begun.start_s - begun.compute_s, 0)
        seconds = max(float(flying.left_s(now_s).max()), 0)
        return Step(seconds, flying, replace(begun, delay_s=queued_s + begun.delay_s))

    def site_s(self, compute_s: Any, delay_s: Any) -> Any:
        return np.maximum(compute_s, delay_s)
