"""The workloads by name, and the defaults that go with each."""

from dataclasses import dataclass, replace
from typing import Literal

_USUAL_RATES = {"sgd": 0.05, "adamw": 0.003}


@dataclass(frozen=True)
class Spec:
    """A data set and the way to train on it."""

    title: str
    network: Literal["cnn", "lstm", "kwt", "llm", "gpt", "own"]
    classes: int
    splits: tuple[str, ...]  # beside "shared", which suits any data
    split: str
    dirichlet_alpha: float
    samples_per_site: int | None
    held_out_samples: int
    learning_rate: float
    reference_rate: float  # the paper's, for the reference model
    target_accuracy: float  # 1 where the target is a loss
    target_loss: float | None = None
    batch_size: int = 20
    max_rounds: int = 120
    local_steps: int | None = None  # in place of the algorithm's own
    optimiser: Literal["sgd", "adamw"] = "sgd"
    files: str | None = None  # a local copy's files under the data folder; these have no download
    official: str | None = None  # the workload to download in place of a local copy

    def rate(self, model: str, optimiser: str) -> float:
        """The default learning rate."""
        if optimiser != self.optimiser:
            return _USUAL_RATES[optimiser]
        return self.reference_rate if model == "reference" else self.learning_rate


_DIGITS = Spec(
    title="MNIST digits",
    network="cnn",
    classes=10,
    splits=("dirichlet", "iid"),
    split="dirichlet",
    dirichlet_alpha=0.1,
    samples_per_site=None,
    held_out_samples=1000,
    learning_rate=0.05,
    reference_rate=0.01,
    target_accuracy=0.8,
)
_EMNIST = replace(
    _DIGITS,
    title="EMNIST ByClass",
    classes=62,
    dirichlet_alpha=0.05,
    samples_per_site=300,
    held_out_samples=2000,
    learning_rate=0.1,
    target_accuracy=0.45,
)
_PLAYS = Spec(
    title="Shakespeare (Gutenberg)",
    network="lstm",
    classes=80,
    splits=("role", "dirichlet", "iid"),
    split="role",
    dirichlet_alpha=0.1,
    samples_per_site=300,
    held_out_samples=2000,
    learning_rate=2.0,
    reference_rate=0.8,
    target_accuracy=0.35,
)
_WORDS = Spec(
    title="Speech Commands",
    network="kwt",
    classes=35,
    splits=("speaker", "dirichlet", "iid"),
    split="speaker",
    dirichlet_alpha=0.1,
    samples_per_site=300,
    held_out_samples=800,
    learning_rate=0.003,
    reference_rate=0.001,
    target_accuracy=0.4,
    batch_size=16,
    optimiser="adamw",
)

WORKLOADS = {
    "digits": _DIGITS,
    "femnist": replace(
        _EMNIST,
        title="FEMNIST",
        splits=("dirichlet", "iid", "writer"),
        files="femnist/femnist_*.npz",
        official="emnist",
    ),
    "emnist": _EMNIST,
    "shakespeare": replace(
        _PLAYS,
        title="Shakespeare (Moby)",
        files="shakespeare/speeches.jsonl.gz",
        official="shakespeare_gutenberg",
    ),
    "shakespeare_gutenberg": _PLAYS,
    "speech": replace(
        _WORDS,
        title="Speech Commands (10 words)",
        classes=10,
        files="speech_commands/clips_flac.zip",
        official="speech_commands",
    ),
    "speech_commands": _WORDS,
    "llm": Spec(
        title="Language model",
        network="llm",
        classes=0,  # its vocabulary's
        splits=("passage", "source", "iid", "dirichlet"),
        split="passage",
        dirichlet_alpha=0.1,
        samples_per_site=300,
        held_out_samples=32,
        learning_rate=0.002,
        reference_rate=0.002,
        target_accuracy=0.35,
        batch_size=2,
        max_rounds=10,
        optimiser="adamw",
    ),
    "gpt": Spec(
        title="GPT from scratch",
        network="gpt",
        classes=0,  # its text's different bytes
        splits=("passage", "source", "iid", "dirichlet"),
        split="shared",
        dirichlet_alpha=0.1,
        samples_per_site=None,
        held_out_samples=128,
        learning_rate=0.008,
        reference_rate=0.001,
        target_accuracy=1.0,
        target_loss=2.25,
        batch_size=4,
        max_rounds=600,
        local_steps=20,
        optimiser="adamw",
    ),
}
