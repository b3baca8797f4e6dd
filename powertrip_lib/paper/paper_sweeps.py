"""The sweeps of §5, for the scorecard and the estimate of time. A test holds them to the notebooks' own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from powertrip_lib.core.policies.centralized import Centralized
from powertrip_lib.core.policies.fixed_count import Fastest, HighestPower, LowestLatency, Random, Static
from powertrip_lib.core.policies.fixed_radius import FixedRadius
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.policies.powertrip import PowerTrip
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.experiments.parameters import Parameters
from powertrip_lib.experiments.sweep import Grid, Sweep
from powertrip_lib.paper.reported import PAPER_K
from powertrip_lib.paper.seed_plan import SeedPlan, Seeds, seed_plan

CLOSE = (PowerTrip(), Static())
FAR = (HighestPower(), Centralized(power=0.25), Random(), FixedRadius())
"""The paper's field. Those with no k take k*. The `FAR` ones stand far enough from PowerTrip to need few seeds."""
RANKINGS = (Static(), LowestLatency(), Fastest(), HighestPower())
_OWN_TO_A_WORKLOAD = {"split", "dirichlet_alpha", "learning_rate", "target_accuracy", "batch_size"}


def changed(scenario: Scenario, changes: Mapping[str, Any]) -> Scenario:
    """The scenario with changes. Another workload brings its own split, learning rate, target and batch."""
    kept = scenario.model_dump(exclude_unset=True, exclude=_OWN_TO_A_WORKLOAD)
    return (Scenario(**kept) if "workload" in changes else scenario).replace(**changes)


def on_workload(given: Parameters, workload: str) -> Scenario:
    """The scenario of Fig. 14 for another workload.

    The calibrated world lends its sites and its clock. Its one local step was chosen for handwriting, so the workload
    takes the usual steps, with which its target was set, in a round that computes for as long.
    """
    scenario = changed(given.scenario, {"workload": workload})
    if given.profile != "calibrated":
        return scenario
    usual = Scenario(workload=workload)
    compute_time = scenario.compute_time * scenario.local_steps / usual.local_steps
    return scenario.replace(local_steps=usual.local_steps, compute_time=compute_time, max_rounds=usual.max_rounds)


def no_delay(given: Parameters, plan: SeedPlan) -> Sweep:
    """Figs. 6, 7 and 11: static k at full power in one place, for a fixed number of rounds."""
    scenario = given.scenario.replace(colocated=True, power=1, max_rounds=given.curve_rounds, stop_at_target=False)
    return Sweep(scenario, {}, [Static(k=k) for k in given.curve_site_counts], plan.main.search)


def valley(given: Parameters, plan: SeedPlan) -> Sweep:
    """Fig. 8: static k in the scenario as it is, on the seeds that find k*."""
    return Sweep(given.scenario, {}, [Static(k=k) for k in given.site_counts], plan.main.search)


def race(given: Parameters, plan: SeedPlan) -> list[Sweep]:
    """Fig. 9: the field, static at the paper's own k, and the variants that the scorecard judges."""
    variants = [PowerTrip(gain="literal"), Centralized(power=0.25, merged=True), Centralized(power=0.5)]
    return _field(given, plan, {}, [*CLOSE, Static(k=PAPER_K)], [*FAR, *variants])


def on_traces(given: Parameters, plan: SeedPlan) -> list[Sweep]:
    """Fig. 12: the field, and static at the paper's own k, under changing power."""
    return _field(given, plan, {}, CLOSE, [*FAR, Static(k=PAPER_K)], power=given.trace_power)


def update_sizes(given: Parameters, plan: SeedPlan) -> list[Sweep]:
    """Fig. 13: the field at each update size, with k* found anew for each."""
    return _field(given, replace(plan, main=plan.sizes), {"update_size": given.update_sizes}, CLOSE, FAR)


def other_data(given: Parameters, plan: SeedPlan, workload: str) -> Sweep:
    """Fig. 14: PowerTrip and static at k* on another workload."""
    seeds = plan.workloads
    return seeded_sweep(on_workload(given, workload), {}, [PowerTrip(), Static()], seeds, given.other_site_counts)


def every(given: Parameters) -> list[Sweep]:
    """The sweeps of Figs. 6 to 14."""
    plan = seed_plan(given)
    races = [*race(given, plan), *on_traces(given, plan), *update_sizes(given, plan)]
    others = [other_data(given, plan, workload) for workload in given.other_workloads]
    return [no_delay(given, plan), valley(given, plan), *races, *others]


def seeded_sweep(
    scenario: Scenario, grid: Grid, policies: Sequence[Policy | str], seeds: Seeds, site_counts: Sequence[int]
) -> Sweep:
    """A sweep that finds k* on some seeds, and reports the others."""
    return Sweep(scenario, grid, policies, seeds.judge, site_counts).searching(seeds.search)


def _field(
    given: Parameters, plan: SeedPlan, grid: Grid, close: Sequence[Policy], far: Sequence[Policy], **changes: Any
) -> list[Sweep]:
    scenario = given.scenario.replace(**changes)
    return [
        seeded_sweep(scenario, grid, close, plan.main, given.site_counts),
        seeded_sweep(scenario, grid, far, plan.few, given.site_counts),
    ]
