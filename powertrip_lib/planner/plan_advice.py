"""What would shorten the job. Each piece of advice is a whole new plan, with one limit eased."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from powertrip_lib.planner.pareto_sets import NoPlan
from powertrip_lib.planner.plan_alternatives import again
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.training_job import BUDGETS

WORTH_SAYING = 0.001
"""A change that saves a smaller share of the job's time is no advice."""
POWER, BANDWIDTH, HUB = "power", "bandwidth", "the aggregator's link"


class Limit(NamedTuple):
    """The site that ends the round, and what a new plan would save with each remedy, over this plan's rounds."""

    site: str
    compute_s: float
    delay_s: float
    double_power_saves_s: float  # as far as the site's full power allows
    double_bandwidth_saves_s: float
    double_aggregator_link_saves_s: float
    helps_most: str  # power, bandwidth, the aggregator's link, or nothing


def last_site(problem: Problem, chosen: np.ndarray) -> tuple[int, float, float]:
    """The site that ends the round, and how long it computes and sends."""
    one = problem.round(chosen)
    compute_s, delay_s = (np.broadcast_to(times_s, (1, len(chosen)))[0] for times_s in (one.compute_s, one.sending_s))
    # Of sites that finish together, as in a ring or behind a crowded link, the one with the slowest link of its own.
    at = np.lexsort((problem.delays_s(chosen, 1), problem.job.clock.site_s(compute_s, delay_s)))[-1]
    return int(chosen[at]), float(compute_s[at]), float(delay_s[at])


def advice(problem: Problem, chosen: np.ndarray) -> pd.DataFrame:
    """A row for each `change`: the plan that follows, and the seconds and the share of the job that it saves."""
    rows, before_s = [], problem.job_s(chosen)
    for eased, words, other in changes(problem, last_site(problem, chosen)[0]):
        with suppress(NoPlan):  # more power can put named sites over a budget
            row = again(other, chosen)
            saves_s = before_s - row["time_s"]
            rows.append({"change": words, "eased": eased, "saves_s": saves_s, "saves_share": saves_s / before_s} | row)
    return pd.DataFrame(sorted(rows, key=lambda row: -row["saves_s"]))


def limit(problem: Problem, chosen: np.ndarray, advised: pd.DataFrame, totals: dict[str, float]) -> Limit:
    """The slowest chosen site, and the rows of `advice` that bear on it."""
    site, compute_s, delay_s = last_site(problem, chosen)
    saves_s = dict(zip(advised.eased, advised.saves_s, strict=True))
    each_s = {name: saves_s.get(name, 0.0) / totals["rounds"] for name in (POWER, BANDWIDTH, HUB)}
    most = max(each_s, key=each_s.__getitem__)
    helps = most if each_s[most] >= WORTH_SAYING * totals["round_s"] else "nothing"
    return Limit(problem.table.names[site], compute_s, delay_s, each_s[POWER], each_s[BANDWIDTH], each_s[HUB], helps)


def changes(problem: Problem, last: int) -> Iterator[tuple[str, str, Problem]]:
    """What is eased, the same in words, and the problem that results."""
    job, name = problem.job, problem.table.names[last]
    there = 1.0 + (np.arange(len(problem.shares)) == last)

    def powered(times: np.ndarray | float) -> Problem:
        table = replace(problem.table, spare=replace(problem.table.spare, levels=problem.table.spare.levels * times))
        return replace(problem, table=table, shares=np.minimum(problem.shares * times, 1))

    def widened(times: np.ndarray | float) -> Problem:
        links = problem.table.geography.links(problem.links.aggregator, times)
        apart = problem.links.aggregator not in problem.table.names  # and so its own link stays as it is
        return replace(problem, links=replace(links, aggregator_bps=problem.links.aggregator_bps) if apart else links)

    yield POWER, f"twice the power at {name}", powered(there)
    yield BANDWIDTH, f"twice the bandwidth at {name}", widened(there)
    if len(there) > 1:
        yield "all power", "twice the power at every site", powered(2)
        yield "all bandwidth", "twice the bandwidth at every site", widened(2)
    if job.sync == "star" and np.isfinite(problem.traffic.aggregator_bps):
        yield (
            HUB,
            "twice the aggregator's link",
            problem.changed(aggregator_bandwidth=2 * problem.traffic.aggregator_bps),
        )
    if (
        job.sync == "star" and problem.traffic.broadcast and job.protocol != "deadline"
    ):  # a ring also brings the result back
        yield "sync", "a ring in place of the star", problem.changed(sync="ring")
    if not job.overlap:
        yield "overlap", "overlap sending with computing", problem.changed(overlap=True)
    if job.paced and job.sync == "star" and job.gpu_mtbf and job.protocol != "deadline":
        yield "protocol", "a deadline, so that a failure stalls one site", problem.changed(protocol="deadline")
    if job.compression == "none" and job.update_size is None and job.precision in ("fp32", "bf16", "fp16"):
        yield "precision", "updates in int8", problem.changed(precision="int8")
    if job.paced and not job.rounds and (job.batch or job.steps or job.round_tokens):
        free = problem.changed(local_steps=None, batch_tokens=None, tokens_per_round=None)
        yield "pace", "let the planner choose batch and steps", free
    if job.budgets:
        larger = {key: 1.1 * most for key in BUDGETS if (most := getattr(job, key))}
        yield "budget", "a tenth more budget", problem.changed(**larger)
    if problem.named is not None:
        yield "use", "let the planner choose the sites", replace(problem, named=None)
