"""Turns jobs into runs, training only what the store lacks."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from tqdm import tqdm

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.training.recipe import resolve_device
from powertrip_lib.experiments.dask_workers import DaskWorkers
from powertrip_lib.experiments.execution import Execution, Job, Probes, Untrained
from powertrip_lib.experiments.local_workers import LocalWorkers
from powertrip_lib.experiments.run_store import Store


class Runner:
    """`jobs` is the number of processes; `scheduler` is the address of a Dask scheduler to use instead.

    `turn` gives a lock that is held while anything is trained.
    """

    def __init__(
        self,
        jobs: int | None = None,
        scheduler: str | None = None,
        store: Store | None = None,
        turn: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        if jobs is not None and (scheduler or jobs < 1):
            raise InputError("jobs is a number of local processes, 1 or more; leave it out with a scheduler.")
        self.workers = DaskWorkers(scheduler) if scheduler else LocalWorkers(jobs)
        self.store, self.turn = store or Store(), turn
        self.trained = 0  # runs that needed training, so far

    def replay(self, job: Job, probes: Probes | None = None) -> Run | Untrained:
        """The job's run if the store has all of its rounds; else the first round that it lacks."""
        try:
            return Execution(job, self.workers.device(job.scenario.device), self.store, probes=probes).replay()
        except Untrained as lacking:
            return lacking.with_traceback(None)

    def run_and_save(self, job: Job, folder: Path) -> Run:
        """The job's run, with its model written to a folder. The store keeps no final weights, so it trains here."""
        folder.mkdir(parents=True, exist_ok=True)
        execution = Execution(job, resolve_device(job.scenario.device), self.store)
        with tqdm(total=job.scenario.max_rounds, unit="round", delay=1, mininterval=1, ncols=80) as progress:
            run = execution.run(lambda _: progress.update())
        execution.final_trainer().save(folder)
        return run

    def runs(self, jobs: Sequence[Job]) -> list[Run]:
        """The jobs' runs, in their order.

        Of jobs that lack the same round only one is trained at a time, as it may be all that the others need.
        """
        order = sorted(range(len(jobs)), key=lambda n: (jobs[n].seed, n))
        done: dict[int, Run] = {}
        probes: Probes = {}
        for number in order:
            if not isinstance(found := self.replay(jobs[number], probes), Run):
                break
            done[number] = found
        look: dict[str, Any] = {"unit": "run", "delay": 1, "mininterval": 1, "smoothing": 0, "ncols": 80}
        turn = self.turn if len(done) < len(jobs) else nullcontext
        with turn(), tqdm(total=len(jobs), initial=len(done), **look) as progress:
            while len(done) < len(jobs):
                wave: dict[str, int] = {}
                for number in [n for n in order if n not in done]:
                    if isinstance(found := self.replay(jobs[number], probes), Run):
                        done[number] = found
                        progress.update()
                    else:
                        wave.setdefault(found.key, number)
                devices = {number: self.workers.device(jobs[number].scenario.device) for number in wave.values()}
                for device in sorted(set(devices.values())):
                    share = {number: jobs[number] for number in devices if devices[number] == device}
                    for number, run in self.workers.train(share, device, self.store):
                        done[number] = run
                        self.trained += 1
                        progress.update()
        return [done[number] for number in range(len(jobs))]
