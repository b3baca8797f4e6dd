"""`powertrip telemetry`."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from typer import Argument

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import write_csv
from powertrip_lib.base.units import duration, figure
from powertrip_lib.cli.shared_options import AsJson, File, Text, Whole
from powertrip_lib.cli.shared_options import in_panel as _in
from powertrip_lib.cli.terminal_output import print_table
from powertrip_lib.cluster.telemetry.site_telemetry import Telemetry, read_telemetry, total_power

LOG, LIVE, OUT, SPARE = "What a log does not say", "A live Prometheus", "Output", "The spare-power trace"
MOST_ROWS = 32


def telemetry(
    source: Annotated[str, Argument(metavar="FILE")],
    columns: Annotated[Text, _in(LOG, "In place of a header, such as timestamp,index,power.draw.", "NAMES")] = None,
    gpus: Annotated[Whole, _in(LOG, "How many GPUs take turns in the rows, or a query summed.", "N")] = None,
    interval: Annotated[Text, _in(LOG, "Between readings that have no times, such as 5s.", "TIME")] = None,
    timezone: Annotated[Text, _in(LOG, "Of its times, such as Europe/Oslo. Default: UTC.", "ZONE")] = None,
    unit: Annotated[Text, _in(LOG, "Of a query's values: W, mW, or J or mJ for a counter.", "UNIT", "--unit")] = None,
    query: Annotated[Text, _in(LIVE, "Default: the GPU metrics of DCGM and Kepler.", "PROMQL")] = None,
    last: Annotated[Text, _in(LIVE, "How far back, such as 7d. Default: 1h.", "TIME")] = None,
    until: Annotated[Text, _in(LIVE, "Such as 2025-06-02T12:00. Default: now.", "DATE")] = None,
    as_json: AsJson = False,
    power: Annotated[File, _in(OUT, "Write each GPU's power over time.", "CSV")] = None,
    step: Annotated[Text, _in(OUT, "Of power over time and of the trace, such as 5min.", "TIME")] = None,
    spare: Annotated[File, _in(SPARE, "Write the trace, for `plan --power-trace`.", "CSV")] = None,
    budget: Annotated[Text, _in(SPARE, "The site's, such as 10kW. Default: the GPUs' limits.", "POWER")] = None,
    host_power: Annotated[
        Text, _in(SPARE, "Drawn beside each GPU, such as 200W. Default: 70% of its draw.", "POWER")
    ] = None,
    site: Annotated[Text, _in(SPARE, "Its name in the sites table.", "NAME")] = None,
    in_kw: Annotated[bool, _in(SPARE, "Write kW, not a share of the budget.", None, "--in-kw")] = False,
) -> None:
    """Turn a log of GPUs into power over time, energy, and a trace of spare power.

    FILE is a log of nvidia-smi, a meter, CodeCarbon or DCGM, or Prometheus's reply or address; see docs/telemetry.md.
    """
    for flag, value in {"budget": budget, "host-power": host_power, "site": site, "in-kw": in_kw}.items():
        if value and not spare:
            raise InputError(f"--{flag} only affects the trace of spare power; add --spare FILE.csv.")
    _check_outputs(source, [path for path in (power, spare) if path])
    options: dict[str, Any] = {"columns": columns, "gpus": gpus, "interval": interval, "timezone": timezone}
    log = read_telemetry(source, unit=unit, query=query, last=last, until=until, **options)
    tables = {}
    if power:
        watts = log.power(step)
        tables[power] = pd.concat([total_power(watts), watts.rename(columns="gpu_{}_w".format)], axis=1)
    if spare:
        trace = log.spare_power(budget, step, host_power)[["spare_kw" if in_kw else "power"]]
        tables[spare] = trace.assign(site=site).iloc[:, ::-1] if site else trace
    for path, table in tables.items():
        write_csv(path, table.round(6).reset_index())
        print(f"Wrote {path}.", file=sys.stderr)
    if as_json:
        print(log.to_json(step))
    else:
        _print(log, step)


def _check_outputs(source: str, paths: list[Path]) -> None:
    taken = {Path(source).resolve()}
    for path in paths:
        if path.is_dir() or path.resolve() in taken:
            raise InputError(f"{path} is a folder, the log itself or the other output. Give a new file's name.")
        taken.add(path.resolve())


def _print(log: Telemetry, step: str | None) -> None:
    timed = log.duration_s > 0
    over_time = total_power(log.power(step or log.step_for(12))) if timed or step else None
    facts = [f"{log.gpus:,} GPU{'s' * (log.gpus > 1)}"]
    facts += [f"{figure(log.mean_power_w)} W{' each' * (log.gpus > 1)} on average"] * (log.mean_power_w >= 0)
    facts += [f"{_energy(log.energy_j)} in {duration(log.duration_s) or 'all'}"] * (log.energy_j >= 0)
    if (measured_s := log.by_gpu.seconds.max()) < 0.9 * log.duration_s:
        facts[-1] = f"{_energy(log.energy_j)} in {duration(measured_s)} measured, out of {duration(log.duration_s)}"
    print(", ".join(facts) + ".\n")
    formats = {
        "gpu": ("GPU", lambda name: "".join(filter(str.isprintable, name))),
        "readings": ("readings", "{:,}".format),
        "seconds": ("measured", duration),
        "mean_power_w": ("mean (W)", figure),
        "peak_power_w": ("peak (W)", figure),
        "limit_w": ("limit (W)", figure),
        "energy_j": ("energy", _energy),
        "counter_j": ("counter since its start", _energy),
    }
    table = log.by_gpu.dropna(axis=1, how="all").head(MOST_ROWS)
    shown = pd.DataFrame({formats[name][0]: table[name].map(formats[name][1]) for name in table})
    more = len(log.by_gpu) - len(table)
    print_table(shown, f"And {more:,} more; --json has them all." if more else "")
    if over_time is not None:
        dated = log.clock == "date"
        times = over_time.index.tz_localize(None).astype(str) if dated else over_time.index.map("{:.10g}".format)
        totals = [figure(watts) or "not measured" for watts in over_time.total_w]
        shown = pd.DataFrame({"from (UTC)" if dated else "from (s)": times, "all GPUs (W)": totals})
        if over_time.measured.min() < len(log.logs):
            shown["GPUs measured"] = over_time.measured.to_numpy()
        print()
        rest = len(shown) - MOST_ROWS
        print_table(shown.head(MOST_ROWS), f"And {rest:,} more steps; --power writes them all." if rest > 0 else "")
    elif log.by_gpu.readings.max() > 1:
        print("\nThese readings have no times. With --interval they give power over time.")


def _energy(joules: float) -> str:
    if math.isnan(joules):
        return ""
    return f"{figure(joules / 3.6e6)} kWh" if joules >= 3.6e6 else f"{figure(joules / 3600)} Wh"
