"""What a federation has done so far: its record for people and plots, and the checkpoint that it resumes from."""

import json
import math
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import write_arrays, write_csv, write_text
from powertrip_lib.base.parameter_files import current_label
from powertrip_lib.core.policies.policy import Round
from powertrip_lib.core.protocols.protocol import Flights
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.world.work import Work
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.sweep import labelled, rounds_table

FORMAT_VERSION = 1
RECORD, CHECKPOINT = "federation.json", "checkpoint.npz"
_MAY_CHANGE = ("max_rounds", "target_accuracy", "target_loss", "hold_rounds", "stop_at_target", "device")


@dataclass
class Progress:
    """Everything but the arrays, as JSON values."""

    about: dict[str, Any]  # what must stay the same for a run to go on
    sites: list[dict[str, Any]] = field(default_factory=list)  # name and latest profile; a site's number is its place
    rounds: list[dict[str, Any]] = field(default_factory=list)
    faults: list[dict[str, Any]] = field(default_factory=list)
    memory: dict[str, Any] = field(default_factory=dict)  # the policy's
    error: str = ""  # why the aggregator gave up

    @classmethod
    def begin(cls, job: Job, folder: Path | None) -> tuple["Progress", dict[str, np.ndarray]]:
        """The progress and the arrays in a folder's checkpoint; without one, no progress and no arrays."""
        kept = {key: value for key, value in job.scenario.changes().items() if key not in _MAY_CHANGE}
        kept.pop("keep_optimiser_state", None)  # a record without it means false, whatever the algorithm's default
        kept |= {"keep_optimiser_state": True} if job.scenario.keep_optimiser_state else {}
        about = {"policy": job.policy.label, "seed": job.seed} | kept
        if not (folder and (path := folder / CHECKPOINT).exists()):
            return cls(about), {}
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                arrays = dict(stored)
            progress = cls._parse(arrays.pop("progress").tobytes())
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot resume from {path} ({error}). Restore it, or choose another folder.") from None
        if other := sorted(key for key in about | progress.about if about.get(key) != progress.about.get(key)):
            raise InputError(f"{folder} holds a run with another {', '.join(other)}. Choose another folder.")
        return progress, arrays

    @classmethod
    def read(cls, folder: Path) -> "Progress":
        """A folder's record."""
        return cls._parse((folder / RECORD).read_bytes())

    @property
    def names(self) -> list[str]:
        """The sites, by number."""
        return [site["site"] for site in self.sites]

    def history(self) -> list[Round]:
        """The rounds as a policy sees them."""
        number = {name: at for at, name in enumerate(self.names)}
        return [
            Round(
                np.array([number[name] for name in past["sites"]]),
                past["seconds"],
                past["accuracy"],
                math.nan if past["loss"] is None else past["loss"],
                np.array(past["site_losses"], np.float32),
                past["weighed"],
                dropped=_untimed([number[name] for name in past.get("dropped", ())]),
                asked=np.sort([number[name] for name in (*past["sites"], *past.get("dropped", ()))]),
                agreement=math.nan if past.get("agreement") is None else past["agreement"],
            )
            for past in self.rounds
        ]

    def run(self, job: Job) -> Run:
        """The rounds as a run."""
        return Run.of(job.scenario, job.policy, job.seed, self.names, self.history())

    def table(self, job: Job) -> pd.DataFrame:
        """One row a round, as `compare` gives, with Flower's own share of each round."""
        return labelled(job, rounds_table(self.run(job))).assign(overhead_s=[r["overhead_s"] for r in self.rounds])

    def write(self, folder: Path) -> None:
        """Write the record."""
        write_text(folder / RECORD, self._text())

    def checkpoint(self, job: Job, folder: Path, arrays: dict[str, np.ndarray]) -> None:
        """Write all that a new aggregator needs as one file, and then the record."""
        write_arrays(folder / CHECKPOINT, {"progress": np.frombuffer(self._text().encode(), np.uint8), **arrays})
        write_csv(folder / "rounds.csv", self.table(job))
        self.write(folder)

    def _text(self) -> str:
        try:
            return json.dumps({"format_version": FORMAT_VERSION} | vars(self), indent=1, default=lambda v: v.tolist())
        except (AttributeError, TypeError):
            raise InputError("A policy's view.memory and view.weighed must hold JSON values, to be saved.") from None

    @classmethod
    def _parse(cls, raw: bytes) -> "Progress":
        values = json.loads(raw)
        if values.pop("format_version") > FORMAT_VERSION:
            raise ValueError("a newer PowerTrip wrote it")
        values["about"]["policy"] = current_label(values["about"]["policy"])
        return cls(**values)


def _untimed(sites: list[int]) -> Flights:
    """Work of which a record keeps only the sites."""
    none, unknown = np.zeros(len(sites), np.int64), np.full(len(sites), np.nan)
    return Flights(Work(np.array(sites, np.int64), none, none, none), unknown, unknown, unknown)
