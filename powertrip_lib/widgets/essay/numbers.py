"""What the page's scripts take from the library: fleets, fits and constants."""

import base64
import math
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from powertrip_lib.base.parameter_files import FORMAT_VERSION
from powertrip_lib.base.units import DURATION, RATE, SIZE
from powertrip_lib.core.policies import efficiency
from powertrip_lib.core.policies.centralized import Centralized
from powertrip_lib.core.policies.fixed_count import Static
from powertrip_lib.core.policies.policy import View
from powertrip_lib.core.policies.powertrip import PowerTrip
from powertrip_lib.core.policies.rankings import OUTLIER, weights
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.protocols.synchronous import SYNCHRONOUS
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import opening_view
from powertrip_lib.core.world.update_size import compressed_bytes, update_bytes
from powertrip_lib.experiments.parameters import portable
from powertrip_lib.experiments.statistics import best_k, outcomes, paired
from powertrip_lib.experiments.world_building import build_world, first_view
from powertrip_lib.plots import palette
from powertrip_lib.widgets.essay.answers import lacking_data
from powertrip_lib.widgets.essay.examples import POWERS, Example
from powertrip_lib.widgets.fleets import fleets, round_work_s
from powertrip_lib.widgets.recorded_runs import PROTOCOLS, Recording

SEEDS, FEW_SITES = 20, 1_000  # a larger world is shown under one seed
_AS_THEY_ARE = ["work", "round_time", "score", "balance_size", "sync", "max_rounds"]
_AS_THEY_ARE += ["signal_speed_m_per_s", "target_accuracy", "target_loss"]


def _sent(compression: str) -> float:
    return round(float(compressed_bytes(int(1.5e9 / 4), compression, top_k_share=0.05)), -6)


PRESETS = {
    "SmolLM2's LoRA adapter (10 MB)": 10e6,
    "A LoRA adapter (30 MB)": 30e6,
    "The paper's, top 5% (150 MB)": _sent("top_k"),
    "The paper's, in 8 bits (381 MB)": _sent("int8"),
    "The paper's, in 16 bits (750 MB)": _sent("fp16"),
    "The paper (1.5 GB)": 1.5e9,
    "A 7B model (14 GB)": 14e9,
    "A 70B model (140 GB)": 140e9,
}


def numbers(offered: dict[str, Example], k: int, seed: int) -> dict[str, Any]:
    """The scripts' `NUMBERS`. They start at the first example."""
    arrays: dict[bytes, int] = {}
    first, every = next(iter(offered)), offered.values()
    has_choice = offered[first].varied and len(offered[first].world.sites) <= FEW_SITES
    seeds = sorted({*range(SEEDS * has_choice), seed})
    labels = dict.fromkeys([*PROTOCOLS, *(label for one in every for label in one.protocols)])
    return {
        "start": {"example": first, "k": k, "seed": seed},
        "examples": {name: _example(one, seeds, arrays) for name, one in offered.items()},
        "arrays": [base64.b64encode(array).decode() for array in arrays],
        "recordings": {own.name: _recording(own) for one in every for own in one.recordings.values()},
        "protocols": {label: _protocol(label) for label in labels},
        "stops": {"size": stops(10e6, 140e9), "bandwidth": stops(1e8, 4e11), "compute": stops(0.1, 500), "seed": seeds},
        "presets": PRESETS,
        "measures": {"size": _measure(SIZE), "bandwidth": _measure(RATE), "compute": _measure(DURATION)},
        "powertrip": PowerTrip().model_dump() | _constants(efficiency) | {"OUTLIER": OUTLIER},
        "colours": _constants(palette),
        "formatVersion": FORMAT_VERSION,
    }


def stops(low: float, high: float) -> list[float]:
    """Round values along a logarithmic scale.

    >>> stops(5, 22)
    [5.0, 7.0, 10.0, 15.0, 20.0, 22]
    """
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    round_values = (float(f"{step}e{power}") for power in powers for step in (1, 1.5, 2, 3, 5, 7))
    return sorted({*(value for value in round_values if low <= value <= high), high})


def _example(example: Example, seeds: list[int], arrays: dict[bytes, int]) -> dict[str, Any]:
    scenario, world = example.scenario, example.world

    def packed(view: View) -> list[int]:  # examples share most of their arrays, so each is in the page once
        links_bps = view.sites.ring_bps if scenario.sync == "ring" else view.sites.bandwidth_bps
        merge_s = view.traffic.merge_s(view.fleet.load(view.power).active)
        own = view.power, view.sites.distance_m, links_bps, merge_s / (view.traffic.update_bytes or 1)
        return [arrays.setdefault(np.asarray(array, "<f4").tobytes(), len(arrays)) for array in own]

    def power(name: str, own: Scenario) -> dict[str, Any]:
        many = fleets(build_world(own, 0)) if example.estimated else []
        drawn = {} if own.power == "table" else dict(enumerate(many))
        return {
            "title": POWERS.get(name, f"As given ({name})"),
            "keys": {key: _without_folder(value) for key, value in portable(own).items()},
            "shown": {seed: packed(drawn.get(seed) or first_view(own, seed)) for seed in seeds},
            "many": [*map(packed, many)],
        }

    work_s, by_hand = round_work_s(scenario), (scenario.alpha, scenario.beta) != (None, None)
    start = {"size": update_bytes(scenario), "compute": work_s, "power": str(scenario.power)}
    start |= {"bandwidth": None if scenario.sites_file or scenario.colocated else scenario.bandwidth}
    start |= dict(zip(("alpha", "beta"), weights(scenario) if by_hand else (None, None), strict=True))
    names, traffic = {label: one.name for label, one in example.recordings.items()}, world.traffic
    central = opening_view(Centralized().arrange(world), 0)
    return {
        "title": example.title,
        "start": start | {"protocol": example.protocol},
        "names": world.sites.names,
        "powers": {name: power(name, own) for name, own in example.powers.items()},
        "protocols": {
            label: {"keys": keys, "recording": names.get(label)} for label, keys in example.protocols.items()
        },
        "recorded": example.has_recorded_sites,
        "powerIsSpeed": example.power_is_speed,
        "lacks": lacking_data(scenario) if example.varied else "",
        "broadcast": traffic.broadcast,
        "link_efficiency": traffic.link_efficiency,
        "aggregator_bandwidth": traffic.aggregator_bps if math.isfinite(traffic.aggregator_bps) else None,
        "computeTimeOfWork": scenario.compute_time / work_s,
        "centralRoundOfWork": float(SYNCHRONOUS.expected_s(*central.times_s(np.flatnonzero(central.ready)))) / work_s,
    } | {key: getattr(scenario, key) for key in _AS_THEY_ARE}


@cache
def _recording(recording: Recording) -> dict[str, Any]:
    static, growing = outcomes(recording.static), recording.runs[recording.runs.policy == PowerTrip().label]
    fitted = {
        "data": recording.scenario.spec.title,
        "models": [asdict(model) | {"level": level} for level, model in recording.models.items()],
        "runs": static[["k", "rounds", "reached"]].to_dict("records"),
        "seeds": static.seed.nunique(),
    }
    if growing.empty:
        return fitted
    rival, walks = Static(k=best_k(static)), [run for _, run in growing.groupby("seed")]
    both = recording.runs[recording.runs.policy.isin([rival.label, PowerTrip().label])]
    race = paired(both[both.seed.isin(growing.seed)], rival.label).iloc[0]
    return fitted | {
        "walks": [run[["k", "accuracy", "elapsed_s"]].to_dict("list") for run in walks],
        "race": race[["seeds", "saving", "saving_low", "saving_high", "bound"]].to_dict() | {"k": rival.k},
    }


def _protocol(label: str) -> dict[str, Any]:
    protocol = as_protocol(label)
    return dict(protocol) | {"title": PROTOCOLS.get(label, label), "name": protocol.name}


def _measure(measure: Any) -> dict[str, Any]:
    units = {unit: None if math.isnan(factor) else factor for unit, factor in measure.units.items()}
    return asdict(measure) | {"units": units}


def _constants(module: object) -> dict[str, Any]:
    return {name: one for name, one in vars(module).items() if name.isupper() and isinstance(one, str | int | float)}


def _without_folder(value: Any) -> Any:
    """A page may be passed on, so it names the user's files without saying where they are."""
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
