"""Profiles and scenario files: a scenario's keys side by side with those of the study around it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.files import write_text
from powertrip_lib.base.parameter_files import (
    FORMAT_VERSION,
    PATH_KEYS,
    STUDY_KEYS,
    current_format,
    read_parameters,
    read_profile,
)
from powertrip_lib.base.paths import editable
from powertrip_lib.base.settings import Bytes, Count, Settings, Whole
from powertrip_lib.base.user_code import origin
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.scenario import MAX_SITES, Rounds, Scenario, WorkloadName
from powertrip_lib.core.workloads.own_workload import Workload

SITE_COUNTS = (10, 20, 30, 50, 70, 100)
_AS_LIST = BeforeValidator(lambda given: given if isinstance(given, list | tuple | range) else [given])
_ONCE_EACH = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
_RISING = AfterValidator(lambda values: tuple(sorted(set(values))))
_SOME = Field(min_length=1, max_length=10_000)
_Sites = Annotated[Count, Field(le=MAX_SITES)]


def _policy(label: str) -> str:
    as_policy(label)
    return label


class Parameters(Settings):
    """A scenario, and how to study it. `docs/parameters.md` explains every key."""

    profile: str = "quick"
    scenario: Scenario = Scenario()
    seeds: Annotated[tuple[Whole, ...], _SOME, _AS_LIST, _ONCE_EACH] = (0, 1, 2)
    policies: Annotated[tuple[Annotated[str, AfterValidator(_policy)], ...], _SOME, _AS_LIST] = ("powertrip",)
    site_counts: Annotated[tuple[_Sites, ...], _SOME, _AS_LIST, _RISING] = SITE_COUNTS
    jobs: Annotated[Count, Field(le=1024)] | None = None
    scheduler: str | None = None

    curve_site_counts: Annotated[tuple[_Sites, ...], Field(min_length=3, max_length=10_000), _AS_LIST, _RISING] = (
        SITE_COUNTS
    )
    curve_rounds: Annotated[Rounds, Field(ge=3)] = 30
    coarse_site_counts: Annotated[tuple[_Sites, ...], _SOME, _AS_LIST, _RISING] = (10, 20, 30, 50)
    update_sizes: Annotated[tuple[Bytes, ...], _SOME, _AS_LIST, _RISING] = (1e9, 1.5e9, 2e9)
    trace_power: Literal["generated", "google", "google_measured"] = "generated"
    other_workloads: Annotated[tuple[WorkloadName, ...], _AS_LIST, _ONCE_EACH] = ()
    other_seeds: Annotated[tuple[Whole, ...], _SOME, _AS_LIST, _ONCE_EACH] = (0, 1, 2)
    other_site_counts: Annotated[tuple[_Sites, ...], _SOME, _AS_LIST, _RISING] = (10, 20, 40)
    sections: Annotated[tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...], _AS_LIST] = ()
    shifting_study: bool = True
    world_studies: bool = False
    wide_studies: bool = False
    federation_rounds: Annotated[Whole, Field(le=1_000_000)] = 4
    language_model: bool = False
    records: Path | None = None
    out: Path | None = None

    def chosen_site_counts(self) -> tuple[int, ...] | None:
        """`site_counts` if the user set them. A profile's own were made for its figures, and for no other fleet."""
        return None if self.site_counts == load_parameters(self.profile).site_counts else self.site_counts

    def values(self) -> dict[str, Any]:
        """The keys that decide the results, as a file would give them."""
        own = self.model_dump(mode="json", exclude={"scenario", "policies", "jobs", "scheduler", "records", "out"})
        return own | self.scenario.model_dump(mode="json")


RUN_KEYS = {"profile", "seeds", "policies", "site_counts", "jobs", "scheduler"}
"""What `powertrip run` and `sweep` use beside the scenario. The other keys are for the notebooks."""


def load_parameters(
    profile: str | None = None, file: Path | None = None, changes: Mapping[str, Any] | None = None
) -> Parameters:
    """A profile, changed by a scenario file and then by `changes`.

    >>> load_parameters("smoke", changes={"seeds": 7}).seeds
    (7,)
    """
    changes, from_file = current_format(changes or {}), read_parameters(file) if file else {}
    name = changes.get("profile") or profile or from_file.get("profile") or "quick"
    base = read_profile(name)
    parameters = _changed_by_file(_changed(Parameters(), base), file, _beyond(from_file, base))
    if all(key in changes for key, value in base.items() if value is not None):  # not keys that someone chose
        changes = _beyond(changes, base | from_file)
    return _changed(parameters, changes | {"profile": name})


def load_federation(file: Path | None = None, changes: Mapping[str, Any] | None = None) -> Parameters:
    """As `load_parameters`, from `params/scenarios/federation.yaml` in place of a profile."""
    parameters = _changed(Parameters(), read_parameters(editable("params") / "scenarios" / "federation.yaml"))
    return _changed(
        _changed_by_file(parameters, file, read_parameters(file) if file else {}), current_format(changes or {})
    )


def write_scenario(path: Path, scenario: Scenario, **study: Any) -> None:
    """Write a file that `powertrip run` and papermill's `-f` accept."""
    values = {"format_version": FORMAT_VERSION} | portable(scenario) | study
    write_text(path, yaml.safe_dump(values, sort_keys=False, allow_unicode=True))


def portable(scenario: Scenario) -> dict[str, Any]:
    """The scenario's changes in a form that gives the same scenario in another process and folder."""
    values = scenario.changes()
    for key in values:
        value = getattr(scenario, key)
        if key in PATH_KEYS or (key in ("base_model", "gpu_curve") and Path(value).exists()):
            values[key] = str(Path(value).resolve())
        elif callable(value) or isinstance(value, Workload):
            values[key] = origin(value, key)
    return values


def _beyond(values: Mapping[str, Any], below: Mapping[str, Any]) -> dict[str, Any]:
    """Without what only repeats the layer below, as when papermill is given a profile's own file."""
    return {key: value for key, value in values.items() if key not in below or below[key] != value}


def _changed_by_file(parameters: Parameters, file: Path | None, values: Mapping[str, Any]) -> Parameters:
    try:
        return _changed(parameters, values)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _changed(parameters: Parameters, values: Mapping[str, Any]) -> Parameters:
    for key in values.keys() - STUDY_KEYS - Scenario.model_fields.keys():
        raise unknown("parameter", key, [*STUDY_KEYS, *Scenario.model_fields])
    scenario = parameters.scenario.replace(**{k: v for k, v in values.items() if k not in STUDY_KEYS})
    study = parameters.model_dump(exclude={"scenario"}) | {k: v for k, v in values.items() if k in STUDY_KEYS}
    return Parameters(scenario=scenario, **study)
