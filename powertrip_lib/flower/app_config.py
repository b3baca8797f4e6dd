"""The ready app's run config, which the aggregator and every site read alike."""

from collections.abc import Mapping
from functools import lru_cache

from powertrip_lib.errors import InputError
from powertrip_lib.readers.yaml_file import parse_mapping
from powertrip_lib.scenario import Scenario

MEASURED_KEYS = {"sites_file", "aggregator", "network", "power_trace", "near_share", "bandwidth", "colocated", "power"}
MEASURED_KEYS |= {"shift_time", "gpus_per_site", "gpu_curve", "host_power_w", "aggregator_bandwidth"}
"""What a simulation is told of its sites, and a deployment finds out."""


def scenario_of(config: Mapping[str, object]) -> Scenario:
    """The run's scenario. Unless it is emulated, an update has its real size."""
    return _scenario(str(config["scenario"]), bool(config["emulate"]))


@lru_cache(maxsize=4)
def _scenario(text: str, emulate: bool) -> Scenario:
    values = parse_mapping(text, "scenario")
    for key in values.keys() & {*MEASURED_KEYS, *([] if emulate else ["update_size"])}:
        raise InputError(f"scenario: {key} is measured in a deployment; leave it out.")
    return Scenario(**values if emulate else values | {"update_size": "auto"})
