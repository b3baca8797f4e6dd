"""What the installed PowerTrip promises, as one flat table: names, arguments, attributes, commands, flags and keys."""

import inspect
import json
from collections.abc import Iterator
from importlib import import_module
from typing import Any, get_args, get_type_hints

import typer
from pydantic import BaseModel

from powertrip_lib import Scenario
from powertrip_lib.cli import application

MODULES = ("", ".paper", ".plots", ".widgets", ".lessons", ".flower", ".cluster.scheduler")
ATTRIBUTE = "attribute"
Entries = Iterator[tuple[str, Any]]


def surface(study_keys: dict[str, Any]) -> dict[str, Any]:
    """Each promise, with what must stay the same about it. `study_keys` are the keys beside a scenario's."""
    entries = [entry for name in MODULES for entry in _module(f"powertrip_lib{name}")]
    entries += [(f"key {key}", value) for key, value in (study_keys | Scenario().model_dump(mode="json")).items()]
    return json.loads(json.dumps(dict([*entries, *_commands()]), default=str))


def _module(module: str) -> Entries:
    for name in import_module(module).__all__:
        value, where = getattr(import_module(module), name), f"{module}.{name}"
        yield from _arguments(where, value)
        if inspect.isclass(value):
            yield from _attributes(where, value)
        else:
            for returned in _ours(get_type_hints(inspect.unwrap(value)).get("return")):
                yield from _attributes(f"{where}()", returned)


def _arguments(where: str, value: Any) -> Entries:
    """A new argument may come, if it has a default and moves no other."""
    if inspect.isclass(value) and issubclass(value, BaseModel):
        yield where, [name for name, field in value.model_fields.items() if field.is_required()]
        for name, field in value.model_fields.items():
            yield f"{where}({name})", "follows" if field.default_factory else repr(field.default)
    elif inspect.isclass(value) and issubclass(value, Exception):
        yield where, [base.__name__ for base in value.__bases__]
    else:
        given = [one for one in inspect.signature(value).parameters.values() if one.name != "self"]
        named = [one for one in given if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        yield where, [one.name for one in named if one.default is one.empty]
        for place, one in enumerate(given):
            if one.default is not one.empty:
                yield f"{where}({one.name})", repr(one.default)
            if one.kind != one.KEYWORD_ONLY:
                yield f"{where}({one.name}) place", "**" if one.kind == one.VAR_KEYWORD else place


def _attributes(where: str, kind: type, deep: bool = True) -> Entries:
    """A class's own attributes, and those of the objects of ours that its fields hold."""
    for base in filter(_is_ours, kind.__mro__):
        for name in {*vars(base), *inspect.get_annotations(base)}:
            if not name.startswith(("_", "model_")):
                yield f"{where}.{name}", ATTRIBUTE
                if inspect.isfunction(method := inspect.getattr_static(kind, name, None)):
                    yield from _arguments(f"{where}.{name}()", method)
        for name, hint in inspect.get_annotations(base).items() if deep else ():
            for held in _ours(hint):
                if held is not Scenario and not name.startswith("_"):
                    yield from _attributes(f"{where}.{name}", held, deep=False)


def _ours(hint: Any) -> list[type]:
    return [hint] if _is_ours(hint) else [kind for inner in get_args(hint) for kind in _ours(inner)]


def _is_ours(kind: Any) -> bool:
    return inspect.isclass(kind) and kind.__module__.startswith("powertrip_lib")


def _commands() -> Entries:
    for name, command in typer.main.get_command(application()).commands.items():
        yield f"powertrip {name}", [one.opts[0] for one in command.params if one.required]
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        for one in command.params:
            flags = [f"argument {arguments.index(one)}"] if one in arguments else one.opts + one.secondary_opts
            for flag in flags:
                yield f"powertrip {name} {flag}", {"default": one.default, "repeats": one.multiple}
