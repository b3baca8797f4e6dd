"""Where the project's own files, the data and the run store are."""

import os
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).resolve().parent
IN_CHECKOUT = not (_PACKAGE / "_project").is_dir()
PROJECT = _PACKAGE.parent if IN_CHECKOUT else _PACKAGE / "_project"
"""Holds notebooks/, params/, traces/ and figures/: the checkout, or their copy in an installed wheel."""


def editable(name: str) -> Path:
    """The folder `notebooks` or `params`: the user's own copy when we run inside one, else the project's."""
    here = Path.cwd()
    for folder in (here, *here.parents[:3]):  # as deep as figures/<profile>/notebooks
        if (folder / "params" / "quick.yaml").is_file() and (folder / "notebooks").is_dir():
            return folder / name
    return PROJECT / name


def cache_folder() -> Path:
    """The run store and prepared data: `POWERTRIP_CACHE`, else the user's cache folder."""
    return Path(os.environ.get("POWERTRIP_CACHE") or user_cache_path("powertrip")).expanduser().absolute()


def data_folders() -> list[Path]:
    """Where data sets are looked for, in order: `POWERTRIP_DATA`, then the user's cache folder."""
    given = os.environ.get("POWERTRIP_DATA")
    own = [Path(given).expanduser().absolute()] if given else []
    return [*own, user_cache_path("powertrip") / "data"]
