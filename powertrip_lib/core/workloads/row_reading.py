"""Reads a user's data set into arrays: all of it once, and a batch again whenever its rows are drawn at random."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from powertrip_lib.base.errors import InputError, first_line
from powertrip_lib.base.seeds import stream
from powertrip_lib.base.user_code import blamed
from powertrip_lib.core.workloads.generators import PYTHONS_AND_NUMPYS, generators_in, positions, seeded
from powertrip_lib.core.workloads.row_forms import Columns, Pairs
from powertrip_lib.core.workloads.samples import IGNORED

LIMIT_BYTES = 4e9
READ_TWICE = 32  # rows, to see whether a seed makes them repeat
_NARROWED = {np.dtype(np.float64): np.float32, np.dtype(np.complex128): np.complex64}


class Reader:
    """One data set, called `name` in messages. Unless their `form` is given, its rows are like its first.

    Its labels are class numbers, one a row or one a token, unless it `takes_any_label`.
    """

    def __init__(
        self,
        data: Any,
        name: str,
        inputs: str | Sequence[str] | None = None,
        label: str | None = None,
        form: Pairs | Columns | None = None,
        takes_any_label: bool = False,
    ) -> None:
        if isinstance(data, Mapping) and 0 not in data:
            splits = ", ".join(map(repr, list(data)[:9]))
            raise InputError(f"{name} should hold rows, but is a dict of {splits}. Give one split.")
        if not (hasattr(data, "__len__") and hasattr(data, "__getitem__") and len(data)):
            raise InputError(
                f"{name} should hold pairs (input, class number) or dicts, one or more, in a list or data set."
            )
        self.data, self.name, self.takes_any_label = data, name, takes_any_label
        with seeded(self.generators(), stream(0, name)), self._at_row(0):
            first = self._row(0)
            if (inputs or label) and not isinstance(first, Mapping):
                raise InputError("inputs and label name columns, but the rows are not dicts; leave them out.")
            self.form = form or (Columns(first, inputs, label) if isinstance(first, Mapping) else Pairs(first))
            parts, first_label = self.form.apart(first)
            self.label_shape = self._label(first_label).shape
        self.shapes = [part.shape for part in parts]
        if len(data) * sum(part.nbytes for part in parts) > LIMIT_BYTES:
            raise InputError(f"{name} would be over the limit of {LIMIT_BYTES / 1e9:g} GB in memory. Give a Subset.")

    def generators(self) -> list[Any]:
        """All that a row may be drawn from."""
        return [torch.default_generator, *PYTHONS_AND_NUMPYS, *generators_in(self.data)]

    def read_all(self) -> tuple[list[np.ndarray], np.ndarray, bool]:
        """Each input and the labels, the same at every reading, and whether the rows are random."""
        generators, few = self.generators(), range(min(READ_TWICE, len(self.data)))
        with seeded(generators, stream(0, self.name)):
            before = positions(generators)
            inputs, labels = self.read(range(len(self.data)))
            draws = positions(generators) != before
        with seeded(generators, stream(0, self.name)):
            again, _ = self.read(few)
        pairs = zip(inputs, again, strict=True)
        repeats = all(np.array_equal(whole[: len(few)], start, equal_nan=True) for whole, start in pairs)
        if not repeats:
            warnings.warn(
                f"The rows of {self.name} change in a way that no seed controls, so its runs will not repeat. Draw"
                " from torch, numpy.random, random, or a generator that the data set keeps.",
                stacklevel=3,
            )
        return inputs, labels, draws or not repeats

    def read(self, indices: Iterable[int]) -> tuple[list[np.ndarray], np.ndarray]:
        """Each input of these rows, and their labels."""
        rows, labels = [], []
        for index in indices:
            with self._at_row(index):
                parts, label = self.form.apart(self._row(index))
                rows.append(self._checked(parts))
                labels.append(self._label(label))
                if labels[-1].shape != self.label_shape:
                    raise ValueError(f"the label is {labels[-1].shape}, but row 0's is {self.label_shape}; pad them")
        inputs = (np.stack(column) for column in zip(*rows, strict=True))
        y = np.stack(labels)
        y = y.astype(np.float32 if y.dtype.kind == "f" else np.int64)
        return [x.astype(_NARROWED.get(x.dtype, x.dtype), copy=False) for x in inputs], y

    def _label(self, label: Any) -> np.ndarray:
        array = np.asarray(label).copy()
        if not self.takes_any_label:
            return _class_numbers(array)
        if array.dtype.kind not in "fiub" or not np.isfinite(array).all():
            raise ValueError(f"the label {array!s:.20} is not finite numbers")
        return array

    def _row(self, index: int) -> Any:
        try:
            return self.data[index]
        except Exception:
            with blamed(f"reading row {index} of {self.name}"):
                raise

    def _checked(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        if (shapes := [part.shape for part in parts]) != self.shapes:
            found, first = (" and ".join(map(str, own)) for own in (shapes, self.shapes))
            raise ValueError(f"the input is {found}, but row 0's is {first}; pad or resize them")
        if not parts or any(part.dtype.kind not in "fiubc" for part in parts):
            raise ValueError("the input is not numbers")
        return [part.copy() for part in parts]  # a data set may fill one array again and again

    @contextmanager
    def _at_row(self, index: int) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (TypeError, ValueError, IndexError, KeyError, RuntimeError) as error:
            cause = f"there is no column {error}" if isinstance(error, KeyError) else first_line(error).rstrip(".")
            raise InputError(
                f"{self.name} should hold pairs (input, class number), with inputs of one shape. In row {index},"
                f" {cause}."
            ) from None


def packed(inputs: list[np.ndarray], names: tuple[str, ...]) -> np.ndarray:
    """One array for all inputs: several of one shape and type are stacked, and others are the fields of a record."""
    if not names:
        return inputs[0]
    if len({(x.shape, x.dtype) for x in inputs}) == 1:
        return np.stack(inputs, axis=1)
    records = np.empty(len(inputs[0]), [(str(at), x.dtype, x.shape[1:]) for at, x in enumerate(inputs)])
    for at, x in enumerate(inputs):
        records[str(at)] = x
    return records


def _class_numbers(label: np.ndarray) -> np.ndarray:
    """The number that a label is or holds alone, or its number for each token.

    >>> [_class_numbers(np.array(label)).tolist() for label in (2, [2], [[2.0]], True, [3, IGNORED])]
    [2, 2, 2, 1, [3, -100]]
    """
    is_whole = label.dtype.kind in "iub" or (label.dtype.kind == "f" and (label == label.round()).all())
    if is_whole and label.size == 1 and 0 <= label.item() < 2**63:
        return label.astype(np.int64).reshape(())
    if label.dtype.kind in "iu" and label.size > 1 and (label.min() >= 0 or (label[label < 0] == IGNORED).all()):
        return label
    hint = "; of one-hot labels, give the argmax" if label.size > 1 else ""
    raise ValueError(
        f"the label {label!s:.20} is not one whole number from 0 up, nor one a token{hint}. For other targets, give"
        " Workload(..., loss=FUNCTION)"
    )
