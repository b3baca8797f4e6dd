"""The ready app's run config, of which the aggregator and every site make the same scenario and trainer."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.parameter_files import parse_mapping
from powertrip_lib.base.settings import Seconds, Settings
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.training.recipe import Recipe, resolve_device
from powertrip_lib.core.training.site_data import deal_data

if TYPE_CHECKING:
    from powertrip_lib.core.training.trainer import Trainer

MEASURED_KEYS = {"sites_file", "aggregator", "network", "power_trace", "near_share", "bandwidth", "colocated", "power"}
MEASURED_KEYS |= {"shift_time", "gpus_per_site", "gpu_curve", "host_power_w", "aggregator_bandwidth"}
MEASURED_KEYS |= {"distance_skew", "bandwidth_fall", "start_hour", "forecast_error", "link_efficiency", "merge_rate"}
"""What a simulation is told of its sites, and a deployment finds out."""


class _Limit(Settings):
    timeout: Seconds


def scenario_of(config: Mapping[str, object]) -> Scenario:
    """The run's scenario. Unless it is emulated, an update has its real size."""
    return _scenario(str(config["scenario"]), bool(config["emulate"]))


def timeout_of(config: Mapping[str, object]) -> float:
    """The longest that a message lives or a wait lasts. An older copy of the app has no such key.

    >>> timeout_of({"timeout": "48 h"}), timeout_of({})
    (172800.0, 86400.0)
    """
    given: Any = config.get("timeout", "24 h")
    return _Limit(timeout=given).timeout


def new_trainer(scenario: Scenario, seed: int) -> "Trainer":
    """A trainer on this computer's device, with every site's share of the data. Only this loads torch."""
    from powertrip_lib.core.training.trainer import Trainer

    recipe = Recipe.of(scenario, seed, resolve_device(scenario.device))
    return Trainer(recipe, deal_data(scenario, scenario.site_count, seed))


@lru_cache(maxsize=4)
def _scenario(text: str, emulate: bool) -> Scenario:
    values = parse_mapping(text, "scenario")
    for key in values.keys() & {*MEASURED_KEYS, *([] if emulate else ["update_size"])}:
        raise InputError(f"scenario: {key} is measured in a deployment; leave it out.")
    return Scenario(**values if emulate else values | {"update_size": "auto"})
