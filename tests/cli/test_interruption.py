"""The long commands as real processes: stopped by Ctrl-C or by a batch system, killed, and out of disk."""

import os
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from functools import partial
from pathlib import Path

import nbformat
import psutil
import pytest

from powertrip_lib.base.paths import PROJECT

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")

POWERTRIP = Path(sys.executable).with_name("powertrip")
ENDLESS = "--seed 0 --seed 1 --jobs 2 --set stop_at_target=false --set max_rounds=9999"


def until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def is_busy(parent, word):
    """Whether a process with this word in its command has begun to work."""
    with suppress(psutil.Error):
        family = psutil.Process(parent.pid).children(recursive=True)
        return any(word in " ".join(one.cmdline()) and one.cpu_times().user > 0.3 for one in family)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "child", "number"),
    [
        (f"run --profile smoke {ENDLESS}", "LokyProcess", signal.SIGINT),
        (f"sweep --profile smoke {ENDLESS} --out out.csv", "LokyProcess", signal.SIGTERM),
        (f"arena --scenario digits_8s {ENDLESS} --out out.csv", "LokyProcess", signal.SIGINT),
        ("schedule --curves --jobs 2 --out out", "LokyProcess", signal.SIGINT),
        ("reproduce --profile smoke --only 5.2 --only 5.3 --out out", "ipykernel", signal.SIGINT),
        ("reproduce --profile smoke --only 5.3 --jobs 1 --out out", "ipykernel", signal.SIGTERM),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else value.name,
)
def test_an_interruption_leaves_nothing_and_shows_no_traceback(tmp_path, fresh_cache, command, child, number):
    (scratch := tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        [POWERTRIP, *command.split()],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as parent:
        try:
            until(lambda: parent.poll() is not None or is_busy(parent, child))
            family = psutil.Process(parent.pid).children(recursive=True)
            (os.killpg if number == signal.SIGINT else os.kill)(parent.pid, number)
            said = parent.communicate(timeout=120)[1]
        finally:
            parent.terminate()
    assert (parent.returncode, "Traceback" in said) == (128 + number, False), said
    until(lambda: not any(map(alive, family)))
    assert [*tmp_path.rglob("*.partial"), *tmp_path.glob("out.*"), *scratch.rglob("*.json")] == []


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["command", "kernel"])
def test_a_kill_leaves_no_process_and_a_dead_kernel_is_named(tmp_path, fresh_cache, victim):
    for name in ("notebooks", "params"):
        (tmp_path / name).mkdir()
    shutil.copy(PROJECT / "params" / "quick.yaml", tmp_path / "params")
    notebook = nbformat.read(PROJECT / "notebooks" / "5_1_method.ipynb", 4)
    wait = "import os, pathlib, time; pathlib.Path(f'{os.getpid()}.pid').touch(); time.sleep(999)"
    notebook.cells = [nbformat.v4.new_code_cell(wait, metadata={"tags": ["parameters"]})]
    nbformat.write(notebook, tmp_path / "notebooks" / "1_mine.ipynb")
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([POWERTRIP, "reproduce"], **options) as parent:
        until(lambda: parent.poll() is not None or list(tmp_path.glob("*.pid")))
        family = psutil.Process(parent.pid).children(recursive=True)
        os.kill(parent.pid if victim == "command" else int(next(tmp_path.glob("*.pid")).stem), signal.SIGKILL)
        said = parent.communicate(timeout=120)[1]
    until(lambda: not any(map(alive, family)))
    assert (parent.returncode, "Traceback" in said) == (-9 if victim == "command" else 1, False), said
    assert victim == "command" or said.splitlines()[-2].startswith("Error: The kernel of 1_mine.ipynb was killed")


def test_ctrl_c_while_the_library_loads_shows_nothing(tmp_path):
    (tmp_path / "numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    entry = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["scripts"]["powertrip"]
    code = "from {} import {} as main; main()".format(*entry.split(":"))
    done = subprocess.run([sys.executable, "-c", code, "run"], cwd=tmp_path, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (130, b"")


@pytest.mark.slow
def test_a_full_disk_names_the_file_and_loses_no_finished_work(cli, tmp_path, fresh_cache):
    def sweep(room_bytes):
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room_bytes, room_bytes))
        return cli(*command.split(), cwd=tmp_path, preexec_fn=limit if room_bytes else None)

    command = "sweep --profile smoke --seed 0 --jobs 1 --out out.csv"
    store_full, done, out_full = sweep(200), sweep(0), sweep(200)
    for failed, where in ((store_full, fresh_cache), (out_full, "out.csv")):
        assert (failed.returncode, "Traceback" in failed.stderr) == (1, False), failed.stderr
        assert f"Cannot write {where}" in failed.stderr
    assert (done.returncode, list(tmp_path.rglob("*.partial"))) == (0, [])
    assert (tmp_path / "out.csv").stat().st_size > 200
