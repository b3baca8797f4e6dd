"""Profiles, scenario files and `KEY=VALUE` settings, as safe YAML."""

import re
import warnings
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.files import read_text
from powertrip_lib.base.paths import editable

LIMIT_BYTES = 1_000_000
MOST_DEPTH = 20
FORMAT_VERSION = 1
PATH_KEYS = ("sites_file", "text")  # in a file, relative to that file
STUDY_KEYS = {"profile", "seeds", "policies", "site_counts", "jobs", "scheduler", "records", "out", "wide_studies"}
STUDY_KEYS |= {"curve_site_counts", "curve_rounds", "coarse_site_counts", "update_sizes", "trace_power"}
STUDY_KEYS |= {"other_workloads", "other_seeds", "other_site_counts", "federation_rounds", "language_model"}
STUDY_KEYS |= {"sections", "shifting_study", "world_studies"}
"""The keys of a file that say how to study its scenario. All others are the scenario's own."""
_QUOTED = re.compile(
    r"(?<=[\s\[,])[“„\u2018]([^\n\"\\“”\u2018\u2019]{0,300})[”“\u2019](?=[\s,\]]|$)"
)  # by a word processor


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and aliases, with which a small file can expand without bound."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="write out this alias", problem_mark=self.get_mark())
        if self.depth > MOST_DEPTH:
            problem = f"this is nested over {MOST_DEPTH} levels deep; write lines such as 'seeds: [1, 2]'"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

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
    lambda _, node: int(node.value) if node.value.lstrip("+-").isdigit() and len(node.value) < 300 else node.value,
)


def parse_yaml(text: str, source: object) -> Any:
    """The value of some YAML text; `source` names it in an error."""
    try:
        return yaml.load(_QUOTED.sub(r'"\1"', text.expandtabs(2).replace("\xa0", " ")), _Loader)
    except (yaml.YAMLError, ValueError) as error:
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


def profiles() -> list[str]:
    """The names of the profiles."""
    return sorted(path.stem for path in editable("params").glob("*.yaml"))


def read_profile(name: str) -> dict[str, Any]:
    """The keys of `params/<name>.yaml`."""
    if name not in profiles():
        raise unknown("profile", name, profiles())
    return read_parameters(editable("params") / f"{name}.yaml")


def read_parameters(path: Path) -> dict[str, Any]:
    """The keys of a scenario file or a profile."""
    values = read_yaml(path)
    if not values:
        raise InputError(f"{path} is empty. Write lines such as 'update_size: 1.5 GB' in it, or leave it out.")
    for key in PATH_KEYS:
        if isinstance(values.get(key), str):
            values[key] = path.parent / Path(values[key]).expanduser()
    if isinstance(labels := values.get("policies"), list | str):
        values["policies"] = list(map(current_label, [labels] if isinstance(labels, str) else labels))
    try:
        return current_format(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def current_label(label: Any) -> Any:
    """A stored policy's label, without the options that release 0.1's tempo had and today's lacks."""
    name, _, options = str(label).partition(":")
    kept = [one for one in options.split(",") if one.partition("=")[0].strip() not in ("pressure", "most")]
    if name.strip() != "tempo" or ",".join(kept) == options:
        return label
    current = f"tempo:{','.join(kept)}".removesuffix(":")
    warnings.warn(f"Tempo needs no `pressure` or `most`, so {label} is read as {current}.", stacklevel=2)
    return current


def current_format(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values in today's format, without `format_version`."""
    values = dict(values)
    if (version := values.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"format_version is {version}, and this PowerTrip reads {FORMAT_VERSION}. Upgrade it.")
    return values
