"""What a tuning rests on, in sentences, and the commands that would apply it."""

from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.cluster.gpus.gpu_curve import UNIT
from powertrip_lib.cluster.gpus.gpu_profile import Profile
from powertrip_lib.cluster.tuning.tuning_search import Limits

POOR_FIT = 0.1


def commands(way: pd.Series) -> list[str]:
    """The lines to run on each node. They apply to all of its GPUs.

    >>> commands(pd.Series({"frequency_mhz": 1005.0}))[1]
    'sudo nvidia-smi --lock-gpu-clocks=1005,1005'
    """
    if pd.isna(cap_w := way.get("cap_w")):
        setting = f"--lock-gpu-clocks={way.frequency_mhz:.0f},{way.frequency_mhz:.0f}"
    else:
        setting = f"--power-limit={cap_w:g}"
    return ["sudo nvidia-smi --persistence-mode=1", f"sudo nvidia-smi {setting}"]


def unmeasured(profile: Profile, way: Any) -> list[str]:
    """What a way relies on that was not measured for this job on this GPU."""
    found = []
    if way.gpus not in {one.gpus for one in profile.variants}:
        if not (scaling := profile.scaling):
            found.append("ideal scaling")
        else:
            found.append("separate scaling" if scaling.covers(way.gpus, scaling.packed(way.gpus)) else "extrapolated")
    return found + ["accumulation"] * bool(way.accumulation > 1 and not profile.accumulation_measured)


def assumptions(profile: Profile, limits: Limits, way: pd.Series) -> list[str]:
    """The curves, the power, the scaling, the target, accumulation and precision behind a choice."""
    return [*_curves(profile), *_power(limits, way), _scaling(profile, limits), _target(profile), *_step(profile)]


def _curves(profile: Profile) -> list[str]:
    ranges = " and ".join(
        sorted({f"{v.curve.least:g} to {v.curve.most:g} {UNIT[v.curve.knob]}" for v in profile.variants})[:3]
    )
    errors = [one.error for one in profile.variants]
    said = [
        f"Time and power are fitted to {profile.source}, and miss by {np.mean(errors):.1%} on average. "
        f"No setting outside those measured ({ranges}) is tried."
    ]
    if max(errors) > POOR_FIT:
        said.append(f"One curve misses by {max(errors):.0%}: check that the rows are of one job, and measure it again.")
    return said


def _power(limits: Limits, way: pd.Series) -> list[str]:
    cap_w = way.get("cap_w", np.nan)
    counted = "cap" if limits.count_cap and pd.notna(cap_w) else "mean draw"
    said = [
        f"The budget counts each GPU's {counted} and {limits.host_power_w:g} W of host (host_power_w), at a PUE of "
        f"{limits.pue:g}. A GPU draws as much while it waits for others as while it computes."
    ]
    peak_w = way.gpus * (cap_w + limits.host_power_w) * limits.pue
    if pd.isna(cap_w):
        said.append("A locked clock has no cap to count, and its peaks were not measured. Leave room for them.")
    elif peak_w > limits.budget * (1 + 1e-9):
        said.append(f"At their caps the GPUs and hosts could draw {peak_w:,.0f} W, which --count-mean allows.")
    if (jobs := int(limits.budget / way.power_w)) > 1:
        said.append(f"The choice uses {way.power_w / limits.budget:.2%} of the budget, which holds {jobs:,} such jobs.")
    return said


def _scaling(profile: Profile, limits: Limits) -> str:
    if scaling := profile.scaling:
        beyond = "more are extrapolated" if limits.extrapolate else "more need --extrapolate"
        return (
            f"GPUs are packed {scaling.node_gpus} to a node, and take as long to synchronise as in "
            f"{profile.scaling_source}. That covers {scaling.gpus} GPUs; {beyond}."
        )
    if profile.counts_measured:
        return "Only the numbers of GPUs that were measured are tried."
    return "Nothing measures this job on more GPUs, so they are taken to scale perfectly: a bound. See --scaling."


def _target(profile: Profile) -> str:
    if not profile.target:
        return (
            f"No epochs to a target are known, so time and energy are for one {profile.counted}, and the further "
            "epochs that a large global batch may need are not counted. See --target and --global-batch."
        )
    batches = [b for known in profile.target.epochs.values() for b, epochs in known.items() if not np.isnan(epochs)]
    span = f"{min(batches):,} to {max(batches):,}"
    return (
        f"Time and energy are to {profile.target.words}. Its epochs are interpolated between the global batches at "
        f"which every run got there, {span}, and no others are tried (see --target none)."
    )


def _step(profile: Profile) -> list[str]:
    if profile.accumulation_measured:
        said = ["Accumulation is as measured."]
    else:
        said = [
            "Accumulation was not measured. Each pass is taken to cost a plain step, and only the last to synchronise."
        ]
    precisions = sorted({one.precision for one in profile.variants})
    if len(precisions) > 1:
        same = " Each is taken to need the same epochs." * bool(profile.target and "" in profile.target.epochs)
        return [*said, f"Precision is chosen among those measured: {', '.join(precisions)}.{same}"]
    known = f"The measurements used are in {precisions[0]}" if precisions[0] else "The measurements state no precision"
    return [*said, f"{known}, so the effect of another on speed and power is not known."]
