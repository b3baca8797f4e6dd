"""The CPU seconds of each command, from the start of Python, and of its twin in a Python that has it loaded.

python benchmarks/commands.py

`reproduce`, `arena` and `federate` spend their time in training, which `training.py` and `federation.py` measure.
"""

import os
import resource
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from planning import draw
from seasons import timed, write_year

import powertrip_lib as pt
from powertrip_lib import widgets
from powertrip_lib.cluster.scheduler import ClusterStudy, generate_jobs

Case = tuple[str, str, Callable[[], object] | None]  # the input, the command, and its twin


def command_s(words: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start = [sys.executable, "-c", "from powertrip_start import main; main()"]
    subprocess.run([*start, *words.split()], capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cases() -> Iterator[Case]:
    """Writes each one's input to the current folder. A twin is called before the next case is made."""
    yield "", "--help", None
    yield "", "init copy", None
    yield "", "data", None
    for count in (12, 5000, 100_000):
        draw(count, 0).to_csv("table.csv", index=False)
        yield f"{count:,} sites", "plan table.csv --preset 70b", lambda: pt.plan("table.csv", preset="70b").totals
    for count in (5, 50, 500):
        write_year(Path(), count)
        about = f"{count} sites, a year of hours"
        yield about, "plan sites.csv --preset 70b", lambda: pt.plan("sites.csv", preset="70b").totals
    for budget in ("5kW", "50MW"):
        yield budget, f"tune resnet50-a40 --budget {budget}", lambda b=budget: pt.tune("resnet50-a40", b)  # type: ignore[misc]
    for count in (100, 1_000_000):
        rows = np.arange(count)
        log = {"timestamp": 1_750_000_000 + rows // 8, "index": rows % 8, "power.draw [W]": 300.25 + rows % 97}
        pd.DataFrame(log).to_csv("gpu.csv", index=False)
        yield f"{count:,} readings", "telemetry gpu.csv", lambda: pt.read_telemetry("gpu.csv").energy_j
    for count in (100, 5000):
        generate_jobs(count, jobs_per_day=50).to_csv("jobs.csv", index=False)
        words = "schedule jobs.csv --scheduler powerflow"
        yield f"{count:,} jobs", words, lambda: ClusterStudy("jobs.csv").run("powerflow")
    for count in (100, 5000):
        world, changes = pt.Scenario(site_count=count), f"--set site_count={count}"
        yield f"{count:,} sites", f"explore --export page.html {changes}", lambda w=world: widgets.explore(w)  # type: ignore[misc]
    for about in ("new", "stored"):
        words = "run --policy static:k=20 --seed 1 --jobs 1"
        yield about, words, lambda: pt.run(pt.Scenario(), "static:k=20", seed=2)
    words = "sweep --grid compute_time=2s,4s,8s,16s --policy static:k=20 --seed 1 --jobs 1"
    yield (
        "4 runs, stored",
        words,
        lambda: pt.sweep(pt.Scenario(), {"compute_time": [2, 4, 8, 16]}, ["static:k=20"], [2]),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["POWERTRIP_CACHE"] = scratch
        pt.plan(pt.project_file("traces/calendar_sites.csv"), preset="7b")  # so that no twin pays for the imports
        pt.run(pt.Scenario(max_rounds=1), "all", seed=3)
        for about, words, twin in cases():
            in_python = f"{timed(twin):.2f}" if twin else ""
            print(f"| `{words.split()[0]}` | {about} | {command_s(words):.1f} | {in_python} |", flush=True)
