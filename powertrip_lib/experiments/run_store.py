"""The run store: what training said of each round, kept so that nothing is trained twice.

A round's key is a digest of the key before it and of the round's work; the chain starts from the recipe and
the data. So a key stands for everything that decides the weights, and for nothing that only decides the
clock. A run is `<key of its first round>/<key of its last>.json`. Files are written whole and never changed,
so processes can share a store and stores merge by copying.
"""

import io
import json
import warnings
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from powertrip_lib.base.files import digest, write_arrays, write_text
from powertrip_lib.base.paths import cache_folder
from powertrip_lib.core.world.work import Outcome

FORMAT_VERSION = 1
Rounds = dict[str, Outcome]
"""A run's outcomes by key, in the order of its rounds."""
_DAMAGED = (ValueError, KeyError, TypeError)


class Store:
    """Runs and checkpoints in a folder; by default the one under `POWERTRIP_CACHE`."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or cache_folder() / "runs"

    def outcomes(self, first_key: str) -> Rounds:
        """Every known round of the runs and checkpoints that began with this round."""
        known: Rounds = {}
        for path in sorted((self.folder / first_key).glob("*.json")):
            try:
                stat = path.stat()
                found = _read(path, stat.st_mtime_ns, stat.st_size)
                known |= {key: one for key, one in found.items() if key not in known or known[key].agreement is None}
            except FileNotFoundError:  # damaged, and just discarded by another process
                continue
            except _DAMAGED:
                _discard(path)
        return known

    def put(self, rounds: Rounds, about: dict[str, Any], gpu_energy_j: float | None = None) -> None:
        """Keep a run. `about` says what was trained, for a person who opens the file."""
        rows = [
            {"key": key, "accuracy": o.accuracy, "loss": repr(o.loss), "site_losses": _text(o.site_losses)}
            | ({} if o.agreement is None else {"agreement": repr(o.agreement)})
            for key, o in rounds.items()
        ]
        entry = {"format_version": FORMAT_VERSION, "about": about, "rounds": rows, "checksum": digest(rows)}
        write_text(self._path(list(rounds), ".json"), json.dumps(entry | {"gpu_energy_j": gpu_energy_j}))

    def gpu_energy_j(self, rounds: Rounds) -> float | None:
        """What a GPU used to train exactly these rounds, if that was measured."""
        try:
            return json.loads(self._path(list(rounds), ".json").read_bytes()).get("gpu_energy_j")
        except (FileNotFoundError, *_DAMAGED):
            return None

    def put_checkpoint(self, rounds: Rounds, about: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
        """Keep an unfinished run with the weights after its last round."""
        arrays = {f"weights/{name}": array for name, array in weights.items()}
        write_arrays(self._path(list(rounds), ".npz"), {"format_version": FORMAT_VERSION, **arrays})
        self.put(rounds, about)

    def last_checkpoint(self, keys: list[str]) -> tuple[int, dict[str, np.ndarray]]:
        """How many of these rounds the latest checkpoint covers, and its weights; (0, {}) without one."""
        saved = {path.stem for path in (self.folder / keys[0]).glob("*.npz")}
        for done in (n for n in range(len(keys) - 1, 0, -1) if keys[n - 1] in saved):
            path = self._path(keys[:done], ".npz")
            try:
                raw = path.read_bytes()
            except FileNotFoundError:
                continue
            try:
                arrays = _arrays_in(raw)
            except Exception:  # zipfile and NumPy raise many kinds, and the bytes are all that can be at fault
                _discard(path)
                continue
            if arrays["format_version"] == FORMAT_VERSION:
                return done, {n.removeprefix("weights/"): a for n, a in arrays.items() if n.startswith("weights/")}
        return 0, {}

    def drop_checkpoint(self, keys: list[str]) -> None:
        """Forget the weights after these rounds. The rounds stay, as a shorter run may consist of them."""
        self._path(keys, ".npz").unlink(missing_ok=True)

    def _path(self, keys: list[str], suffix: str) -> Path:
        return self.folder / keys[0] / f"{keys[-1]}{suffix}"


@lru_cache(maxsize=512)
def _read(path: Path, _modified: int, _size: int) -> Rounds:
    entry = json.loads(path.read_bytes())
    if entry["format_version"] > FORMAT_VERSION:
        warnings.warn(f"{path} was written by a newer PowerTrip; passing over it.", stacklevel=2)
        return {}
    if digest(entry["rounds"]) != entry["checksum"]:
        raise ValueError("wrong checksum")
    return {
        row["key"]: Outcome(
            row["accuracy"],
            float(row["loss"]),
            np.array(row["site_losses"].split(), np.float32),
            float(row["agreement"]) if "agreement" in row else None,
        )
        for row in entry["rounds"]
    }


def _arrays_in(raw: bytes) -> dict[str, np.ndarray]:
    """A checkpoint's arrays, if it is whole."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        listed = int.from_bytes(raw[-12:-10], "little")  # damage to the directory can hide entries in silence
        if archive.testzip() or min(len(archive.namelist()), 0xFFFF) != listed:
            raise ValueError("entries are damaged or lost")
    with np.load(io.BytesIO(raw), allow_pickle=False) as arrays:
        return dict(arrays) | {"format_version": arrays["format_version"]}


def _text(values: np.ndarray) -> str:
    return " ".join(map(str, values))  # unlike JSON's numbers, text has a spelling for nan


def _discard(path: Path) -> None:
    warnings.warn(f"{path} is damaged; its training will be done again.", stacklevel=3)
    path.unlink(missing_ok=True)
