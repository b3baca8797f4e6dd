"""Tells the user's own modules from installed libraries."""

import dis
import sys
import sysconfig
import types
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from inspect import getattr_static
from pathlib import Path

_INSTALLED = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]
_PACKAGE = Path(__file__).resolve().parents[1]


def user_files() -> list[tuple[str, int]]:
    """The file of each module of the user's that this process has imported, and when it was last written."""
    files = {_file_of(module) for module in list(sys.modules.values())}
    own = (Path(file) for file in files if file and not in_a_library(file))
    return sorted((str(path), path.stat().st_mtime_ns) for path in own if path.is_file())


def imported_by(function: types.FunctionType) -> list[types.ModuleType]:
    """The user's modules that a function imports as it runs."""
    package, found = function.__globals__.get("__package__"), []
    for code in with_nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname != "IMPORT_NAME":
                continue
            with suppress(Exception):  # an import that fails is the function's own to meet
                name = resolve_name("." * level.argval + step.argval, package)
                top = find_spec(name.partition(".")[0])
                if top and _is_users(top):
                    found.append(__import__(name, fromlist=names.argval or ()))
    return found


def with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    """Some code, and that of each function and comprehension inside it."""
    yield code
    for const in code.co_consts:
        if isinstance(const, types.CodeType):
            yield from with_nested(const)


def is_installed(module: types.ModuleType | None) -> bool:
    """Whether a module is Python's, ours or a library's."""
    if module is None or module.__name__ in ("__main__", "__mp_main__"):
        return False
    if file := _file_of(module):
        return in_a_library(file)
    return not (module.__spec__ and _is_users(module.__spec__))


def _is_users(spec: ModuleSpec) -> bool:
    """Whether a module is outside the libraries. A folder without `__init__.py` has no file, but has a place."""
    places = [spec.origin] if spec.origin and spec.has_location else spec.submodule_search_locations or ()
    return not all(map(in_a_library, places))


def _file_of(module: object) -> str | None:
    """Read without waking a lazy module."""
    return getattr_static(module, "__file__", None) if isinstance(module, types.ModuleType) else None


@cache
def in_a_library(file: str) -> bool:
    """The same of a file."""
    path = Path(file).resolve()
    return "site-packages" in path.parts or any(map(path.is_relative_to, [*_INSTALLED, _PACKAGE]))
