"""`powertrip sweep`."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import write_csv
from powertrip_lib.base.parameter_files import parse_settings
from powertrip_lib.cli import shared_options
from powertrip_lib.cli.terminal_output import check_folder, print_table
from powertrip_lib.experiments.measures import as_measure
from powertrip_lib.experiments.parameters import Parameters
from powertrip_lib.experiments.result_wording import readable_summary
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.sweep import Sweep, training_source
from powertrip_lib.experiments.sweep_cost import estimate_sweeps


def sweep(
    file: shared_options.ScenarioFile = None,
    profile: shared_options.Profile = None,
    grid: Annotated[list[str] | None, Option(metavar="KEY=A,B,...", help="Values to try. Repeat for more.")] = None,
    policy: shared_options.Policies = None,
    seed: shared_options.Seeds = None,
    settings: shared_options.Changes = None,
    by: shared_options.By = "time",
    out: shared_options.CsvFile = None,
    jobs: shared_options.Jobs = None,
    scheduler: shared_options.Scheduler = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Do only share I of N, counting from 1.")] = None,
    dry_run: shared_options.DryRun = False,
) -> None:
    """Run every policy and seed at every point of a grid. An interrupted sweep resumes."""
    flags = {"policies": policy, "seeds": seed, "jobs": jobs, "scheduler": scheduler}
    values, settings = _grid(grid or []), settings or []
    for key in values.keys() & parse_settings(settings).keys():
        raise InputError(f"{key} is given both by --grid and by --set; keep one.")
    given = _somewhere(values, lambda more: shared_options.run_parameters(file, profile, [*settings, *more], **flags))
    check_folder("--out", out and out.parent)
    plan = Sweep(given.scenario, values, given.policies, given.seeds, given.chosen_site_counts())
    share = _share(shard, plan) if shard else None
    as_measure(by)
    runner = Runner(given.jobs, given.scheduler)
    if dry_run:
        print(estimate_sweeps([plan], runner, share))
        return
    todo = plan.jobs()[share] if share else None
    if todo == []:
        print(f"Share {shard} holds no run.", file=sys.stderr)
        return
    table = plan.table(training_source(runner), todo, by)
    if out:
        write_csv(out, table)
    print_table(readable_summary(table, by))
    print(f"Trained {runner.trained} runs; the rest came from the store.", file=sys.stderr)


def _somewhere(grid: dict[str, list[Any]], load: Callable[[list[str]], Parameters]) -> Parameters:
    """A key may have its effect on a part of the grid only, as top_k_share has beside compression=none,top_k."""
    try:
        return load([])
    except InputError:
        for setting in (f"{key}={value}" for key in grid for value in grid[key]):
            with suppress(InputError):
                return load([setting])
        raise


def _grid(settings: list[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for setting in settings:
        key, equals, values = (part.strip() for part in setting.partition("="))
        if not equals or key in grid:
            raise InputError(f"--grid {setting}: give each key once, like update_size=1GB,2GB.")
        grid[key] = [parse_settings([f"{key}={value}"])[key] for value in values.strip("[]").split(",")]
    return grid


def _share(shard: str, plan: Sweep) -> slice:
    match = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard {shard}: write I/N with I from 1 to N, like 2/8.")
    if plan.search_jobs():
        raise InputError("--shard: the search for k* needs every seed. Give each policy its k, like static:k=20.")
    return slice(int(match[1]) - 1, None, int(match[2]))
