"""The workloads by name, and the defaults that go with each."""

from dataclasses import dataclass, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Spec:
    """A data set and the way to train on it."""

    title: str
    network: Literal["cnn", "lstm", "kwt", "own"]
    classes: int
    splits: tuple[str, ...]
    split: str
    dirichlet_alpha: float
    samples_per_site: int | None
    held_out_samples: int
    learning_rate: float
    reference_rate: float  # the paper's, for the reference model
    target_accuracy: float
    batch_size: int = 20
    max_rounds: int = 120
    optimiser: Literal["sgd", "adamw"] = "sgd"
    files: str | None = None  # a local copy's files under the data folder; these have no download
    official: str | None = None  # the workload to download in place of a local copy

    def default(self, key: str, model: str) -> Any:
        """The default of a scenario key."""
        return self.reference_rate if (key, model) == ("learning_rate", "reference") else getattr(self, key)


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
}
