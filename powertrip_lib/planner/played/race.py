"""Policies on one job and one calendar: how each is played, the best fixed set, and the bound in hindsight."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.user_code import from_label
from powertrip_lib.core.policies import POLICIES
from powertrip_lib.core.policies.fixed_count import AllSites, FixedCount
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.policies.tempo import Tempo
from powertrip_lib.core.world.costs import Rates
from powertrip_lib.planner.fastest_set import fastest, spread
from powertrip_lib.planner.pareto_sets import Candidates
from powertrip_lib.planner.plan_alternatives import SIDE_EFFORT
from powertrip_lib.planner.plan_setting import Setting
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.played.job_calendar import Calendar
from powertrip_lib.planner.played.look_ahead import LookAhead, Prices
from powertrip_lib.planner.played.playing import Played, Schedule, play
from powertrip_lib.planner.played.set_menu import EFFORT, Menu, Rules, all_sets
from powertrip_lib.planner.played.simple_schedules import Threshold, by_policy
from powertrip_lib.planner.token_law import world_of

LONGEST_S = 50 * 365 * 86_400
"""A job that is not done by then, or by 30 times what it would take at full power, counts as never done."""
HASTY = EFFORT // 15
"""The effort of each play beside the plan's own, of which a report needs many."""
AIM_KEYS = {"minimise", "within"}


class BestFixed(Policy):
    """The one set that does best, in hindsight, if each of its sites trains whenever it has power."""

    name: ClassVar[str] = "best_fixed"


def _as_any_policy(given: Policy | str) -> Policy:
    known: dict[str, type[Policy]] = POLICIES | {"threshold": Threshold, "best_fixed": BestFixed}
    return given if isinstance(given, Policy) else from_label(str(given), Policy, known, "policy", "select(self, view)")


def as_plan_policy(given: Policy | str) -> Policy:
    """A policy of the simulator, or one that only a plan has. Tempo's aim is the race's."""
    policy = _as_any_policy(given)
    if type(policy).arrange is not Policy.arrange:
        raise InputError(f"{policy.label} moves the sites, which a plan cannot do.")
    if type(policy) is Tempo and (others := policy.model_fields_set - AIM_KEYS):
        raise InputError(f"tempo's option {min(others)} is for real training. A plan takes minimise and within.")
    return Tempo() if type(policy) is Tempo else policy


def with_tempos_aim(setting: Setting) -> Setting:
    """`tempo:minimise=carbon,within=0.2` means to a plan what it does to a run."""
    for policy in map(_as_any_policy, setting.policy):
        aim = policy.model_dump(include=policy.model_fields_set & AIM_KEYS) if type(policy) is Tempo else {}
        for key in aim.keys() & setting.model_fields_set:
            if aim[key] != getattr(setting, key):
                raise InputError(f"{key} is both {getattr(setting, key)} and {aim[key]}. A plan has one aim.")
        setting = setting.model_copy(update=aim)
    return setting


@dataclass(frozen=True)
class Race:
    """A job whose `measure` is to be least, by a deadline if it has one."""

    problem: Problem  # with each site's greatest share of power
    pool: np.ndarray  # a mask of the sites that may train
    measure: str = "time_s"
    deadline_s: float | None = None
    error: float = 0.1  # of the forecasts
    effort: int = EFFORT
    hint_s: float = 0.0  # about how long the job takes, if that is known
    good_sets: tuple[np.ndarray, ...] = ()  # masks that a race like this one found, which save searching
    _calendars: dict[float, Calendar] = field(default_factory=dict, init=False)
    _menus: dict[tuple[int, int], Menu] = field(default_factory=dict, init=False)

    def hasty(self, **changes: Any) -> "Race":
        """A race like this one for a what-if: with fewer sets to choose among, and with true forecasts."""
        return replace(self, effort=HASTY, error=0, good_sets=tuple(self._known), **changes)

    def played(self, policy: Policy) -> Played | None:
        """The job under a policy; None if it is never done. What the policy leaves open is tuned in hindsight."""
        if type(policy) is Tempo:
            return self.follow(self._look_ahead)
        if type(policy) is AllSites:
            return self.fixed(np.flatnonzero(self.pool))
        if isinstance(policy, BestFixed):
            return self._best_fixed()
        if isinstance(policy, Threshold):
            return self._by_threshold(policy)
        if isinstance(policy, FixedCount) and policy.k is None:
            ks = spread(int(self.pool.sum()), 12).tolist()
            return self.best(self.played(policy.model_copy(update={"k": k})) for k in ks)
        world = world_of(self._steady, np.flatnonzero(self._known[0]))
        return self.follow(lambda calendar: by_policy(policy, world, calendar, calendar.forecast(self.error)))

    def fixed(self, sites: np.ndarray) -> Played | None:
        """The job on these sites, whenever they have power."""
        return self.follow(lambda _: Schedule.fixed(np.isin(np.arange(len(self.pool)), sites)))

    def follow(self, schedule_of: Callable[[Calendar], Schedule], extend: bool = True) -> Played | None:
        """Play a schedule on ever longer calendars until the job is done."""
        horizon_s = self._horizon_s
        while True:
            calendar = self._calendar(horizon_s)
            played = play(calendar, schedule_of(calendar))
            if played or not extend or horizon_s >= self._longest_s:
                return played
            horizon_s *= 2

    def best(self, plays: Iterable[Played | None]) -> Played | None:
        """That with the least of the measure among those that keep the limits; failing that, the nearest to them."""
        return min(filter(None, plays), key=lambda one: self._merit(one.totals), default=None)

    def keeps_limits(self, played: Played) -> bool:
        """Whether it meets the deadline and the budgets."""
        return not self._merit(played.totals)[0]

    def bound(self) -> tuple[float, bool]:
        """The least of the measure, with the true future and no time to join; and whether every set was tried."""
        calendar = self.calendar
        if self.measure == "time_s":
            for calendar in (self._calendars[horizon_s] for horizon_s in sorted(self._calendars)):
                menu = self._menu(calendar, len(calendar))
                done = np.cumsum(np.append(0, menu.progress.max(axis=1)))
                if done[-1] >= 1:
                    last = np.searchsorted(done, 1)
                    return float(
                        np.interp(1, done[last - 1 : last + 1], calendar.edges_s[last - 1 : last + 1])
                    ), menu.complete
            return math.inf, False
        menu = self._menu(calendar, len(calendar)).first(self._steps(calendar))
        usd_per_s = self.problem.table.tariffs.reserved_usd_per_s * (self.measure == "cost_usd")
        return Prices(menu, self.measure).least(calendar.edges_s, usd_per_s)[1], menu.complete

    @property
    def calendar(self) -> Calendar:
        """The shortest calendar that is tried."""
        return self._calendar(self._horizon_s)

    @cached_property
    def _at_best_s(self) -> float:
        """The job's time if every site always had its most power."""
        problem = replace(self.problem, shares=self.problem.shares * self.pool, named=None)
        return problem.job_s(fastest(problem, SIDE_EFFORT // 4).sites)

    @property
    def _horizon_s(self) -> float:
        if self.measure != "time_s" and self.deadline_s:
            return 1.05 * self.deadline_s
        return 1.25 * self.hint_s or 1.6 * self._at_best_s

    @cached_property
    def _longest_s(self) -> float:
        spans_s = [signal.span_s for signal in self.problem.table.signals if signal.changes]
        return min(max(30 * self._at_best_s, 3 * max(spans_s, default=0), self._horizon_s), LONGEST_S)

    def _calendar(self, horizon_s: float) -> Calendar:
        if horizon_s not in self._calendars:
            deadline_s = None if self.measure == "time_s" else self.deadline_s
            self._calendars[horizon_s] = Calendar.of(self.problem, self.pool, horizon_s, deadline_s)
        return self._calendars[horizon_s]

    def _steps(self, calendar: Calendar) -> int:
        """Those before the deadline."""
        return int(np.searchsorted(calendar.edges_s, self.deadline_s or math.inf))

    def _menu(self, calendar: Calendar, steps: int) -> Menu:
        if (key := (id(calendar), steps)) not in self._menus:
            self._menus[key] = Menu.likely(calendar, steps, self.measure, self._known, self.effort)
        return self._menus[key]

    @cached_property
    def _steady(self) -> Problem:
        """The problem at the foreseen means; at full power if no site could train on those."""
        steady = self.calendar.forecast(self.error).mean()
        return steady if len(steady.usable) else replace(steady, shares=self.problem.shares * self.pool)

    @cached_property
    def _known(self) -> list[np.ndarray]:
        """Masks of the exact search's sets for that problem: the fastest, and the best by the deadline."""
        if self.good_sets:
            return list(self.good_sets)
        steady = self._steady
        sets = [fastest(steady, SIDE_EFFORT // 4).sites]
        if self.measure != "time_s" and self.deadline_s:
            candidates = Candidates(steady, sets, exact_sites=12, effort=SIDE_EFFORT // 4)
            sets.append(candidates.best(self.measure, {"time_s": self.deadline_s}))
        return [np.isin(np.arange(len(self.pool)), sites) for sites in sets]

    def _look_ahead(self, calendar: Calendar) -> Schedule:
        forecast, menu, prices = calendar.forecast(self.error), self._menu(calendar, len(calendar)), None
        if self.measure != "time_s":
            steps = self._steps(calendar)
            foreseen = Menu.likely(forecast, steps, self.measure, self._known, self.effort) if self.error else menu
            prices = Prices(foreseen.first(steps), self.measure) if foreseen.progress.any() else None
        return LookAhead(calendar, menu, forecast, prices, self.error, self.effort >= EFFORT).schedule()

    def _merit(self, totals: dict[str, float]) -> tuple[float, float]:
        limits = self.problem.job.budgets | ({"time_s": self.deadline_s} if self.deadline_s else {})
        return sum(max(totals[name] / most - 1 - 1e-9, 0) for name, most in limits.items()), totals[self.measure]

    def _best_fixed(self) -> Played | None:
        """All likely sets are weighed without their time to join, and the best few are played."""
        calendar = self._calendar(self._horizon_s * (3 if self.problem.job.budgets else 1))
        calendar = max([calendar, *self._calendars.values()], key=len) if self.measure == "time_s" else calendar
        sets = all_sets(calendar, len(calendar), self.effort)
        if sets is None:
            steady = calendar.mean(self.deadline_s or math.inf)
            rates = Rates(*(None if one is None else one[np.newaxis] for one in vars(steady.rates).values()))
            mean = replace(calendar, edges_s=calendar.edges_s[[0, -1]], shares=steady.shares[np.newaxis], rates=rates)
            sets = [*self._known, self.pool]
            for measure in dict.fromkeys([self.measure, *self.problem.job.budgets]):
                rules = Rules(measure, self._known[0])
                sets += [on[0] for on in rules.masks(mean, 1, rules.all(mean))]
            sets = list(np.unique(sets, axis=0))
            if len(sets) > (most := max(self.effort // 3 // len(calendar), 8)):  # then the best at the means
                at_means = self._ranked(mean, sets)[:most]
                sets = [*self._known, *(sets[number] for number in at_means)]
        best = self._ranked(calendar, sets)[:4]
        return self.best(self.fixed(np.flatnonzero(sets[number])) for number in best if sets[number].any())

    def _ranked(self, calendar: Calendar, sets: list[np.ndarray]) -> list[int]:
        """The numbers of some fixed sets in order of merit, with no time to join."""
        menu = Menu.of(calendar, len(calendar), sets)
        done = np.cumsum(menu.progress, axis=0)
        used = np.clip((1 - done) / np.maximum(menu.progress, 1e-300) + 1, 0, 1)  # the share of each step
        scale = 1 / np.clip(done[-1], 1e-300, 1)  # a set that is not done by the end goes on as it did
        totals = {name: scale * (used * cost).sum(axis=0) for name, cost in menu.costs.items()}
        totals["time_s"] = scale * (calendar.seconds @ used)
        if "cost_usd" in totals:
            totals["cost_usd"] += self.problem.table.tariffs.reserved_usd_per_s * totals["time_s"]
        merits = [self._merit({name: each[n] for name, each in totals.items()}) for n in range(1, len(menu.on))]
        return sorted(range(len(sets)), key=merits.__getitem__)

    def _by_threshold(self, policy: Threshold) -> Played | None:
        """Without a level: the best of some, on the price if money is to be least and else on carbon."""
        if (policy.carbon, policy.price) != (None, None):
            return self.follow(policy.schedule)
        rates = self.calendar.rates
        name = "price" if rates.carbon is None or (self.measure == "cost_usd" and rates.price is not None) else "carbon"
        if (values := getattr(rates, name)) is None:
            raise InputError("threshold needs the sites' carbon or price; see docs/sites-table.md.")
        levels = np.unique(np.quantile(values[:, self.pool], np.linspace(0.05, 1, 20))) + 1e-9
        tried = [policy.model_copy(update={name: level}) for level in levels.tolist()]
        return self.best(self.follow(one.schedule, extend=one is tried[-1]) for one in tried)
