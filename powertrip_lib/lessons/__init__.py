"""Checks for the exercises of `notebooks/lessons/`."""

from types import EllipsisType
from typing import Any

from powertrip_lib.base.errors import unknown
from powertrip_lib.lessons import cost_exercises, policy_exercises, protocol_exercises, selection_exercises
from powertrip_lib.lessons.hints import BLANK, error_hint

__all__ = ["check"]
_CHECKS = cost_exercises.CHECKS | selection_exercises.CHECKS | policy_exercises.CHECKS | protocol_exercises.CHECKS


def check(exercise: str, answer: Any) -> None:
    """Say whether an answer is right, and give a hint if it is not.

    >>> check("1.1", 1.4)
    Not yet. That is eight times too fast: the update is in bytes, and the link is in bits a second.
    """
    exercise = str(exercise)
    if exercise not in _CHECKS:
        raise unknown("exercise", exercise, _CHECKS)
    try:
        hint = BLANK if isinstance(answer, EllipsisType) else _CHECKS[exercise](answer)
    except Exception as error:  # the learner's code may do anything
        hint = error_hint(error)
    print(f"Not yet. {hint}" if hint else "Right.")
