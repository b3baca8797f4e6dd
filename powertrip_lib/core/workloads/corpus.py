"""Text for a language model, as windows of tokens. Importing this loads no tokeniser."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from powertrip_lib.base.errors import InputError, first_line
from powertrip_lib.base.files import read_text
from powertrip_lib.core.workloads.generated_text import generated_text
from powertrip_lib.core.workloads.pretrained_files import base_folder, base_mark
from powertrip_lib.core.workloads.samples import Samples
from powertrip_lib.core.workloads.shakespeare import read_plays

LIMIT_BYTES = 200_000_000
HOLD_ONE_IN = 10
_PIECE = 200_000  # characters that are tokenised at a time, which bounds the memory
BUILTIN_TEXTS = {
    "generated": "generated text (a made-up language)",
    "shakespeare": "Shakespeare (Moby)",
    "shakespeare_gutenberg": "Shakespeare (Gutenberg)",
}


@dataclass(frozen=True)
class Corpus:
    """A file or a folder of `text`, or else a `builtin` one, for the tokeniser of a `base` model or else as bytes."""

    base: str | None
    text: Path | None
    context: int
    builtin: str | None = None  # with none, it is the edition of Shakespeare that is at hand

    def __str__(self) -> str:
        return self.text.name if self.text else BUILTIN_TEXTS.get(self.builtin or "", "Shakespeare")

    def identity(self) -> tuple[str, int]:
        """All that decides the samples, beside the files."""
        return base_mark(self.base) if self.base else "bytes", self.context

    def files(self) -> list[Path]:
        """The user's own files."""
        if self.text is None:
            return []
        found = [self.text] if self.text.is_file() else sorted(self.text.rglob("*"))
        files = [path for path in found if path == self.text or _is_text(path, self.text)]
        if not files:
            hint = f" For ours, use builtin_text={self.text.name}." * (
                not self.base and self.text.name in BUILTIN_TEXTS
            )
            raise InputError(f"text: {self.text} should be a text file, or a folder with .txt or .md files.{hint}")
        if sum(path.stat().st_size for path in files) > LIMIT_BYTES:
            raise InputError(f"text: {self.text} is over the limit of {LIMIT_BYTES / 1e6:g} MB. Give a part of it.")
        return files

    def read(self, files: list[Path]) -> Samples:
        """Windows of `context` tokens and the one after, labelled by file or play. Every tenth is held out."""
        sources = _tokenised(self._texts(files), self.base) if self.base else _as_bytes(self._texts(files))
        tokens, width = np.concatenate(sources), self.context + 1
        if (count := len(tokens) // width) < HOLD_ONE_IN:
            raise InputError(
                f"text: {self.text or self} has {len(tokens):,} tokens, and at least {HOLD_ONE_IN * width:,} are "
                "needed. Give more text, or lower context_tokens."
            )
        source = np.repeat(np.arange(len(sources)), list(map(len, sources)))[: count * width : width]
        held_out = np.arange(count) % HOLD_ONE_IN == HOLD_ONE_IN - 1
        return Samples(tokens[: count * width].reshape(count, width), source, source, held_out)

    def _texts(self, files: list[Path]) -> Iterable[str]:
        if self.text:
            return (read_text(path, LIMIT_BYTES) for path in files)
        return read_plays(files[0]) if files else [generated_text()]


def _as_bytes(texts: Iterable[str]) -> list[np.ndarray]:
    """A token is a byte of UTF-8, numbered by its place among the different bytes that the texts have.

    >>> [tokens.tolist() for tokens in _as_bytes(["cab", "bz"])]
    [[2, 0, 1], [1, 3]]
    """
    sources = [np.frombuffer(text.encode(), np.uint8) for text in texts]
    occurs = np.zeros(256, bool)
    for source in sources:
        occurs[source] = True
    number = (occurs.cumsum() - 1).astype(np.uint8)
    return [number[source] for source in sources]


def _tokenised(texts: Iterable[str], base: str) -> list[np.ndarray]:
    folder = base_folder(base)
    from transformers import AutoTokenizer

    try:
        tokeniser = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"base_model: {base} has no tokeniser that can be read ({first_line(error)}).") from None
    if len(tokeniser.get_vocab().keys() - tokeniser.get_added_vocab().keys()) < 2:  # it was made up, of no files
        raise InputError(f"base_model: {base} has no tokeniser files. Add the model's tokenizer.json.")
    end, sources = [] if tokeniser.eos_token_id is None else [tokeniser.eos_token_id], []
    for text in texts:
        pieces = (text[at : at + _PIECE] for at in range(0, len(text), _PIECE))
        coded = (tokeniser.encode(piece, add_special_tokens=False, verbose=False) for piece in pieces)
        sources.append(np.concatenate([np.array(some, np.int32) for some in (*coded, end)]))
    return sources


def _is_text(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return path.suffix.lower() in (".txt", ".md") and path.is_file() and not hidden
