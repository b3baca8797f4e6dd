"""The `powertrip` command. Results go to standard output and progress to standard error."""

import signal
import sys
import warnings

import typer

from powertrip_lib.cli import arena, data, explore, federate, init, plan, reproduce, run, schedule, sweep, telemetry, tune
from powertrip_lib.errors import InputError

app = typer.Typer(
    help="Choose which sites to train on, round by round.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (reproduce, run, sweep, arena, explore, plan, federate, tune, telemetry, schedule, data, init):
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))


def main() -> None:
    """Bad input exits 2, and a fault of the computer exits 1, each with a message and no traceback."""
    # Unwinding, rather than dying on the spot, stops the workers and removes half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    warnings.filterwarnings("ignore", module="joblib")  # of tasks that an interruption cancelled
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
