"""`powertrip tune`."""

import textwrap
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pandas as pd
from typer import Argument, Context

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import duration, energy_unit, figure
from powertrip_lib.cli.shared_options import AsJson, Number, Text, Whole
from powertrip_lib.cli.shared_options import in_panel as _in
from powertrip_lib.cli.terminal_output import print_table
from powertrip_lib.cluster.gpus.gpu_catalogue import load_profile, profile_names
from powertrip_lib.cluster.gpus.gpu_curve import UNIT
from powertrip_lib.cluster.tuning import tuner
from powertrip_lib.core.world.fleet import HOST_SHARE
from powertrip_lib.planner.plan_report import WIDTH

BUDGET, SEARCH, KNOWN, OUT = "The budget", "What to try", "What is known of the job", "Output"
FRONTIER_ROWS = 8
_GOALS = {
    "time": "least time",
    "energy": "least energy",
    "throughput": "most throughput",
    "efficiency": "most throughput per watt",
    "uncapped": "least time, uncapped",
}


def tune(
    context: Context,
    profile: Annotated[
        Text, Argument(help="A name from --list, or a table of measurements; see docs/tuning.md.")
    ] = None,
    budget: Annotated[Text, _in(BUDGET, "Such as 10kW.", "POWER")] = None,
    host_power_w: Annotated[
        Text, _in(BUDGET, f"A host's draw for each GPU. Default: {HOST_SHARE:.0%} of the GPU's.", "W")
    ] = None,
    pue: Annotated[Number, _in(BUDGET, "Multiplies all power, for cooling. Default: 1.", "N")] = None,
    count_cap: Annotated[
        bool, _in(BUDGET, "Count a GPU's cap (the default), or only its mean draw.", None, "--count-cap/--count-mean")
    ] = True,
    goal: Annotated[
        Text, _in(SEARCH, "time (the default), energy, throughput or efficiency (per watt).", "GOAL")
    ] = None,
    max_gpus: Annotated[Whole, _in(SEARCH, "How many you own.", "N")] = None,
    batch: Annotated[Whole, _in(SEARCH, "Only this batch a GPU, measured or between two.", "N")] = None,
    global_batch: Annotated[Whole, _in(SEARCH, "Only this many samples a step, on all GPUs together.", "N")] = None,
    max_accumulation: Annotated[Whole, _in(SEARCH, "The most passes to a step. Default: 8.", "N")] = None,
    precision: Annotated[Text, _in(SEARCH, "Only this one, such as bf16. It must have been measured.", "NAME")] = None,
    extrapolate: Annotated[
        bool, _in(SEARCH, "Allow more GPUs than the scaling covers.", None, "--extrapolate")
    ] = False,
    job: Annotated[Text, _in(KNOWN, "Words that pick one job of a table, such as imagenet,adam.", "WORDS")] = None,
    scaling: Annotated[Text, _in(KNOWN, "A table of step times by placement, a name, or ideal.", "FILE")] = None,
    target: Annotated[Text, _in(KNOWN, "A table of epochs to the target by batch size, or none.", "FILE")] = None,
    metric: Annotated[Number, _in(KNOWN, "Which target, if that table has several.", "N")] = None,
    epoch_samples: Annotated[Number, _in(KNOWN, "The samples in an epoch.", "N")] = None,
    as_json: AsJson = False,
    listing: Annotated[bool, _in(OUT, "List the profiles that come with PowerTrip.", None, "--list")] = False,
) -> None:
    """Choose the cap or frequency, GPUs, batch and precision for a power budget. Changes no device."""
    if listing:
        print_table(pd.DataFrame(map(_about, profile_names())))
        return
    if not (profile and budget):
        raise InputError("Give a profile and a budget, like `powertrip tune resnet50-a40 --budget 5kW`. See --list.")
    tuning = tuner.tune(**{key: value for key, value in context.params.items() if key not in ("as_json", "listing")})
    if as_json:
        print(tuning.to_json())
    else:
        _report(tuning)


def _about(name: str) -> dict[str, str]:
    profile = load_profile(name)
    curve = profile.fastest.curve
    settings, target = f"{curve.least:g} to {curve.most:g} {UNIT[curve.knob]}", profile.target
    return {"profile": name, "settings": settings, "from": profile.source, "target": target.words if target else ""}


def _report(tuning: tuner.Tuning) -> None:
    way, choices, profile = tuning.best, tuning.choices, tuning.profile
    setting = f"locked at {way.frequency_mhz:g} MHz" if pd.isna(way.get("cap_w")) else f"capped at {way.cap_w:g} W"
    gpus = f"{way.gpus:,} GPU{'s' * (int(way.gpus) > 1)}"
    print(f"For the {_GOALS[tuning.goal]} within {_watts(tuning.limits.budget)}: {gpus} {setting}.")
    if "uncapped" in choices.index:
        plain = choices.loc["uncapped"]
        shares = (
            f"{way.time_s / plain.time_s:.2f} times the time and {way.energy_j / plain.energy_j:.2f} times the energy"
        )
        print(f"That takes {shares} of the fastest uncapped choice.")
    goals = choices if profile.target else choices.drop(["throughput", "energy"])  # which repeat the others
    print()
    print_table(pd.concat([goals.index.map(_GOALS).to_series(goals.index), _readable(goals, profile.counted)], axis=1))
    if (count := len(tuning.frontier)) > 1:
        shown = np.unique(np.linspace(0, count - 1, FRONTIER_ROWS).round().astype(int))
        print("\nFrom the least time to the least energy" + f" ({len(shown)} of {count})" * (len(shown) < count))
        print_table(_readable(tuning.frontier.iloc[shown], profile.counted))
    print("\nTo apply it, run on each node (PowerTrip changes no device):", *tuning.commands, sep="\n  ")
    print("\nAssumptions")
    for text in tuning.assumptions:
        print(textwrap.fill(text, WIDTH, initial_indent="  - ", subsequent_indent="    "))


def _readable(ways: pd.DataFrame, unit: str) -> pd.DataFrame:
    whole = "{:,.10g}".format
    size, energy = energy_unit(ways.energy_j.max())
    columns: dict[str, tuple[str, Callable[[Any], str]]] = {
        "cap_w": ("cap", "{:g} W".format),
        "frequency_mhz": ("clock", "{:g} MHz".format),
        "gpus": ("GPUs", whole),
        "batch": ("batch", "{:,.6g}".format),
        "accumulation": ("accum.", whole),
        "precision": ("precision", str),
        "power_w": ("power", _watts),
        "throughput": (f"{unit}s/s", figure),
        "throughput_per_w": (f"{unit}s/J", figure),
        "time_s": ("time", duration),
        "energy_j": ("energy", lambda joules: f"{figure(joules / size)} {energy}"),
        "unmeasured": ("relies on", str),
    }
    known = ways.dropna(axis=1, how="all")
    cells = {head: known[name].map(text, na_action="ignore") for name, (head, text) in columns.items() if name in known}
    return pd.DataFrame(cells).fillna("")


def _watts(watts: float) -> str:
    size, unit = next((pair for pair in ((1e6, "MW"), (1e3, "kW")) if watts >= pair[0]), (1, "W"))
    return f"{watts / size:,.4g} {unit}"
