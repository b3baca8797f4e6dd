"""Users' own code: finding it by `file.py:name`, and a digest that changes when it is edited."""

import dis
import logging
import os
import sys
import sysconfig
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from inspect import getattr_static, getmodule
from pathlib import Path
from traceback import walk_tb
from typing import Any, TypeVar

import numpy as np

from powertrip_lib.base.errors import InputError, first_line, unknown
from powertrip_lib.base.files import digest, file_hash

T = TypeVar("T")
LARGE_BYTES = 10_000_000  # a file of this size counts by its date, as it takes long to read
_INSTALLED = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]
_PACKAGE = Path(__file__).resolve().parents[1]
_origins: dict[int, str] = {}  # by id; `_run` keeps the objects alive


def names_a_file(given: object) -> bool:
    """Whether text has the form `file.py:name`."""
    return isinstance(given, str) and ".py:" in given


def load_named(given: str) -> Any:
    """Run a Python file, as `python` would, and return one of its names."""
    file, _, name = given.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"There is no file {file}.")
    names = _run(path, file_hash(path))
    if name not in names:
        raise unknown(f"name in {file}:", name, (known for known in names if not known.startswith("_")))
    _origins[id(names[name])] = f"{path}:{name}"
    return names[name]


def from_label(label: str, base: type[T], known: Mapping[str, type[T]], what: str, method: str) -> T:
    """The object that `name:key=value,...` describes. The name is among `known`, or is a user's `file.py:Class`."""
    file, mark, tail = label.rpartition(".py:")
    name, _, rest = (part.strip() for part in tail.partition(":"))
    kind = load_named(file + mark + name) if file else known.get(name)
    if kind is None:
        raise unknown(what, name, known)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{label} should be a subclass of powertrip_lib.{base.__name__} with a {method} method.")
    options: dict[str, str] = {}
    for option in filter(None, rest.split(",")):
        key, equals, value = (part.strip() for part in option.partition("="))
        if not equals or key in options:
            raise InputError(f"{label}: give each option once, as KEY=VALUE, like static:k=20.")
        options[key] = value
    try:
        return kind(**options)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def origin(thing: object, what: str) -> str:
    """The `file.py:name` that a user's object was loaded from, for another process to load it too."""
    if id(thing) not in _origins:
        raise InputError(f"{what}: another process has to load this. Put it in a file, and give 'my_file.py:name'.")
    return _origins[id(thing)]


@contextmanager
def blamed(doing: str = "", defined: object = None) -> Iterator[None]:
    """Turns a failure in the block into an `InputError` that names the user's last line before it.

    If no line of theirs was running, as in an `nn.Sequential`, it names the layer, and where `defined` is.
    """
    try:
        yield
    except Exception as error:
        frames = [(frame.f_code.co_filename, line, frame.f_locals) for frame, line in walk_tb(error.__traceback__)]
        lines = [(file, line) for file, line, _ in frames if not _in_a_library(file)]
        layers = [names["self"] for *_, names in frames if hasattr(type(names.get("self")), "extra_repr")]
        if isinstance(error, SyntaxError):
            lines.append((error.filename or "", error.lineno or 0))
        if code := not lines and getattr(getattr(defined, "func", defined), "__code__", None):
            lines.append((code.co_filename, code.co_firstlineno))
        where = [f"{_file_name(file)}, line {line}" for file, line in lines[-1:]]
        where += [f"in {type(layer).__name__}({layer.extra_repr()})".removesuffix("()") for layer in layers[-1:]]
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {first_line(error)}"
        cause += f"{'' if cause.endswith('.') else '.'} It happened while {doing}." if doing else ""
        raise InputError(f"{', '.join(where)}: {cause}" if where else cause) from error


def _file_name(file: str) -> str:
    return "A notebook's cell" if Path(file).parent.name.startswith("ipykernel_") else Path(file).name


@cache
def _run(path: Path, _content: str) -> dict[str, Any]:
    """The module is not importable afterwards, so worker processes are sent its code itself."""
    module = types.ModuleType(f"user_{digest(path.name)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        with blamed():
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
    return vars(module)


def code_digest(thing: object) -> str:
    """A digest of a function, class or object with the user's code and values that it refers to.

    Text that names a file or an environment variable counts with what that holds. Installed libraries count by name
    only. Comments and line numbers do not count. No reading of code finds all that it depends on, so the run store
    also keys on what the code does: see `experiments/probe.py`.

    >>> code_digest(lambda x: x + 1) == code_digest(lambda x: x + 1) != code_digest(lambda x: x + 2)
    True
    """
    return digest(_described(thing, {}))


@contextmanager
def left_as_found(thing: object) -> Iterator[None]:
    """A block that may call the user's code without a mark on it, such as a step counted or a loss noted in a list."""
    seen: dict[int, tuple[object, str]] = {}
    _described(thing, seen)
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
        case types.FunctionType() if not _in_a_library(part.__code__.co_filename):
            undo.callback(part.__globals__.update, _used_globals(part))
            for cell in part.__closure__ or ():
                undo.callback(setattr, cell, "cell_contents", cell.cell_contents)
        case type() | types.ModuleType() if not _installed(getmodule(part)):
            numbers = {name: value for name, value in _members(part).items() if type(value) in (bool, int, float)}
            for name, value in numbers.items():
                undo.callback(setattr, part, name, value)


def _refill(held: dict[Any, Any], before: dict[Any, Any]) -> None:
    for key in held.keys() - before.keys():
        del held[key]
    dict.update(held, before)


def user_files() -> list[tuple[str, int]]:
    """The file of each module of the user's that this process has imported, and when it was last written."""
    files = {_file_of(module) for module in list(sys.modules.values())}
    own = (Path(file) for file in files if file and not _in_a_library(file))
    return sorted((str(path), path.stat().st_mtime_ns) for path in own if path.is_file())


def _described(thing: Any, seen: dict[int, tuple[object, str]]) -> str:
    """A digest of `thing`. `seen` has those made already, by id, and keeps their objects alive."""
    if isinstance(thing, bytes | int | float | complex | types.NoneType | types.EllipsisType):
        return repr(thing)
    if isinstance(thing, str | Path):
        return repr(thing) + _named_by(str(thing))
    if id(thing) not in seen:
        seen[id(thing)] = thing, "cycle"
        seen[id(thing)] = thing, digest(_parts(thing, partial(_described, seen=seen)))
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
            return thing.__name__ if _installed(thing) else inner(_members(thing))
        case type() if _installed(sys.modules.get(thing.__module__)):
            return f"{thing.__module__}.{thing.__qualname__}"
        case types.FunctionType() if _in_a_library(thing.__code__.co_filename):  # which may decorate the user's
            return [thing.__module__, thing.__qualname__, inner(getattr(thing, "__wrapped__", None))]
        case types.FunctionType():
            used = _used_globals(thing)
            closure = [cell.cell_contents for cell in thing.__closure__ or ()]
            return inner([thing.__code__, thing.__defaults__, thing.__kwdefaults__, closure, used, _imports(thing)])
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


def _imports(function: types.FunctionType) -> list[types.ModuleType]:
    """The user's modules that a function imports as it runs."""
    package, found = function.__globals__.get("__package__"), []
    for code in _with_nested(function.__code__):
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


def _text(thing: object) -> str:
    return "" if " at 0x" in repr(thing) else repr(thing)


def _members(owner: object) -> dict[str, Any]:
    """What the user wrote in a class or module, without Python's own bookkeeping."""
    members = sorted(vars(owner).items())
    return {k: v for k, v in members if isinstance(v, types.FunctionType) or not k.startswith(("__", "_abc_"))}


def _used_globals(function: types.FunctionType) -> dict[str, Any]:
    names = {name for code in _with_nested(function.__code__) for name in code.co_names}
    return {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for const in code.co_consts:
        if isinstance(const, types.CodeType):
            yield from _with_nested(const)


def _installed(module: types.ModuleType | None) -> bool:
    if module is None or module.__name__ in ("__main__", "__mp_main__"):
        return False
    if file := _file_of(module):
        return _in_a_library(file)
    return not (module.__spec__ and _is_users(module.__spec__))


def _is_users(spec: ModuleSpec) -> bool:
    """Whether a module is outside the libraries. A folder without `__init__.py` has no file, but has a place."""
    places = [spec.origin] if spec.origin and spec.has_location else spec.submodule_search_locations or ()
    return not all(map(_in_a_library, places))


def _file_of(module: object) -> str | None:
    """Read without waking a lazy module."""
    return getattr_static(module, "__file__", None) if isinstance(module, types.ModuleType) else None


@cache
def _in_a_library(file: str) -> bool:
    path = Path(file).resolve()
    return "site-packages" in path.parts or any(map(path.is_relative_to, [*_INSTALLED, _PACKAGE]))
