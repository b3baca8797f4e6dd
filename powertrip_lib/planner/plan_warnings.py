"""Where a plan leaves the evidence, or does other than its user may expect."""

from collections.abc import Iterator

import numpy as np

from powertrip_lib.base.units import amount, figure, listed
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.token_costs import (
    FITTED_KEPT,
    FITTED_PARAMETERS,
    FITTED_REPLICAS,
    FITTED_STEPS,
    FITTED_TOKENS,
    critical_batch,
)
from powertrip_lib.planner.training_job import FEW_ROUNDS


def warnings_of(problem: Problem, chosen: np.ndarray, everyone: bool) -> Iterator[str]:
    """Sentences, the gravest first. `everyone` is whether the user asked for all sites."""
    job, names = problem.job, problem.table.names
    if everyone and len(chosen) < len(names):
        out = listed([names[site] for site in np.setdiff1d(np.arange(len(names)), chosen)])
        yield f"You asked for all sites, but these have no power or cannot hold the model: {out}."
    if job.parameters:
        yield from _real(problem, chosen)
    if job.overlap and len(chosen) > 1 and not job.parameters:
        yield "With overlap, each update arrives a round late. That can cost accuracy, which is not counted here."
    if job.sync == "ring" and job.aggregator_bandwidth:
        yield "A ring has no aggregator, so aggregator_bandwidth plays no part."


def _real(problem: Problem, chosen: np.ndarray) -> Iterator[str]:
    job, outcome, pace = problem.job, problem.outcome(chosen, costs=False), problem.round(chosen).pace
    k, steps, batch, size = len(chosen), outcome["local_steps"], outcome["batch_tokens"], job.parameters or 0
    active, critical = problem.active[chosen], critical_batch(job.length)
    if (used := (pace.used * active).sum()) < active.sum() - 0.5:
        why = "a larger batch_tokens would use more" if job.batch else "a larger batch would waste most of its tokens"
        why = "a longer round would use more" if job.round_tokens and not job.batch else why
        why = "a larger batch would be over the budget" if problem.most_batch < np.inf else why
        yield (
            f"Only {used:,.0f} of these sites' {active.sum():,.0f} GPUs are used and paid for. A batch of "
            f"{amount(batch)} tokens feeds no more, at {job.min_tokens_per_gpu:g} tokens or more each; {why}."
        )
    if batch > critical + 1:
        yield (
            f"The batch, {amount(batch)} tokens, is over this job's critical batch of {amount(critical)}. It more than "
            "doubles the tokens needed, and may not train well at all."
        )
    if k > 1 and outcome["rounds"] < FEW_ROUNDS:
        yield f"The sites synchronise only {figure(outcome['rounds'])} times in the whole job, and may drift apart."
    if job.fixed_length:
        worth = amount(job.length / float(np.max(pace.token_factor)))
        given = "rounds" if job.rounds else "tokens"
        yield f"{given} fixes the length, so no tokens are added. Its {amount(job.length)} are worth about {worth}."
    beyond = [f"{amount(job.length)} tokens (up to {amount(FITTED_TOKENS)})"] * (job.length > FITTED_TOKENS)
    if k > 1 and steps > 1:
        least, most = FITTED_PARAMETERS
        beyond += [f"{amount(size)} parameters ({amount(least)} to {amount(most)})"] * (not least <= size <= most)
        beyond += [f"{k:,} replicas (up to {FITTED_REPLICAS})"] * (k > FITTED_REPLICAS)
        beyond += [f"{steps:,.0f} local steps (up to {FITTED_STEPS})"] * (steps > FITTED_STEPS)
    if k > 1 and job.overlap:
        beyond += [f"overlap on {k:,} replicas of {amount(size)} (2, up to 1B)"] * (k > 2 or size > 1e9)
    if k > 1 and job.compression == "top_k" and job.top_k_share < FITTED_KEPT:
        beyond.append(f"{job.top_k_share:.2%} of an update kept (down to {FITTED_KEPT:.2%})")
    beyond += ["LoRA (whole models only)"] * bool(job.lora_parameters)
    if k > 1 and job.update_size is not None and job.update_size < (job.lora_parameters or size) / 2:
        yield "An update_size of under four bits a parameter may cost loss, which is not counted. Use compression."
    if beyond:
        yield f"The cost in tokens is extrapolated outside the range of the published fits: {', '.join(beyond)}."
