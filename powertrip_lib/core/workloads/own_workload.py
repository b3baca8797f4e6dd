"""A user's own model and data."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import digest
from powertrip_lib.core.workloads.samples import IGNORED, Samples
from powertrip_lib.core.workloads.workload_catalogue import Spec


class Workload:
    """A model and its data, to use as a scenario's `workload`.

    Args:
        model: makes a new `nn.Module` that maps a batch of inputs to outputs. A class or a lambda will do.
        train, held_out: torch data sets, or any sequences, of (input, label) or of dicts. An input may be a tuple of
            arrays. They are read into memory; if `train` changes its rows at random, every batch is read anew.
        loss: `loss(outputs, labels)` gives each sample's loss. Without it a label is a class number, or one for each
            token, and the outputs are logits, with the classes as their last axis.
        inputs, label: the columns to use of rows that are dicts, where that is not plain from the rows.
        target_accuracy, target_loss: the default target. Give one of the two.
        learning_rate, batch_size, optimiser: defaults for the scenario keys of these names.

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
        target_accuracy: float | None = None,
        target_loss: float | None = None,
        loss: Callable[[Any, Any], Any] | None = None,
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
        if (target_accuracy is None) == (target_loss is None):
            raise InputError("Give a Workload one target: target_accuracy or target_loss.")
        if loss is not None and not callable(loss):
            raise InputError(f"loss: {loss!r} should be a function of the outputs and the labels.")
        from powertrip_lib.core.workloads.row_reading import Reader, packed  # it loads torch

        training = Reader(train, "train", inputs, label, takes_any_label=bool(loss))
        scoring = Reader(held_out, "held_out", form=training.form, takes_any_label=bool(loss))
        if (training.shapes, training.label_shape) != (scoring.shapes, scoring.label_shape):
            raise InputError("The inputs or the labels of train and held_out differ in shape.")
        (train_x, train_y, is_random), (held_x, held_y, _) = training.read_all(), scoring.read_all()
        self.model, self.loss, self.input_names = model, loss, training.form.names
        x = packed([np.concatenate(both) for both in zip(train_x, held_x, strict=True)], self.input_names)
        y = np.concatenate([train_y, held_y])
        self.random_rows = training if is_random else None
        self.fingerprint = digest(x, y, len(train))
        if is_random or x.dtype.names:
            self.fingerprint = digest(self.fingerprint, is_random, str(x.dtype))
        self.samples = Samples(x, y, np.zeros(len(y), int), np.arange(len(y)) >= len(train))
        are_classes = y.dtype.kind == "i" and ((y >= 0) | (y == IGNORED)).all()
        if target_accuracy is not None and not are_classes:
            raise InputError("target_accuracy: these labels are not class numbers, so give target_loss.")
        is_split_by_label = y.ndim == 1 and (loss is None or target_accuracy is not None)
        self.spec = Spec(
            title=name,
            network="own",
            classes=int(y.max()) + 1 if are_classes else 0,
            splits=("dirichlet", "iid") if is_split_by_label else ("iid",),
            split="dirichlet" if is_split_by_label else "iid",
            dirichlet_alpha=0.1,
            samples_per_site=None,
            held_out_samples=len(held_out),
            learning_rate=learning_rate,
            reference_rate=learning_rate,
            target_accuracy=1.0 if target_accuracy is None else target_accuracy,
            target_loss=target_loss,
            batch_size=batch_size,
            optimiser=optimiser,
        )

    def __str__(self) -> str:
        return self.spec.title
