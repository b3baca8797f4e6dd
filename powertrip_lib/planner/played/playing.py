"""A schedule played along the calendar, to the moment at which the job is done."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from powertrip_lib.core.world.costs import Costs, site_costs, totalled
from powertrip_lib.core.world.fleet import Load
from powertrip_lib.core.world.signals import EVERY_SITE
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.played.job_calendar import Calendar, Flow, flow

REGULAR = 0.1
"""A site that trains for this share of the busiest one's time is one of a schedule's regular sites."""


class Schedule(NamedTuple):
    """From each of some rising times on, a mask of the sites that are wanted. The last holds for ever."""

    starts_s: np.ndarray
    on: np.ndarray

    @classmethod
    def fixed(cls, on: np.ndarray) -> "Schedule":
        """The same sites, whenever they have power."""
        return cls(np.zeros(1), on[np.newaxis])


@dataclass(frozen=True)
class Played:
    """A finished job, in pieces of time within which nothing changes. Arrays have a row a piece."""

    calendar: Calendar
    edges_s: np.ndarray
    steps: np.ndarray  # of the calendar
    joining: np.ndarray  # the sites that have started, and not yet taken a step
    problem: Problem
    flow: Flow

    @property
    def time_s(self) -> float:
        """When the job ends."""
        return float(self.edges_s[-1])

    @cached_property
    def seconds(self) -> np.ndarray:
        """The length of each piece."""
        return np.diff(self.edges_s)

    @cached_property
    def training_s(self) -> np.ndarray:
        """How long each site takes part in rounds."""
        return self.seconds @ self.flow.training

    @property
    def on(self) -> np.ndarray:
        """The sites that train or join."""
        return self.flow.training | self.joining

    @cached_property
    def starts(self) -> np.ndarray:
        """How often each site is started."""
        return (np.diff(self.on.astype(np.int8), axis=0, prepend=0) > 0).sum(axis=0)

    @cached_property
    def costs(self) -> Costs:
        """What each site costs in each piece, but for reserved GPUs. One that joins is paid for, and idles."""
        costs, table = dict(self.flow.costs), self.problem.table
        if table.gpus:
            waiting = Load(self.problem.active * self.joining)
            idle = site_costs(table.gpus, table.tariffs, self.problem.rates, EVERY_SITE, waiting, held_s=1, busy_s=0)
            costs |= {name: costs[name] + cost for name, cost in idle.items()}
        return {name: cost * self.seconds[:, np.newaxis] for name, cost in costs.items()}

    @cached_property
    def totals(self) -> dict[str, float]:
        """`k`, the sites that ever train; `rounds` and their mean `round_s`; `time_s`, and the costs that are known."""
        rounds = self.added(self.rounds_a_second)
        found = {"k": int(np.count_nonzero(self.training_s)), "round_s": self.added(1) / rounds, "rounds": rounds}
        sums = {name: float(cost.sum()) for name, cost in self.costs.items()}
        reserved_usd = self.problem.table.tariffs.reserved_usd_per_s * self.time_s
        return found | {"time_s": self.time_s} | totalled(sums, reserved_usd)

    @cached_property
    def rounds_a_second(self) -> np.ndarray:
        """A column; 0 while nobody trains."""
        return 1 / np.where(self.flow.progress[:, np.newaxis] > 0, self.flow.round.round_s, np.inf)

    def added(self, rate: Any) -> float:
        """The integral, over the time in which some site trains, of a column; of a mask's worth, over each site's."""
        where = self.flow.training if np.shape(rate)[1:] not in ((), (1,)) else self.flow.progress[:, np.newaxis] > 0
        return float(np.sum(np.where(where, rate, 0) * self.seconds[:, np.newaxis]))

    @cached_property
    def typical(self) -> int:
        """A piece of the set that does the most of the job, at the median of that set's speeds."""
        done = self.flow.progress * self.seconds
        _, set_of = np.unique(np.packbits(self.flow.training, axis=1), axis=0, return_inverse=True)
        pieces = np.flatnonzero(set_of.ravel() == np.bincount(set_of.ravel(), done).argmax())
        pieces = pieces[np.argsort(self.flow.progress[pieces], kind="stable")]
        return int(pieces[np.searchsorted(np.cumsum(done[pieces]), done[pieces].sum() / 2)])

    @property
    def schedule(self) -> Schedule:
        """What was played, and from then on its regular sites."""
        return Schedule(self.edges_s, np.vstack([self.on, self.training_s >= REGULAR * self.training_s.max()]))


def play(calendar: Calendar, schedule: Schedule) -> Played | None:
    """The job under a schedule; None if it is not done by the calendar's end.

    A site that is started, or whose power comes back, first joins. Those that are on at time 0 have joined already.
    """
    end_s, join_s = calendar.edges_s[-1], calendar.problem.job.join_time

    def wanted(edges_s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each piece's step, the sites that are on in it, and from when each of them trains."""
        starts_s = edges_s[:-1, np.newaxis]
        steps = calendar.step_at(edges_s[:-1])
        on = schedule.on[np.searchsorted(schedule.starts_s, edges_s[:-1], side="right") - 1] & calendar.able[steps]
        started = on & ~np.vstack([on[:1], on[:-1]])
        return steps, on, np.maximum.accumulate(np.where(started, starts_s + join_s, 0), axis=0)

    def pieces(edges_s: np.ndarray) -> Played:
        steps, on, ready_s = wanted(edges_s)
        joining, problem = on & (edges_s[:-1, np.newaxis] < ready_s), calendar.at(steps)
        return Played(calendar, edges_s, steps, joining, problem, flow(problem, on & ~joining))

    edges_s = np.union1d(calendar.edges_s, np.minimum(schedule.starts_s, end_s))
    every = pieces(np.union1d(edges_s, np.minimum(wanted(edges_s)[2], end_s)))
    done = np.cumsum(every.flow.progress * every.seconds)
    if done[-1] < 1 - 1e-12:
        return None
    last = int(np.searchsorted(done, 1 - 1e-12))
    finish_s = every.edges_s[last] + (1 - (done[last - 1] if last else 0)) / every.flow.progress[last]
    return pieces(np.append(every.edges_s[: last + 1], min(finish_s, every.edges_s[last + 1])))
