"""The real runs that the explorer's estimates are fitted to, and the scenarios that they can speak for."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.experiments.rounds_model import RoundsModel
from powertrip_lib.experiments.statistics import outcomes

RECORDED = PROJECT / "traces" / "explorer_runs.csv.gz"
LEVELS = (0.25, 0.5, 0.75, 0.875, 0.9375, 1)  # of the target accuracy
LEARNING = {"workload", "model", "split", "dirichlet_alpha", "samples_per_site", "learning_rate", "target_accuracy"}
LEARNING |= {"local_steps", "local_epochs", "batch_size", "global_batch", "local_loss", "aggregation", "hold_rounds"}
LEARNING |= {"algorithm", "optimiser", "outer_rate", "outer_momentum", "compression", "target_loss"}
LEARNING |= {"keep_optimiser_state", "work", "text", "builtin_text", "context_tokens", "clip_norm", "weight_decay"}
LEARNING |= {"warmup_steps", "decay_steps"}
DEADLINE, BUFFERED = "deadline:share=0.8", "buffered:size=10"
PROTOCOLS = {
    "synchronous": "Wait for all",
    DEADLINE: "Deadline",
    "overlap": "Overlap",
    BUFFERED: "Buffered",
}


@dataclass(frozen=True, eq=False)
class Recording:
    """Real runs of one scenario: of the static policy at several k and, if it is synchronous, of PowerTrip.

    Under a `target_loss`, their `accuracy` is the share of the way to it.
    """

    name: str
    title: str
    scenario: Scenario

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row a round."""
        return _table()[_table().recording == self.name].drop(columns="recording")

    @cached_property
    def static(self) -> pd.DataFrame:
        """The rounds of the static runs, where `k` counts the sites that were put to work."""
        runs = self.runs[self.runs.policy.str.startswith("static")]
        return runs.assign(k=runs.policy.str.removeprefix("static:k=").astype(int))

    @cached_property
    def models(self) -> dict[float, RoundsModel]:
        """A model of the rounds for each of some rising accuracies, up to the target."""
        levels = (share * self.scenario.target_accuracy for share in LEVELS)
        stale = self.scenario.protocol == BUFFERED
        return {level: RoundsModel.fit(outcomes(self.static.assign(target=round(level, 9))), stale) for level in levels}

    @property
    def model(self) -> RoundsModel:
        """The model of the rounds to the target."""
        return self.models[self.scenario.target_accuracy]


_CALIBRATED: dict[str, Any] = {"workload": "femnist", "dirichlet_alpha": 0.006, "local_steps": 1, "max_rounds": 400}
_CALIBRATED |= {"round_time": "mean_power", "compute_time": "117 s", "bandwidth": "2.57 Gbit/s", "distance_skew": 2}
RECORDINGS = {
    one.name: one
    for one in (
        Recording("digits", "Handwritten digits", Scenario()),
        Recording("femnist", "Handwritten letters and digits", Scenario(workload="femnist")),
        Recording("shakespeare", "Shakespeare's plays", Scenario(workload="shakespeare")),
        Recording("speech", "Spoken words", Scenario(workload="speech")),
        Recording("gpt", "A language model on one corpus", Scenario(workload="gpt", algorithm="diloco")),
        Recording("calibrated", "The calibrated world", Scenario(**_CALIBRATED)),
        Recording("pooled", "Digits, with pooled work", Scenario(work="pooled")),
        Recording("overlap", "Handwritten digits", Scenario(protocol="overlap")),
        Recording("buffered", "Handwritten digits", Scenario(protocol=BUFFERED, max_rounds=300)),
    )
}


def protocol_of(scenario: Scenario) -> str:
    """The scenario's protocol, as `PROTOCOLS` spells it."""
    for label in PROTOCOLS:
        if as_protocol(label) == as_protocol(scenario.protocol):
            return label
    raise InputError(f"protocol: the explorer can estimate {', '.join(PROTOCOLS)}.")


def recordings_for(scenario: Scenario) -> dict[str, Recording]:
    """By protocol, the runs that learn as this scenario does. Under a deadline, the merged sites learn as usual."""
    alike = {one.scenario.protocol: one for one in RECORDINGS.values() if not _unlike(one.scenario, scenario)}
    if not alike:
        each = [(one.scenario, _unlike(one.scenario, scenario)) for one in RECORDINGS.values()]
        nearest, keys = min(each, key=lambda pair: ("workload" in pair[1], len(pair[1])))
        key = min(keys, key=lambda key: (key not in scenario.changes(), key != "workload", key))
        remedy = (
            f"set {key}={getattr(nearest, key)}"
            if key in nearest.changes().keys() - {"workload"}
            else f"leave out {key}"
        )
        raise InputError(f"The explorer's estimates are fitted to recorded runs, and none is like this; {remedy}.")
    alike[DEADLINE] = alike["synchronous"]
    return {protocol: alike[protocol] for protocol in PROTOCOLS if protocol in alike}


def recording_for(scenario: Scenario) -> Recording:
    """The runs that learn as this scenario does under its own protocol."""
    if not (found := recordings_for(scenario).get(protocol_of(scenario))):
        raise InputError(f"The explorer has runs of {scenario.protocol} on the plain digits only; leave out protocol.")
    return found


def _unlike(one: Scenario, other: Scenario) -> list[str]:
    return [key for key in LEARNING if getattr(one, key) != getattr(other, key)]


@cache
def _table() -> pd.DataFrame:
    return pd.read_csv(RECORDED)
