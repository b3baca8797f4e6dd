"""Shows a policy what the Site Profiler measured, in the form that it knows from the simulator."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.user_code import origin
from powertrip_lib.core.policies import POLICIES, as_policy
from powertrip_lib.core.policies.fixed_count import FixedCount
from powertrip_lib.core.policies.policy import Policy, Round, View
from powertrip_lib.core.policies.tempo import Tempo
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.protocols.deadline import Deadline
from powertrip_lib.core.protocols.protocol import Protocol
from powertrip_lib.core.protocols.synchronous import Synchronous
from powertrip_lib.core.protocols.timed import Timed
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import selection
from powertrip_lib.core.world.delay import Traffic
from powertrip_lib.core.world.sites import Sites
from powertrip_lib.core.world.work import Work, assign
from powertrip_lib.experiments.execution import Job
from powertrip_lib.flower.site_profiler import Site


@dataclass(frozen=True)
class Plan:
    """A round that is about to be, and what the policy saw."""

    view: View
    work: Work
    nodes: list[int]  # of the work's sites
    protocol: Protocol


def deployable(given: Policy | str, scenario: Scenario) -> Policy:
    """The policy, if real sites can follow it and the scenario's protocol."""
    _real(as_protocol(scenario.protocol))
    if scenario.sync != "star":
        raise InputError("sync: only the simulator and the planner have a ring. A real federation is a star.")
    policy = as_policy(given)
    if type(policy).arrange is not Policy.arrange:
        raise InputError(f"{policy.label} moves the sites, which only the simulator can do.")
    if isinstance(policy, FixedCount) and policy.k is None:
        raise InputError(f"A deployment cannot search for k*. Give k, as in {policy.label.partition(':')[0]}:k=3.")
    return (
        policy.model_copy(update={"waves": 0}) if isinstance(policy, Tempo) else policy
    )  # a real round carries no work over


def _real(protocol: Protocol) -> Protocol:
    if isinstance(protocol, Timed):  # its deadline allows nothing for Flower's delays; `Timing` gives up on late sites
        return Synchronous()
    if type(protocol) not in (Synchronous, Deadline):
        name = protocol.name or type(protocol).__name__
        raise InputError(
            f"protocol: only the simulator can run {name}. A real federation takes synchronous or deadline."
        )
    return protocol


def policy_text(given: Policy | str) -> str:
    """What `as_policy` makes the same policy of in another process."""
    policy = as_policy(given)
    if type(policy) in POLICIES.values():
        return policy.label
    return ":".join(filter(None, [origin(type(policy), "policy"), policy.label.partition(":")[2]]))


def measured_view(
    job: Job,
    sites: Sequence[Site],
    resting: Sequence[bool],
    sizes: dict[str, float],
    history: Sequence[Round],
    memory: dict[str, Any],
) -> View:
    """`sizes` are the measured `update_size` and `compute_time`. A site that cannot train now shows no power."""
    scenario = job.scenario.model_copy(update=sizes | {"compression": "none"})  # the size is that of what is sent
    speed = scenario.signal_speed_m_per_s
    distance_m = np.nan_to_num([site.round_trip_s for site in sites]) / 2 * speed
    bandwidth_bps = np.array([1.0 if math.isnan(site.bandwidth_bps) else site.bandwidth_bps for site in sites])
    power = np.array([site.power * (site.usable and not rests) for site, rests in zip(sites, resting, strict=True)])
    labels = np.zeros((len(sites), max((len(site.labels) for site in sites), default=1)), np.int64)
    for row, site in zip(labels, sites, strict=True):
        row[: len(site.labels)] = site.labels
    links = Sites(tuple(site.name for site in sites), distance_m, bandwidth_bps)
    traffic = Traffic(sizes["update_size"], bool(scenario.broadcast), speed_m_per_s=speed)
    samples = labels.sum(axis=1)
    return View(scenario, job.seed, links, traffic, power, samples, labels, tuple(history), copy.deepcopy(memory))


def plan_round(job: Job, view: View, known: Sequence[Site]) -> Plan | None:
    """What the policy wants done; None while none of the sites that it wants is ready."""
    if not view.ready.any():
        return None
    sites = selection(job.policy, view)
    if not view.ready[sites].any():
        return None
    work = job.policy.organise(assign(view.scenario, sites[view.ready[sites]], view.power, view.samples), view)
    if work.merged:
        raise InputError(f"{job.policy.label} merges the sites' batches, which only the simulator can do.")
    return Plan(view, work, [known[site].node or 0 for site in work.sites], _real(job.policy.protocol_for(work, view)))
