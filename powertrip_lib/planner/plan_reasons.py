"""Why a plan is as it is: what each site does in a round, or what keeps it out."""

import numpy as np
import pandas as pd

from powertrip_lib.cluster.gpus.gpu_curve import COLUMN
from powertrip_lib.core.world.costs import totalled
from powertrip_lib.planner.planning_problem import Problem


def site_rows(problem: Problem, chosen: np.ndarray) -> pd.DataFrame:
    """A row a site: its times and costs in a round if it is chosen, and else why not.

    A site that is left out has the times that it would have if it joined, and `longer_by`, the share by which
    the job would then be longer.
    """
    table, count, one = problem.table, len(problem.speed), problem.round(chosen)
    selected = np.isin(np.arange(count), chosen)
    others = problem.usable[~selected[problem.usable]]
    compute_s, delay_s, longer_by = np.full((3, count), np.nan)
    compute_s[chosen], delay_s[chosen] = np.ravel(one.compute_s), np.ravel(one.sending_s)
    reason = np.full(count, "", dtype=object)
    reason[np.setdiff1d(np.arange(count), problem.usable)] = "GPUs cannot hold the training state"
    reason[problem.speed == 0] = "no power"
    compute_s[others], delay_s[others], longer_by[others], reason[others] = _joining(problem, chosen, others)

    rows = pd.DataFrame({"site": table.names, "selected": selected, "power": problem.shares, "speed": problem.speed})
    if table.gpus:
        active = problem.active.copy()
        active[chosen] *= np.ravel(one.pace.used)
        rows["active_gpus"] = active.round().astype(int)
    if problem.curve:
        rows[COLUMN[problem.curve.knob]] = np.where(problem.speed > 0, problem.load.setting, np.nan)
    rows = rows.assign(compute_s=compute_s, delay_s=delay_s)
    for name, cost in totalled(problem.round_costs(chosen, one)).items():
        rows[name] = pd.Series(np.ravel(cost), index=chosen)
    return rows.assign(reason=reason, longer_by=longer_by)


def _joining(problem: Problem, chosen: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each other site, if it alone joined: its compute, its delay, how much longer the job is, and the cause."""
    job, site_s, one = problem.job, problem.job.clock.site_s, problem.round(chosen)
    k, senders, remote = len(chosen) + 1, int(problem.remote[chosen].sum()), problem.remote[others]
    delay_s = problem.delays_s(others, senders + 1)
    more_s, same_s = (problem.delays_s(chosen, n) for n in (senders + 1, senders))
    theirs_s = np.where(remote, more_s.max(), same_s.max())
    sync_s, now_s = np.maximum(delay_s, theirs_s), problem.job_s(chosen)
    causes = {}
    if job.work == "pooled":
        speed = problem.speed[chosen].sum() + problem.speed[others, np.newaxis]
        slowness, least_used = (
            np.maximum(values[others, np.newaxis], values[chosen].max())
            for values in (problem.slowness, problem.least_used)
        )
        exposed = problem.active[chosen].sum() + problem.active[others, np.newaxis]
        if job.protocol == "deadline":  # as in `Problem.exposed`
            weighted = problem.active * problem.speed
            exposed = (weighted[chosen].sum() + weighted[others, np.newaxis]) / speed
        pace, free = (
            problem.pooled(speed, slowness, seconds, k, exposed, least_used)
            for seconds in (sync_s[:, np.newaxis], one.sending_s.max())
        )
        compute_s, time_s = pace.compute_s[:, 0], np.ravel(pace.rounds) * site_s(pace.compute_s[:, 0], sync_s)
        time_s = np.where(np.ravel(pace.fits), time_s, np.nan)
        if job.paced:  # would it lose even if synchronising took no longer for it?
            loses = np.ravel(free.rounds * site_s(free.compute_s, one.sending_s.max())) > now_s * (1 - 1e-9)
            causes["the batch cannot feed more GPUs"] = np.isnan(time_s) | (loses & np.ravel(free.used < 1))
            causes["costs more tokens than it saves time"] = loses
        waits = delay_s > theirs_s
    else:
        compute_s, kept_s = problem.own_compute_s(others), one.compute_s
        before_s = np.where(remote, site_s(kept_s, more_s).max(), site_s(kept_s, same_s).max())
        round_s = np.maximum(site_s(compute_s, delay_s), before_s)
        round_s = site_s(np.maximum(compute_s, kept_s.max()), sync_s) if job.sync == "ring" else round_s
        time_s, waits = problem.each(chosen, k).rounds * round_s, site_s(compute_s, delay_s) > before_s
        causes["too little power"] = waits & (compute_s - kept_s.max() > delay_s - one.sending_s.max())

    longer_by = time_s / now_s - 1
    gains = {"over the budget" if job.budgets else "no gain": longer_by < -1e-9, "no gain ": longer_by <= 1e-9}
    causes = ({"not named": np.full(len(others), True)} if problem.named is not None else gains) | causes
    causes["not worth the traffic"] = np.full(len(others), len(chosen) == 1 and bool(job.parameters))
    if problem.traffic.merge_gpu_s:
        causes["too few GPUs to merge an update in time"] = waits & (
            problem.traffic.merge_s(problem.active[others]) > delay_s / 2
        )
    if job.sync == "ring":
        causes["lengthens the ring"] = ~waits
    else:
        causes["crowds the aggregator's link"] = ~waits | (delay_s > problem.delays_s(others, 1))
    reason = np.select(list(causes.values()), [cause.strip() for cause in causes], "slow link")
    return compute_s, delay_s, longer_by, reason
