"""`make` with a Python that is too old. Both Pythons are stand-ins that only note what they were asked."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def python_at(path, is_new_enough):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\n[ "$1" = -c ] && exit {int(not is_new_enough)}\necho "$@" >> asked\n')
    path.chmod(0o755)


def make(folder, is_new_enough):
    python_at(folder / "python", is_new_enough)
    for name in ("pyproject.toml", "constraints.txt"):
        (folder / name).touch()
    command = ["make", "-f", Path(__file__).parents[1] / "Makefile", "PYTHON=./python", ".venv/installed"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_an_old_python_is_refused_before_anything_is_made(tmp_path):
    done = make(tmp_path, is_new_enough=False)
    assert (done.returncode, "needs Python 3.11" in done.stderr, (tmp_path / "asked").exists()) == (2, True, False)


@pytest.mark.parametrize(("is_new_enough", "first"), [(False, "-m venv --clear .venv"), (True, "-m venv .venv")])
def test_only_an_environment_of_an_old_python_is_cleared(tmp_path, is_new_enough, first):
    python_at(tmp_path / ".venv/bin/python", is_new_enough)
    assert make(tmp_path, is_new_enough=True).returncode == 0
    assert (tmp_path / "asked").read_text().splitlines()[0] == first
