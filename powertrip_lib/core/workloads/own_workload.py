"""A user's own model and data."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import digest
from powertrip_lib.core.workloads.samples import Samples
from powertrip_lib.core.workloads.workload_catalogue import Spec


class Workload:
    """A classifier and its data, to use as a scenario's `workload`.

    Args:
        model: makes a new `nn.Module` that maps a batch of inputs to logits. A class or a lambda will do.
        train, held_out: torch data sets, or any sequences, of (input, class number) or of dicts. An input may be a
            tuple of arrays. They are read into memory; if `train` changes its rows at random, every batch is read anew.
        inputs, label: the columns to use of rows that are dicts, where that is not plain from the rows.
        target_accuracy, learning_rate, batch_size: defaults for the scenario keys of these names.

    >>> from torch import nn
    >>> points = [([float(n % 2), 1.0], n % 2) for n in range(20)]
    >>> Workload(lambda: nn.Linear(2, 2), points[:16], points[16:], target_accuracy=0.9).spec.classes
    2
    """

    def __init__(
        self,
        model: Callable[[], Any],
        train: Any,
        held_out: Any,
        *,
        target_accuracy: float,
        learning_rate: float = 0.05,
        batch_size: int = 20,
        optimiser: Literal["sgd", "adamw"] = "sgd",
        name: str = "own workload",
        inputs: str | Sequence[str] | None = None,
        label: str | None = None,
    ) -> None:
        if hasattr(type(model), "state_dict") or not callable(model):
            raise InputError("model should make a new model for each seed: give its class, or lambda: Net(...).")
        if optimiser not in ("sgd", "adamw"):
            raise InputError(f"optimiser: {optimiser!r} should be 'sgd' or 'adamw'.")
        from powertrip_lib.core.workloads.row_reading import Reader, packed  # it loads torch

        training = Reader(train, "train", inputs, label)
        scoring = Reader(held_out, "held_out", form=training.form)
        if training.shapes != scoring.shapes:
            raise InputError("The inputs of train and held_out differ in shape.")
        (train_x, train_y, is_random), (held_x, held_y, _) = training.read_all(), scoring.read_all()
        self.model, self.input_names = model, training.form.names
        x = packed([np.concatenate(both) for both in zip(train_x, held_x, strict=True)], self.input_names)
        y = np.concatenate([train_y, held_y])
        self.random_rows = training if is_random else None
        self.fingerprint = digest(x, y, len(train))
        if is_random or x.dtype.names:
            self.fingerprint = digest(self.fingerprint, is_random, str(x.dtype))
        self.samples = Samples(x, y, np.zeros(len(y), int), np.arange(len(y)) >= len(train))
        self.spec = Spec(
            title=name,
            network="own",
            classes=int(y.max()) + 1,
            splits=("dirichlet", "iid"),
            split="dirichlet",
            dirichlet_alpha=0.1,
            samples_per_site=None,
            held_out_samples=len(held_out),
            learning_rate=learning_rate,
            reference_rate=learning_rate,
            target_accuracy=target_accuracy,
            batch_size=batch_size,
            optimiser=optimiser,
        )

    def __str__(self) -> str:
        return self.spec.title
