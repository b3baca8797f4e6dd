"""Matches an answer against the right one and the usual mistakes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

BLANK = "Replace the ... with your answer."


def hint(answer: Any, right: Any, mistakes: Sequence[tuple[Any, str]], otherwise: str, within: float = 0.005) -> str:
    """Nothing if the answer is right; else the hint of the mistake that it matches, or `otherwise`."""
    if answer is ...:
        return BLANK
    if answer is None:
        return "Your function returns nothing: add a return."
    for value, text in [(right, ""), *mistakes]:
        if np.shape(answer) == np.shape(value) and np.allclose(np.asarray(answer, float), value, within, 1e-9):
            return text
    return otherwise
