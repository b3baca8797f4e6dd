"""A notebook's parameters: the variables that it has set by the time that it hands over its `globals()`."""

import ast
import warnings
from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from numbers import Number
from pathlib import PurePath
from typing import Any, get_args

from IPython import get_ipython

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.parameter_files import FORMAT_VERSION, STUDY_KEYS, profiles, read_profile
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.experiments.parameters import Parameters, load_parameters

_PLAIN = str | Number | list | tuple | range | dict | PurePath | None
_FIRST = "_first_parameters"  # kept in the namespace: the names that it held at first, and those of the parameters cell


def check_parameters(namespace: dict[str, Any], *known: str) -> None:
    """Refuse a variable that is none of a notebook's `known` parameters, as papermill itself only warns of one.

    Call it before the notebook sets variables of its own. A whole profile may be given too, and is passed over.

    >>> check_parameters({"site_file": "two.csv"}, "sites_file", "network")
    Traceback (most recent call last):
    powertrip_lib.base.errors.InputError: Unknown parameter 'site_file'. Did you mean 'sites_file'? If it is ...
    """
    profile = read_profile(namespace["profile"]) if namespace.get("profile") in profiles() else {}
    profile["format_version"] = FORMAT_VERSION
    is_whole = profile.keys() <= namespace.keys()
    _variables(namespace, [*known, *(key for key in profile if is_whole and namespace[key] == profile[key])])


def study_parameters(namespace: dict[str, Any]) -> Parameters:
    """The profile with the notebook's changes. A variable from a later cell is taken if it fits, and never silently."""
    given = _variables(namespace, [*STUDY_KEYS, *Scenario.model_fields, "format_version"])
    first = {key: value for key, value in given.items() if key in namespace[_FIRST]}
    if later := {key: value for key, value in given.items() if key not in first and isinstance(value, _PLAIN)}:
        try:
            parameters = _loaded(first | later)
        except InputError as error:
            warnings.warn(f"Not taken as parameters: {', '.join(later)}. {error}", stacklevel=3)
        else:
            warnings.warn(f"Also taken as parameters: {later}. Remove one with `del NAME`.", stacklevel=3)
            return parameters
    return _loaded(first)


def _variables(namespace: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Those with a known name. Any other in the parameters cell is an error, and so is any at all the first time."""
    in_cell, removed = _of_parameters_cell(namespace)
    kernels_own = getattr(get_ipython(), "user_ns_hidden", {})
    for name, value in list(namespace.items()):
        is_hidden = name.startswith(("_", "PAPERMILL_")) or name in kernels_own
        if name in known or name in removed or is_hidden or not isinstance(value, _PLAIN):
            continue
        is_answer = len(known) == 0 and "_ih" in namespace  # as in a lesson whose first cell was not run first
        if name in in_cell or not (_FIRST in namespace or is_answer):
            problem = unknown("parameter", name, known) if len(known) > 1 else f"This notebook has no {name!r} to set."
            remedy = "set it in a later cell" if name in in_cell else f"run `del {name}`"
            raise InputError(
                f"{problem} If it is a variable of your own{', or left over' * (name not in in_cell)}, {remedy}."
            )
        for near in get_close_matches(name, known, n=1, cutoff=0.9):
            warnings.warn(f"{name} is not a parameter. Did you mean {near!r}?", stacklevel=4)
    given = {name: namespace[name] for name in known if name in namespace and name not in removed}
    namespace[_FIRST] = namespace.get(_FIRST, set(given)) | in_cell
    return given


def _of_parameters_cell(namespace: dict[str, Any]) -> tuple[set[str], set[str]]:
    """The names that the parameters cell set when it last ran; and those that only its earlier versions had set.

    The cell is known among the kernel's inputs by its first words. Papermill adds a second one with no full stop.
    """
    now: set[str] = set()
    removed: set[str] = set()
    for source in namespace.get("_ih", ()):
        names = set()
        with suppress(SyntaxError):
            lines = ast.parse(source).body
            targets = [one for line in lines if isinstance(line, ast.Assign) for one in line.targets]
            targets += [line.target for line in lines if isinstance(line, ast.AnnAssign)]
            names = {node.id for one in targets for node in ast.walk(one) if isinstance(node, ast.Name)}
        if source.startswith("# Parameters\n"):
            now |= names
        elif source.startswith("# Parameters"):
            now, removed = names, removed | now
        removed -= names
    return now, removed


def _loaded(given: dict[str, Any]) -> Parameters:
    """None keeps the profile's value, unless it is one of the key's own values, as for `samples_per_site`."""
    changes = {key: value for key, value in given.items() if value is not None}
    scenario = load_parameters(changes=changes).scenario
    may_be_none = {key for key, field in Scenario.model_fields.items() if type(None) in get_args(field.annotation)}
    cleared = [key for key in may_be_none & (given.keys() - changes.keys()) if getattr(scenario, key) is not None]
    return load_parameters(changes=changes | dict.fromkeys(cleared))
