"""Users' own code: finding it by `file.py:name`, and a digest that changes when it is edited."""

import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from traceback import walk_tb
from typing import Any, TypeVar

from powertrip_lib.base.code_walk import described
from powertrip_lib.base.errors import InputError, first_line, unknown
from powertrip_lib.base.files import digest, file_hash
from powertrip_lib.base.user_modules import in_a_library

T = TypeVar("T")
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
        lines = [(file, line) for file, line, _ in frames if not in_a_library(file)]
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
    return digest(described(thing, {}))
