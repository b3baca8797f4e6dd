"""What a plan's numbers rest on, in sentences."""

import math

import numpy as np

from powertrip_lib.base.units import amount, duration, figure
from powertrip_lib.core.world.costs import MONEY
from powertrip_lib.core.world.delay import MERGE_RATE
from powertrip_lib.planner.pilot_fit import Fit
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.token_costs import critical_batch
from powertrip_lib.planner.training_job import FROZEN_BYTES, STATE_BYTES


def assumptions(problem: Problem, chosen: np.ndarray, fit: Fit | None) -> list[str]:
    """The job, the rounds, the failures, the links, the sites and the costs."""
    job = problem.job
    tried = "A budget is met by other sites, each set at its fastest batch, or by a smaller batch on the fastest sites."
    said = [tried] * bool(job.budgets and job.paced and not (job.batch or job.round_tokens))
    return [
        *_job(problem),
        *_rounds(problem, fit),
        *_failures(problem, chosen),
        *_links(problem),
        *_sites(problem),
        *_costs(problem),
        *said,
    ]


def proof(gap: float | None) -> str:
    """Whether the set is proven best."""
    if gap is None:
        return "You named these sites, so they are priced and not chosen."
    if not gap:
        return "This set is proven the fastest under this model."
    return (
        f"This set is the best found, and not proven best. None can be more than {100 * gap / (1 + gap):.2g}% faster."
    )


def _job(problem: Problem) -> list[str]:
    job = problem.job
    update = f"An update is {figure(job.update_bytes / 1e9)} GB"
    if job.compression != "none":
        update += f" after {job.compression} compression" + ", which is taken to cost no rounds" * (not job.parameters)
    elif job.update_size is None:
        update += f" in {job.precision}"
    frozen = f" that is trained and {FROZEN_BYTES} a frozen one" * bool(job.lora_parameters)
    lora = f", with LoRA adapters of {amount(job.lora_parameters)}" if job.lora_parameters else ""
    whose = "shared among the sites by speed" if job.work == "pooled" else "done by every site"
    if not job.parameters:
        site = "the fastest site" if problem.table.gpus else "one site"
        return [f"{update}. A round's work takes {duration(problem.work_s)} on {site} at full power, and is {whose}."]
    return [
        f"{amount(job.parameters)} parameters{lora}. {update}.",
        f"A step's tokens are {whose}, at {job.flops} operations a parameter and token "
        f"and {job.utilisation:.0%} of the GPUs' peak speed (utilisation).",
        f"A GPU needs at least {job.min_tokens_per_gpu:g} tokens in a step (min_tokens_per_gpu).",
        f"Every site holds the whole training state, {STATE_BYTES} bytes a parameter{frozen} "
        f"({figure(job.state_bytes / 1e9)} GB), without activations.",
    ]


def _rounds(problem: Problem, fit: Fit | None) -> list[str]:
    job = problem.job
    if job.tokens:
        total = f"The job is exactly {amount(job.tokens)} tokens (tokens)."
    elif job.parameters and not job.rounds:
        alone = ", as one site alone would need them" * (job.work == "per_site")
        total = (
            f"The job is {amount(job.length)} tokens (token_budget){alone}. A batch of B needs 1 + B / "
            f"{amount(critical_batch(job.length))} times as many (Bergsma et al., arXiv 2505.13738). Replicas and "
            "local steps add more, by our fit to Charles et al. (arXiv 2503.09799) and OpenDiLoCo (arXiv 2407.07852)."
        )
        if job.sending_loss:
            total += (
                f" On several sites, late or shrunken updates add {job.sending_loss:.2%} of loss, which is made up too."
            )
    else:
        total = "" if job.rounds else "The job's length is not given (rounds), so totals serve only to compare."
    if job.work == "pooled":
        said = ["The job needs as many rounds on any sites."] * (not job.paced or bool(job.rounds))
        said += ["With pooled work, critical_sites plays no part."] * (job.critical_sites is not None)
        return [" ".join([*said, total]).strip()]
    if fit:
        source = f"critical_sites is fitted to {fit.runs} pilot runs, and misses none by over {fit.worst:.0%}."
    else:
        source = "critical_sites is yours: one from another model or other data says nothing of this job."
    law = f"{figure(job.base_rounds)} × (1 + {figure(job.critical_sites or 0)} / k)"
    return [f"Any k sites need {law} rounds. {total}".strip(), source]


def _failures(problem: Problem, chosen: np.ndarray) -> list[str]:
    job, failures = problem.job, problem.job.failures
    if not job.parameters:
        return []
    used = problem.round(chosen).pace.used
    exposed = problem.exposed(chosen, np.full((1, len(chosen)), True)) if job.paced else problem.active[chosen]
    gpus = float(np.max(used * exposed))
    every_s = float(failures.interval_s(gpus))
    saving = f"A checkpoint takes {duration(job.checkpoint_time)} after every {duration(every_s)} of work"
    saving += " (checkpoint_every)." if job.checkpoint_every else ", the best interval."
    if not job.gpu_mtbf:
        return ["No GPU fails (gpu_mtbf)." + f" {saving}" * bool(job.checkpoint_every)]
    whom = "every site" if job.paced and job.protocol != "deadline" else "its own site"
    return [
        f"A GPU that computes fails once in {job.gpu_mtbf / 3600:,.0f} h (gpu_mtbf), and stalls {whom}: once in "
        f"{duration(job.gpu_mtbf / gpus)} here. A restart takes {duration(job.restart_time)}. {saving} "
        "Times and costs are expected values."
    ]


def _links(problem: Problem) -> list[str]:
    job, place = problem.job, problem.links.aggregator
    when = "while the next round is computed" if job.overlap else "while the GPUs wait"
    rate = f"at {problem.traffic.link_efficiency:.0%} of a link's bandwidth (link_efficiency), {when}"
    if job.sync == "ring":
        said = [
            f"Updates go round a ring {rate}: 2(k − 1) steps, each a k-th of the update, at the slowest site's pace. "
            f"A site's distance to {place or 'the aggregator'} stands for that to its neighbour."
        ]
    else:
        link = "has no limit"
        if not math.isinf(problem.traffic.aggregator_bps):
            link = f"is {figure(problem.traffic.aggregator_bps / 1e9)} Gbit/s (aggregator_bandwidth), shared equally"
        way = "up and back" if problem.traffic.broadcast else "one way"
        said = [f"Updates go {way} {rate}. The aggregator's link {link}."]
        if place:
            said.append(f"The aggregator is at {place} (aggregator). A site beside it uses no link and pays no egress.")
    if problem.traffic.merge_gpu_s:
        said.append(
            f"A site also prepares and applies each update, at {amount(job.merge_rate or MERGE_RATE)} values a second "
            "for each GPU (merge_rate)." + " One site alone does not synchronise." * bool(job.parameters)
        )
    if problem.table.geography.network:
        said.append("Where the table gives no link, it is that of the site's region in the network's tables.")
    return said


def _sites(problem: Problem) -> list[str]:
    table, said = problem.table, []
    if table.gpus:
        assumed = f" Where the table does not say: {table.gpus.assumed}." * bool(table.gpus.assumed)
        said.append(f"A site's speed is its active GPUs (Eq. 6) times their speed.{assumed}")
        fed = {"facility": "the whole facility, cooling included", "it": "servers and network", "gpus": "GPUs alone"}
        said.append(f"Spare power in watts is taken to feed {fed[table.gpus.feeds]}.")
    if table.mixed:
        said.append(
            "A site with several kinds of GPU is one replica, of their mean GPU. Its kinds share a fast network."
        )
    if curve := problem.curve:
        said.append(
            f"A site short of power lowers its GPUs' {curve.knob} where running more of them then does more, and its "
            f"'speed' is what results. The curve and the settings are those of {curve.source}, with "
            f"{curve.host_power_w:g} W of host a GPU. Its shape is taken to hold for every site's GPUs and this job."
        )
    return said


def _costs(problem: Problem) -> list[str]:
    known = problem.outcome(problem.usable[:1])
    if "energy_kwh" in known:
        said = [
            "Energy counts the active GPUs, their hosts and network, times PUE: the share `draw` of their rated power "
            "to compute, and `idle_draw` to send, wait or restart."
        ]
        said += ["A capped GPU computes at the curve's share of that."] * bool(problem.curve)
    else:
        said = ["The table counts no GPUs, so energy, carbon and the price of compute are not known."]
    reserved = ", reserved GPUs until the job ends" * bool(problem.table.tariffs.reserved_usd_per_s)
    words = (f"active GPUs for the whole round{reserved}", "electricity", "egress")
    if paid := [word for part, word in zip(MONEY, words, strict=True) if part in known]:
        said.append(f"Money counts {', '.join(paid)}, in {problem.table.currency}.")
    return said
