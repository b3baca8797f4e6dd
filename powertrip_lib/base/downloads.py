"""Finds the official data sets, and downloads those that are missing. `traces/downloads.csv` lists them."""

import csv
import os
import stat
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import atomic, file_hash
from powertrip_lib.base.http_sessions import root_cause, session
from powertrip_lib.base.paths import PROJECT, data_folders

ATTEMPTS = 3
TIMEOUT_S = 30
RETRY_WAIT_S = 1.0
_FIRST_BYTES = {".zip": b"PK", ".gz": b"\x1f\x8b", ".parquet": b"PAR1"}
_ALSO = {"t8.shakespeare.txt": "1994-01-100.zip"}  # the same edition, which Project Gutenberg no longer serves


@dataclass(frozen=True)
class Download:
    """One official file. It is kept as `<data folder>/<data>/<file>`."""

    data: str
    file: str
    home: str
    checksum: str
    on_mismatch: str

    @property
    def url(self) -> str:
        """The official address, or the same file under `POWERTRIP_MIRROR`."""
        mirror = os.environ.get("POWERTRIP_MIRROR")
        return f"{mirror.rstrip('/')}/{self.data}/{self.file}" if mirror else self.home + self.file


def official_files(data: str) -> list[Download]:
    """The official files of a data set; none for one that has no download."""
    with (PROJECT / "traces" / "downloads.csv").open(encoding="utf-8", newline="") as table:
        return [Download(**row) for row in csv.DictReader(table) if row["data"] == data]


def find(pattern: str) -> list[Path]:
    """The files that match in the first data folder that has any."""
    return next((found for folder in data_folders() if (found := sorted(folder.glob(pattern)))), [])


def fetch(data: str) -> list[Path]:
    """The paths of a data set's official files, downloading those that are not there."""
    return [(present(item) or [_download(item)])[0] for item in official_files(data)]


def present(item: Download) -> list[Path]:
    """An official file's path, if it is on this computer."""
    return find(f"{item.data}/{_ALSO.get(item.file, item.file)}") or find(f"{item.data}/{item.file}")


def _download(item: Download) -> Path:
    path = next(filter(_writable, data_folders()), data_folders()[-1]) / item.data / item.file
    for attempt in range(ATTEMPTS):
        time.sleep(attempt * RETRY_WAIT_S)
        try:
            with atomic(path) as partial:
                _save(item.url, partial)
                _verify(partial, item)
            return path
        except OSError as error:  # the errors of `requests` are among these
            problem = root_cause(error) if error.errno is None else error
    raise InputError(f"Could not download {item.url} ({problem}). Get that file and put it at {path}.")


def _save(url: str, path: Path) -> None:
    with session() as web, web.get(url, stream=True, timeout=TIMEOUT_S) as reply, path.open("wb") as file:
        reply.raise_for_status()
        with tqdm(total=int(reply.headers.get("Content-Length", 0)), unit="B", unit_scale=True, ncols=80) as progress:
            for chunk in reply.iter_content(2**20):
                progress.update(file.write(chunk))


def _writable(folder: Path) -> bool:
    return not folder.exists() or bool(folder.stat().st_mode & stat.S_IWUSR and os.access(folder, os.W_OK))


def _verify(path: Path, item: Download) -> None:
    with path.open("rb") as file:
        start, wanted = file.read(100).lstrip(), _FIRST_BYTES.get(Path(item.file).suffix, b"")
    if start[:1] in (b"", b"<") or not start.startswith(wanted):
        raise OSError(
            f"the reply is not {'an archive' if wanted else 'text'}; the address may have moved to a web page"
        )
    algorithm, _, expected = item.checksum.partition(":")
    if expected and file_hash(path, algorithm) != expected:
        if item.on_mismatch == "refuse":
            raise OSError(f"its {algorithm} is not the published {expected}")
        warnings.warn(f"{item.file} differs from its listed checksum, which is unverified.", stacklevel=2)
