"""Every way to run a job within a power budget, and the best of them.

It tries every 5 W or 15 MHz and every count up to 256 GPUs. Above that it tries the counts at which the budget or a
measured batch is met, and 256 others.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.settings import Count, Positive, Settings
from powertrip_lib.base.units import POWER
from powertrip_lib.cluster.gpus.gpu_profile import Profile, Variant
from powertrip_lib.cluster.gpus.site_curve import HostPower

GOALS = {"time": ("time_s", 1), "energy": ("energy_j", 1), "throughput": ("throughput", -1)}
GOALS["efficiency"] = ("throughput_per_w", -1)
"""The column that each goal looks at, and its sign for the best to come first."""
EVERY_COUNT = 256
"""Up to this many copies of a variant every number is tried; beyond, those at a limit and a ladder of others."""
_DIGITS = 9


class Limits(Settings):
    """The budget, what counts against it, and what else bounds the search."""

    budget: Annotated[float, Field(gt=0, le=1e11), BeforeValidator(POWER.parse)]
    host_power_w: HostPower
    pue: Annotated[Positive, Field(ge=1, le=5)] = 1
    count_cap: bool = True
    max_gpus: Annotated[Count, Field(le=10**9)] | None = None
    max_accumulation: Annotated[Count, Field(le=64)] = 8
    global_batch: Annotated[Count, Field(le=10**12)] | None = None
    extrapolate: bool = False

    @property
    def accumulation_given(self) -> bool:
        """Only a limit that the user gave rules out an accumulation that was measured."""
        return "max_accumulation" in self.model_fields_set


@dataclass(frozen=True)
class Search:
    """A way is a variant at one setting, in some data-parallel copies, with some passes to a step."""

    profile: Profile
    limits: Limits

    def ways(self) -> pd.DataFrame:
        """The ways that are best for a goal or on the frontier, among those of their variant."""
        profile, limits = self.profile, self.limits
        if limits.global_batch and not all(one.batch for one in profile.variants):
            raise InputError(f"global_batch needs a batch size, and {profile.name} gives none; leave it out.")
        if parts := [part for one in profile.variants if len(part := self._ways_of(one))]:
            return pd.concat(parts, ignore_index=True)
        least_w = min(self._needed_w(one).min() for one in profile.variants)
        if least_w > limits.budget:
            raise InputError(
                f"A budget of {limits.budget:,.10g} W is too small: {profile.name} needs {np.ceil(least_w):,.0f} W "
                "at the lowest setting that was measured. Raise --budget, or lower --host-power-w."
            )
        if (fewest := min(one.gpus for one in profile.variants)) > (limits.max_gpus or np.inf):
            raise InputError(f"{profile.name} was measured on {fewest} GPUs; raise --max-gpus.")
        if limits.max_accumulation < min(one.accumulation for one in profile.variants) and limits.accumulation_given:
            raise InputError(f"{profile.name} was measured only with more accumulation; raise --max-accumulation.")
        needs = [f"a global batch of {limits.global_batch}"] * bool(limits.global_batch)
        needs += [f"a global batch that is known to reach {profile.target.words}"] if profile.target else []
        remedy = "Loosen --batch, --global-batch or --max-accumulation" + ", or add --target none" * bool(
            profile.target
        )
        raise InputError(f"No way to run {profile.name} within these limits has {' and '.join(needs)}. {remedy}.")

    def _needed_w(self, variant: Variant) -> np.ndarray:
        """What one copy counts against the budget, at each setting."""
        settings = variant.curve.settings
        gpu_w = variant.curve.power_w(settings)
        if self.limits.count_cap and variant.curve.knob == "cap":
            gpu_w = np.maximum(gpu_w, settings)
        return variant.gpus * (gpu_w + self.limits.host_power_w) * self.limits.pue

    def _copies(self, variant: Variant, fitting: np.ndarray, passes: np.ndarray) -> np.ndarray:
        """The numbers of copies to try, when the budget holds `fitting` at each setting."""
        profile, limits = self.profile, self.limits
        most = min(fitting.max(), (limits.max_gpus or np.inf) // variant.gpus)
        if profile.counts_measured:
            most = min(most, 1)
        elif profile.scaling and not limits.extrapolate:
            most = min(most, profile.scaling.gpus, profile.scaling.nodes * profile.scaling.node_gpus)
        batches = [batch for known in profile.target.epochs.values() for batch in known] if profile.target else []
        turns = np.divide.outer(
            [limits.global_batch] if limits.global_batch else batches, passes * variant.batch
        ).ravel()
        ladder = np.geomspace(1, max(most, 1), EVERY_COUNT).round()
        counts = np.unique([*range(1, EVERY_COUNT + 1), *ladder, *fitting, *np.floor(turns), *np.ceil(turns)])
        return counts[(counts >= 1) & (counts <= most)]

    def _ways_of(self, variant: Variant) -> pd.DataFrame:
        profile, limits, curve = self.profile, self.limits, variant.curve
        settings, fitting = curve.settings, np.floor(limits.budget / self._needed_w(variant) * (1 + 1e-12))
        matters = profile.scaling or profile.target or limits.global_batch
        modelled = matters and variant.batch and not profile.accumulation_measured
        tried = np.arange(1, limits.max_accumulation + 1) if modelled else np.array([variant.accumulation])
        tried = tried[tried <= (limits.max_accumulation if limits.accumulation_given else np.inf)]
        grid = np.meshgrid(np.arange(len(settings)), self._copies(variant, fitting, tried), tried)
        at, copies, passes = (axis.ravel() for axis in grid)
        global_batch = variant.batch * copies * passes
        epochs = profile.target.at(global_batch, variant.precision) if profile.target else np.ones(len(at))
        allowed = (copies <= fitting[at]) & ~np.isnan(epochs) & (global_batch == (limits.global_batch or global_batch))
        if not allowed.any():
            return pd.DataFrame()
        setting, copies, passes, epochs = (values[allowed] for values in (settings[at], copies, passes, epochs))

        unit_s, gpus = curve.time_s(setting), (copies * variant.gpus).astype(np.int64)
        if scaling := profile.scaling:
            pass_s = unit_s * profile.units_a_pass(variant)
            unit_s = unit_s * scaling.with_sync_s(pass_s, gpus, scaling.packed(gpus), passes) / (passes * pass_s)
        throughput = copies / unit_s * ((profile.epoch_samples or 1) if profile.unit == "epoch" else 1)
        time_s = epochs * ((profile.epoch_samples or 1) if profile.target else 1) / throughput
        power_w = gpus * (curve.power_w(setting) + limits.host_power_w) * limits.pue
        ways = pd.DataFrame(
            {"knob": curve.knob, "setting": setting, "uncapped": setting == curve.most, "gpus": gpus}
            | {"batch": variant.batch / variant.gpus or np.nan, "accumulation": passes}
            | {
                "global_batch": global_batch[allowed] if variant.batch else np.nan,
                "precision": variant.precision or None,
            }
            | {"power_w": power_w, "throughput": throughput, "throughput_per_w": throughput / power_w}
            | {"epochs": epochs if profile.target else np.nan, "time_s": time_s, "energy_j": time_s * power_w}
        )
        kept = [*undominated(ways), *(best(ways, goal) for goal in GOALS)]
        kept += [best(ways[ways.uncapped], "time")] if ways.uncapped.any() else []
        return ways.loc[sorted(set(kept))]


def best(ways: pd.DataFrame, goal: str) -> int:
    """The label of the best way for a goal."""
    column, sign = GOALS[goal]
    scores = sign * _level(ways[column])
    return _ranked(ways[scores == scores.min()]).index[0]


def undominated(ways: pd.DataFrame) -> pd.Index:
    """The labels of the ways that no other beats in both time and energy, the fastest first."""
    ranked = _ranked(ways)
    energy = _level(ranked.energy_j)
    return ranked.index[np.append(True, energy[1:] < np.minimum.accumulate(energy)[:-1])]


def _ranked(ways: pd.DataFrame) -> pd.DataFrame:
    """By time, then by energy, and then the plainest first."""
    return ways.iloc[np.lexsort((-ways.setting, ways.accumulation, _level(ways.energy_j), _level(ways.time_s)))]


def _level(values: pd.Series) -> np.ndarray:
    """In the same order, with those that differ only by rounding made equal."""
    return np.log(values.to_numpy() / values.min()).round(_DIGITS)
