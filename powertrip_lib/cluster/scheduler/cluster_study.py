"""Some jobs on one cluster under one budget, ready to be run by any scheduler.

By default the cluster has twice the GPUs that the jobs ask for on average, with room for the largest.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.seeds import stream
from powertrip_lib.cluster.gpus.frequency_curve import USUAL_PROFILE, frequency_curve
from powertrip_lib.cluster.scheduler.cluster_hardware import MAX_NODES, Cluster, Room
from powertrip_lib.cluster.scheduler.event_loop import Simulation
from powertrip_lib.cluster.scheduler.job_models import Model, shipped_models
from powertrip_lib.cluster.scheduler.job_modes import Modes
from powertrip_lib.cluster.scheduler.job_progress import Job
from powertrip_lib.cluster.scheduler.job_trace import checked_jobs, read_job_trace
from powertrip_lib.cluster.scheduler.power_budget import Budget, parse_budget, traced_budget
from powertrip_lib.cluster.scheduler.schedule_outcome import Schedule, outcome
from powertrip_lib.cluster.scheduler.schedulers import Scheduler, scheduler_named
from powertrip_lib.core.world.fleet import host_w

USUAL_LOAD = 0.5
_FEW_GPUS = 4  # a job that asks for more than these has a batch that is larger in proportion


class DoesNotFitError(InputError):
    """A job could never start under this scheduler."""


class ClusterStudy:
    """`jobs` is a file, or a table like that of `generate_jobs`. `settings` are those of `Cluster`.

    Without `nodes`, the cluster has twice the GPUs that the jobs ask for on average, and room for the largest.
    `budget` is a ceiling on power, which may also follow one `site` of a `power_trace`. `profile` gives the GPU's
    curve against frequency, and `seed` draws a model and a batch size for the jobs that have none.

    >>> jobs = pd.DataFrame({"job": ["a"], "submit_s": [0], "duration_s": [3600], "gpus": [2]})
    >>> round(ClusterStudy(jobs, nodes=1).run("fifo").summary["mean_completion_s"])
    3600
    """

    def __init__(
        self,
        jobs: pd.DataFrame | Path | str,
        *,
        budget: str | float | None = None,
        power_trace: Path | str | None = None,
        site: str | None = None,
        profile: str = USUAL_PROFILE,
        models: Mapping[str, Model] | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        self._models, self._curve = {**shipped_models(), **(models or {})}, frequency_curve(profile)
        table = checked_jobs(jobs) if isinstance(jobs, pd.DataFrame) else read_job_trace(Path(jobs), self._models)
        self.jobs = _with_models(table, self._models, seed)
        most_w = float(self._curve.power_w(self._curve.most))
        settings.setdefault("host_power_w", round(host_w(most_w)))
        if "nodes" not in settings:
            settings["nodes"] = _usual_nodes(self.jobs, Cluster(nodes=1, **settings).gpus_per_node)
        self.cluster = Cluster(**settings)
        self.peak_w = self.cluster.gpus * (self.cluster.host_power_w + most_w)
        """What the cluster draws with every GPU computing at its highest frequency."""
        if site and not power_trace:
            raise InputError("A site picks its rows of a power trace; give --power-trace too.")
        self.budget = traced_budget(Path(power_trace), site, self.peak_w) if power_trace else Budget((math.inf,))
        self.budget = self.budget.at_most(math.inf if budget is None else parse_budget(budget, self.peak_w))
        self._prepare()

    def run(
        self, scheduler: str | Scheduler = "powerflow", thrift: float | None = None, share: float = 1.0
    ) -> Schedule:
        """Simulate one scheduler. A `share` under 1 lowers the budget's ceiling to that share of the peak."""
        simulation = self.simulation(scheduler, thrift, share)
        simulation.run()
        return outcome(simulation, self.jobs, share)

    def simulation(self, scheduler: str | Scheduler, thrift: float | None = None, share: float = 1.0) -> Simulation:
        """The same, not yet run, for those who want to watch each event."""
        rule = scheduler_named(scheduler, thrift) if isinstance(scheduler, str) else scheduler
        if not 0 < share <= 1:
            raise InputError(f"share: {share} is out of range; give one above 0, up to 1.")
        budget = self.budget.at_most(share * self.peak_w) if share < 1 else self.budget
        starts = {ask: rule.start(ask[0], _power_of_two(ask[1])) for ask in dict.fromkeys(self._asks)}
        rows = zip(self.jobs.submit_s.tolist(), self._steps, self._asks, strict=True)
        jobs = [Job(number, submit_s, steps, starts[ask]) for number, (submit_s, steps, ask) in enumerate(rows)]
        simulation = Simulation(jobs, self.cluster, rule, budget)
        most_w = max(simulation.budget.watts)
        for ask, mode in starts.items():
            if not Room(self.cluster, most_w).take(mode.gpus, mode.watts):
                said = f"Under {rule.name}, job {self.jobs.job[self._asks.index(ask)][:60]!r} needs"
                if mode.gpus > self.cluster.gpus:
                    raise DoesNotFitError(f"{said} {mode.gpus} GPUs of {self.cluster.gpus}. Give more nodes.")
                needs_w = self.cluster.power_w(mode.nodes, mode.gpus, mode.watts)
                raise DoesNotFitError(
                    f"{said} {needs_w / 1e3:,.2f} kW, but the budget is {most_w / 1e3:,.2f} kW at most. Raise it."
                )
        return simulation

    def following(self, shares: Sequence[float], step_s: float) -> "ClusterStudy":
        """This study with a budget that steps through some shares of the peak power, again and again."""
        if not (len(shares) and all(0 <= share <= 1 for share in shares) and 0 < step_s < math.inf):
            raise InputError("A budget needs shares from 0 to 1, and a step above 0 s.")
        twin = copy(self)
        twin.budget = Budget(tuple(float(share) * self.peak_w for share in shares), step_s)
        return twin

    def placed(self, placement: str, power_off: bool) -> "ClusterStudy":
        """This study with another way to place jobs."""
        twin = copy(self)
        settings: dict[str, Any] = {"placement": placement, "power_off": power_off}
        twin.cluster = Cluster(**self.cluster.model_dump() | settings)
        return twin

    def _prepare(self) -> None:
        """Turn each job's duration, on the GPUs that it asked for at the highest frequency, into steps."""
        kinds = list(zip(self.jobs.model, self.jobs.batch_size.tolist(), strict=True))
        modes = {kind: Modes(self._models[kind[0]].scaling, kind[1], self._curve, self.cluster) for kind in {*kinds}}
        self._asks = [(modes[kind], gpus) for kind, gpus in zip(kinds, self.jobs.gpus.tolist(), strict=True)]
        self._steps = (self.jobs.duration_s / [own.of_size(gpus)[-1].step_s for own, gpus in self._asks]).tolist()
        if beyond := sum(not own.measured(_power_of_two(gpus)) for own, gpus in self._asks):
            words = "ask for more GPUs, or a smaller batch on each, than was measured; their speed is extrapolated"
            warnings.warn(f"{beyond:,} of the jobs {words}.", stacklevel=3)


def _with_models(jobs: pd.DataFrame, models: Mapping[str, Model], seed: int) -> pd.DataFrame:
    if seed < 0:
        raise InputError("seed: give a number that is not negative.")
    for name in sorted({*jobs.model} - {"", *models}):
        raise unknown("model", name, models)
    rng = stream(seed, "models")
    names = jobs.model.where(jobs.model != "", rng.choice(list(models), len(jobs)))
    sizes = [models[name].batch_sizes for name in names]
    usual = np.array([own[int(at * len(own))] for own, at in zip(sizes, rng.random(len(jobs)), strict=True)])
    drawn = usual * np.maximum(np.array([_power_of_two(gpus) for gpus in jobs.gpus.tolist()]) // _FEW_GPUS, 1)
    return jobs.assign(model=names, batch_size=jobs.batch_size.where(jobs.batch_size > 0, drawn))


def _usual_nodes(jobs: pd.DataFrame, gpus_per_node: int) -> int:
    span_s = max(jobs.submit_s.max(), jobs.duration_s.mean())
    gpus = min((jobs.gpus * jobs.duration_s).sum() / span_s / USUAL_LOAD, jobs.gpus.sum())
    return min(math.ceil(max(gpus, _power_of_two(int(jobs.gpus.max()))) / gpus_per_node), MAX_NODES)


def _power_of_two(gpus: int) -> int:
    return 1 << (gpus - 1).bit_length()
