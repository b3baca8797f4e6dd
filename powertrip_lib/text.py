"""A text file in whatever encoding it was saved."""

import codecs
import gzip
import zlib
from pathlib import Path

from powertrip_lib.errors import InputError


def read_text(path: Path, limit_bytes: int) -> str:
    """The text of a file, gzipped or not, in UTF-8, UTF-16 or Windows-1252, with plain line ends."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            raw = file.read(limit_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(raw) > limit_bytes:
        raise InputError(f"{path} is over the limit of {limit_bytes / 1e6:g} MB for this kind of file.")
    for encoding in _likely_encodings(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path} is not a text file. Save it as text in UTF-8.")


def _likely_encodings(raw: bytes) -> list[str]:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ["utf-16"]
    if b"\0" in raw[:2]:
        return ["utf-16-be" if raw[0] == 0 else "utf-16-le"]
    return ["utf-8-sig", "cp1252"]
