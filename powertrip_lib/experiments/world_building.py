"""A scenario's world: its sites, with the curve of the GPUs inside them."""

from powertrip_lib.cluster.gpus.gpu_catalogue import load_profile, profile_names
from powertrip_lib.cluster.gpus.site_curve import site_curve
from powertrip_lib.core.policies.policy import View
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import opening_view
from powertrip_lib.core.world.fleet import SiteCurve
from powertrip_lib.core.world.world import World
from powertrip_lib.sites.scenario_sites import assemble_world
from powertrip_lib.sites.site_power import beside


def build_world(scenario: Scenario, seed: int) -> World:
    """The world that every policy meets under this seed."""
    as_protocol(scenario.protocol)  # so that a wrong one is an error under any policy
    return assemble_world(scenario, seed, curve_of(scenario))


def first_view(scenario: Scenario, seed: int = 0) -> View:
    """What a policy sees before the first round, if every site has one sample. Loads no data.

    >>> int(first_view(Scenario()).ready.sum())
    100
    """
    return opening_view(build_world(scenario, seed), seed)


def curve_of(scenario: Scenario) -> SiteCurve | None:
    """The scenario's `gpu_curve`, if it has one. A table is also looked for beside the `sites_file`."""
    if not (given := scenario.gpu_curve):
        return None
    if scenario.sites_file and given.lower() not in profile_names():
        given = str(beside(scenario.sites_file, given[:250]))
    return site_curve(load_profile(given), scenario.host_power_w)
