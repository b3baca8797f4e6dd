"""Tells of a federation's rounds, sites and faults: in Flower's log, and in its record."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from logging import INFO, WARNING
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from flwr.common.logger import log

from powertrip_lib.base.errors import InputError
from powertrip_lib.experiments.execution import Job
from powertrip_lib.flower.federation_record import Progress
from powertrip_lib.flower.site_profiler import Site

_PROFILE = ("site", "power", "round_trip_s", "bandwidth_bps", "connected")


@contextmanager
def sole_use(folder: Path | None) -> Iterator[None]:
    """Two aggregators in one folder would overwrite each other's rounds."""
    with ExitStack() as stack:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / ".aggregator.lock", timeout=0))
            except Timeout:
                raise InputError(f"Another aggregator is running in {folder}. End it with `flwr stop`.") from None
        yield


class Recorder:
    """Keeps `progress`, which starts from the folder's checkpoint, and `history`, its rounds as a policy sees them."""

    def __init__(self, job: Job, folder: Path | None) -> None:
        self.job, self.folder = job, folder
        self.progress, self.resumed_arrays = Progress.begin(job, folder)
        self.history = self.progress.history()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if self.folder and isinstance(error, Exception):
            self.progress.error = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.progress.write(self.folder)

    def sites(self, sites: Sequence[Site]) -> None:
        """The profiles now."""
        for site in sites[len(self.progress.sites) :] if self.progress.sites else ():
            self.fault(site.name, "joined late", "it can train from now on")
        rows = [(site.name, site.power, site.round_trip_s, site.bandwidth_bps, site.usable) for site in sites]
        self.progress.sites = [dict(zip(_PROFILE, map(_finite, row), strict=True)) for row in rows]

    def round(self, facts: dict[str, Any], memory: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        """A finished round, with the policy's memory and the model's arrays after it."""
        self.progress.rounds.append(facts | {key: _finite(facts[key]) for key in ("loss", "agreement")})
        self.progress.memory, self.history = memory, self.progress.history()
        number, names, seconds, accuracy = len(self.history), facts["sites"], facts["seconds"], facts["accuracy"]
        log(INFO, "Round %d: %s; %.1f s; accuracy %.3f", number, ", ".join(names), seconds, accuracy)
        if self.folder:
            self.progress.checkpoint(self.job, self.folder, arrays)

    def fault(self, site: str, kind: str, detail: str) -> None:
        """Something that went wrong in this round. A site may have written the detail."""
        detail = "".join(letter if letter.isprintable() else " " for letter in detail[:300])
        fault = {"round": len(self.history) + 1, "site": site, "kind": kind, "detail": detail}
        if fault not in self.progress.faults:
            self.progress.faults.append(fault)
            log(WARNING, "Round %d, %s: %s (%s)", *fault.values())
            if self.folder:
                self.progress.write(self.folder)

    def gave_up(self, why: str) -> InputError:
        """An error that also names the last fault."""
        last = (" The last fault: {site}, {kind} ({detail}).".format(**fault) for fault in self.progress.faults[-1:])
        return InputError(why + "".join(last))


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value  # as JSON has no NaN
