"""Held-out errors of the GPU models, and what capping gains. With --record, fits `traces/gpu_models.json` anew.

Needs `gpu_profiles` under POWERTRIP_DATA. Exits 1 if a mean error misses its target.

In the median of Zeus's 208 curves, the best measured cap does 1.24 times the work of uncapped GPUs for the same GPU
power, and 1.05 times with 200 W for each GPU's host. Choosing the cap by the fitted curve gives up 1.6% and 1.5% of
that work on average. The notebook's medians are lower, as a fitted curve does not profit from a lucky measurement.

Of the errors in time, 95% stay under 8.5% for caps between the ends, 1.7% for frequencies, 12.4% for batch sizes, 22.6%
for placements and 37.4% for more nodes. With the end caps hidden too, which the tuner never asks, the mean is 4.3%.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from fitting.published_profiles import fit_published, measured_profiles

from powertrip_lib.base.files import write_text
from powertrip_lib.base.paths import data_folders
from powertrip_lib.cluster.gpus.gpu_catalogue import MODELS, load_profile
from powertrip_lib.cluster.gpus.gpu_curve import Curve, fit_curve
from powertrip_lib.cluster.gpus.gpu_measurements import read_placements
from powertrip_lib.cluster.gpus.gpu_profile import VARIANT
from powertrip_lib.cluster.gpus.step_time import fit_placement

CURVE_TARGET, PLACEMENT_TARGET = 0.05, 0.1
FOLDS, FEW = 5, 6
HOSTS_W = (0, 200)
Misses = Iterator[tuple[str, float | None, pd.DataFrame]]
"""A test, the most that its mean error may be, and some of its relative errors in `time` and `power`."""


def fitted(rows: pd.DataFrame) -> Curve:
    return fit_curve(rows.knob.iloc[0], *rows[["setting", "time_s", "power_w"]].to_numpy().T)


def missed(curve: Curve, rows: pd.DataFrame) -> pd.DataFrame:
    time_s, power_w = curve.time_s(rows.setting, extrapolate=True), curve.power_w(rows.setting, extrapolate=True)
    return (pd.DataFrame({"time": time_s / rows.time_s, "power": power_w / rows.power_w}) - 1).abs()


def setting_misses(rows: pd.DataFrame) -> Misses:
    for (knob, *_), own in rows.groupby(VARIANT):
        own = own.sort_values("setting")
        for at, label in enumerate(own.index):
            errors = missed(fitted(own.drop(label)), own.loc[[label]])
            yield f"{knob}: each left out", CURVE_TARGET, errors
            if knob == "cap" and 0 < at < len(own) - 1:
                yield "cap: each inner one left out", CURVE_TARGET, errors
        if knob == "frequency":
            few = own.iloc[np.linspace(0, len(own) - 1, FEW).round()]
            yield f"frequency: from {FEW} settings", CURVE_TARGET, missed(fitted(few), own.drop(few.index))


def batch_misses(name: str, rows: pd.DataFrame) -> Misses:
    profile = load_profile(name)
    for one in profile.variants[1:-1]:
        others = replace(profile, variants=tuple(other for other in profile.variants if other is not one))
        yield (
            "batch: each inner one left out",
            None,
            missed(others.at_batch(one.batch)[0].curve, rows[rows.batch == one.batch]),
        )


def placement_misses(folder: Path) -> Misses:
    def errors(steps: pd.DataFrame, unseen: np.ndarray) -> pd.DataFrame:
        model, rest = fit_placement(*steps[~unseen].to_numpy(float).T), steps[unseen]
        step_s = model.with_sync_s(model.fixed_s + model.sample_s * rest.batch, rest.gpus, rest.nodes, 1, rest.fullest)
        return pd.DataFrame({"time": abs(step_s / rest.step_s - 1)})

    for path in sorted(folder.iterdir()):
        steps = read_placements(path)
        shape = (
            steps.groupby(["gpus", "nodes", "fullest"]).ngroup().to_numpy()
        )  # all that the model sees of a placement
        fold = np.random.default_rng(0).permutation(shape.max() + 1)[shape] % FOLDS
        own = pd.concat(errors(steps, fold == number) for number in range(FOLDS))
        yield "placement: a fifth left out", PLACEMENT_TARGET, own
        yield f"placement: the same, {path.name}", PLACEMENT_TARGET, own
        yield "placement: 6 to 16 nodes from 1 to 4", None, errors(steps, steps.nodes.to_numpy() > 4)


def gains(rows: pd.DataFrame) -> Iterator[dict[str, float]]:
    """Throughput per watt over that of the highest cap, as measured: at the best cap, and at the curve's choice."""
    for _, own in rows.groupby(VARIANT):
        curve = fitted(own := own.sort_values("setting"))
        for host_w in HOSTS_W:
            energy = (own.time_s * (own.power_w + host_w)).to_numpy()
            expected = curve.time_s(own.setting) * (curve.power_w(own.setting) + host_w)
            chosen = np.flatnonzero(expected == expected.min())[-1]
            yield {"host_w": host_w, "best": energy[-1] / energy.min(), "chosen": energy[-1] / energy[chosen]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true")
    record = parser.parse_args().record
    if not (folder := next((path for data in data_folders() if (path := data / "gpu_profiles").is_dir()), None)):
        parser.error("there is no gpu_profiles under POWERTRIP_DATA; traces/README.md says what it holds")
    if record:
        write_text(MODELS, fit_published(folder))
        return 0

    found: list[tuple[str, float | None, pd.DataFrame]] = []
    gained: list[dict[str, float]] = []
    for name, about, rows in measured_profiles(folder):
        found += [*setting_misses(rows), *batch_misses(name, rows)]
        gained += gains(rows) if about["unit"] == "epoch" else []
    found += placement_misses(folder / "pollux")
    failed = False
    print(f"{'held out':40} {'points':>6}  mean and 95th percentile of the error")
    for test, target in sorted({(test, target) for test, target, _ in found}):
        errors = pd.concat(part for name, _, part in found if name == test)
        said = "".join(f"  {name} {own.mean():5.1%} {own.quantile(0.95):5.1%}" for name, own in errors.items())
        over = bool(target and errors.mean().max() > target)
        print(f"{test:40} {len(errors):6}{said}" + f"  MISSES {target or 0:.0%}" * over)
        failed |= over
    for host_w, own in pd.DataFrame(gained).groupby("host_w"):
        lost = 1 - own.chosen / own.best
        print(
            f"With {host_w} W of host, over Zeus's {len(own)} curves, the best measured cap gains a median "
            f"{own.best.median():.2f} times; the fitted curve's choice gives up {lost.mean():.1%}."
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
