"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy.

    >>> from powertrip_lib import Scenario
    >>> Scenario(update_sise="2 GB")
    Traceback (most recent call last):
    powertrip_lib.base.errors.InputError: Unknown parameter 'update_sise'. Did you mean 'update_size'?
    """

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the message alone, as the fault is not in the code above it."""
        return [f"InputError: {self}"]


def first_line(error: Exception) -> str:
    """What another library's error says, to quote in one of ours.

    >>> first_line(OSError("No room.\\nSee the log.")), first_line(TimeoutError())
    ('No room.', 'no reason given')
    """
    return str(error).strip().partition("\n")[0] or "no reason given"


def unknown(kind: str, given: object, known: Iterable[str]) -> InputError:
    """An error for a name that is not among `known`, suggesting the nearest one."""
    names = sorted(known)
    nearest = get_close_matches(str(given).lower(), names, n=1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names) or 'none'}."
    return InputError(f"Unknown {kind} {given!r}. {remedy}")
