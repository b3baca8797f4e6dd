"""Follows the user's code to all the code and values that it refers to: to describe them, or to put them back."""

import logging
import os
import sys
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from inspect import getmodule
from pathlib import Path
from typing import Any

import numpy as np

from powertrip_lib.base.files import digest, file_hash
from powertrip_lib.base.user_modules import imported_by, in_a_library, is_installed, with_nested

LARGE_BYTES = 10_000_000  # a file of this size counts by its date, as it takes long to read


def described(thing: Any, seen: dict[int, tuple[object, str]]) -> str:
    """A digest of `thing`. `seen` has those made already, by id, and keeps their objects alive."""
    if isinstance(thing, bytes | int | float | complex | types.NoneType | types.EllipsisType):
        return repr(thing)
    if isinstance(thing, str | Path):
        return repr(thing) + _named_by(str(thing))
    if id(thing) not in seen:
        seen[id(thing)] = thing, "cycle"
        seen[id(thing)] = thing, digest(_parts(thing, partial(described, seen=seen)))
    return seen[id(thing)][1]


def _parts(thing: Any, inner: Callable[[object], str]) -> Any:
    """What `thing` consists of, as JSON values. `inner` describes a part."""
    match thing:
        case np.ndarray() | np.generic():
            return inner(thing.tolist()) if thing.dtype == object else digest(np.asarray(thing))
        case _ if hasattr(type(thing), "detach") and hasattr(type(thing), "numpy"):  # a tensor
            values = thing.detach().cpu().to_dense()
            try:
                return inner(values.numpy(force=True))  # shares its memory, so `left_as_found` restores the tensor
            except TypeError:  # NumPy has no such type
                return inner(values.double().numpy())
        case list() | tuple():
            return [inner(item) for item in thing]
        case set() | frozenset():
            return sorted(inner(item) for item in sorted(thing, key=_text))
        case dict():
            return [[inner(key), inner(value)] for key, value in thing.items()]
        case types.CodeType():
            return [thing.co_code.hex(), thing.co_names, inner(thing.co_consts)]
        case types.ModuleType():
            return thing.__name__ if is_installed(thing) else inner(_members(thing))
        case type() if is_installed(sys.modules.get(thing.__module__)):
            return f"{thing.__module__}.{thing.__qualname__}"
        case types.FunctionType() if in_a_library(thing.__code__.co_filename):  # which may decorate the user's
            return [thing.__module__, thing.__qualname__, inner(getattr(thing, "__wrapped__", None))]
        case types.FunctionType():
            used = _used_globals(thing)
            closure = [cell.cell_contents for cell in thing.__closure__ or ()]
            return inner([thing.__code__, thing.__defaults__, thing.__kwdefaults__, closure, used, imported_by(thing)])
        case type():
            return inner([thing.__bases__, _members(thing)])
        case partial():
            return inner([thing.func, thing.args, thing.keywords])
        case types.MethodType():
            return inner([thing.__func__, thing.__self__])
        case staticmethod() | classmethod() | property():
            return inner(thing.fget if isinstance(thing, property) else thing.__func__)
        case logging.Logger():  # which leads to every other logger of the process
            return thing.name
        case _ if type(thing).__name__ == "ScriptFunction":
            return thing.code
        case _ if hasattr(type(thing), "cache_info"):
            return inner(thing.__wrapped__)
    name = getattr(thing, "__name__", None)  # of a built-in function, such as torch.relu
    return name if isinstance(name, str) else inner([type(thing), getattr(thing, "__dict__", None) or _text(thing)])


def _named_by(text: str) -> str:
    """What is in the environment variable and the file of this name, where there is one."""
    held = ""
    with suppress(OSError, ValueError):  # most text is neither
        held = os.environ.get(text, "") if text != "_" else ""  # a shell keeps its last command in that one
        if (path := Path(text)).is_file():
            held += file_hash(path) if path.stat().st_size < LARGE_BYTES else str(path.stat().st_mtime_ns)
    return held


def _text(thing: object) -> str:
    return "" if " at 0x" in repr(thing) else repr(thing)


def _members(owner: object) -> dict[str, Any]:
    """What the user wrote in a class or module, without Python's own bookkeeping."""
    members = sorted(vars(owner).items())
    return {k: v for k, v in members if isinstance(v, types.FunctionType) or not k.startswith(("__", "_abc_"))}


def _used_globals(function: types.FunctionType) -> dict[str, Any]:
    names = {name for code in with_nested(function.__code__) for name in code.co_names}
    return {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}


@contextmanager
def left_as_found(thing: object) -> Iterator[None]:
    """A block that may call the user's code without a mark on it, such as a step counted or a loss noted in a list."""
    seen: dict[int, tuple[object, str]] = {}
    described(thing, seen)
    with ExitStack() as undo:
        for part, _ in seen.values():
            _keep(part, undo)
        yield


def _keep(part: Any, undo: ExitStack) -> None:
    """Arrange for what `part` itself holds now to be put back."""
    match part:
        case list():
            undo.callback(list.__setitem__, part, slice(None), list(part))
        case dict() if type(part) in (dict, defaultdict, Counter):
            undo.callback(_refill, part, dict(part))
        case np.ndarray() if part.flags.writeable and part.nbytes < LARGE_BYTES:
            undo.callback(np.copyto, part, part.copy())
        case types.FunctionType() if not in_a_library(part.__code__.co_filename):
            undo.callback(part.__globals__.update, _used_globals(part))
            for cell in part.__closure__ or ():
                undo.callback(setattr, cell, "cell_contents", cell.cell_contents)
        case type() | types.ModuleType() if not is_installed(getmodule(part)):
            numbers = {name: value for name, value in _members(part).items() if type(value) in (bool, int, float)}
            for name, value in numbers.items():
                undo.callback(setattr, part, name, value)


def _refill(held: dict[Any, Any], before: dict[Any, Any]) -> None:
    for key in held.keys() - before.keys():
        del held[key]
    dict.update(held, before)
