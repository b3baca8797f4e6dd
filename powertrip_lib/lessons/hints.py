"""Matches an answer against the right one and the usual mistakes."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

BLANK = "Replace the ... with your answer."
_ON_SELF = "A policy's own fields cannot change. Count rounds by len(view.history), or keep a count in view.memory."
_BY_ERROR = {
    "ellipsis": BLANK,
    "truth value of an array": "Python's max and min compare single numbers. For arrays, use np.maximum or np.minimum.",
    "frozen": _ON_SELF,
    "has no field": _ON_SELF,
}
Function = Callable[..., Any]


def hint(answer: Any, right: Any, mistakes: Sequence[tuple[Any, str]], otherwise: str, within: float = 0.005) -> str:
    """Nothing if the answer is right; else the hint of the mistake that it matches, or `otherwise`."""
    if answer is ...:
        return BLANK
    if answer is None:
        return "Your function returns nothing: add a return."
    if isinstance(answer, str):
        return "Give a number, without quotes or a unit."
    return next((text for value, text in [(right, ""), *mistakes] if _same(answer, value, within)), otherwise)


def function_hint(
    answer: Any, right: Function, mistakes: Sequence[tuple[Function, str]], otherwise: str, cases: Sequence[tuple]
) -> str:
    """The same for a function, which must match in every case, since in any one a wrong rule can be lucky."""
    if not callable(answer):
        return "Give check the function itself: its name, with no brackets after it."
    given = [answer(*deepcopy(case)) for case in cases]
    if any(one is None or one is ... for one in given):
        return hint(next(one for one in given if one is None or one is ...), 0, [], otherwise)
    for function, text in [(right, ""), *mistakes]:
        if all(_same(one, function(*case), 1e-6) for one, case in zip(given, cases, strict=True)):
            return text
    if all(_same(one, given[0], 1e-6) for one in given):
        return "Your function gives the same result whatever it is given. Work it out from its arguments."
    case, one = next((case, one) for case, one in zip(cases, given, strict=True) if not _same(one, right(*case), 1e-6))
    return f"{otherwise} Given {', '.join(map(_text, case))}, yours returns {_text(one)}, not {_text(right(*case))}."


def error_hint(error: Exception) -> str:
    """The hint for an answer that raised an error."""
    hints = (text for words, text in _BY_ERROR.items() if words in str(error).lower())
    return next(hints, f"Your answer raised {type(error).__name__}: {error}")


def choice_hint(answer: Any, hints: dict[str, str]) -> str:
    """The hint of the letter that was chosen, which is empty for the right one."""
    letters = [f'"{letter}"' for letter in hints]
    return hints.get(str(answer).strip(" .()").lower(), f"Answer with {', '.join(letters[:-1])} or {letters[-1]}.")


def _same(answer: Any, value: Any, within: float) -> bool:
    return np.shape(answer) == np.shape(value) and np.allclose(np.asarray(answer, float), value, within, 1e-9)


def _text(value: Any) -> str:
    return (
        str(np.round(np.asarray(value, float), 3).tolist()).replace(".0,", ",").replace(".0]", "]").removesuffix(".0")
    )
