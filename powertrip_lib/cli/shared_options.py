"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.parameter_files import STUDY_KEYS, parse_settings
from powertrip_lib.experiments.parameters import RUN_KEYS, Parameters, load_parameters

ScenarioFile = Annotated[Path | None, Argument(metavar="SCENARIO.yaml", help="Changes to the profile.")]
Profile = Annotated[str | None, Option(help="smoke, quick (the default), full or paper.")]
Policies = Annotated[list[str] | None, Option("--policy", help="Such as static:k=20. Repeat for more.")]
Seeds = Annotated[list[int] | None, Option("--seed", help="Repeat for more. Default: the profile's.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="See docs/parameters.md.")]
Jobs = Annotated[int | None, Option(help="Processes to train in. Default: one a core, as memory allows.")]
Scheduler = Annotated[str | None, Option(metavar="tcp://HOST:PORT", help="Train on a Dask cluster.")]
CsvFile = Annotated[Path | None, Option(dir_okay=False, help="Also write the full table to this CSV file.")]
By = Annotated[str, Option(metavar="MEASURE", help="Compare by time, energy, money or carbon.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what it would cost, and train nothing.")]
Text = str | None
Whole = int | None
Number = float | None
File = Path | None


def in_panel(panel: str, text: str, metavar: str | None = None, *flags: str) -> Any:
    """An option under a heading of `--help`."""
    return Option(*flags, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


AsJson = Annotated[bool, in_panel("Output", "Print everything as JSON.", None, "--json")]


def changes_of(settings: list[str] | None, **flags: Any) -> dict[str, Any]:
    """`--set` together with the flags that stand for a key."""
    changes = parse_settings(settings or [])
    for key, value in flags.items():
        if value is not None:
            if key in changes:
                raise InputError(f"{key} is given both by its flag and by --set; keep one.")
            changes[key] = value
    return changes


def run_parameters(file: Path | None, profile: str | None, settings: list[str] | None, **flags: Any) -> Parameters:
    """The parameters of `run` and `sweep`."""
    changes = changes_of(settings, **flags)
    for key in changes.keys() & (STUDY_KEYS - RUN_KEYS):
        raise InputError(f"{key} only affects the notebooks; give it to `powertrip reproduce`.")
    return load_parameters(profile, file, changes)
