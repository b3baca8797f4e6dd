"""The best way to run a job within a power budget: cap or frequency, GPUs, batch, accumulation and precision."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BeforeValidator, Field

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.settings import Count, Positive, Settings
from powertrip_lib.cluster.gpus.gpu_catalogue import load_profile, load_scaling
from powertrip_lib.cluster.gpus.gpu_curve import COLUMN
from powertrip_lib.cluster.gpus.gpu_measurements import read_epochs
from powertrip_lib.cluster.gpus.gpu_profile import Profile, Target
from powertrip_lib.cluster.gpus.site_curve import usual_host_w
from powertrip_lib.cluster.tuning.tuning_notes import assumptions, commands, unmeasured
from powertrip_lib.cluster.tuning.tuning_search import GOALS, Limits, Search, best, undominated

FORMAT_VERSION = 1


class _Options(Settings):
    """The options that say what is known of the job. The others are `Limits`."""

    goal: Literal["time", "energy", "throughput", "efficiency"] = "time"
    job: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    batch: Count | None = None
    precision: Annotated[str, BeforeValidator(lambda given: str(given).lower())] | None = None
    scaling: str | Path | None = None
    target: str | Path | None = None
    metric: float | None = None
    epoch_samples: Annotated[Positive, Field(ge=1, le=1e18)] | None = None


@dataclass(frozen=True)
class Tuning:
    """`choices` has the best way for each goal, and the fastest `uncapped` one. `frontier` has the ways that no other
    beats in both time and energy, the fastest first. `docs/tuning.md` explains their columns.
    """

    profile: Profile
    limits: Limits
    goal: str
    choices: pd.DataFrame
    frontier: pd.DataFrame
    assumptions: list[str]

    @property
    def best(self) -> pd.Series:
        """The choice for the goal."""
        return self.choices.loc[self.goal]

    @property
    def commands(self) -> list[str]:
        """The `nvidia-smi` lines that set the choice. Nothing here runs them."""
        return commands(self.best)

    def to_json(self) -> str:
        """Everything, with null for what is not known."""

        def rows(table: pd.DataFrame) -> Any:
            return json.loads(table.to_json(orient="records", double_precision=15))

        choices = dict(zip(self.choices.index, rows(self.choices), strict=True))
        about = {"format_version": FORMAT_VERSION, "profile": self.profile.name, "budget_w": self.limits.budget}
        about |= {"goal": self.goal, "unit": self.profile.counted, "to_target": bool(self.profile.target)}
        found = {"best": choices[self.goal], "commands": self.commands, "choices": choices}
        return json.dumps(about | found | {"frontier": rows(self.frontier), "assumptions": self.assumptions}, indent=1)


def tune(profile: str | Path, budget: str | float, **options: Any) -> Tuning:
    """Tune a job, given by a profile's name or a table. The options are those of `powertrip tune`; None is not given.

    >>> tuning = tune("gpt3-175b-a100-frequency", budget="20 MW")
    >>> tuning.commands[1]
    'sudo nvidia-smi --lock-gpu-clocks=1155,1155'
    """
    names = [*Limits.model_fields, *_Options.model_fields]
    for key in options.keys() - names:
        raise unknown("option", key, names)
    given: dict[str, Any] = {"budget": budget} | {key: value for key, value in options.items() if value is not None}
    bounds = {key: given.pop(key) for key in Limits.model_fields if key in given}
    asked = _Options(**given)
    measured = load_profile(profile, asked.job)
    bounds.setdefault("host_power_w", usual_host_w(measured))
    limits = Limits(**bounds)
    known = _narrowed(_completed(measured, asked), asked)
    if limits.extrapolate and not known.scaling:
        raise InputError("extrapolate has no effect without a scaling; give --scaling, or leave it out.")
    ways = Search(known, limits).ways()
    ways["unmeasured"] = [", ".join(unmeasured(known, way)) for way in ways.itertuples()]
    rows = {goal: best(ways, goal) for goal in GOALS}
    if ways.uncapped.any():
        rows["uncapped"] = best(ways[ways.uncapped], "time")
    for knob in sorted({one.curve.knob for one in known.variants}, reverse=True):
        ways.insert(0, COLUMN[knob], ways.setting.where(ways.knob == knob))
    unbeaten = undominated(ways)
    ways = ways.drop(columns=["knob", "setting", "uncapped"])
    choices = ways.loc[list(rows.values())].set_axis(pd.Index(list(rows), name="goal"))
    frontier = ways.loc[unbeaten].reset_index(drop=True)
    return Tuning(known, limits, asked.goal, choices, frontier, assumptions(known, limits, choices.loc[asked.goal]))


def _completed(profile: Profile, asked: _Options) -> Profile:
    """With the scaling, the target and the epoch that the user gives."""
    profile = replace(profile, epoch_samples=asked.epoch_samples or profile.epoch_samples)
    if asked.scaling:
        scaling, source = (None, "") if asked.scaling == "ideal" else load_scaling(asked.scaling)
        profile = replace(profile, scaling=scaling, scaling_source=source)
    if asked.target == "none":
        profile = replace(profile, target=None)
    elif asked.target:
        path = Path(asked.target).expanduser()
        words = "the target" if asked.metric is None else f"a metric of {asked.metric:g}"
        profile = replace(profile, target=Target.of(read_epochs(path, asked.job, asked.metric), words))
    if asked.metric is not None and asked.target in (None, "none"):
        raise InputError("metric has no effect without a table for --target; leave it out.")

    batched = all(one.batch for one in profile.variants)
    if not batched and (profile.target or (profile.scaling and profile.unit != "step")):
        raise InputError(f"{profile.name} gives no batch size, which a target or a scaling needs. Add that column.")
    if not profile.epoch_samples and (profile.scaling if profile.unit == "epoch" else profile.target):
        raise InputError(f"That needs both a step's time and an epoch's for {profile.name}; give --epoch-samples.")
    return profile


def _narrowed(profile: Profile, asked: _Options) -> Profile:
    """With only the variants that the user allows."""
    variants = profile.variants
    if asked.precision and not (variants := tuple(one for one in variants if one.precision == asked.precision)):
        stated = ", ".join(sorted({one.precision for one in profile.variants}))
        known = f"it has {stated}" if stated else "it states no precision"
        raise InputError(
            f"{profile.name} has no measurements in {asked.precision}; {known}. "
            "Leave --precision out, or give a table of your own with a column precision."
        )
    if profile.scaling and not (variants := tuple(one for one in variants if one.gpus == 1)):
        raise InputError(f"A scaling builds on measurements of one GPU, and {profile.name} has none. Leave it out.")
    profile = replace(profile, variants=variants)
    return replace(profile, variants=profile.at_batch(asked.batch)) if asked.batch else profile
