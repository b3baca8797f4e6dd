"""`powertrip reproduce`."""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.paths import IN_CHECKOUT, PROJECT, editable
from powertrip_lib.cli import shared_options
from powertrip_lib.cli.terminal_output import check_folder, print_table
from powertrip_lib.core.workloads.data_loading import load
from powertrip_lib.core.workloads.handwriting import fetch_femnist
from powertrip_lib.experiments.parameters import Parameters, load_parameters
from powertrip_lib.experiments.result_wording import saving_text
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.sweep_cost import estimate_sweeps


def reproduce(
    profile: shared_options.Profile = None,
    only: Annotated[list[str] | None, Option(metavar="NOTEBOOK", help="A name, or a section such as 5.2.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: figures/<profile>.")] = None,
    settings: shared_options.Changes = None,
    jobs: shared_options.Jobs = None,
    scheduler: shared_options.Scheduler = None,
    dry_run: shared_options.DryRun = False,
    redraw: Annotated[bool, Option("--redraw", help="Draw from the committed records: no data, no training.")] = False,
    check: Annotated[bool, Option("--check", help="Retrain the committed runs and compare.")] = False,
    headline: Annotated[bool, Option("--headline", help="Retrain the README's headline and compare.")] = False,
    refresh: Annotated[bool, Option("--refresh", help="Also save the outputs into notebooks/.")] = False,
) -> None:
    """Run the paper's notebooks, and write their figures, the scorecard and a report."""
    from powertrip_lib.paper.notebook_runner import paper_notebooks  # paper/ is slow to import
    from powertrip_lib.paper.profile_folders import committed_folder, out_folder

    changes = shared_options.changes_of(settings, profile=profile, out=out and str(out), jobs=jobs, scheduler=scheduler)
    if headline:
        if only or dry_run or redraw or check or refresh or changes.keys() - {"seeds", "jobs", "scheduler"}:
            raise InputError("--headline goes only with --jobs, --scheduler and --set seeds=[...].")
        return _headline(load_parameters("calibrated", changes=changes))
    given = load_parameters(changes=changes)
    notebooks = paper_notebooks(only or given.sections)
    if "policies" in changes:
        raise InputError("policies is for `powertrip run`; each notebook lists its own.")
    if given.scenario.target_loss:
        raise InputError("target_loss is for `powertrip run` and `sweep`; the paper's figures need target_accuracy.")
    if dry_run + check + (redraw or refresh) > 1:
        raise InputError("--dry-run and --check each go without the other, --redraw and --refresh.")
    if (check or refresh) and changes.keys() - {"profile", "jobs", "scheduler"}:
        raise InputError("--check and --refresh take the profile as it is, without --set or --out.")
    if refresh and given.profile != "quick":
        raise InputError("The notebooks are kept with their quick outputs; leave out --profile.")
    if refresh and not IN_CHECKOUT and editable("notebooks").parent == PROJECT:
        raise InputError("--refresh would change the installed notebooks. Run it in a copy from `powertrip init DIR`.")
    if check:
        return _check(given, notebooks)
    if not dry_run:
        check_folder("--out", out_folder(given))
    if redraw:
        changes["records"] = str(committed_folder(given.profile))
    else:
        _announce(given, always=dry_run)
    return None if dry_run else _run(notebooks, changes, given.jobs, out_folder(given), refresh)


def _run(notebooks: list[Path], changes: dict[str, Any], jobs: int | None, folder: Path, refresh: bool) -> None:
    """The folder, and under `refresh` the notebooks, change only once every notebook has ended."""
    from powertrip_lib.paper.manifest import notices, read_manifest
    from powertrip_lib.paper.notebook_runner import execute_all, write_notebook
    from powertrip_lib.paper.publishing import publish, stage_for

    read_manifest(folder)  # so that a broken one is an error before the work
    print(f"Running {len(notebooks)} notebook{'s' * (len(notebooks) > 1)} into {folder}", file=sys.stderr)
    start, done = time.monotonic(), {}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as stages:
        (stage := stage_for(folder, stages)).mkdir()
        with closing(execute_all(notebooks, changes, jobs, stages)) as finished:
            for path, executed in finished:
                done[path if refresh else stage / "notebooks" / path.name] = executed
                seconds = time.monotonic() - start
                print(f"[{len(done)}/{len(notebooks)}] {path.stem}, after {seconds:.0f} s", file=sys.stderr)
        for path, executed in done.items():
            if refresh:  # or this command's options would stay in force in the notebook
                executed.cells = [cell for cell in executed.cells if "injected-parameters" not in cell.metadata.tags]
            write_notebook(path, executed)
        publish(stage, folder)
    print(*(f"Note: {text}" for text in notices(read_manifest(folder))), sep="\n", file=sys.stderr)
    print(f"Figures and tables are in {folder}. Open {folder / 'report.html'} to see them all.")


def _announce(given: Parameters, always: bool) -> None:
    """Say what data stands in, before any download; and for the reference models, how long it will take."""
    from powertrip_lib.paper import paper_sweeps
    from powertrip_lib.paper.profile_folders import with_data_at_hand

    given, changed = with_data_at_hand(given)
    for text in changed:
        print(f"Note: {text}", file=sys.stderr)
    if always or given.scenario.model == "reference":
        cost = estimate_sweeps(paper_sweeps.every(given), Runner(given.jobs, given.scheduler))
        print(f"Figs. 6 to 14 need {cost}", file=sys.stdout if always else sys.stderr)


def _headline(given: Parameters) -> None:
    from powertrip_lib.paper.headline import agree, committed_and_retrained
    from powertrip_lib.paper.profile_folders import other_copy

    if len(given.seeds) < 2:
        raise InputError("--headline compares intervals, so it needs two seeds or more.")
    fetch_femnist()
    if notice := other_copy("femnist", fingerprint=load("femnist")[1]):
        print(f"Note: {notice}", file=sys.stderr)
    committed, retrained = committed_and_retrained(given)
    print(f"PowerTrip against {committed.baseline}, in the calibrated world:")
    for name, row in (("Committed", committed), ("Retrained", retrained)):
        print(f"  {name}, on {row.seeds} seeds: {saving_text(row)}")
    agreed = agree(committed, retrained)
    print(f"They {'agree within' if agreed else 'differ by more than'} what their intervals allow.")
    raise Exit(0 if agreed else 1)


def _check(given: Parameters, notebooks: list[Path]) -> None:
    from powertrip_lib.paper import retraining as checking
    from powertrip_lib.paper.profile_folders import committed_folder
    from powertrip_lib.paper.run_records import read_records

    folder = committed_folder(given.profile) / "records"
    recorded = read_records(p for n in notebooks if (p := folder / f"{n.stem}.csv.gz").exists())
    if not recorded:
        raise InputError(f"{folder} holds no runs of those notebooks to check.")
    checked = checking.retrain(recorded, given.jobs, given.scheduler)
    if len(differing := checked[checked.problem != ""]):
        print_table(differing)
    print(f"{len(checked) - len(differing)} of {len(checked)} runs agree. {checking.TOLERANCE}")
    raise Exit(0 if checking.passes(checked) else 1)
