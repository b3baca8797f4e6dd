"""The essay, or a panel for a notebook: text, style, scripts and numbers in one HTML file."""

import json
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FunctionLoader

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import digest
from powertrip_lib.widgets.essay.examples import Example
from powertrip_lib.widgets.essay.numbers import numbers

PICTURES = ("model", "chart", "pictures", "settings", "panel")  # the scripts that need no browser
MOST_SITES = 10_000


def page(offered: dict[str, Example], k: int, seed: int, served: bool) -> str:
    """The essay, which opens at the first example. One that is `served` can also train."""
    from powertrip_lib.widgets.essay.step_numbers import step_numbers  # imports the planner, which a panel can spare

    if any(len(one.world.sites) > MOST_SITES for one in offered.values()):
        raise InputError(f"The page takes at most {MOST_SITES:,} sites. In a notebook, widgets.explore takes more.")
    own = numbers(offered, k, seed) | step_numbers() | {"served": served}
    own["pageId"] = digest(own)  # a tab keeps its results only while it is served the same examples
    return _html("page.html", own, ("steps", "calendar", "address", "in_page"), served=served)


def framed(own: dict[str, Any], controls: list[str] | None) -> str:
    """The full panel, or some controls over the charts that `own` lists, for a frame in a notebook."""
    return _html("framed.html", own, ("in_frame",), served=True, controls=controls)


def source(name: str) -> str:
    """A file of this folder."""
    return (files(__package__) / name).read_text(encoding="utf-8")


def as_json(value: Any, **_: Any) -> str:
    """As the scripts take it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _html(template: str, own: dict[str, Any], last: tuple[str, ...], **values: Any) -> str:
    templates = Environment(loader=FunctionLoader(source), autoescape=True)
    templates.policies["json.dumps_function"] = as_json
    script = "\n".join(source(f"{name}.js") for name in (*PICTURES, "screen", "controls", "training", *last))
    return templates.get_template(template).render(numbers=own, style=source("style.css"), script=script, **values)
