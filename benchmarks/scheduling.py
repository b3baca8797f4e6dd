"""The scheduler's speed, its ratios at equal energy, and its greedy choice against brute force.

python benchmarks/scheduling.py [PART]...   # of PARTS; all but `greedy` need POWERTRIP_DATA/job_traces
python benchmarks/scheduling.py record      # fits traces/job_models.json and traces/philly_statistics.json anew

It looks for `philly.csv.gz`, `elasticflow/philly_103959.csv` and `elasticflow/throughputs_A100/` in that folder.

With one assumption changed at a time (80 GPUs, no hosts, 200 W while waiting, restarts of 5 min), the ratio with thrift
stays within 0.97 to 1.42 for `elastic+cap` and 1.17 to 1.86 for `las+cap`. On 24 GPUs that of `las+cap` rises to 2.37
to 4.66, and a power budget alone beats it too. The placement hardly matters (13.2 h with `buddy`, 13.5 h with
`first_fit`), as the scheduler uses all the GPUs that the budget allows, so migration has few gaps to close. The greedy
choice is held against every choice for three jobs on eight GPUs; it is 1.1% slower than the best that also uses no more
energy (19% at most).

At 80% of the peak power, powering empty nodes off takes `powerflow`'s energy from 39.7 to 34.2 MWh.
"""

import json
import re
import sys
import time
from collections.abc import Iterator
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fitting.job_statistics import fit_models, measured_steps, statistics_of

from powertrip_lib.base.files import write_text
from powertrip_lib.base.paths import data_folders
from powertrip_lib.cluster.gpus.frequency_curve import frequency_curve
from powertrip_lib.cluster.gpus.step_time import fit_placement
from powertrip_lib.cluster.scheduler import ClusterStudy, generate_jobs, job_generator, job_models
from powertrip_lib.cluster.scheduler.cluster_hardware import Cluster, Room
from powertrip_lib.cluster.scheduler.energy_curves import (
    SHARES,
    THRIFTS,
    ablation,
    equal_energy_ratios,
    sweep_schedulers,
)
from powertrip_lib.cluster.scheduler.gpu_allocation import climb, ranked_steps
from powertrip_lib.cluster.scheduler.job_modes import Mode, Modes
from powertrip_lib.cluster.scheduler.job_trace import read_job_trace
from powertrip_lib.cluster.scheduler.schedule_wording import readable_ratios, readable_runs, setting
from powertrip_lib.cluster.scheduler.schedulers import NAMES, Elastic, PowerFlow

DATA = data_folders()[0] / "job_traces"
HOSTS: dict[str, Any] = {"host_power_w": 200}
SMALL, PHILLY = DATA / "elasticflow" / "philly_103959.csv", DATA / "philly.csv.gz"
THROUGHPUTS = DATA / "elasticflow" / "throughputs_A100"


def show(table: pd.DataFrame, title: str = "") -> None:
    """Print a table under a title."""
    print(f"\n{title}", table.round(3).to_string(index=False), sep="\n", flush=True)


def timed(path: Path, names: tuple[str, ...]) -> None:
    """Print the CPU time to read a trace and run each scheduler at 80% of the peak power."""
    start = time.process_time()
    study = ClusterStudy(path, **HOSTS, budget="80%")
    seconds, runs = [time.process_time() - start], []
    for name in names:
        start = time.process_time()
        runs.append(study.run(name).summary)
        seconds.append(time.process_time() - start)
    show(readable_runs(pd.DataFrame(runs)).assign(cpu_s=seconds[1:]), f"{setting(study)} Read in {seconds[0]:.1f} s.")


class Choosy(Elastic):
    """Still blind to energy, but told to stop doubling a job when that saves under `least` of its time."""

    least = 0.0

    def steps(self, mode: Mode) -> Iterator[tuple[float, Mode]]:
        """The doublings that save enough."""
        return (step for step in super().steps(mode) if 1 - step[1].step_s / mode.step_s >= self.least)


def equal_energy() -> None:
    """Print the ratios on the 876 jobs, and those of a stronger rival than the three baselines."""
    study = ClusterStudy(SMALL, **HOSTS)
    points = sweep_schedulers(study, shares=(1, 0.9, 0.8, 0.72, 0.65, 0.57, 0.5, 0.4))
    show(readable_ratios(points), setting(study))
    rivals = [
        study.run(type("Choosy", (Choosy,), {"least": least})(thrift, capped=True), share=share).summary
        for least, thrift, share in product((0, 0.1, 0.2, 0.3, 0.35, 0.4, 0.45), (0.4, 0.6, 0.8, 1), (1, 0.8))
    ]
    ours = points[points.scheduler == "powerflow"]
    show(equal_energy_ratios(pd.concat([ours, pd.DataFrame(rivals)])), "With thrift:")
    show(readable_runs(ablation(ClusterStudy(SMALL, **HOSTS, budget="80%"))), "Placement, at 80% of the peak:")


def always_on() -> None:
    """Print the ratios against baselines that neither migrate jobs nor power nodes off."""
    study = ClusterStudy(SMALL, **HOSTS)
    rivals = sweep_schedulers(study.placed("packed", power_off=False), NAMES[1:], SHARES[:3])
    show(readable_ratios(pd.concat([sweep_schedulers(study, ["powerflow"]), rivals])), "Baselines whose nodes stay on:")


def sensitivity() -> None:
    """Print the ratios against the two strongest baselines, with one assumption changed at a time."""
    changes: list[dict[str, Any]] = [{}, {"nodes": 3}, {"nodes": 10}, {"host_power_w": 0}, {"waiting_w": 200}]
    for change in [*changes, {"restart": 300}]:
        study = ClusterStudy(SMALL, **HOSTS | change)
        points = sweep_schedulers(study, ["powerflow", "las+cap", "elastic+cap"], SHARES[:4], THRIFTS)
        show(readable_ratios(points), str(change))


def greedy_misses(cases: int) -> pd.DataFrame:
    """The greedy choice's mean time over the best of all modes, for three equally long jobs on two nodes of four."""
    rng, cluster, curve = np.random.default_rng(0), Cluster(nodes=2, gpus_per_node=4, **HOSTS), frequency_curve()
    kinds = [(one.scaling, batch) for one in job_models.shipped_models().values() for batch in one.batch_sizes]
    rows = []
    for _ in range(cases):
        jobs = [Modes(kinds[at][0], kinds[at][1], curve, cluster) for at in rng.choice(len(kinds), 3, replace=False)]
        room = Room(cluster, budget_w := rng.uniform(1800, 5000))
        starts = [PowerFlow().start(job, 1) for job in jobs]
        room.take(3, sum(mode.watts for mode in starts))
        chosen = sum(map(_facts, climb(starts, ranked_steps(PowerFlow()), room)))
        each = [np.array([_facts(mode) for gpus in (1, 2, 4) for mode in job.of_size(gpus)]) for job in jobs]
        gpus, watts, times, energy = reduce(lambda a, b: (a[:, None] + b).reshape(-1, 4), each).T
        on = np.ceil(gpus / 4) * 4
        fits = (gpus <= 8) & (on * cluster.host_power_w + (on - gpus) * cluster.idle_w + watts <= budget_w)
        taken = np.asarray(chosen)
        rows.append([taken[2] / times[allowed].min() for allowed in (fits, fits & (energy <= taken[3] + 1e-6))])
    return pd.DataFrame(rows, columns=["within the power budget", "and within the same energy"])


def _facts(mode: Mode) -> np.ndarray:
    """GPUs, watts, time and energy, for work that takes one GPU a second at its highest frequency."""
    steps = 1 / mode.among.of_size(1)[-1].step_s
    return np.array([mode.gpus, mode.watts, steps * mode.step_s, steps * mode.step_j])


def greedy() -> None:
    """Print how far the greedy choice is from the best."""
    show(greedy_misses(500).describe(percentiles=[0.5, 0.95]).reset_index(), "Greedy over brute force:")


def fits() -> None:
    """Print the models' errors with each measurement left out, and the generator beside Philly."""
    errors = []
    for path in sorted(THROUGHPUTS.glob("*.csv")):
        steps = measured_steps(path).to_numpy(float)
        for at, (batch, gpus, nodes, _, step_s) in enumerate(steps):
            fitted = fit_placement(*np.delete(steps, at, axis=0).T)
            errors.append(abs(float(fitted.step_s(batch, gpus, nodes, extrapolate=True)) / step_s - 1))
    print(
        f"\nStep time, {len(errors)} measurements left out in turn: mean {np.mean(errors):.1%}, most {max(errors):.1%}"
    )
    real, rows = read_job_trace(PHILLY, ()), []
    for jobs in (real, generate_jobs(len(real))):
        row = {"one GPU": (jobs.gpus == 1).mean(), "mean GPU s": (jobs.gpus * jobs.duration_s).mean()}
        for name, values in (("duration", jobs.duration_s), ("gap", jobs.submit_s.diff())):
            row |= {f"{name} {level:.0%}": values.quantile(level) for level in (0.5, 0.9, 0.99)}
        rows.append(row | {"most in a day": (jobs.submit_s // 86_400).value_counts().max()})
    show(pd.DataFrame(rows), "Philly, then generated:")


def record() -> None:
    """Write the two files of coefficients."""
    first = pd.Timestamp(pd.read_csv(PHILLY).timestamp.min())
    statistics = statistics_of(read_job_trace(PHILLY, ()), (first - first.normalize()).total_seconds())
    for path, facts in (
        (job_generator.STATISTICS, statistics),
        (job_models.COEFFICIENTS, fit_models(THROUGHPUTS)),
    ):
        text = re.sub(r"\[[^\[\]]*\]", lambda row: json.dumps(json.loads(row[0])), json.dumps(facts, indent=1))
        write_text(path, text + "\n")


PARTS = {
    "greedy": greedy,
    "fits": fits,
    "speed": lambda: timed(SMALL, NAMES),
    "equal_energy": equal_energy,
    "always_on": always_on,
    "sensitivity": sensitivity,
    "philly": lambda: timed(PHILLY, NAMES),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        (PARTS | {"record": record})[part]()
