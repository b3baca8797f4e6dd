import os
import signal
from types import SimpleNamespace

import pytest
from joblib.externals.loky import get_reusable_executor

from powertrip_lib.base import worker_pool
from powertrip_lib.base.files import write_text
from powertrip_lib.base.worker_pool import Pool, allowed_bytes, default_workers


@pytest.mark.slow
def test_killed_workers_are_replaced_by_fewer_until_one_dies_alone(tmp_path):
    def square(number):
        for order in sorted(tmp_path.glob(f"{number}-*")):
            order.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    for name in ("1-dies", "3-dies"):
        (tmp_path / name).touch()
    pool = Pool(2)
    with pytest.warns(UserWarning, match="was killed.*jobs=1"):
        assert sorted(pool.results(square, {"a": (0,), "b": (1,), "c": (2,)})) == [("a", 0), ("b", 1), ("c", 4)]
    with pytest.raises(OSError, match=r"worked alone.\n.*resumes.$"):
        list(pool.results(square, {"d": (3,), "e": (4,)}))


@pytest.mark.slow
def test_workers_keep_freed_memory_unless_the_user_says_otherwise_and_the_caller_is_left_alone(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "4096")
    monkeypatch.delenv("MALLOC_MMAP_THRESHOLD_", raising=False)
    get_reusable_executor().shutdown()  # or an earlier test's workers would answer
    seen = dict(Pool(2).results(os.getenv, {name: (name,) for name in worker_pool.KEEP_FREED_MEMORY}))
    assert seen == {"MALLOC_TRIM_THRESHOLD_": "4096", "MALLOC_MMAP_THRESHOLD_": "268435456"}
    assert "MALLOC_MMAP_THRESHOLD_" not in os.environ


@pytest.mark.parametrize(("cores", "gigabytes", "workers"), [(64, 16, 10), (4, 128, 4), (8, 1, 1)])
def test_the_default_number_of_workers_fits_cores_and_memory(monkeypatch, cores, gigabytes, workers):
    monkeypatch.setattr(worker_pool.joblib, "cpu_count", lambda: cores)
    monkeypatch.setattr(worker_pool, "allowed_bytes", lambda: gigabytes * 10**9)
    assert default_workers() == workers


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": "4000\n", "slurm/job/step/memory.max": "max\n"}, 4000),
        ("5:cpu:/a\n4:memory:/docker/b", {"memory/memory.limit_in_bytes": "2000\n"}, 2000),
        ("0::/", {"memory.max": "99000\n"}, 9000),
        (None, {}, 9000),
    ],
)
def test_a_containers_or_batch_jobs_limit_counts(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(worker_pool.psutil, "virtual_memory", lambda: SimpleNamespace(total=9000))
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": groups} if groups else {}).items():
        write_text(tmp_path / name, text)
    assert allowed_bytes(tmp_path) == expected


def test_a_worker_that_is_used_again_follows_its_parent_to_another_folder(tmp_path, monkeypatch):
    for folder in (tmp_path.parent, tmp_path):
        monkeypatch.chdir(folder)
        assert dict(Pool(2).results(os.getcwd, {0: (), 1: ()})) == {0: str(folder), 1: str(folder)}
