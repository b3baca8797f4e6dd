"""The optional parts of the package, and how to install one that is missing."""

import json
from importlib.metadata import distribution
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
    return f"This needs the {extra} extra. Install it with: pip install {_requirement(extra)}"


def require(extra: str) -> None:
    """Raise `InputError` with the command that installs an extra, if it is missing."""
    if problem := missing(extra):
        raise InputError(problem)


def _requirement(extra: str) -> str:
    """Names the place that PowerTrip came from, as the bare name could fetch someone else's package."""
    origin = json.loads(distribution("powertrip").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f'"powertrip[{extra}] @ {vcs["vcs"]}+{origin["url"]}@{vcs["commit_id"]}"'
    if origin.get("dir_info", {}).get("editable"):
        return f'--editable "{PROJECT}[{extra}]"'
    return f'"powertrip[{extra}] @ {origin["url"]}"' if origin else f'"powertrip[{extra}]"'
