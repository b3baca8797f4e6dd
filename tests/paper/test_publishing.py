"""A figures folder is as it was, or complete."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from powertrip_lib import InputError, project_file
from powertrip_lib.paper import Study, publishing
from powertrip_lib.paper.manifest import read_manifest


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def study_with(folder, name, **tables):
    study = Study.from_notebook(name, {"profile": "smoke", "out": folder})
    for output, value in tables.items():
        study.table(output, output, table := pd.DataFrame({"value": [value]}), table, "")
    return study


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_a_reproduction_that_is_ended_leaves_the_folder_as_it_was(tmp_path, ending):
    folder = shutil.copytree(project_file("figures/quick"), tmp_path / "figures")
    (folder / "fig01_ai_share.csv").write_text("old")
    before = contents(folder)
    command = [Path(sys.executable).with_name("powertrip"), "reproduce", "--redraw", "--only=1", "--only=8", "--jobs=1"]
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen([*command, "--out", folder], start_new_session=True, **options) as running:
        assert any(line.startswith("[1/2] 1_introduction") for line in running.stderr)
        running.send_signal(getattr(signal, ending))
        assert running.wait(60) != 0
        with suppress(ProcessLookupError):
            os.killpg(running.pid, signal.SIGKILL)
    assert contents(folder) == before


def test_saving_replaces_what_the_notebook_made_and_keeps_the_rest(tmp_path):
    study_with(tmp_path, "a", kept=1, dropped=1).save()
    study_with(tmp_path, "b", other=1).save()
    (tmp_path / "mine.csv").write_text("mine")
    before, again = contents(tmp_path), study_with(tmp_path, "a", kept=2)
    assert contents(tmp_path) == before
    again.save()
    after = contents(tmp_path)
    assert (after["kept.csv"], before.keys() - after.keys()) == (b"value\n2\n", {"dropped.csv", "dropped.tex"})
    assert (after["other.csv"], after["mine.csv"]) == (b"value\n1\n", b"mine")
    outputs = {name: list(entry["outputs"]) for name, entry in read_manifest(tmp_path).items()}
    assert (outputs, b"other" in after["report.html"]) == ({"a": ["kept"], "b": ["other"]}, True)


def test_the_files_move_in_even_if_the_command_dies_just_then(tmp_path, monkeypatch):
    study_with(tmp_path, "a", one=1, two=1).save()
    wait = subprocess.Popen.wait

    def die(mover):
        assert os.name != "posix" or os.getsid(mover.pid) != os.getsid(0)
        wait(mover)
        raise KeyboardInterrupt

    again = study_with(tmp_path, "a", one=2, two=2)
    monkeypatch.setattr(publishing.subprocess.Popen, "wait", die)
    with pytest.raises(KeyboardInterrupt):
        again.save()
    after = contents(tmp_path)
    assert (after["one.csv"], after["two.csv"], (tmp_path / ".incoming").exists()) == (*[b"value\n2\n"] * 2, False)


def test_a_move_that_a_power_cut_left_half_done_is_finished_by_the_next(tmp_path):
    (tmp_path / ".incoming").mkdir()
    for name, text in {"one.csv": "old", "stale.csv": "", ".incoming/one.csv": "new"}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / ".incoming" / ".stale.json").write_text('["stale.csv"]')
    study_with(tmp_path, "b", other=1).save()
    assert ((tmp_path / "one.csv").read_text(), (tmp_path / "stale.csv").exists()) == ("new", False)


def test_a_folder_in_the_way_changes_nothing(tmp_path):
    study_with(tmp_path, "a", one=1).save()
    (tmp_path / "two.csv").mkdir()
    before = contents(tmp_path)
    with pytest.raises(InputError, match="in the way"):
        study_with(tmp_path, "a", one=2, two=2).save()
    assert contents(tmp_path) == before


def test_a_full_disk_is_told_in_one_line_and_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    def full(source, target):
        raise OSError(errno.ENOSPC, "No space left on device", str(source), None, str(target))

    study_with(tmp_path, "one", a=1).save()
    before, study = contents(tmp_path), study_with(tmp_path, "one", a=2, b=3)
    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(OSError, match=r"^\[Errno 28\] Cannot write \S+: No space left on device. Free some [a-z ,]+.$"):
        study.save()
    assert contents(tmp_path) == before
