"""Worker processes that fit the memory, go on when one is killed, and never outlive the process that started them."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing, contextmanager, suppress
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, TypeVar

import joblib
import psutil
from joblib.externals.loky.process_executor import ProcessPoolExecutor, TerminatedWorkerError

from powertrip_lib.base.user_modules import user_files

WORKER_BYTES = 1.5e9
IDLE_S, LOOK_S = 60, 0.5
KILLED = "was killed, most often for lack of memory"
RESUMES = "Finished runs are kept, so the same command resumes."
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**28), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""Else glibc hands each large tensor back to the system, and the next round takes page faults to get it again."""
Key = TypeVar("Key")
Result = TypeVar("Result")


def default_workers() -> int:
    """One for each core that this process is allowed, as far as its memory goes."""
    return max(1, min(joblib.cpu_count(), int(allowed_bytes() // WORKER_BYTES)))


def allowed_bytes(root: Path = Path("/")) -> int:
    """The computer's memory, or less where a container or a batch system sets a limit through Linux's cgroups."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_bytes().splitlines():
            _, controllers, group = os.fsdecode(line).split(":", 2)
            if controllers in ("", "memory"):
                name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(group.lstrip("/"))
                for folder in (own, *own.parents):
                    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                        limits.append(int((root / "sys/fs/cgroup" / controllers / folder / name).read_bytes()))
    return min(limits)


class Pool:
    """`size` workers of so many `threads` each. `size` is halved whenever one is killed."""

    def __init__(self, size: int, threads: int | None = None) -> None:
        self.size, self.threads = size, threads

    def results(
        self, function: Callable[..., Result], calls: Mapping[Key, tuple[Any, ...]]
    ) -> Generator[tuple[Key, Result], None, None]:
        """Each key and the function's result for its arguments, as they finish. Closing it stops the workers."""
        left = dict(calls)
        while left:
            busy = min(self.size, len(left))  # counted now: others may finish between a death and the news of it
            try:
                with closing(self._start(function, dict(left))) as finished:
                    for key, result in finished:
                        del left[key]
                        yield key, result
            except TerminatedWorkerError:
                if busy <= 1:
                    raise OSError(
                        f"A worker {KILLED}, though it worked alone.\n"
                        f"Free some memory, or set a smaller model or batch_size. {RESUMES}"
                    ) from None
                self.size = busy // 2
                warnings.warn(f"A worker {KILLED}. Going on with jobs={self.size}.", stacklevel=2)

    def _start(self, function: Callable[..., Any], calls: Mapping[Key, tuple[Any, ...]]) -> Any:
        options: dict[str, Any] = {"return_as": "generator_unordered", "batch_size": 1}
        options |= {"initializer": _follow, "initargs": (os.getpid(), user_files())}
        if self.size == 1:  # joblib would use this process, which must survive to say what happened
            options["pre_dispatch"] = 1
        loky = joblib.parallel_config("loky", inner_max_num_threads=self.threads, idle_worker_timeout=IDLE_S)
        with loky, _deaf_to_ctrl_c(), _inherited(KEEP_FREED_MEMORY):
            parallel = joblib.Parallel(max(self.size, 2), **options)
            return parallel(joblib.delayed(_keyed)(key, function, given, Path.cwd()) for key, given in calls.items())


def lone_worker() -> Executor:
    """One worker, with nothing else going on in it. Even another library's worker process may start it."""
    multiprocessing.current_process().daemon = False  # a daemon may have no child, but this one follows its parent
    worker = ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(), None))
    Finalize(None, worker.shutdown, exitpriority=100)  # before this process, as it ends, waits for its children
    return worker


def _keyed(key: Key, function: Callable[..., Result], arguments: tuple[Any, ...], folder: Path) -> tuple[Key, Result]:
    os.chdir(folder)  # a worker is used again, and its parent may have moved since
    return key, function(*arguments)


def _follow(parent: int, _user_files: object) -> None:
    """In a worker: end with the parent, even if that is killed, and take any kernel along.

    Workers are used again only while these arguments stay the same, so an edit to a module brings new ones.
    """

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(LOOK_S)
        for child in psutil.Process().children():  # what they started follows them in turn
            with suppress(psutil.Error):
                child.kill()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _inherited(variables: Mapping[str, str]) -> Iterator[None]:
    """Processes that start in this block get these environment variables, unless the user has set them."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes that start in this block ignore Ctrl-C from their first moment. So does this one, so keep it short.

    Ctrl-C reaches every process of a terminal's job. Only the parent should answer it, by stopping the others.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield  # the handler cannot be set, or not restored
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
