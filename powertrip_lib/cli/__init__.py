"""The `powertrip` command. Results go to standard output and progress to standard error."""

import ast
import codecs
import errno
import io
import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Container
from importlib import import_module
from importlib.resources import files

import typer

from powertrip_lib.base.errors import InputError
from powertrip_lib.tables.notes import LOG

_COMMANDS = {  # each is a function in <its name>_command.py
    "Start": ("reproduce", "explore", "init", "data"),
    "Across sites": ("run", "sweep", "arena", "federate", "plan"),
    "Across real hosts": ("hub", "site"),
    "Inside a site": ("tune", "telemetry", "schedule"),
}


def application(loaded: Container[str] | None = None) -> typer.Typer:
    """The commands. Loading one takes a second, so any that is not to be `loaded` has only its description."""
    app = typer.Typer(
        help="Choose which sites to train on, round by round.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for panel, names in _COMMANDS.items():
        for name in names:
            if loaded is None or name in loaded:
                app.command(rich_help_panel=panel)(getattr(import_module(f"{__name__}.{name}_command"), name))
            else:
                app.command(name, help=_description(name), rich_help_panel=panel)(lambda: None)
    return app


def _description(name: str) -> str | None:
    module = ast.parse((files(__name__) / f"{name}_command.py").read_bytes())
    return next(ast.get_docstring(one) for one in module.body if isinstance(one, ast.FunctionDef) and one.name == name)


def main() -> None:
    """Prepare this process for a terminal, and carry out its command line."""
    # Unwinding, rather than dying on the spot, stops the workers and removes half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    warnings.filterwarnings("ignore", module="joblib")  # of tasks that an interruption cancelled
    codecs.register_error("powertrip", _shown)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="powertrip")
    carry_out()


def carry_out(arguments: list[str] | None = None) -> None:
    """Bad input exits 2, and a fault of the computer exits 1, each with a message and no traceback."""
    said: dict[str, logging.LogRecord] = {}  # a file may be read many times
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(lambda line: said.setdefault(line.getMessage(), line) is line)
    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    LOG.propagate = False
    try:
        application(sys.argv[1:] if arguments is None else arguments)(arguments)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"Error: {_worded(error)}", file=sys.stderr)
        sys.exit(1)
    finally:
        LOG.removeHandler(handler)


def _worded(error: OSError) -> str:
    """Without the error's number, which a notebook's error has in its text."""
    text = re.sub(r"^\[Errno \d+\] ", "", str(error))
    if text.startswith((os.strerror(errno.EROFS), os.strerror(errno.EACCES))):
        return f"{text}. Work in a folder that you may write to, or name one with --out or POWERTRIP_CACHE."
    return text


def _shown(error: UnicodeError) -> tuple[str | bytes, int]:
    """What the locale cannot encode: a file's name keeps its own bytes, and other text gets escapes."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    try:
        return codecs.lookup_error("surrogateescape")(error)
    except UnicodeError:
        return codecs.backslashreplace_errors(error)
