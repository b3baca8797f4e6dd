"""Which play becomes the plan: the first policy's, under the user's aim, deadline and budgets."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from powertrip_lib.base.units import duration
from powertrip_lib.core.policies.fixed_count import AllSites
from powertrip_lib.core.policies.tempo import Tempo
from powertrip_lib.core.world.costs import AIMS
from powertrip_lib.planner.fastest_set import Found
from powertrip_lib.planner.pareto_sets import NoPlan, check_known
from powertrip_lib.planner.plan_answer import moment_text
from powertrip_lib.planner.plan_setting import Setting
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.played.playing import Played
from powertrip_lib.planner.played.race import HASTY, BestFixed, Race, as_plan_policy

ALLOWANCES = (1.02, 1.05, 1.1, 1.2, 1.35, 1.5, 2, 3, 5, 10)
"""To keep a budget, the job may take so many times its least time. They are tried in turn."""


def played_plan(problem: Problem, setting: Setting, start: datetime | None) -> dict[str, Any]:
    """The fields of a `PlayedAnswer`. The problem has each site's greatest share of power."""
    measure, deadline_s = AIMS[setting.minimise], setting.deadline_s(start)
    check_known(problem, {measure: f"minimise {setting.minimise}"} if measure != "time_s" else {})
    pool = np.isin(np.arange(len(problem.links)), problem.usable if problem.named is None else problem.named)
    is_priced = problem.named is not None and measure == "time_s"
    policies = tuple(dict.fromkeys(map(as_plan_policy, setting.policy))) or (AllSites() if is_priced else Tempo(),)

    race = Race(replace(problem, named=None), pool, deadline_s=deadline_s, error=setting.forecast_error)
    quick = race if measure == "time_s" else replace(race, effort=HASTY)
    fastest = quick.played(AllSites() if is_priced and not setting.policy else Tempo())
    if fastest and deadline_s and fastest.time_s > deadline_s:
        fastest = race.best([fastest, race.played(policies[0] if is_priced else Tempo())])
    if not fastest:
        raise NoPlan("The job is never done on these sites, as they have too little power for too much of the time.")
    if deadline_s and fastest.time_s > deadline_s * (1 + 1e-9) and not setting.policy:
        soonest = duration(fastest.time_s) + f", until {moment_text(start, fastest.time_s)}" * bool(start)
        raise NoPlan(f"The job cannot be done in {duration(deadline_s)}. The fastest plan takes {soonest}.")

    if measure != "time_s":
        race = replace(race, measure=measure, deadline_s=deadline_s or (1 + setting.within) * fastest.time_s)
    played = fastest if measure == "time_s" and not setting.policy else race.played(policies[0])
    if not played:
        raise NoPlan(f"Under {policies[0].label} the job is never done, as its sites train too seldom.")
    if _over_budget(played):
        played = _within_budgets(race, played, may_search=policies[0] == Tempo() and measure == "time_s")

    typical = played.typical
    found = Found(np.flatnonzero(played.flow.training[typical]), None)
    moment = replace(played.calendar.at(played.steps[typical]), named=found.sites)
    return {"problem": moment, "found": found, "race": race, "played": played, "policies": policies, "fastest": fastest}


def _over_budget(played: Played) -> list[str]:
    return [name for name, most in played.problem.job.budgets.items() if played.totals[name] > most * (1 + 1e-9)]


def _within_budgets(race: Race, played: Played, may_search: bool) -> Played:
    """The sooner of the best fixed set and the first schedule for a cost's least that keep the budgets."""
    plays = [played]
    if may_search:
        plays += filter(None, [race.played(BestFixed())])
        for times in ALLOWANCES:
            deadline_s = min(times * played.time_s, race.deadline_s or np.inf)
            if any(not _over_budget(one) and one.time_s <= deadline_s for one in plays):
                break
            for measure in _over_budget(played):
                thrifty = replace(race, measure=measure, deadline_s=deadline_s, effort=HASTY)
                plays += filter(None, [thrifty.played(Tempo())])
    best = race.best(plays)
    if best and race.keeps_limits(best):
        return best
    least = ", ".join(f"{name} {min(one.totals[name] for one in plays):,.0f}" for name in race.problem.job.budgets)
    in_time = " and the deadline" * bool(race.deadline_s)
    raise NoPlan(f"No schedule was found within the budget{in_time}. The least found: {least}.")
