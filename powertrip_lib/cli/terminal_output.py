"""Results for the terminal."""

import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.simulation import Run


def check_folder(flag: str, folder: Path | None) -> None:
    """Refuse a place that cannot be written to before the work, and not after it."""
    if folder:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"{flag} {nearest} is a file; give a folder.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"{flag}: cannot write in {nearest.resolve()}; give another folder.")


def print_table(table: pd.DataFrame, caption: str = "") -> None:
    """Print a table of text. Nothing in it is read as markup, and nothing is cut short."""
    shown = Table(box=None, header_style="bold", pad_edge=False)
    for name in table.columns:
        shown.add_column(Text(str(name)), overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*(Text(str(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(shown)
    if caption:
        print(f"\n{caption}")


def run_as_json(label: str, run: Run, costs: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A run as `--json` prints it, under the label that was asked for."""
    return {
        "policy": label,
        "resolved_policy": run.policy,
        "seed": run.seed,
        "status": run.status,
        "reached": run.status == "reached",
        "time_to_accuracy_s": run.time_to_accuracy_s,
        **(costs or {}),
        "gpu_energy_j": run.gpu_energy_j,
        "rounds": [
            {
                "sites": [run.site_names[site] for site in r.sites],
                "dropped": [run.site_names[site] for site in r.dropped.work.sites],
                "seconds": r.seconds,
                "accuracy": r.accuracy if math.isfinite(r.accuracy) else None,
                "loss": r.loss if math.isfinite(r.loss) else None,
            }
            for r in run.rounds
        ],
    }
