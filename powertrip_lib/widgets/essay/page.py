"""The page: its text, style and scripts, with the library's numbers, in one HTML file."""

import base64
import math
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import digest
from powertrip_lib.base.parameter_files import FORMAT_VERSION
from powertrip_lib.base.units import DURATION, RATE, SIZE
from powertrip_lib.core.policies import efficiency
from powertrip_lib.core.policies.fixed_count import Static
from powertrip_lib.core.policies.policy import View
from powertrip_lib.core.policies.powertrip import PowerTrip
from powertrip_lib.core.policies.rankings import OUTLIER, weights
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.experiments.parameters import portable
from powertrip_lib.experiments.statistics import best_k, outcomes, paired
from powertrip_lib.experiments.world_building import build_world, first_view
from powertrip_lib.plots import palette
from powertrip_lib.widgets import explorer_estimate, explorer_views
from powertrip_lib.widgets.essay.examples import POWERS, Example
from powertrip_lib.widgets.explorer import PRESETS
from powertrip_lib.widgets.explorer_estimate import Estimate
from powertrip_lib.widgets.fleets import fleets, round_work_s
from powertrip_lib.widgets.recorded_runs import PROTOCOLS, RECORDINGS, Recording, protocol_of, recordings_for
from powertrip_lib.widgets.sliders import stops

SCRIPTS = ("model", "chart", "pictures", "steps", "panel", "settings", "controls", "training", "main")
SEEDS, MOST_SITES = 20, 10_000
TIMELINE_SITES, TIMELINE_ROUNDS = 20, 12
_AS_THEY_ARE = ["work", "round_time", "score", "balance_size", "sync", "max_rounds"]
_AS_THEY_ARE += ["signal_speed_m_per_s", "target_accuracy"]


def page(offered: dict[str, Example], k: int, seed: int, served: bool) -> str:
    """The page, which opens at the first example. One that is `served` can also train."""
    arrays: dict[bytes, int] = {}
    seeds = sorted({*range(SEEDS), seed})
    numbers = {
        "served": served,
        "start": {"example": next(iter(offered)), "k": k, "seed": seed},
        "examples": {name: _example(one, seeds, arrays) for name, one in offered.items()},
        "arrays": [base64.b64encode(array).decode() for array in arrays],
        "recordings": {name: _recording(one) for name, one in RECORDINGS.items()},
        "protocols": {label: _protocol(label) for label in PROTOCOLS},
        "stops": {"size": stops(10e6, 140e9), "bandwidth": stops(1e8, 4e11), "compute": stops(0.1, 500), "seed": seeds},
        "presets": PRESETS,
        "measures": {"size": _measure(SIZE), "bandwidth": _measure(RATE), "compute": _measure(DURATION)},
        "powertrip": PowerTrip().model_dump() | _constants(efficiency),
        "rules": _constants(explorer_estimate) | _constants(explorer_views) | {"OUTLIER": OUTLIER},
        "colours": _constants(palette),
        "formatVersion": FORMAT_VERSION,
    }
    numbers["pageId"] = digest(numbers)  # a tab keeps its results only while it is served the same examples
    templates = Environment(autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    template = templates.from_string(_source("page.html"))
    script = "\n".join(_source(f"{name}.js") for name in SCRIPTS)
    return template.render(served=served, numbers=numbers, style=_source("style.css"), script=script)


def _example(example: Example, seeds: list[int], arrays: dict[bytes, int]) -> dict[str, Any]:
    scenario, now = example.scenario, Estimate(example.scenario, 1)
    if len(now.world.sites) > MOST_SITES:
        raise InputError(f"The page takes at most {MOST_SITES:,} sites. In a notebook, widgets.explore takes more.")

    def packed(view: View) -> list[int]:  # examples share most of their arrays, so each is in the page once
        links_bps = view.sites.ring_bps if scenario.sync == "ring" else view.sites.bandwidth_bps
        merge_s = view.traffic.merge_s(view.fleet.load(view.power).active)
        own = view.power, view.sites.distance_m, links_bps, merge_s / (view.traffic.update_bytes or 1)
        return [arrays.setdefault(np.asarray(array, "<f4").tobytes(), len(arrays)) for array in own]

    def power(name: str, own: Scenario) -> dict[str, Any]:
        many = fleets(build_world(own, 0))
        drawn = {} if own.power == "table" else dict(enumerate(many))
        shown = {seed: packed(drawn.get(seed) or first_view(own, seed)) for seed in seeds}
        keys = {key: _without_folder(value) for key, value in portable(own).items()}
        return {
            "title": POWERS.get(name, f"As given ({name})"),
            "keys": keys,
            "shown": shown,
            "many": [*map(packed, many)],
        }

    work_s, by_hand = round_work_s(scenario), (scenario.alpha, scenario.beta) != (None, None)
    start = {"size": update_bytes(scenario), "compute": work_s, "power": str(scenario.power)}
    start |= {"bandwidth": None if scenario.sites_file or scenario.colocated else scenario.bandwidth}
    start |= dict(zip(("alpha", "beta"), weights(scenario) if by_hand else (None, None), strict=True))
    recorded, traffic = recordings_for(scenario), now.world.traffic
    return {
        "title": example.title,
        "start": start | {"protocol": protocol_of(scenario)},
        "names": now.world.sites.names,
        "powers": {name: power(name, own) for name, own in example.powers.items()},
        "protocols": {
            label: {"keys": keys, "recording": recorded[label].name} for label, keys in example.protocols.items()
        },
        "broadcast": traffic.broadcast,
        "link_efficiency": traffic.link_efficiency,
        "aggregator_bandwidth": traffic.aggregator_bps if math.isfinite(traffic.aggregator_bps) else None,
        "computeTimeOfWork": scenario.compute_time / work_s,
        "centralRoundOfWork": now.central_round_s / work_s,
    } | {key: getattr(scenario, key) for key in _AS_THEY_ARE}


@cache
def _recording(recording: Recording) -> dict[str, Any]:
    static, growing = outcomes(recording.static), recording.runs[recording.runs.policy == PowerTrip().label]
    numbers = {
        "data": recording.scenario.spec.title,
        "models": [asdict(model) | {"level": level} for level, model in recording.models.items()],
        "runs": static[["k", "rounds", "reached"]].to_dict("records"),
        "seeds": static.seed.nunique(),
    }
    if growing.empty:
        return numbers
    rival, walks = Static(k=best_k(static)), [run for _, run in growing.groupby("seed")]
    both = recording.runs[recording.runs.policy.isin([rival.label, PowerTrip().label])]
    race = paired(both[both.seed.isin(growing.seed)], rival.label).iloc[0]
    return numbers | {
        "walks": [run[["k", "accuracy", "elapsed_s"]].to_dict("list") for run in walks],
        "race": race[["seeds", "saving", "saving_low", "saving_high", "bound"]].to_dict() | {"k": rival.k},
    }


@cache
def _protocol(label: str) -> dict[str, Any]:
    """Its options, and the first rounds of the default scenario. A fixed set's times do not depend on the training."""
    world = build_world(Scenario(protocol=label, max_rounds=TIMELINE_ROUNDS), 0)
    labels, policy = np.ones((len(world.sites), 1), int), Static(k=TIMELINE_SITES)
    run = simulate(world, Learner(labels, lambda work: Outcome(0.0, 1.0, np.zeros(len(work.sites)))), policy, 0)
    protocol, timeline = as_protocol(label), run.timeline().round(2).to_dict("records")
    return {"title": PROTOCOLS[label], "name": protocol.name, "timeline": timeline} | protocol.model_dump()


def _measure(measure: Any) -> dict[str, Any]:
    units = {unit: None if math.isnan(factor) else factor for unit, factor in measure.units.items()}
    return asdict(measure) | {"units": units}


def _constants(module: object) -> dict[str, Any]:
    return {name: one for name, one in vars(module).items() if name.isupper() and isinstance(one, str | int | float)}


def _without_folder(value: Any) -> Any:
    """A page may be passed on, so it names the user's files without saying where they are."""
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def _source(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")
