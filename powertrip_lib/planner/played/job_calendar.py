"""A job's calendar: time in steps within which nothing changes, and what any set of sites does in each.

Within a step all rounds of a set are alike, so they are taken together. That is why short rounds cost no time.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from powertrip_lib.base.seeds import stream
from powertrip_lib.core.world.costs import Costs, Rates
from powertrip_lib.core.world.signals import EVERY_SITE, Signal, count_changes, edges_s
from powertrip_lib.planner.planning_problem import Problem, SetRound
from powertrip_lib.planner.played.batteries import with_batteries

MOST_STEPS, MOST_CELLS = 100_000, 2_000_000
"""A calendar with more steps, or more steps times sites, takes the signals' means over longer steps."""
DECISIONS = 200
"""Before a deadline there are at least so many steps, so that a site can stop between two readings."""
FORECAST_S = 6 * 3600
"""For so long a site's forecast is off by one share, so that its errors do not cancel from hour to hour."""


class Flow(NamedTuple):
    """What each of some sets does in a second. A set that is empty or cannot run does nothing, for nothing."""

    progress: np.ndarray  # [sets]: the share of the job
    costs: Costs  # each [sets, sites]
    training: np.ndarray  # [sets, sites]
    round: SetRound


@dataclass(frozen=True)
class Calendar:
    """`shares` and `rates` have a row for each step. Only the sites of the `pool` may train."""

    problem: Problem  # the job and the fleet; its own shares and rates are not used
    pool: np.ndarray  # a mask
    edges_s: np.ndarray
    shares: np.ndarray
    rates: Rates
    averaged: bool = False  # whether its steps are longer than the signals'

    @classmethod
    def of(cls, problem: Problem, pool: np.ndarray, horizon_s: float, deadline_s: float | None) -> "Calendar":
        """The calendar from time 0 to the horizon."""
        table, most = problem.table, max(min(MOST_STEPS, MOST_CELLS // len(pool)), 24)
        averaged = count_changes(table.signals, horizon_s) > most
        edges = np.linspace(0, horizon_s, most + 1) if averaged else edges_s(table.signals, 0, horizon_s)
        if deadline_s:
            coarse = np.searchsorted(edges, deadline_s) < min(DECISIONS, most) / 2
            edges = np.union1d(edges, np.linspace(0, deadline_s, min(DECISIONS, most) + 1) if coarse else [deadline_s])

        def values(signal: Signal) -> np.ndarray:
            starts, ends = edges[:-1, np.newaxis], edges[1:, np.newaxis]
            return signal.integral(starts, ends) / (ends - starts) if averaged else signal.at((starts + ends) / 2)

        rates = Rates(*(signal and values(signal) for signal in (table.tariffs.price, table.tariffs.carbon)))
        if table.batteries and table.gpus:
            shares, rates = with_batteries(
                table.batteries, table.gpus, np.diff(edges) / 3600, values(table.spare), rates
            )
        else:
            shares = values(table.shares)
        return cls(replace(problem, named=None), pool, edges, shares, rates, averaged)

    def __len__(self) -> int:
        return len(self.shares)

    @cached_property
    def seconds(self) -> np.ndarray:
        """The length of each step."""
        return np.diff(self.edges_s)

    @cached_property
    def whole(self) -> Problem:
        """The problem of every step."""
        return self.at(EVERY_SITE)

    @cached_property
    def able(self) -> np.ndarray:
        """[steps, sites]: who could train."""
        return self.whole.able & self.pool

    def at(self, steps: Any) -> Problem:
        """The problem of one step, or with a row for each of some steps."""
        rates = Rates(*(None if values is None else values[steps] for values in vars(self.rates).values()))
        return replace(self.problem, shares=self.shares[steps], rates=rates)

    def sample(self, steps: int, count: int) -> "Calendar":
        """A calendar of at most so many of the first steps, drawn at random."""
        drawn = stream(0, "steps").permutation(steps)[:count]
        moments, edges = self.at(drawn), np.cumsum(np.append(0, self.seconds[drawn]))
        return replace(self, edges_s=edges, shares=moments.shares, rates=moments.rates)

    def step_at(self, time_s: Any) -> Any:
        """The step that holds a time; the last for any later one."""
        return np.minimum(np.searchsorted(self.edges_s, time_s, side="right") - 1, len(self) - 1)

    def forecast(self, error: float) -> "Calendar":
        """The calendar as it is foreseen: each signal that changes is off by a share with this standard deviation."""
        if not error:
            return self
        blocks = (self.edges_s[:-1] // FORECAST_S).astype(np.int64)
        blocks = np.cumsum(np.diff(blocks, prepend=0) > 0)
        table = self.problem.table

        def foreseen(values: np.ndarray, signal: Signal, purpose: str) -> np.ndarray:
            off = stream(0, f"{purpose} forecast").normal(0, error, (blocks[-1] + 1, values.shape[1]))[blocks]
            return values * np.maximum(1 + off * np.isfinite(signal.step_s), 0)

        price, carbon = (
            signal and foreseen(getattr(self.rates, name), signal, name)
            for name, signal in (("price", table.tariffs.price), ("carbon", table.tariffs.carbon))
        )
        shares = np.minimum(foreseen(self.shares, table.spare, "power"), 1)
        return replace(self, shares=shares, rates=Rates(price, carbon))

    def mean(self, until_s: float = math.inf) -> Problem:
        """The problem at the signals' means. It suggests sets to try, and is no answer."""
        steps = slice(0, self.step_at(until_s) + 1)

        def mean(values: np.ndarray | None) -> Any:
            return None if values is None else np.average(values[steps], axis=0, weights=self.seconds[steps])

        return replace(
            self.problem, shares=mean(self.shares * self.able), rates=Rates(*map(mean, vars(self.rates).values()))
        )


def flow(problem: Problem, on: np.ndarray, costs: bool = True) -> Flow:
    """What the sites that are `on` and able do. The problem has a row for each row of that mask."""
    training = on & problem.able
    with np.errstate(divide="ignore", invalid="ignore"):
        one = problem.round(EVERY_SITE, training)
        runs = training.any(axis=1, keepdims=True) & one.pace.fits
        training = training & runs
        progress = np.where(runs, 1 / (one.pace.rounds * one.round_s), 0)[:, 0]
        each = problem.round_costs(EVERY_SITE, one) if costs else {}
        a_second = {name: np.where(training, cost / one.round_s, 0) for name, cost in each.items()}
    return Flow(progress, a_second, training, one)
