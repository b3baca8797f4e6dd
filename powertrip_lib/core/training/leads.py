"""Where a site starts its next update while the mean of the last ones is still on its way.

It has only the global model of a round ago, and its own update. From those it guesses the outer step that it has not
seen. That guess is its *lead*.
"""

from torch import Tensor

from powertrip_lib.core.training.outer_step import OuterStep
from powertrip_lib.core.workloads.model_state import State


class Leads:
    """Each site's lead for the next round, and its part of the outer momentum. One that sits out loses both."""

    def __init__(self, outer: OuterStep) -> None:
        self.outer = outer
        self.leads: dict[int, State] = {}
        self.velocities: dict[int, State] = {}
        self._next_leads: dict[int, State] = {}
        self._next_velocities: dict[int, State] = {}

    def note(self, rule: str, sites: list[int], updates: State, weights: Tensor) -> None:
        """Take in some sites' updates, each [sites, ...], and their weights in the mean, before the outer step."""
        for at, site in enumerate(sites):
            own = {name: update[at] for name, update in updates.items() if name in self.outer.parameters}
            self._next_leads[site] = self._eager(site, own, weights[at]) if rule == "eager" else self._own_step(own)

    def end_round(self) -> None:
        """What was noted takes effect."""
        self.leads, self.velocities = self._next_leads, self._next_velocities
        self._next_leads, self._next_velocities = {}, {}

    def _eager(self, site: int, update: State, weight: Tensor) -> State:
        """Eager updates (Kale et al., arXiv 2502.12996): the late mean, with the site's stale part made fresh.

        The outer step is linear, so that comes to a lead of the outer step on the site's own part alone.
        """
        rate, momentum, before = self.outer.rate, self.outer.momentum, self.velocities.get(site, {})
        part = {name: weight * change for name, change in update.items()}
        velocity = self._next_velocities[site] = {name: momentum * before.get(name, 0) + part[name] for name in part}
        return {name: rate * (part[name] + momentum * velocity[name]) for name in part}

    def _own_step(self, update: State) -> State:
        """Ours: the whole outer step, with the site's update standing in for the mean, and at most once.

        Among M sites an eager lead makes up for 1/M of the delay, which is too little beyond a few. These leads make
        up for all of it on average.
        """
        rate, momentum, velocity = self.outer.rate, self.outer.momentum, self.outer.velocity
        stride = min(rate * (1 + momentum), 1)
        return {name: stride * change + rate * momentum**2 * velocity.get(name, 0) for name, change in update.items()}
