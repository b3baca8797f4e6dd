"""A plan beside others: simpler choices, another `critical_sites`, and another aggregator.

The aggregator is tried at the 50 fastest sites; at fewer above 50 sites, down to 3, and at none above 40,000.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.policies.rankings import power_to_cost
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.planner.fastest_set import EFFORT, best_single, spread
from powertrip_lib.planner.pareto_sets import NoPlan, choose
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.smaller_batches import solve

HOSTS, HOST_EFFORT, HOSTED_SITES = 50, 2500, 40_000
"""The aggregator is tried at so many hosts, or at so many over the number of sites, and in no larger table."""
SIDE_EFFORT = EFFORT // 15
"""Of each search beside the plan's own, of which a report needs many."""


def again(problem: Problem, known: np.ndarray | None = None) -> dict[str, Any]:
    """The outcome and the `sites` of a new plan."""
    solved, found = solve(problem, SIDE_EFFORT, known)
    return row_of(solved, found.sites)


def best_prefix(problem: Problem, order: np.ndarray) -> np.ndarray:
    """The first k sites of a ranking, for the best k (Eq. 9); of many sites, the best of 200 values of k."""
    return min((order[:k] for k in spread(len(order), 200)), key=problem.job_s)


def by_power_to_cost(problem: Problem) -> np.ndarray:
    """The usable sites in the paper's order (Eq. 8)."""
    sites, weights = problem.usable, Scenario().replace(update_size=f"{problem.job.update_bytes} B")
    return sites[np.argsort(-power_to_cost(problem.speed[sites], problem.delays_s(sites, 1), weights), kind="stable")]


def comparison(problem: Problem, chosen: np.ndarray) -> pd.DataFrame:
    """The plan, the best single site, all usable sites and the paper's ranking; for a real job, with a ring too."""
    sets = {
        "plan": chosen,
        "best single site": best_single(problem),
        "all sites": problem.usable,
        "the paper's ranking": best_prefix(problem, by_power_to_cost(problem)),
    }
    table = pd.DataFrame({"choice": name} | row_of(problem, sites) for name, sites in sets.items())
    if problem.job.parameters:
        table.insert(3, "ring_round_s", [problem.ring_round_s(sites) for sites in sets.values()])
    return table


def sensitivity(problem: Problem, chosen: np.ndarray) -> pd.DataFrame:
    """The best set at half and double `critical_sites`, and by what share the plan's own set would be slower."""
    job, rows = problem.job, []
    for times in (0.5, 1, 2) if job.work == "per_site" and job.critical_sites and problem.named is None else ():
        value = times * (job.critical_sites or 0)
        other = problem.changed(critical_sites=value)
        with suppress(NoPlan):
            sites = chosen if times == 1 else choose(other).sites
            slower = {"plan_slower_by": other.job_s(chosen) / other.job_s(sites) - 1}
            rows.append({"critical_sites": value} | row_of(other, sites, costs=False) | slower)
    return pd.DataFrame(rows)


def aggregators(problem: Problem, chosen: np.ndarray) -> pd.DataFrame:
    """The best plan with the aggregator at each site, the fastest first. Empty unless all links are known."""
    table, rows = problem.table, []
    movable = table.geography.movable and problem.job.sync == "star" and len(table.names) <= HOSTED_SITES
    count = min(HOSTS, max(HOST_EFFORT // len(table.names), 3)) if movable else 0
    for host in np.argsort(-problem.speed, kind="stable")[:count]:
        with suppress(InputError):  # a link that was not measured, or a budget that cannot be met from there
            there = replace(problem, links=table.geography.links(table.names[host]))
            rows.append({"aggregator": table.names[host]} | again(there, chosen))
    return pd.DataFrame(sorted(rows, key=lambda row: row["time_s"]))


def row_of(problem: Problem, sites: np.ndarray, costs: bool = True) -> dict[str, Any]:
    """A set's outcome and its `sites`. One that cannot run has no numbers."""
    outcome = {name: value if value < np.inf else np.nan for name, value in problem.outcome(sites, costs).items()}
    return outcome | {"sites": np.sort(sites)}
