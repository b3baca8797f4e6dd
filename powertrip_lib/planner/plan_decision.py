"""What there is to decide besides the optimum: what a slower plan would save, and how sure the time is.

At their best and worst, computing has 115% and 75% of its speed, and links and merging 120% (up to a link's full rate)
and 60%. The factor of the cost in tokens goes to its square root and its square. `critical_sites` and the rate of
failures are halved and doubled.
"""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.core.world.delay import MERGE_RATE
from powertrip_lib.planner.pareto_sets import Candidates
from powertrip_lib.planner.plan_alternatives import row_of
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.smaller_batches import smaller

AIMS = {"cost_usd": "cheapest", "carbon_kg": "cleanest"}
FURTHER = 0.25
"""A second allowance of time, beyond the user's `within`."""
SPEED, LINKS, LAWS, FAILURES = (1.15, 0.75), (1.2, 0.6), (0.5, 2.0), (0.5, 2.0)
"""Each uncertain input at its best and at its worst, as a multiple. These are judgements, not fitted."""
ALL_INPUTS = "all of these together"


def trade_offs(sets: Candidates, plan: dict[str, Any], within: float) -> pd.DataFrame:
    """The plan, and the cheapest and the cleanest that keep the budgets and take at most so much longer.

    Within an allowance of time, the plan's own sites at a smaller batch compete too.
    """
    problem, aims = sets.problem, {measure: word for measure, word in AIMS.items() if measure in plan}
    slower = [plan, *(row_of(capped, plan["sites"]) for capped in smaller(problem, plan["sites"]) if aims)]
    rows = [plan | {"choice": "plan", "measure": "time_s", "within": 0.0}]
    for share in [within, *[FURTHER] * (within < FURTHER), np.nan]:
        limits = problem.job.budgets | ({} if np.isnan(share) else {"time_s": (1 + share) * plan["time_s"]})
        for measure, word in aims.items():
            rivals = [*(rows if np.isnan(share) else slower), row_of(problem, sets.best(measure, limits))]
            kept = [row for row in rivals if all(row[name] <= most * (1 + 1e-9) for name, most in limits.items())]
            words = f"{word} found" if np.isnan(share) else f"{word} within {100 * share:g}%"
            rows.append(min(kept, key=itemgetter(measure)) | {"choice": words, "measure": measure, "within": share})
    return pd.DataFrame(rows, columns=["choice", "measure", "within", *plan]) if aims else pd.DataFrame()


def steady_uncertainty(problem: Problem, chosen: np.ndarray) -> pd.DataFrame:
    """`uncertainty` on the same sites, batch and steps."""
    if problem.job.paced:
        outcome = problem.outcome(chosen, costs=False)
        problem = problem.changed(local_steps=outcome["local_steps"], batch_tokens=outcome["batch_tokens"])
    return uncertainty(problem, lambda other: other.job_s(chosen), problem.job_s(chosen))


def uncertainty(problem: Problem, time_of: Callable[[Problem], float], planned_s: float) -> pd.DataFrame:
    """The job's time with each `input` at its best and at its worst."""
    job, traffic = problem.job, problem.traffic

    def time_s(speed: float = 1, links: float = 1, laws: float = 1, failures: float = 1) -> float:
        options = {
            "link_efficiency": min(traffic.link_efficiency * links, 1),
            "merge_rate": (job.merge_rate or MERGE_RATE) * links if traffic.merge_gpu_s else None,
            "utilisation": min(job.utilisation * speed, 1),
            "compute_time": (job.compute_time or 0) / speed,
            "critical_sites": (job.critical_sites or 0) * laws,
            "gpu_mtbf": job.gpu_mtbf and job.gpu_mtbf / failures,
        }
        return time_of(replace(problem.changed(**options), token_cost=laws))

    laws = "the cost in tokens" if job.parameters else "critical_sites"
    ends = {
        f"speed of computing, {SPEED[0]:.0%} to {SPEED[1]:.0%}": [time_s(speed=times) for times in SPEED],
        f"speed of synchronising, {LINKS[0]:.0%} to {LINKS[1]:.0%}": [time_s(links=times) for times in LINKS],
        f"{laws}, half to double": [time_s(laws=times) for times in LAWS],
        "failures, half to double": [time_s(failures=times) for times in FAILURES],
    }
    rows = [(name, min(times_s), max(times_s)) for name, times_s in ends.items() if min(times_s) < max(times_s)]
    # A law that adds rounds to few sites takes them from many, so both of its ends are tried.
    together_s = [
        time_s(speed, links, times, failures)
        for speed, links, failures in zip(SPEED, LINKS, FAILURES, strict=True)
        for times in LAWS
    ]
    rows.append((ALL_INPUTS, min(planned_s, *together_s), max(planned_s, *together_s)))
    return pd.DataFrame(rows, columns=["input", "low_s", "high_s"])
