"""The sets among which a schedule chooses in each step, with what each would do and cost there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from powertrip_lib.core.world.costs import Costs, totalled
from powertrip_lib.core.world.signals import EVERY_SITE
from powertrip_lib.planner.fastest_set import spread
from powertrip_lib.planner.job_pace import Pace
from powertrip_lib.planner.pareto_sets import every_set
from powertrip_lib.planner.planning_problem import SetRound
from powertrip_lib.planner.played.job_calendar import Calendar, flow

EFFORT = 150_000
"""A menu has about so many sets times steps at most. If all sets fit into that, it has them all."""
SAMPLE = 64
"""The steps on which the rules are tried."""
_CELLS = 100_000  # sets times sites that are worked out at once; larger arrays leave the cache


@dataclass(frozen=True)
class Menu:
    """Choice 0 is nobody. Amounts are [steps, choices], for the whole of a step and with no time to join."""

    on: np.ndarray  # [choices, steps, sites]
    progress: np.ndarray
    costs: Costs
    speed: np.ndarray  # [steps, sites]
    join_steps: np.ndarray  # the time to join, as a share of each step
    complete: bool  # whether it has every set

    @classmethod
    def of(cls, calendar: Calendar, steps: int, choices: Sequence[np.ndarray], complete: bool = False) -> "Menu":
        """The first steps of a calendar. A choice is one mask, or a mask for each step."""
        shape = steps, len(calendar.pool)
        on = np.array([np.zeros(shape, bool), *(np.broadcast_to(choice, shape) for choice in choices)])
        on &= calendar.able[:steps]
        at_once = max(min(_CELLS // shape[1] // steps, len(on)), 1)
        problem = calendar.at(np.tile(np.arange(steps), at_once))
        progress, costs = [], []
        for first in range(0, len(on), at_once):
            rows = on[np.arange(first, first + at_once) % len(on)].reshape(-1, shape[1])
            some = flow(problem, rows)
            progress.append(some.progress)
            costs.append(totalled({name: cost.sum(axis=1) for name, cost in some.costs.items()}))

        def amounts(parts: list[np.ndarray]) -> np.ndarray:
            return np.concatenate(parts).reshape(-1, steps)[: len(on)].T * calendar.seconds[:steps, np.newaxis]

        each = {name: amounts([one[name] for one in costs]) for name in costs[0]}
        join_steps = calendar.problem.job.join_time / calendar.seconds[:steps]
        return cls(on, amounts(progress), each, calendar.whole.speed[:steps], join_steps, complete)

    @classmethod
    def likely(cls, calendar: Calendar, steps: int, measure: str, known: Sequence[np.ndarray], effort: int) -> "Menu":
        """Every set, if they are few. Otherwise the `known` ones, and the rules that win most on a sample of steps."""
        if (every := all_sets(calendar, steps, effort)) is not None:
            return cls.of(calendar, steps, every, complete=True)
        rules, sample = Rules(measure, known[0]), calendar.sample(steps, SAMPLE if effort >= EFFORT else SAMPLE // 4)
        tried = rules.all(sample)
        winners = cls.of(sample, len(sample), rules.masks(sample, len(sample), tried))._winners(measure)
        kept = [tried[choice - 1] for choice in winners[: max(effort // 3 // steps, 8)]]
        return cls.of(calendar, steps, [*known, calendar.pool, *rules.masks(calendar, steps, kept)])

    def _winners(self, measure: str) -> list[int]:
        """Choices in the order in which each adds most to those before it, in speed and at some prices of progress."""
        worths, runs = [self.progress], self.progress > 0
        if measure != "time_s" and runs.any():
            each = self.costs[measure][runs] / self.progress[runs]
            prices = each.min() + (np.median(each) - each.min() + 1e-12) * np.geomspace(0.05, 10, 8)
            worths += [price * self.progress - self.costs[measure] for price in prices]
        worth = np.vstack([one / max(one.max(axis=1).sum(), 1e-300) for one in worths])
        winners, reached = [], np.zeros((len(worth), 1))
        while (adds := np.maximum(worth - reached, 0).sum(axis=0)).max() > 1e-4:
            winners.append(int(adds.argmax()))
            reached = np.maximum(reached, worth[:, winners[-1:]])
        return winners

    def first(self, steps: int) -> "Menu":
        """Its first steps."""
        costs = {name: cost[:steps] for name, cost in self.costs.items()}
        return Menu(
            self.on[:, :steps], self.progress[:steps], costs, self.speed[:steps], self.join_steps[:steps], self.complete
        )

    def joining(self, choices: np.ndarray) -> np.ndarray:
        """About what share of each step's progress its new sites lose by joining, given a choice for each step."""
        on = self.on[choices, np.arange(len(choices))]
        new = on & ~np.vstack([on[:1], on[:-1]])
        return self.join_steps * (new * self.speed).sum(axis=1) / np.maximum((on * self.speed).sum(axis=1), 1e-12)

    @cached_property
    def fastest(self) -> np.ndarray:
        """[steps, sites]: the set that does the most in each step."""
        return self.on[self.progress.argmax(axis=1), np.arange(len(self.progress))]


def all_sets(calendar: Calendar, steps: int, effort: int) -> list[np.ndarray] | None:
    """A mask for every set of the sites that can ever train; None if those are too many."""
    sites = np.flatnonzero(calendar.able[:steps].any(axis=0))
    if len(sites) > 4 and len(sites) > np.log2(effort / steps):
        return None
    masks = np.zeros((2 ** len(sites) - 1, len(calendar.pool)), bool)
    masks[:, sites] = every_set(len(sites))
    return list(masks)


class Rule(NamedTuple):
    """The first k sites by one of the scores, among those whose delay is at most `slack` times the usual set's."""

    score: int
    slack: float
    k: int


@dataclass(frozen=True)
class Rules:
    """Ways to pick each step's sites: the fastest or the cheapest, among those whose links are good enough."""

    measure: str
    usual: np.ndarray  # a mask of a good set, which says about how many sites and how slow a link are worth having

    def all(self, calendar: Calendar) -> list[Rule]:
        """Those that are worth trying."""
        ks = spread(min(int(calendar.pool.sum()), 3 * int(self.usual.sum()) + 2), 16).tolist()
        scores = range(1 if self.measure == "time_s" else 4)
        return [Rule(*rule) for rule in product(scores, (0.5, 1.0001, 2.5, np.inf), ks)]

    def masks(self, calendar: Calendar, steps: int, rules: Sequence[Rule]) -> list[np.ndarray]:
        """For each rule, its sites in each of the first steps."""
        problem, able = calendar.at(slice(steps)), calendar.able[:steps]
        delay_s = np.broadcast_to(problem.delays_s(EVERY_SITE, int(self.usual.sum())), able.shape)
        usual_s = np.max(delay_s, axis=1, where=able & self.usual, initial=0, keepdims=True)
        usual_s = np.where(usual_s > 0, usual_s, np.median(delay_s))
        scores = [-problem.speed]
        if self.measure != "time_s":
            an_hour = SetRound(np.array(2), np.array(3600.0), delay_s, np.array(3600.0), Pace(3600.0, 1))
            price = totalled(problem.round_costs(EVERY_SITE, an_hour))[self.measure] / np.maximum(problem.speed, 1e-12)
            # Every further site costs tokens, so a large site that is cheap enough may beat a small, cheaper one.
            enough = np.quantile(price[able], [0.3, 0.7]) if able.any() else [0, 0]
            scores += [price, *(problem.speed * (price - one) for one in enough)]

        @cache
        def places(score: int, slack: float) -> np.ndarray:
            admitted = able & (delay_s <= slack * usual_s if slack < np.inf else True)
            return np.where(admitted, np.where(admitted, scores[score], np.inf).argsort(axis=1).argsort(axis=1), np.inf)

        return [places(rule.score, rule.slack) < rule.k for rule in rules]
