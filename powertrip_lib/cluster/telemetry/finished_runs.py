"""A table with a row for each finished run, as CodeCarbon's `emissions.csv`. Nothing is known between the runs.

A run's last row includes its interim rows.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from powertrip_lib.cluster.telemetry.gpu_log import MOST_GPUS, GpuLog
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import JOULES, PLAIN
from powertrip_lib.tables.notes import note
from powertrip_lib.tables.table import Table
from powertrip_lib.tables.timestamps import bare_seconds, lengths_s, read_times

MAX_RUNS = 200_000
_HEADER = re.compile(r"(?im)^(?=.*duration)(?=.*gpu[ _]energy)")


def is_finished_runs(text: str) -> bool:
    """Whether some text has the header of such a table."""
    return bool(_HEADER.search(text[:5000]))


def read_finished_runs(path: Path) -> list[GpuLog]:
    """All the GPUs as one. A row's time is its run's end, and a later row of the same run includes the earlier."""
    table = Table(path, (headers.TIME, headers.DURATION, headers.GPU_ENERGY), MAX_RUNS)
    table.leave_out(~(lengths_s(table.column(headers.DURATION, bare_seconds)) > 0), "runs that took no time")
    if run := table.find(headers.RUN_ID):
        lengths = pd.Series(lengths_s(table.column(headers.DURATION, bare_seconds)))
        interim = (lengths.groupby(np.array(run.cells)).shift(-1) >= lengths).to_numpy() & ~run.among("")
        table.leave_out(interim, "interim rows, which a later row of the run includes")
    time, end_s = read_times(table)
    start_s = end_s - lengths_s(table.column(headers.DURATION, bare_seconds))
    joules = table.column(headers.GPU_ENERGY, JOULES).numbers(JOULES)
    count = 1
    if gpus := table.find(headers.GPUS, PLAIN):
        counts = gpus.counts(MOST_GPUS)
        gpus.refuse(counts != (count := int(counts[0])), "keep the runs on each number of GPUs in a file of their own")

    order = np.argsort(end_s, kind="stable")
    before_s = np.r_[-np.inf, end_s[order][:-1]][order.argsort()]
    overlap = (start_s < before_s - 1) | (end_s == before_s)  # times are written to the second
    time.refuse(overlap, "this run overlaps another, and each may count the same GPUs; keep one")
    start_s = np.maximum(start_s, before_s)
    edges_s = np.column_stack([start_s, end_s])[order].ravel()
    runs_j = pd.Series(np.column_stack([joules, np.full(len(joules), np.nan)])[order].ravel(), edges_s)
    note(f"{path} lists finished runs: only their GPUs' energy counts, and the time between them was not measured.")
    table.report()
    watts = pd.Series((joules / (end_s - start_s))[order], end_s[order].astype(float))
    return [GpuLog("all", watts, count=count, runs_j=runs_j[~runs_j.index.duplicated(keep="last")])]
