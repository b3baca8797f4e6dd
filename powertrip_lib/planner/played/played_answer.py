"""A plan that was played along the calendar, and the tables that follow from it.

The range of the end keeps the plan's schedule, and goes on with its regular sites. The advice plays with true
forecasts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.core.policies.fixed_count import AllSites
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.policies.powertrip import PowerTrip
from powertrip_lib.core.policies.tempo import Tempo
from powertrip_lib.core.world.costs import totalled
from powertrip_lib.planner import plan_advice, plan_alternatives, plan_decision, plan_reasons
from powertrip_lib.planner.plan_answer import Answer
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.played import played_notes, played_tables
from powertrip_lib.planner.played.playing import Played
from powertrip_lib.planner.played.race import BestFixed, Race
from powertrip_lib.planner.played.simple_schedules import Threshold

FASTEST, BOUND = "the fastest plan", "bound in hindsight"


@dataclass(frozen=True, repr=False)
class PlayedAnswer(Answer):
    """Totals are those of the job as played. `problem` and `found` are its typical moment and set."""

    race: Race
    played: Played
    policies: tuple[Policy, ...]  # the plan's own first
    fastest: Played  # the plan for the least time

    @cached_property
    def sites(self) -> list[str]:
        return self._names(np.flatnonzero(self.played.training_s))

    @cached_property
    def totals(self) -> dict[str, float]:
        typical = self.problem.outcome(self.found.sites, costs=False)
        return typical | self.played.totals | {"days": self.played.time_s / 86_400}

    @cached_property
    def timing(self) -> dict[str, float]:
        played, found = self.played, self._round_timing()
        if self.problem.job.parameters:
            one, active = played.flow.round, played.problem.active
            step = one.pace.batch_tokens * (1 if self.problem.job.paced else one.k)
            found["gpu_hours"] = (
                played.added(one.pace.used * active) + played.seconds @ (active * played.joining).sum(axis=1)
            ) / 3600
            found["tokens"] = played.added(one.pace.local_steps * step * played.rounds_a_second)
        return found

    @cached_property
    def goodput(self) -> float:
        played = self.played
        one, active = played.flow.round, played.problem.active
        with np.errstate(invalid="ignore"):
            computing = one.pace.used * active * one.compute_s * played.rounds_a_second
        joining = played.seconds @ (active * played.joining).sum(axis=1)
        return played.added(computing * one.pace.goodput) / (played.added(computing) + joining)

    @cached_property
    def warnings(self) -> list[str]:
        everyone = self.setting.everyone and len(self.sites) < len(self.problem.table.names)
        return [
            *played_notes.warnings_of(self.race, self.played, self.policies, everyone),
            *self._typical_warnings(False),
        ]

    @cached_property
    def assumptions(self) -> list[str]:
        return [*self._assumed(), *played_notes.assumptions(self.race, self.policies[0], self.start)]

    @cached_property
    def schedule(self) -> pd.DataFrame:
        return self._named(played_tables.spells(self.played, self.start))

    @cached_property
    def calendar(self) -> pd.DataFrame:
        return played_tables.by_site(self.played, self.start)

    @cached_property
    def per_site(self) -> pd.DataFrame:
        rows, played = plan_reasons.site_rows(self.problem, self.found.sites), self.played
        for name, cost in totalled({name: cost.sum(axis=0) for name, cost in played.costs.items()}).items():
            rows[name] = np.where(played.training_s > 0, cost / played.totals["rounds"], np.nan)
        trains, never_able = played.training_s > 0, ~played.calendar.whole.able[played.steps].any(axis=0)
        rows["reason"] = np.select(
            [trains, never_able, ~self.race.pool],
            ["", rows.reason, "not named"],
            f"{self.policies[0].label} never takes it",
        )
        return rows.assign(selected=trains, longer_by=np.nan, training_s=played.training_s, starts=played.starts)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The race: the plan beside the policies that were asked for, simpler choices, and the bound."""
        race, steady, tariffs = self.race, self.race.calendar.mean(self.played.time_s), self.problem.table.tariffs
        plays: dict[str, Played | None] = {"plan": self.played}
        plays |= {policy.label: race.played(policy) for policy in self.policies[1:]}
        rivals: dict[str, Policy] = {Tempo().label: Tempo(), "all sites": AllSites(), "best fixed set": BestFixed()}
        rivals["PowerTrip"] = PowerTrip()
        if race.measure != "time_s":
            plays[FASTEST] = self.fastest
            rivals |= {"best threshold": Threshold()} if tariffs.signals else {}
        plays |= {name: race.played(policy) for name, policy in rivals.items() if policy not in self.policies}
        if len(steady.usable):
            singles = steady.usable[np.argsort(steady.alone(costs=False)["time_s"])[:3]]
            plays["best single site"] = race.best(race.fixed(np.array([site])) for site in singles)
            ranked = plan_alternatives.best_prefix(steady, plan_alternatives.by_power_to_cost(steady))
            plays["the paper's ranking"] = race.fixed(ranked)
        rows = [{"choice": name} | self._row(played) for name, played in plays.items()]
        least, complete = race.bound()
        rows.append({"choice": BOUND + ", among likely sets" * (not complete), race.measure: least, "sites": []})
        table = self._named(pd.DataFrame(rows))
        return table[sorted(table, key=lambda name: name == "sites")]

    @cached_property
    def trade_offs(self) -> pd.DataFrame:
        """The fastest plan, and the cheapest and the cleanest that take a little longer."""
        aims = {measure: word for measure, word in plan_decision.AIMS.items() if measure in self.totals}
        if not aims or self.race.measure != "time_s" or self.problem.job.budgets:
            return pd.DataFrame()
        within, rows = (
            self.setting.within,
            [{"choice": "plan", "measure": "time_s", "within": 0.0} | self._row(self.played)],
        )
        for share in (within, *[plan_decision.FURTHER] * (within < plan_decision.FURTHER)):
            deadline_s = (1 + share) * self.played.time_s
            for measure, word in aims.items():
                race = replace(self.race.hasty(), measure=measure, deadline_s=deadline_s, error=self.race.error)
                played = race.best([race.played(Tempo()), self.played])
                rows.append(
                    {"choice": f"{word} within {100 * share:g}%", "measure": measure, "within": share}
                    | self._row(played)
                )
        return self._named(pd.DataFrame(rows))

    @cached_property
    def uncertainty(self) -> pd.DataFrame:
        """The plan's own schedule, and then its regular sites, with each uncertain input at its best and worst."""

        def time_s(problem: Problem) -> float:
            race = Race(problem, self.race.pool, hint_s=1.3 * self.played.time_s)
            played = race.follow(lambda _: self.played.schedule)
            return played.time_s if played else np.inf

        return plan_decision.uncertainty(self.race.problem, time_s, self.played.time_s)

    @cached_property
    def advice(self) -> pd.DataFrame:
        """The job played again with each limit eased, the greatest saving first."""
        race = self.race.hasty(hint_s=self.played.time_s)
        policy = self.policies[0] if type(self.policies[0]) in (AllSites, Threshold, BestFixed) else Tempo()
        before = (race.played(policy) or self.played).totals
        last = plan_advice.last_site(self.problem, self.found.sites)[0]
        rows: list[dict[str, Any]] = []
        for eased, words, problem in (*plan_advice.changes(race.problem, last), *played_tables.batteries(race.problem)):
            if eased not in ("budget", "use") and (played := replace(race, problem=problem).played(policy)):
                saves = before[race.measure] - played.totals[race.measure]
                share = {
                    "saves_s": before["time_s"] - played.time_s,
                    "saves_share": saves / abs(before[race.measure] or 1),
                }
                rows.append({"change": words, "eased": eased} | share | self._row(played))
        return self._named(pd.DataFrame(sorted(rows, key=lambda row: -row["saves_share"])))

    @cached_property
    def limit(self) -> plan_advice.Limit:
        return plan_advice.limit(self.problem, self.found.sites, self.advice, self.totals)

    @cached_property
    def frontier(self) -> pd.DataFrame:
        return pd.DataFrame()  # this and the next two compare fixed sets while nothing changes

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        return pd.DataFrame()

    @cached_property
    def aggregators(self) -> pd.DataFrame:
        return pd.DataFrame()

    def _row(self, played: Played | None) -> dict[str, Any]:
        if not played:
            return {"sites": [], "in_time": False}
        used = {"starts": int(played.starts.sum()), "sites": np.flatnonzero(played.training_s)}
        return played.totals | {"in_time": played.time_s <= (self.race.deadline_s or np.inf) * (1 + 1e-9)} | used
