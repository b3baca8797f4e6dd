"""What a list of jobs would cost, before any of it is trained."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np
import pandas as pd

from powertrip_lib.base.units import duration
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.training.recipe import Recipe, resolve_device
from powertrip_lib.core.world.work import Work
from powertrip_lib.experiments.execution import Job, Untrained
from powertrip_lib.experiments.local_workers import LocalWorkers
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.sweep import Sweep, Unavailable, rounds_table

PROBE_SITES, PROBE_STEPS = 12, 2


@dataclass(frozen=True)
class Cost:
    """Samples and seconds assume that every run keeps its number of sites and goes to its round limit."""

    runs: int
    stored: int
    samples: int
    seconds: float

    def __str__(self) -> str:
        if self.stored == self.runs:
            return f"{self.runs} runs, all in the store: nothing to train."
        return (
            f"{self.runs} runs, {self.stored} of them in the store. If the rest all went to their round limit, "
            f"that is {self.samples:,} samples, or about {duration(self.seconds)} on this computer. "
            "Runs stop at their target, usually far sooner."
        )


def estimate_sweeps(plans: Sequence[Sweep], runner: Runner, share: slice | None = None) -> Cost:
    """Times a few steps of each model that would be trained. Nothing is stored."""
    jobs = [job for plan in plans for job in (*plan.search_jobs(), *plan.jobs(_k_of(plan, runner)))]
    return _estimate(list(dict.fromkeys(jobs[share or slice(None)])), runner)


def _k_of(plan: Sweep, runner: Runner) -> dict[Scenario, int]:
    """k* as far as the store has the search for it, and otherwise the middle of the range."""

    def stored(jobs: Sequence[Job]) -> list[pd.DataFrame]:
        tables = []
        for job in jobs:
            if not isinstance(run := runner.replay(job), Run):
                raise Unavailable
            tables.append(rounds_table(run))
        return tables

    try:
        return plan.search(stored)
    except Unavailable:
        return {scenario: median_low(plan.first_counts(scenario)) for scenario in plan.scenarios}


def _estimate(jobs: Sequence[Job], runner: Runner) -> Cost:
    found = [(job, runner.replay(job)) for job in sorted(jobs, key=lambda job: job.seed)]
    lacking = [(job, gap) for job, gap in found if isinstance(gap, Untrained)]
    local = runner.workers if isinstance(runner.workers, LocalWorkers) else LocalWorkers(1)
    speeds: dict[object, tuple[float, float]] = {}
    samples, seconds = 0, 0.0
    for job, gap in {gap.key: (job, gap) for job, gap in lacking}.values():
        scenario = job.scenario
        device = resolve_device(scenario.device)
        kind = (scenario.corpus or scenario.workload, scenario.adapter or scenario.model, device)
        if kind not in speeds:
            speeds[kind] = _probe(job, gap.work, device)
        sample_s, evaluation_s = speeds[kind]
        in_round = int(gap.work.samples.sum())
        samples += scenario.max_rounds * in_round
        side_by_side = min(local.side_by_side(device), len(lacking))
        seconds += scenario.max_rounds * (in_round * sample_s + evaluation_s) / side_by_side
    return Cost(len(jobs), len(jobs) - len(lacking), samples, seconds)


def _probe(job: Job, work: Work, device: str) -> tuple[float, float]:
    """Seconds for one training sample and for one evaluation."""
    from powertrip_lib.core.training.trainer import Trainer

    held_out = min(job.scenario.held_out_samples, 100)
    small = replace(job, scenario=job.scenario.replace(held_out_samples=held_out))
    trainer = Trainer(Recipe.of(job.scenario, job.seed, device), small.inputs()[1])
    sites = work.sites[: PROBE_SITES if trainer.local.stacking else 1]
    steps, batch = np.full(len(sites), PROBE_STEPS), np.full(len(sites), job.scenario.batch_size)
    few = Work(sites, steps, batch, np.full(len(sites), 1 / len(sites)))
    idle = replace(few, batch=0 * batch)

    def seconds(work: Work) -> float:
        start = time.perf_counter()
        trainer.train(1, work)
        return time.perf_counter() - start

    evaluation_s, round_s = (min(seconds(one), seconds(one)) for one in (idle, few))
    sample_s = max(round_s - evaluation_s, 0) / int((steps * batch).sum())
    return sample_s, evaluation_s * len(job.inputs()[1].held_out) / held_out
