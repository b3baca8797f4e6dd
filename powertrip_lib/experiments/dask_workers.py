"""Trains jobs on a Dask cluster whose workers share no disk with the client.

The client sends each job's sites and data, and keeps what comes back in its own store.
"""

import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError
from functools import cache
from pathlib import Path
from typing import Any

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.paths import require
from powertrip_lib.base.worker_pool import KILLED, RESUMES, lone_worker
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.training.recipe import resolve_device
from powertrip_lib.experiments.execution import TORCH, Execution, Job, Untrained
from powertrip_lib.experiments.local_workers import take_a_gpu
from powertrip_lib.experiments.run_store import Rounds, Store

CONNECT_S = 10
WORKER_WAIT_S = 120
JOBS_PER_WORKER = 2  # in flight, as each carries its data
SAME_CODE = "Install the same everywhere, and restart the workers after an edit."
_child = cache(lone_worker)


class DaskWorkers:
    """The workers of the scheduler at an address. They need the client's versions of PowerTrip and torch."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._devices: dict[str, str] = {}

    def device(self, asked: str) -> str:
        """The kind of device that the workers would train on."""
        if asked not in self._devices:
            with self._connect() as client:
                kinds = set(client.run(resolve_device, asked).values())
            if len(kinds) != 1:
                raise InputError(f"device: the workers at {self.address} differ. Set device to cpu or cuda.")
            self._devices[asked] = kinds.pop()
        return self._devices[asked]

    def train(self, jobs: Mapping[int, Job], device: str, store: Store) -> Iterator[tuple[int, Run]]:
        """Each job's number and run, as it finishes. The scheduler gives a lost worker's jobs to another."""
        from dask.distributed import as_completed

        with self._connect() as client:
            waiting, running = list(jobs.items())[::-1], as_completed(loop=client.loop)
            sent: dict[int, Execution] = {}
            while waiting or sent:
                while waiting and len(sent) < JOBS_PER_WORKER * max(len(client.nthreads()), 1):
                    number, job = waiting.pop()
                    sent[number] = Execution(job, device, store)
                    running.add(client.submit(_Task(number, sent[number]), key=f"run-{number}-{client.id}"))
                number, rounds, record, gpu_energy_j = self._result(next(running))
                execution = sent.pop(number)
                store.put(rounds, execution.about | record, gpu_energy_j)
                try:
                    run = execution.replay()
                except Untrained:
                    raise InputError(
                        f"{jobs[number].policy.label} asked for other work on a worker than on this computer. "
                        f"{SAME_CODE} A policy must draw its random numbers from its view."
                    ) from None
                yield number, run

    def _result(self, future: Any) -> Any:
        from dask.distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            raise OSError(
                f"Each Dask worker that tried one of the runs {KILLED}.\n"
                f"Start fewer workers, with a higher --memory-limit. {RESUMES}"
            ) from None
        except CancelledError:
            raise OSError(f"The Dask scheduler at {self.address} was lost.\nStart it again. {RESUMES}") from None

    def _connect(self) -> Any:
        require("dask")
        from dask.distributed import Client

        try:
            client = Client(self.address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError):
            raise InputError(f"scheduler: no Dask scheduler answers at {self.address}.") from None
        try:
            client.wait_for_workers(1, timeout=WORKER_WAIT_S)
        except TimeoutError:
            client.close()
            raise InputError(f"scheduler: {self.address} has no workers. Start `dask worker`.") from None
        return client


class _Task:
    """A job with its inputs. It travels as one opaque call, which the scheduler can send again.

    Random generators belong to a whole process. So a worker's threads take turns, and a user's code trains in a child
    process: it may draw from Python's own generator, as Dask's threads do at any moment.
    """

    def __init__(self, number: int, client: Execution) -> None:
        import cloudpickle  # comes with Dask

        self.number, self.device, self.about, self.probe = number, client.recipe.device, client.about, client.probe
        self.packed = cloudpickle.dumps((client.job, (client.world, client.site_data.compact())))

    def __call__(self) -> tuple[int, Rounds, dict[str, Any], float | None]:
        with TORCH:
            if not self.probe:
                return self._train()
            try:
                return _child().submit(self._train).result()
            except BrokenExecutor:
                _child.cache_clear()
                raise OSError(f"A Dask worker's training {KILLED}.\nStart fewer workers. {RESUMES}") from None

    def _train(self) -> tuple[int, Rounds, dict[str, Any], float | None]:
        import cloudpickle

        with tempfile.TemporaryDirectory() as scratch:
            take_a_gpu(self.device)
            job, inputs = cloudpickle.loads(self.packed)
            execution = Execution(job, self.device, Store(Path(scratch)), inputs)
            if self.probe and execution.probe and self.probe.is_like(execution.probe):
                execution.about["probe"] = self.probe.digest
            if differing := [key for key in self.about if execution.about.get(key) != self.about[key]]:
                what = ", ".join(differing).replace("probe", "what your code computes")
                raise InputError(f"A worker differs from this computer in: {what}. {SAME_CODE}")
            run = execution.run()
            return self.number, execution.rounds, execution.record, run.gpu_energy_j
