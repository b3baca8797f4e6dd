"""Many fleets of one scenario, and how long a round takes in each. A fleet is one seed's sites and their power."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from powertrip_lib.core.policies.policy import View
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import opening_view
from powertrip_lib.core.world.work import work_s
from powertrip_lib.core.world.world import World
from powertrip_lib.experiments.world_building import first_view
from powertrip_lib.widgets.recorded_runs import LEARNING

FLEETS, MOST_SITES = 100, 10_000  # larger fleets vary less, so fewer are drawn
MOMENTS = 4  # of the power in a user's table, whose sites are the same under every seed
_NOT_OF_THE_FLEET = {
    "update_size",
    "alpha",
    "beta",
    "compute_time",
    "bandwidth",
    "protocol",
    "round_time",
    "max_rounds",
}


def fleets(world: World) -> list[View]:
    """The first round's view under each of many seeds."""
    scenario = world.scenario
    if scenario.power == "table":
        first = opening_view(world, 0)
        step_s = np.min(world.power.step_s)
        later = (world.power.at(n * step_s) for n in range(1, min(MOMENTS, len(world.power.levels))))
        return [first, *(replace(first, power=power) for power in later if power.any())]
    plain = Scenario(**{k: v for k, v in scenario.changes().items() if k not in LEARNING | _NOT_OF_THE_FLEET})
    edited_ns = scenario.sites_file and scenario.sites_file.stat().st_mtime_ns
    faster = 1 if scenario.sites_file else scenario.bandwidth / plain.bandwidth
    return [
        replace(
            one, scenario=scenario, traffic=world.traffic, sites=replace(own, bandwidth_bps=faster * own.bandwidth_bps)
        )
        for one in _drawn(plain, min(max(MOST_SITES // len(world.sites), 1), FLEETS), edited_ns)
        for own in [one.sites]
    ]


@lru_cache(maxsize=8)
def _drawn(scenario: Scenario, count: int, _edited_ns: int | None) -> list[View]:
    return [first_view(scenario, seed) for seed in range(count)]


def round_work_s(scenario: Scenario) -> float:
    """A round's work at full power: each site's own, or under pooled work that of all."""
    batch = scenario.global_batch if scenario.work == "pooled" else scenario.batch_size
    return float(work_s(scenario, scenario.local_steps, batch))
