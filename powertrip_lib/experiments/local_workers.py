"""Trains jobs on this computer, in a worker process for each core or each GPU.

A worker only fills the store. The run is then played from the store by the caller's own process, so what a worker
sees of the user's code, such as a file that was edited but not reloaded, never decides a result.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any

from filelock import FileLock, Timeout

from powertrip_lib.base.paths import cache_folder
from powertrip_lib.base.worker_pool import Pool, default_workers
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.training.recipe import resolve_device
from powertrip_lib.experiments.execution import Execution, Job
from powertrip_lib.experiments.run_store import Store


class LocalWorkers:
    """`processes` defaults to what this process's cores and memory allow."""

    def __init__(self, processes: int | None = None) -> None:
        self.processes = processes or default_workers()
        self._pools: dict[str, Pool] = {}  # by device

    def device(self, asked: str) -> str:
        """The kind of device that the jobs would train on."""
        return resolve_device(asked)

    def side_by_side(self, device: str) -> int:
        """How many runs train at once."""
        if device == "cuda":
            import torch

            return min(self.processes, torch.cuda.device_count())
        return self.processes if device == "cpu" else 1

    def train(self, jobs: Mapping[int, Job], device: str, store: Store) -> Iterator[tuple[int, Run]]:
        """Each job's number and run, as it finishes. By then it is in the store."""
        finished: Iterable[int] = jobs
        if min(self.side_by_side(device), len(jobs)) > 1:
            pool = self._pools.setdefault(device, Pool(self.side_by_side(device), threads=1))
            calls = {n: (job, device, store, Execution(job, device, store).about) for n, job in jobs.items()}
            finished = (number for number, _ in pool.results(_fill_store, calls))
        for number in finished:
            yield number, Execution(jobs[number], device, store).run()


def _fill_store(job: Job, device: str, store: Store, about: dict[str, Any]) -> None:
    """In a worker: train the job, unless its training would not be the one that the caller knows it by."""
    take_a_gpu(device)
    execution = Execution(job, device, store)
    if execution.about == about:
        execution.run()


def take_a_gpu(device: str) -> None:
    """In a worker: make `cuda` mean the GPU that the fewest of this computer's workers have taken."""
    if device == "cuda":
        import torch

        torch.cuda.set_device(_claim()[0])


@cache
def _claim() -> tuple[int, FileLock]:
    """A GPU's number, and the lock that holds a seat at it for as long as this process lives."""
    import torch

    gpus = torch.cuda.device_count()
    for place in count():
        seat, gpu = divmod(place, gpus)
        name = f"{torch.cuda.get_device_properties(gpu).uuid}-{seat}.lock"
        lock = FileLock(cache_folder() / "gpus" / name, thread_local=False)
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
    return gpu, lock
