"""Fits a profile to this computer: the data that is at hand, and the folder to write to."""

from pathlib import Path

from powertrip_lib.parameters import Parameters, load_parameters
from powertrip_lib.paths import IN_CHECKOUT, PROJECT
from powertrip_lib.workloads.catalogue import WORKLOADS
from powertrip_lib.workloads.loading import files_present


def committed_folder(profile: str) -> Path:
    """The figures and records that come with the project."""
    return PROJECT / "figures" / profile


def out_folder(parameters: Parameters) -> Path:
    """`out` if it is given; else `figures/<profile>`, or `figures/custom` if the profile was changed."""
    unchanged = parameters.values() == load_parameters(parameters.profile).values()
    root = PROJECT if IN_CHECKOUT else Path.cwd()
    return parameters.out or root / "figures" / (parameters.profile if unchanged else "custom")


def with_data_at_hand(parameters: Parameters) -> tuple[Parameters, list[str]]:
    """The official download in place of each local copy that is missing, and a notice of each such change."""
    scenario, others = parameters.scenario, parameters.other_workloads
    instead = {
        name: official
        for name in (scenario.workload, *others)
        if not parameters.records and (official := WORKLOADS[name].official) and not files_present(name)
    }
    notices = [
        f"There is no {WORKLOADS[name].files} under POWERTRIP_DATA, so {WORKLOADS[official].title} from its official "
        f"download is used in place of {WORKLOADS[name].title}. Results will differ from the committed ones."
        for name, official in instead.items()
    ]
    changes = {
        "scenario": scenario.replace(workload=instead.get(scenario.workload, scenario.workload)),
        "other_workloads": tuple(instead.get(name, name) for name in others),
    }
    return parameters.model_copy(update=changes), notices
