"""A table of jobs: when each came, for how many GPUs, and how long it ran on them.

The GPUs may stand in Slurm's `AllocTRES` or `AllocGRES`, or in Alibaba's `plan_gpu`, where part of a GPU counts as one.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import listed
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import PLAIN, compact
from powertrip_lib.tables.dates import DAY_S, SPREADSHEET_DAYS, from_unix
from powertrip_lib.tables.notes import note
from powertrip_lib.tables.table import Column, Table
from powertrip_lib.tables.timestamps import bare_seconds, dated, is_count, lengths_s

MAX_JOBS = 200_000
MAX_GPUS = 4096
MAX_BATCH = 10_000_000
LONGEST_S = 10 * 365 * DAY_S
_NEEDS = (
    (*headers.SUBMIT, *headers.START),
    (*headers.DURATION, *headers.END),
    (*headers.GPUS, *headers.RESOURCES, *headers.GPU_PERCENT),
)
_STEP = re.compile(r"\d+(?:[_+]\d+)?\.(?:batch|extern|interactive|\d+)")
_RESOURCE = re.compile(r"(?:^|,)(?:gres[/:])?gpu(:[A-Za-z0-9_.-]+)?[=:](\d{1,9})(?=$|[,(])")
_NO_TIME = ("", "unknown", "none", "nan", "nat", "null")


def read_job_trace(path: Path, models: Collection[str]) -> pd.DataFrame:
    """The columns job, submit_s (from the first job), duration_s, gpus, model and batch_size, in order of arrival.

    Where the file does not say, `model` is empty and `batch_size` is 0.
    """
    table = Table(path, _NEEDS, MAX_JOBS)
    if table.find(headers.RESOURCES) and (ids := table.find(headers.JOB_ID)):
        table.leave_out(np.array([bool(_STEP.fullmatch(cell)) for cell in ids.cells]), "steps within a job")
    table.leave_out(_gpus(table) == 0, "jobs without a GPU")
    if not table.find(headers.DURATION, bare_seconds) and table.find(headers.END, bare_seconds):
        for names in (headers.START, headers.END):
            table.leave_out(table.column(names, bare_seconds).among(*_NO_TIME), "jobs that did not start or end")
    table.leave_out(~(_duration_s(table) > 0), "jobs that ran for no time")
    if (state := table.find(headers.JOB_STATE)) and (running := state.among("running").sum()):
        note(f"{path}: jobs that were still running count for their time so far; there are {running:,}.")
    if not (submit := table.find(headers.SUBMIT, bare_seconds)) and (submit := table.find(headers.START, bare_seconds)):
        note(f"{path} has no column for 'submit', so a job arrives at its {submit.header}.")
    submit = submit or table.column(headers.SUBMIT, bare_seconds)
    submit_s, duration_s = _moments_s(submit), _duration_s(table)
    submit.refuse(abs(submit_s - np.median(submit_s)) > LONGEST_S, "it is over ten years from the others; correct it")
    name, model, batch = table.find(headers.JOB_NAME), table.find(headers.JOB_MODEL), table.find(headers.BATCH, PLAIN)
    batch = batch and replace(batch, cells=["" if cell == "0" else cell for cell in batch.cells])  # as in a saved table
    jobs = pd.DataFrame(
        {
            "job": name.cells if name else range(len(submit_s)),
            "submit_s": submit_s,
            "duration_s": duration_s,
            "gpus": _gpus(table),
            "model": _models(model, models) if model else "",
            "batch_size": batch.counts(MAX_BATCH, optional=True) if batch else 0,
        }
    )
    table.report()
    return checked_jobs(jobs)


def checked_jobs(jobs: pd.DataFrame) -> pd.DataFrame:
    """The same from a table with the columns submit_s, duration_s and gpus, and perhaps the others."""
    for name in {"submit_s", "duration_s", "gpus"} - {*jobs.columns}:
        raise InputError(f"The jobs have no column {name!r}. Add it.")
    if not 1 <= len(jobs) <= MAX_JOBS:
        raise InputError(f"Give from 1 to {MAX_JOBS:,} jobs.")
    jobs = jobs.reset_index(drop=True)
    jobs = jobs.assign(**{name: jobs.get(name, usual) for name, usual in (("job", jobs.index), ("model", ""))})
    jobs = jobs.assign(batch_size=jobs.get("batch_size", 0)).fillna({"model": "", "batch_size": 0})
    numbers = jobs[["submit_s", "duration_s", "gpus", "batch_size"]].apply(pd.to_numeric, errors="coerce")
    numbers["submit_s"] -= numbers.submit_s.min()
    for name, fine, remedy in (
        ("submit_s", numbers.submit_s <= 2 * LONGEST_S, "seconds, within ten years of the others"),
        ("duration_s", numbers.duration_s.between(0, LONGEST_S, "right"), "seconds, above 0 and under ten years"),
        ("gpus", numbers.gpus.isin(range(1, MAX_GPUS + 1)), f"a whole number from 1 to {MAX_GPUS:,}"),
        ("batch_size", numbers.batch_size.between(0, MAX_BATCH) & (numbers.batch_size % 1 == 0), "a whole number"),
    ):
        if not fine.all():
            raise InputError(f"The jobs, row {fine.argmin()}, column {name}: give {remedy}.")
    numbers = numbers.astype({"submit_s": float, "duration_s": float, "gpus": int, "batch_size": int})
    return jobs[["job", "model"]].astype(str).join(numbers).sort_values("submit_s", kind="stable", ignore_index=True)


def _gpus(table: Table) -> np.ndarray:
    """Each job's GPUs: counted, among Slurm's resources, or as Alibaba's percentage of one for each instance."""
    if not table.find(headers.GPUS, PLAIN) and (column := table.find(headers.RESOURCES)):
        column.refuse(np.array([cell.endswith("+") for cell in column.cells]), "sacct cut it short; run it with -P")
        kinds = [dict(_RESOURCE.findall(cell)) for cell in column.cells]  # the total may stand beside each kind's
        gpus = np.array([float(own.get("") or sum(map(int, own.values()))) for own in kinds])
    elif column := table.find(headers.GPU_PERCENT):
        instances = table.find(headers.INSTANCES)
        gpus = np.ceil(np.nan_to_num(column.numbers(PLAIN, optional=True)) / 100)
        gpus *= instances.numbers(PLAIN) if instances else 1
    else:
        gpus = (column := table.column(headers.GPUS, PLAIN)).numbers(PLAIN)
    column.refuse((gpus > MAX_GPUS) | (gpus % 1 > 0), f"give a whole number of GPUs, up to {MAX_GPUS:,}")
    return gpus


def _duration_s(table: Table) -> np.ndarray:
    if not table.find(headers.DURATION, bare_seconds) and (column := table.find(headers.END, bare_seconds)):
        seconds = _moments_s(column) - _moments_s(table.column(headers.START, bare_seconds))
    else:
        seconds = lengths_s(column := table.column(headers.DURATION, bare_seconds))
    column.refuse((seconds < 0) | (seconds > LONGEST_S), "give a time above 0 and under ten years")
    return seconds


def _moments_s(column: Column) -> np.ndarray:
    """Dates, Unix times, or times since some start. A bare number is in seconds, as in the published traces."""
    if not is_count(column):
        return dated(column)
    seconds = column.numbers(bare_seconds)
    if not column.unit_at(0):
        if seconds.min() >= 1e9 and (since_1970 := from_unix(seconds)) is not None:
            return since_1970
        if SPREADSHEET_DAYS[0] <= seconds.min() <= seconds.max() < SPREADSHEET_DAYS[1]:
            raise column.error(0, "these could be seconds or a spreadsheet's dates; head it submit_s or submit_days")
    return seconds


def _models(column: Column, known: Collection[str]) -> list[str]:
    spelt = {compact(name).casefold(): name for name in known} | {"": ""}
    names = {cell: spelt.get(compact(cell[:200]).casefold()) for cell in set(column.cells)}
    if strange := sorted(cell[:60] for cell, name in names.items() if name is None):
        remedy = f"To choose, name the nearest of {', '.join(known)}"
        note(f"{column.table.path}: there is no model of {listed(strange)}, so such jobs get one drawn. {remedy}.")
    return [names[cell] or "" for cell in column.cells]
