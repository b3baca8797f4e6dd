"""The forms that a data set's rows come in, and how each comes apart into inputs and a label."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from powertrip_lib.base.errors import InputError, unknown

LABELS = ("label", "labels", "target", "y", "class", "fine_label", "character")
TOKENS = ("input_ids", "attention_mask", "token_type_ids")
_ROW_NUMBERS = ("id", "idx", "index")


class Pairs:
    """Rows of (input, label), going by the first. Several inputs are a tuple, a dict, or all that precedes the label.

    `names` are those of several inputs, which are numbers if they have no others.

    >>> Pairs((np.zeros(3), 1)).names, Pairs(((np.zeros(3), np.zeros(2)), 1)).names
    ((), ('0', '1'))
    """

    def __init__(self, row: Any) -> None:
        *given, _ = row
        if len(given) == 1 and isinstance(given[0], Mapping):
            self.names = tuple(given[0])
        else:
            inputs = given[0] if len(given) == 1 and _holds_several(given[0]) else given
            self.names = tuple(map(str, range(len(inputs)))) if inputs is not given or len(given) > 1 else ()

    def apart(self, row: Any) -> tuple[list[np.ndarray], Any]:
        """A row's inputs and its label."""
        *inputs, label = row
        if self.names and len(inputs) == 1:
            inputs = [inputs[0][name] for name in self.names] if isinstance(inputs[0], Mapping) else inputs[0]
        return list(map(np.asarray, inputs)), label


class Columns:
    """Rows that are dicts, as Hugging Face's and Flower's data sets give them, going by the first.

    >>> columns = Columns({"id": 7, "text": "Hi", "pixels": [0.5, 1.0], "label": 1}, None, None)
    >>> columns.inputs, columns.label
    (['pixels'], 'label')
    """

    def __init__(self, row: Mapping[str, Any], inputs: str | Sequence[str] | None, label: str | None) -> None:
        have = f"The rows have {', '.join(map(repr, row))}."
        self.label = label or next((name for name in row if str(name).lower() in LABELS), "")
        if not self.label:
            raise InputError(f"{have} Say which of them is the class number: Workload(..., label=NAME).")
        numbers = _numbers_among({name: value for name, value in row.items() if name != self.label})
        self.inputs = [inputs] if isinstance(inputs, str) else list(inputs or _plain_inputs(numbers))
        if not self.inputs:
            raise InputError(f"{have} Say which of them the model takes, as numbers: Workload(..., inputs=NAMES).")
        for name in (*self.inputs, self.label):
            if name not in row:
                raise unknown("column", name, map(str, row))
        left_out = [name for name in numbers if name not in self.inputs and str(name).lower() not in _ROW_NUMBERS]
        if left_out and not inputs:
            warnings.warn(
                f"The model is given {self.inputs} and not {left_out}. To choose, use Workload(..., inputs=NAMES).",
                stacklevel=4,
            )
        self.is_vector = all(name in numbers and not numbers[name].ndim for name in self.inputs)
        self.names = () if self.is_vector or len(self.inputs) == 1 else tuple(self.inputs)

    def apart(self, row: Mapping[str, Any]) -> tuple[list[np.ndarray], Any]:
        """A row's inputs and its label. Columns of single numbers make one vector."""
        values = [_array(row[name]) for name in self.inputs]
        return [np.stack(values)] if self.is_vector else values, row[self.label]


def _holds_several(given: Any) -> bool:
    """Lists of plain numbers that make one array are one input."""
    if not isinstance(given, tuple | list):
        return False
    return any(getattr(part, "ndim", 0) for part in given) or len({np.shape(part) for part in given}) > 1


def _numbers_among(row: Mapping[str, Any]) -> dict[str, np.ndarray]:
    found = {}
    for name, value in row.items():
        try:
            found[name] = _array(value)
        except ValueError:  # lists of unequal lengths
            continue
    return {name: array for name, array in found.items() if array.dtype.kind in "fiubc"}


def _plain_inputs(numbers: dict[str, np.ndarray]) -> list[str]:
    """A tokeniser's columns, with any other that has a number a token; or else the only array."""
    if TOKENS[0] in numbers:
        alike = [name for name, array in numbers.items() if array.shape == numbers[TOKENS[0]].shape]
        return list(dict.fromkeys([*(name for name in TOKENS if name in numbers), *alike]))
    arrays = [name for name, array in numbers.items() if array.ndim]
    return arrays if len(arrays) == 1 else []


def _array(value: Any) -> np.ndarray:
    if not hasattr(value, "getbands"):
        return np.asarray(value)
    pixels = np.atleast_3d(np.asarray(value.convert("RGB") if value.mode == "P" else value))  # a PIL image
    return pixels.transpose(2, 0, 1).astype(np.float32) / (255 if pixels.dtype == np.uint8 else 1)
