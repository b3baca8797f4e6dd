"""All that is known of one job on one kind of GPU: a curve for each way to run it, its scaling, and its target.

Between two measured batch sizes, a pass takes a fixed time and a time for each sample.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.cluster.gpus.gpu_curve import Curve, fit_curve
from powertrip_lib.cluster.gpus.gpu_measurements import read_measurements
from powertrip_lib.cluster.gpus.step_time import Placement

MAX_VARIANTS = 500
VARIANT = ["knob", "gpus", "batch", "accumulation", "precision"]


class Variant(NamedTuple):
    """One way to run the job. `batch` is for one pass on all its `gpus`; 0 and an empty precision are not known."""

    gpus: int
    batch: int
    accumulation: int
    precision: str
    curve: Curve
    error: float  # the mean relative miss of the measurements that it was fitted to, in time or power if that is worse


@dataclass(frozen=True)
class Target:
    """The mean epochs to a target, by precision and global batch. They are NaN where some run missed it."""

    epochs: dict[str, dict[int, float]]
    words: str = "the target"

    @classmethod
    def of(cls, runs: pd.DataFrame, words: str = "the target") -> "Target":
        """From the runs that `read_epochs` gives."""
        means = runs.groupby(["precision", "batch"]).epochs.agg(lambda own: own.mean(skipna=False))
        return cls({precision: own[precision].to_dict() for precision, own in means.groupby("precision")}, words)

    def at(self, batch: np.ndarray, precision: str) -> np.ndarray:
        """Epochs between the measured batches, on logarithmic axes. NaN outside them, and next to a miss.

        >>> Target({"": {16: 4, 64: 16}}).at(np.array([8, 32]), "bf16").round(3).tolist()
        [nan, 8.0]
        """
        if not (known := self.epochs.get(precision, self.epochs.get(""))):
            return np.full(np.shape(batch), np.nan)
        batches, epochs = np.log(sorted(known.items())).T
        return np.exp(np.interp(np.log(batch), batches, epochs, left=np.nan, right=np.nan))


@dataclass(frozen=True)
class Profile:
    """Curves give the seconds for one `unit` of work: an epoch, a sample or a step."""

    name: str
    source: str
    unit: str
    variants: tuple[Variant, ...]
    epoch_samples: float | None = None
    target: Target | None = None
    scaling: Placement | None = None
    scaling_source: str = ""
    unused: list[str] = field(default_factory=list)  # the headers of the columns that were not read

    @property
    def fastest(self) -> Variant:
        """The variant that does the most with each GPU at its highest setting."""
        return min(self.variants, key=lambda one: one.gpus * float(one.curve.time_s(one.curve.most)))

    @property
    def counted(self) -> str:
        """What a throughput counts: samples, wherever they are known."""
        return "sample" if self.unit == "epoch" and self.epoch_samples else self.unit

    @property
    def counts_measured(self) -> bool:
        """Whether the job was measured on several numbers of GPUs."""
        return len({one.gpus for one in self.variants}) > 1

    @property
    def accumulation_measured(self) -> bool:
        """Whether the job was measured with gradient accumulation."""
        return any(one.accumulation > 1 for one in self.variants)

    def units_a_pass(self, variant: Variant) -> float:
        """How much of a `unit` one forward and backward pass does."""
        if self.unit == "step":
            return 1 / variant.accumulation
        return variant.batch / ((self.epoch_samples or np.nan) if self.unit == "epoch" else 1)

    def at_batch(self, batch: int) -> tuple[Variant, ...]:
        """The variants at one batch a GPU. Between two measured sizes, a curve is fitted to a blend of theirs."""
        kinds: dict[tuple, list[Variant]] = {}
        for one in sorted(self.variants, key=lambda one: one.batch):
            kinds.setdefault((one.curve.knob, one.gpus, one.accumulation, one.precision), []).append(one)
        found = tuple(filter(None, (_between(kind, batch * kind[0].gpus) for kind in kinds.values())))
        if not found:
            sizes = [one.batch / one.gpus for one in self.variants]
            known = f"choose one from {min(sizes):g} to {max(sizes):g}" if any(sizes) else "it gives no batch size"
            raise InputError(f"A batch of {batch} was not measured for {self.name}; {known}.")
        return found


def fit_profile(path: Path, job: str | None = None) -> Profile:
    """The curves of a table of measurements."""
    rows, unit, unused = read_measurements(path, job)
    return Profile(path.name, f"the {len(rows):,} measurements of {path.name}", unit, fit_variants(rows), unused=unused)


def fit_variants(rows: pd.DataFrame) -> tuple[Variant, ...]:
    """A curve for each way to run the job in the rows of `read_measurements`."""
    groups, variants = rows.groupby(VARIANT), []
    if len(groups) > MAX_VARIANTS:
        raise InputError(
            f"The table has over {MAX_VARIANTS} combinations of batch, precision and GPUs. Leave some out."
        )
    for (knob, gpus, batch, accumulation, precision), own in groups:
        setting, time_s, power_w = own[["setting", "time_s", "power_w"]].to_numpy().T
        curve = fit_curve(knob, setting, time_s, power_w)
        error = max(abs(curve.time_s(setting) / time_s - 1).mean(), abs(curve.power_w(setting) / power_w - 1).mean())
        variants.append(Variant(int(gpus), int(batch), int(accumulation), precision, curve, float(error)))
    return tuple(variants)


def _between(rising: list[Variant], batch: int) -> Variant | None:
    below, above = [one for one in rising if one.batch <= batch], [one for one in rising if one.batch >= batch]
    if not (below and above):
        return None
    low, high = below[-1], above[0]
    if low is high:
        return low
    settings = low.curve.settings
    if not len(settings := settings[(settings >= high.curve.least) & (settings <= high.curve.most)]):
        return None
    # A pass takes a fixed time and a time for each sample, so the time for a sample is linear in 1 / batch.
    weight = (1 / low.batch - 1 / batch) / (1 / low.batch - 1 / high.batch)
    times_s = np.array([(1 - weight) * low.curve.time_s(settings), weight * high.curve.time_s(settings)])
    power_w = np.average([low.curve.power_w(settings), high.curve.power_w(settings)], axis=0, weights=times_s)
    curve = fit_curve(low.curve.knob, settings, times_s.sum(axis=0), power_w)
    return low._replace(batch=batch, curve=curve, error=max(low.error, high.error))
