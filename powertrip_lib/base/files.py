"""Text read, files written atomically, and digests of files and values."""

import errno
import gzip
import hashlib
import json
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError

DIGEST_LENGTH = 24
_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_LOCKED = (errno.EROFS, errno.EACCES)
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which becomes `path` only if the block finishes."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno not in _FULL and error.filename not in map(str, (partial, *path.parents)):
            raise
        remedy = "Choose a folder that you may write to" if error.errno in _LOCKED else "Check that path"
        remedy = "Free some space" if error.errno in _FULL else remedy
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}. {remedy}, and run this again.") from None
    finally:
        with suppress(OSError):  # there may be none, or no folder for one
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as partial:
        partial.write_bytes(text.encode())


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table atomically, gzipped if its name says so. Text that a spreadsheet would run gets a quote."""
    inert = table.map(_inert).rename(columns=_inert)
    raw = inert.to_csv(index=False, lineterminator="\n", float_format="%.10g").encode()
    with atomic(path) as partial:
        partial.write_bytes(gzip.compress(raw, mtime=0) if path.suffix == ".gz" else raw)


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write named arrays atomically, as an .npz file."""
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def digest(*parts: object) -> str:
    """A short hash of arrays and JSON values, the same in every process."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(f"{part.dtype.str}{part.shape}".encode() + part.tobytes())
        else:
            hashed.update(json.dumps(part, sort_keys=True).encode() + b"\0")
    return hashed.hexdigest()[:DIGEST_LENGTH]


def file_hash(path: Path, algorithm: str = "sha256") -> str:
    """The hash of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def fingerprint(paths: Iterable[Path]) -> str:
    """One digest for the contents of some files."""
    return digest(*map(file_hash, paths))


def read_text(path: Path, limit_bytes: int, unfinished: bool = False) -> str:
    """The text of a file, gzipped or not and however it is encoded, with plain line ends.

    An `unfinished` file, such as a log, may end inside a gzip block or hold the zeros of a crash.
    """
    from bs4 import UnicodeDammit  # slow to import

    raw, may_break_off = bytearray(), suppress(EOFError) if unfinished else nullcontext()
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file, may_break_off:
            while len(raw) <= limit_bytes and (chunk := file.read1(2**20)):
                raw += chunk
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(raw) > limit_bytes:
        raise InputError(f"{path} is over the limit of {limit_bytes / 1e6:g} MB for this kind of file. Split it.")
    data = bytes(raw)
    del raw  # a large log is in memory twice at most
    text = (data and UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup) or ""
    del data
    if not unfinished and text.count("\0") not in (0, len(text) / 2):  # unmarked UTF-16 has a zero to each letter
        raise InputError(f"{path} is not a text file. Save it as text in UTF-8.")
    for odd, plain in (("\0", ""), ("\r\n", "\n"), ("\r", "\n")):
        text = text.replace(odd, plain)
    return text
