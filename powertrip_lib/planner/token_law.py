"""The token law as a learner, so that a real job goes through the same loop as real training. No torch."""

from dataclasses import replace

import numpy as np

from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import Learner, Run, simulate
from powertrip_lib.core.world.work import REFERENCE_SAMPLES, Outcome, Work
from powertrip_lib.core.world.world import World
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.token_costs import TOKEN_EXPONENT

MOST_ROUNDS = 100_000


def outcome_at(done: float, k: int) -> Outcome:
    """What the law reports once a share of the job is done: the loss over that at the job's end, so the target is 1."""
    return Outcome(0.0, max(done * (1 + 1e-9), 1e-12) ** -TOKEN_EXPONENT, np.ones(k))


def world_of(problem: Problem, sites: np.ndarray) -> World:
    """The problem's world. Its usual round, which policies estimate by, is that of these sites."""
    job, table = problem.job, problem.table
    pace = problem.round(sites).pace
    steps, batch = (np.ravel(pace.local_steps)[0], np.ravel(pace.batch_tokens)[0]) if job.paced else (1, 1000)
    sample_s = problem.work_s if job.paced else problem.work_s / batch
    keys = {
        "work": job.work,
        "protocol": job.clock.name,
        "compute_time": sample_s * REFERENCE_SAMPLES[job.work],
        "local_steps": int(steps),
        "global_batch": int(batch),
        "batch_size": int(batch),
        "update_size": job.update_bytes,
        "target_loss": 1.0,
        "max_rounds": MOST_ROUNDS,
    }
    scenario = Scenario().model_copy(update=keys)  # not checked, as its limits are those of real training
    power = replace(table.shares, levels=problem.fleet.speed(table.shares.levels))
    return World(scenario, problem.links, power, problem.traffic, problem.fleet, table.tariffs)


def round_by_round(problem: Problem, policy: Policy, usual: np.ndarray) -> Run:
    """A real, pooled job through the loop. Each round has the pace that suits its sites and their power."""
    world, done = world_of(problem, usual), 0.0
    worths: dict[float, float] = {}  # the share of the job that a round of so many tokens does

    def assign(_scenario: Scenario, sites: np.ndarray, speed: np.ndarray, _samples: np.ndarray) -> Work:
        sites = np.sort(sites)
        pace = problem.at_speed(speed).round(sites).pace
        steps, batch, rounds, used, kept, stalled = (
            float(np.ravel(field)[0])
            for field in (pace.local_steps, pace.batch_tokens, pace.rounds, pace.used, pace.goodput, pace.stalled)
        )
        weight = speed[sites] / speed[sites].sum()
        computed = batch * (1 - stalled) / kept  # with what failures undo
        work = Work(sites, np.full(len(sites), steps), computed * weight, weight, used=used, stalled=stalled)
        worths[work.samples.sum()] = 1 / rounds
        return work

    def learn(work: Work) -> Outcome:
        nonlocal done
        done += worths[work.samples.sum()]
        return outcome_at(done, len(work.sites))

    able = np.isin(np.arange(len(world.sites)), problem.usable)
    return simulate(world, Learner(able[:, np.newaxis].astype(int), learn, assign), policy, seed=0)
