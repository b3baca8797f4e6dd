"""Fits a profile to this computer: the data that is at hand, and the folder to write to."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from powertrip_lib.base.paths import IN_CHECKOUT, PROJECT, editable
from powertrip_lib.core.workloads.data_loading import at_hand
from powertrip_lib.experiments.parameters import Parameters, load_parameters
from powertrip_lib.experiments.result_wording import setting_text
from powertrip_lib.paper.manifest import read_manifest

COMMITTED = ("quick", "full", "calibrated")


def committed_folder(profile: str) -> Path:
    """The figures and records that come with the project."""
    return PROJECT / "figures" / profile


def out_folder(parameters: Parameters) -> Path:
    """`out` if it is given; else `figures/<profile>`, or `figures/custom` if the profile was changed."""
    unchanged = parameters.values() == load_parameters(parameters.profile).values()
    root = editable("params").parent
    root = Path.cwd() if root == PROJECT and not IN_CHECKOUT else root
    return parameters.out or root / "figures" / (parameters.profile if unchanged else "custom")


def changes_from_profile(parameters: Parameters) -> str:
    """A sentence for the end of a caption that names each changed parameter; nothing if there is none.

    >>> changes_from_profile(load_parameters("quick", changes={"update_size": "14 GB", "seeds": [1, 2]}))
    ' Changed from the quick profile: seeds = [1, 2], update_size = 14 GB.'
    """
    usual = load_parameters(parameters.profile).values()
    asked = parameters.scenario.model_fields_set | Parameters.model_fields.keys()  # not what follows from those
    changed = {key: value for key, value in parameters.values().items() if key in asked and value != usual[key]}
    texts = [
        f"{key} = {value if isinstance(value, list) else setting_text(key, value)}" for key, value in changed.items()
    ]
    return f" Changed from the {parameters.profile} profile: {', '.join(texts)}." if texts else ""


def as_recorded(parameters: Parameters, recorded: Mapping[str, Any]) -> Parameters:
    """For a redraw: the seeds and workloads of a folder's manifest, unless the user chose others.

    The profile may have gained some since the folder was made.
    """
    usual = load_parameters(parameters.profile)
    keys = ("seeds", "other_seeds", "other_workloads")
    unchanged = [key for key in keys if getattr(parameters, key) == getattr(usual, key)]
    return parameters.model_copy(update={key: tuple(recorded[key]) for key in unchanged})


def other_copy(data: str, fingerprint: str) -> str:
    """A notice if the committed figures were made from a copy of this data with another fingerprint; else nothing."""
    entries = [entry for profile in COMMITTED for entry in read_manifest(committed_folder(profile)).values()]
    theirs = {entry["data"][data]["fingerprint"] for entry in entries if data in entry["data"]}
    if not theirs or fingerprint in theirs:
        return ""
    return (
        f"This copy of {data} differs from that of the committed figures, so a seed deals other samples to the sites. "
        "Compare means over seeds, not single runs."
    )


def with_data_at_hand(parameters: Parameters) -> tuple[Parameters, list[str]]:
    """The official download in place of each local copy that is missing, and a notice of each such change."""
    if parameters.records:
        return parameters, []
    workloads, notices = zip(*map(at_hand, (parameters.scenario.workload, *parameters.other_workloads)), strict=True)
    changes = {"scenario": parameters.scenario.replace(workload=workloads[0]), "other_workloads": workloads[1:]}
    said = list(filter(None, notices))
    if parameters.scenario.workload == "femnist" and notices[0]:
        said[0] += " To use FEMNIST, run `powertrip data femnist` first."
    return parameters.model_copy(update=changes), said
