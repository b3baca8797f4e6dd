"""Saving by a smaller batch than the fastest one, which leaves some GPUs idle and needs fewer tokens.

It is tried only on the fastest set and the fastest site.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from powertrip_lib.planner.fastest_set import EFFORT, Found, best_single, fastest
from powertrip_lib.planner.pareto_sets import NoPlan, choose, within
from powertrip_lib.planner.planning_problem import Problem

SHARES = np.array([0.96, 0.92, 0.85, 0.78, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1])
"""Of a set's fastest batch, the batches that are tried."""


def smaller(problem: Problem, sites: np.ndarray) -> Iterator[Problem]:
    """The problem under ever lower limits on the batch of a set; none unless the batch is the planner's to choose."""
    job = problem.job
    if job.paced and not (job.batch or job.round_tokens):
        batch = problem.outcome(sites, costs=False)["batch_tokens"]
        yield from (replace(problem, most_batch=share * batch) for share in SHARES if batch < math.inf)


def solve(problem: Problem, effort: int = EFFORT, known: np.ndarray | None = None) -> tuple[Problem, Found]:
    """`choose`, but a budget may also be met by a smaller batch on faster sites. The problem then has that limit."""
    problem = replace(problem, most_batch=math.inf) if problem.most_batch < math.inf else problem
    try:
        found = choose(problem, effort=effort, known=known)
    except NoPlan:
        if not (better := _by_batch(problem, math.inf, effort, known)):
            raise
        return better
    return _by_batch(problem, problem.job_s(found.sites), effort, known) or (problem, found)


def _by_batch(problem: Problem, beat_s: float, effort: int, known: np.ndarray | None) -> tuple[Problem, Found] | None:
    job = problem.job
    if not (job.budgets and job.paced) or job.batch or job.round_tokens:
        return None
    free = Found(problem.named, None) if problem.named is not None else fastest(problem, effort // 6, known)
    others: Sequence[np.ndarray] = () if problem.named is not None else [best_single(problem)]
    best = None
    for sites in (free.sites, *others):
        for capped in smaller(problem, sites) if not within(problem, sites) else ():
            if (time_s := capped.job_s(sites)) >= beat_s:
                break
            if within(capped, sites):
                best, beat_s = (capped, sites), time_s
    if best is None:
        return None
    capped, sites = best[0], choose(best[0], effort=effort, known=best[1]).sites
    gap = None if free.gap is None else capped.job_s(sites) / problem.job_s(free.sites) * (1 + free.gap) - 1
    return capped, Found(sites, gap)
