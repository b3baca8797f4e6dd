"""Starts the `powertrip` command. It is outside the library, so that it can answer Ctrl-C while that loads."""

import os
import signal
import sys


def main() -> None:
    """While the library loads there is nothing to tidy, so Ctrl-C ends the process at once."""
    before = signal.getsignal(signal.SIGINT)
    if before is signal.default_int_handler:  # a shell's background job ignores it
        signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))
    from powertrip_lib import cli

    cli.application(sys.argv[1:])  # loads the command that is named
    signal.signal(signal.SIGINT, before)
    try:
        cli.main()
    except KeyboardInterrupt:  # before or after typer, which answers it in between
        raise SystemExit(128 + signal.SIGINT) from None
