"""The optional parts of the package, and how to install one that is missing."""

import re
import shlex
import shutil
import sys
import tomllib
from importlib.util import find_spec

from powertrip_lib.errors import InputError
from powertrip_lib.paths import PROJECT

_MODULES = {
    "dask": ("dask", "distributed"),
    "flower": ("flwr", "prometheus_client", "psutil"),
    "llm": ("bitsandbytes", "peft", "transformers"),
}


def missing(extra: str) -> str:
    """What to tell a user who lacks an extra; empty if it is installed."""
    if all(map(find_spec, _MODULES[extra])):
        return ""
    words = [*_installer(), *_requirements(extra)]
    return f"This needs the {extra} extra. Install it with: {' '.join(map(_quoted, words))}"


def require(extra: str) -> None:
    """Raise `InputError` with the command that installs an extra, if it is missing."""
    if problem := missing(extra):
        raise InputError(problem)


def _installer() -> list[str]:
    """Names this Python, which need not be the first on the path. An environment that uv made has no pip."""
    if not find_spec("pip") and shutil.which("uv"):
        return ["uv", "pip", "install", "--python", sys.executable]
    return [sys.executable, "-m", "pip", "install"]


def _requirements(extra: str) -> list[str]:
    """The extra's own packages. Our name could fetch someone else's package, and our wheel or URL may be gone."""
    metadata = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))
    return metadata["project"]["optional-dependencies"][extra]


def _quoted(word: str) -> str:
    if sys.platform == "win32":
        return word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"'
    return shlex.quote(word)
