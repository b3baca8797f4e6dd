"""Notebooks write to a stage, and only a finished stage changes the figures folder, all at once."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import atomic, digest, write_text
from powertrip_lib.paper import incoming_files
from powertrip_lib.paper.figures_report import report
from powertrip_lib.paper.manifest import read_manifest, update_manifest

STAGES = "POWERTRIP_STAGES"
"""The variable in which `powertrip reproduce` tells its kernels where its stage is."""


def stage_for(folder: Path, stages: str) -> Path:
    """The place among some `stages` for what is to go into a folder."""
    return Path(stages, digest(str(folder.resolve())))


def publish(stage: Path, folder: Path) -> None:
    """Replace all that the stage's notebooks made before, and write the report anew. Every other file stays."""
    with FileLock(folder / ".lock"):
        incoming_files.move_in(folder)  # what a computer that went down has left
        shutil.rmtree(partial := folder / ".incoming.partial", ignore_errors=True)
        try:
            _copy(stage, partial)
            _complete(partial, folder)
            partial.rename(folder / incoming_files.INCOMING)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        mover = [sys.executable, "-I", "-S", incoming_files.__file__, str(folder)]
        subprocess.Popen(mover, start_new_session=True, stderr=subprocess.DEVNULL).wait()  # outlives even a kill -9
        incoming_files.move_in(folder)  # if that failed, this says why


def _copy(stage: Path, to: Path) -> None:
    """All but the hidden files. The first that cannot be written ends it, with the cause."""
    for path in stage.rglob("*"):
        name = path.relative_to(stage)
        if path.is_file() and not any(part.startswith(".") for part in name.parts):
            with atomic(to / name) as copy:
                shutil.copyfile(path, copy)


def _complete(incoming: Path, folder: Path) -> None:
    """Add the whole folder's manifest and report, and the list of the files that are out of date."""
    old, new, stale = read_manifest(folder), read_manifest(incoming), []
    for name in old.keys() & new.keys():
        if not new[name]["outputs"] and new[name]["parameters"] == old[name]["parameters"]:
            new[name] = old[name] | {"notices": new[name]["notices"]}  # an extra is missing; what it made stays true
            continue
        stale += [f"records/{name}.csv.gz", f"notebooks/{name}.ipynb"]
        for output, facts in old[name]["outputs"].items():
            stale += [output + end for end in ((".csv", ".tex") if "rows" in facts else (".csv", ".png", ".pdf"))]
    update_manifest(incoming, old | new)
    write_text(incoming / "report.html", report(read_manifest(incoming), [incoming, folder]))
    write_text(incoming / incoming_files.STALE, json.dumps([name for name in stale if not (incoming / name).exists()]))
    for path in incoming.rglob("[!.]*"):
        target = folder / path.relative_to(incoming)
        if target.exists() and (target.is_dir() != path.is_dir() or (path.is_dir() and not os.access(target, os.W_OK))):
            raise InputError(f"{target} is in the way of the figures. Move it, or give another folder.")
