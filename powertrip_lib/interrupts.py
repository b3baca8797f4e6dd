"""Ctrl-C reaches every process of a terminal's job. Only the parent should answer it, by stopping the others."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def starting_workers() -> Iterator[None]:
    """Processes that start in this block ignore Ctrl-C from their first moment. So does this one, so keep it short."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield  # the handler cannot be set, or not restored
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
