"""`powertrip schedule`."""

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import pandas as pd
from typer import Argument, Context

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import write_text
from powertrip_lib.cli.result_files import write_figure, write_tables
from powertrip_lib.cli.shared_options import AsJson, File, Number, Text, Whole
from powertrip_lib.cli.shared_options import in_panel as _in
from powertrip_lib.cli.terminal_output import check_folder, print_table
from powertrip_lib.cluster import scheduler as scheduling
from powertrip_lib.cluster.scheduler import energy_curves as compared
from powertrip_lib.cluster.scheduler import schedule_wording
from powertrip_lib.cluster.scheduler.cluster_hardware import Cluster
from powertrip_lib.cluster.scheduler.cluster_study import DoesNotFitError
from powertrip_lib.cluster.scheduler.schedulers import NAMES, scheduler_named

JOBS, CLUSTER, BUDGET, COMPARE, OUT = "The jobs", "The cluster", "The budget", "What to compare", "Output"
FORMAT_VERSION = 1
GENERATED, GENERATED_A_DAY = 500, 50.0
CAVEAT = "A simulation on fitted models, not a measurement; docs/scheduling.md lists its assumptions."
_STUDY = (*Cluster.model_fields, "budget", "power_trace", "site", "profile", "seed")


def schedule(
    context: Context,
    file: Annotated[File, Argument(metavar="JOBS", help="A table of submit time, duration and GPUs.")] = None,
    generate: Annotated[Whole, _in(JOBS, f"Without a table: jobs like Philly's. Default: {GENERATED}.", "N")] = None,
    jobs_per_day: Annotated[Number, _in(JOBS, f"Of generated jobs. Default: {GENERATED_A_DAY:g}.", "N")] = None,
    seed: Annotated[int, _in(JOBS, "For generated jobs, and models that the table leaves open.", "N")] = 0,
    nodes: Annotated[Whole, _in(CLUSTER, "Default: twice what the jobs ask for on average.", "N")] = None,
    gpus_per_node: Annotated[Whole, _in(CLUSTER, "A power of two. Default: 8.", "N")] = None,
    profile: Annotated[Text, _in(CLUSTER, "Measurements against frequency, as for `tune`.", "NAME")] = None,
    host_power_w: Annotated[Number, _in(CLUSTER, "A host's draw for each GPU. Default: 70% of the GPU's.", "W")] = None,
    idle_w: Annotated[Number, _in(CLUSTER, "A GPU with no job. Default: 60.", "W")] = None,
    waiting_w: Annotated[Number, _in(CLUSTER, "A GPU that waits for gradients. Default: 100.", "W")] = None,
    restart: Annotated[Text, _in(CLUSTER, "Lost when a job moves, resizes or resumes. Default: 30s.", "TIME")] = None,
    placement: Annotated[Text, _in(CLUSTER, "buddy (the default), packed or first_fit.", "KIND")] = None,
    power_off: Annotated[bool | None, _in(CLUSTER, "Empty nodes. Default: off.", None, "--power-off/--keep-on")] = None,
    budget: Annotated[Text, _in(BUDGET, "A ceiling on power: 12kW, or 60% of the cluster's peak.", "POWER")] = None,
    power_trace: Annotated[File, _in(BUDGET, "Rows of time and spare power, for the budget to follow.", "FILE")] = None,
    site: Annotated[Text, _in(BUDGET, "Which, if the trace has several.", "NAME")] = None,
    max_kwh: Annotated[Number, _in(BUDGET, "Tune each scheduler to be quickest within this energy.", "N")] = None,
    scheduler: Annotated[list[str] | None, _in(COMPARE, f"{', '.join(NAMES)}. Repeat; default: all.", "NAME")] = None,
    thrift: Annotated[Number, _in(COMPARE, "From 0 (speed) to 1 (energy). Default: 0; 1 with +cap.", "N")] = None,
    curves: Annotated[bool, _in(COMPARE, "Compare at equal energy: 36 runs each.", None, "--curves")] = False,
    ablation: Annotated[bool, _in(COMPARE, "Take placement apart, for one scheduler.", None, "--ablation")] = False,
    jobs: Annotated[Whole, _in(COMPARE, "Processes for --curves and --max-kwh. Default: one a core.", "N")] = None,
    as_json: AsJson = False,
    out: Annotated[File, _in(OUT, "Also write the tables as CSV, and a figure.", "DIR")] = None,
) -> None:
    """Simulate a PowerFlow-style scheduler and its baselines on one cluster, under a budget."""
    names = list(dict.fromkeys(scheduler_named(name.lower(), thrift).name for name in scheduler or NAMES))
    swept = curves or max_kwh is not None
    for wrong, message in (
        (file and (generate, jobs_per_day) != (None, None), "Give a table of jobs or generate them, not both."),
        (ablation and swept, "--ablation goes with neither --curves nor --max-kwh; run them one after the other."),
        (ablation and scheduler and len(names) > 1, "--ablation takes one --scheduler; keep one."),
        (swept and thrift is not None, "--curves and --max-kwh try every thrift; leave out --thrift."),
        (max_kwh is not None and not 0 < max_kwh < math.inf, "--max-kwh: give a number above 0."),
        (
            jobs is not None and not (swept and 0 < jobs <= 512),
            "--jobs is 1 to 512 processes, for --curves or --max-kwh.",
        ),
    ):
        if wrong:
            raise InputError(message)
    check_folder("--out", out)
    count, rate = GENERATED if generate is None else generate, GENERATED_A_DAY if jobs_per_day is None else jobs_per_day
    options = {key: context.params[key] for key in _STUDY if context.params[key] is not None}
    study = scheduling.ClusterStudy(file or scheduling.generate_jobs(count, rate, seed), **options)

    names = names[:1] if ablation else _that_fit(study, names, 1 if swept else thrift, chosen=bool(scheduler))
    if ablation:
        tables = {"runs": compared.ablation(study, names[0], thrift)}
    elif swept:
        tables = _swept(study, names, max_kwh, jobs or -1)
    else:
        tables = _once_each(study, names, thrift)
    setting = ("" if file else "Generated from Philly's statistics: ") + schedule_wording.setting(study)
    result = {"format_version": FORMAT_VERSION, "setting": setting, "cluster": study.cluster.model_dump()}
    for name in ("runs", "curves", "ratios"):
        if name in tables:
            result[name] = json.loads(tables[name].to_json(orient="records"))
    if out:
        _write(out, tables, json.dumps(result, indent=2), setting)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        _print(tables, setting, max_kwh)


def _that_fit(study: scheduling.ClusterStudy, names: list[str], thrift: float | None, chosen: bool) -> list[str]:
    """Refuses, before anything has run, a scheduler that could never start some job. One not chosen is left out."""
    refusals = {}
    for name in names:
        try:
            study.simulation(name, thrift)
        except DoesNotFitError as error:
            refusals[name] = error
    if refusals and (chosen or len(refusals) == len(names)):
        raise next(iter(refusals.values()))
    for name, refusal in refusals.items():
        print(f"Note: {name} is left out. {refusal}", file=sys.stderr)
    return [name for name in names if name not in refusals]


def _once_each(study: scheduling.ClusterStudy, names: Sequence[str], thrift: float | None) -> dict[str, pd.DataFrame]:
    from tqdm import tqdm

    runs = {name: study.run(name, thrift) for name in tqdm(names, unit="run", leave=False, disable=None)}
    tables = {"runs": pd.DataFrame([run.summary for run in runs.values()])}
    for table in ("jobs", "timeline"):
        parts = {name: getattr(run, table) for name, run in runs.items()}
        tables[table] = pd.concat(parts, names=["scheduler"]).reset_index(level=0)
    return tables


def _swept(
    study: scheduling.ClusterStudy, names: Sequence[str], max_kwh: float | None, processes: int
) -> dict[str, pd.DataFrame]:
    points = compared.sweep_schedulers(study, names, processes=processes, progress=sys.stderr.isatty())
    tables = {"curves": points}
    if max_kwh:
        tables["runs"] = compared.within_energy(study, points, max_kwh)
    else:
        tables["runs"] = points.loc[points.groupby("scheduler", sort=False).mean_completion_s.idxmin()]
    if len(names) > 1 and "powerflow" in names:
        ours = {"thrift": "powerflow", "power budget only": compared.POWER_ONLY}
        parts = {words: compared.equal_energy_ratios(points, name) for words, name in ours.items()}
        tables["ratios"] = pd.concat(parts, names=["powerflow_with"]).reset_index(level=0)
    return tables


def _print(tables: dict[str, pd.DataFrame], setting: str, max_kwh: float | None) -> None:
    print(f"{setting}\n")
    if "curves" in tables:
        print(f"Each scheduler's quickest run{f' within {max_kwh:,.10g} kWh' if max_kwh else ''}")
    print_table(schedule_wording.readable_runs(tables["runs"]))
    if "ratios" in tables:
        print("\nA baseline's mean completion time over PowerFlow-style's, at equal energy (above 1: ours is quicker)")
        print_table(schedule_wording.readable_ratios(tables["curves"]))
    print(f"\nTimes are from a job's arrival to its end. {CAVEAT}")


def _write(folder: Path, tables: dict[str, pd.DataFrame], summary: str, setting: str) -> None:
    """Each table as `schedule_<name>.csv`, of which stale ones are removed, with `schedule.json` and `schedule.png`."""
    write_text(folder / "schedule.json", summary + "\n")
    write_tables(folder / "schedule", dict.fromkeys(("curves", "ratios", "jobs", "timeline"), pd.DataFrame()) | tables)
    first = tables["runs"].scheduler.iloc[0]
    if "curves" in tables:
        drawn = "completion_by_energy", tables["curves"], "Completion time against energy"
    elif "timeline" in tables:
        timeline = tables["timeline"]
        drawn = "cluster_power", timeline[timeline.scheduler == first], f"Power under {first}"
    else:
        drawn = "placement_ablation", tables["runs"], f"What placement is worth to {first}"
    write_figure(folder / "schedule.png", *drawn, f"{setting} {CAVEAT}")
    print(f"The tables and the figure are in {folder}.", file=sys.stderr)
