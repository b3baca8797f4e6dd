"""Parameter files and `KEY=VALUE` settings, as safe YAML."""

from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import yaml

from powertrip_lib.errors import InputError
from powertrip_lib.text import read_text

LIMIT_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and aliases, with which a small file can expand without bound."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="write out this alias", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 010 as 8 and 1:30 as 90. Such values stay text, for the parameter's own type to judge.
_Loader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: int(node.value) if node.value.lstrip("+-").isdigit() else node.value,
)


def parse_yaml(text: str, source: object) -> Any:
    """The value of some YAML text; `source` names it in an error."""
    try:
        return yaml.load(text.expandtabs(2).replace("\xa0", " "), _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark and "\n" in text else ""
        raise InputError(f"{source}{line}: {getattr(error, 'problem', None) or error}.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """A file of `key: value` lines."""
    return parse_mapping(read_text(path, LIMIT_BYTES), path)


def parse_mapping(text: str, source: object) -> dict[str, Any]:
    """Text of `key: value` pairs."""
    values = parse_yaml(text, source)
    if not isinstance(values, dict | None):
        raise InputError(f"{source} should hold lines such as 'update_size: 1.5 GB'.")
    return {str(key).lower(): value for key, value in (values or {}).items()}


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """Settings from the command line.

    >>> parse_settings(["update_size=2 GB", "seeds=[1, 2]"])
    {'update_size': '2 GB', 'seeds': [1, 2]}
    """
    values = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals or not text or key in values:
            raise InputError(f"{setting!r}: give each key once, as KEY=VALUE, like update_size=2GB.")
        is_path = key in ("sites_file", "text", "base_model", "gpu_curve", "out") and text != "null"
        values[key] = text if is_path else parse_yaml(text, setting)
    return values
