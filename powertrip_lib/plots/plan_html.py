"""A plan as one web page, with its figures inside it."""

import base64
import io
from pathlib import Path

import matplotlib.pyplot as plt
from jinja2 import Template

from powertrip_lib.base.files import write_text
from powertrip_lib.planner.plan_answer import Answer
from powertrip_lib.planner.plan_report import FIGURES, as_html, figure_tables
from powertrip_lib.plots.drawing import draw

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>A training plan</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 62em; margin: 2em auto; padding: 0 1em }
h4 { font-size: 1.15em; margin: 1.8em 0 0.4em }
table { border-collapse: collapse; margin: 0.7em 0; font-size: 0.9em; display: block; overflow-x: auto }
th, td { text-align: left; padding: 0.2em 1em 0.2em 0; border-bottom: 1px solid #ddd }
img { max-width: 100%; width: 50em }
</style>
<h1>A training plan</h1>
<p>Made by PowerTrip from a table of {{ sites }} sites. It is a model of the job, not a measurement.
The options and assumptions are at the end.</p>
{{ report | safe }}
<h4>The chosen sites</h4>
<p>{{ chosen | join(", ") }}</p>
<h4>Options given</h4>
<table>{% for key, value in options.items() %}<tr><th>{{ key }}<td>{{ value }}{% endfor %}</table>
</html>
"""


def plan_page(plan: Answer, path: Path | str) -> Path:
    """Write a plan as one HTML file that needs nothing else, and return its path.

    >>> import tempfile
    >>> from powertrip_lib import plan, project_file
    >>> best = plan(project_file("traces/example_sites.csv"), preset="7b", use="Ohio")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     "Assumptions" in plan_page(best, f"{folder}/plan.html").read_text(encoding="utf-8")
    True
    """
    figures = {}
    for name, table in figure_tables(plan).items():
        kind, heading = FIGURES[name]
        figure, picture = draw(kind, table), io.BytesIO()
        figure.savefig(picture, format="png", dpi=130)
        plt.close(figure)
        source = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
        figures[heading] = f'<img alt="{heading}" src="{source}">'
    given = plan.problem.job.model_dump(exclude_unset=True) | {
        key: getattr(plan.setting, key) for key in sorted(plan.setting.model_fields_set)
    }
    options = {key: _shown(value) for key, value in given.items()}
    values = {"sites": f"{len(plan.per_site):,}", "report": as_html(plan, figures), "options": options}
    write_text(path := Path(path).expanduser(), Template(_PAGE, autoescape=True).render(values, chosen=plan.sites))
    return path


def _shown(value: object) -> object:
    """A file by its name alone, as its folder is no business of the reader's."""
    if isinstance(value, float):
        return f"{value:,.15g}"
    if isinstance(value, tuple):
        return ", ".join(getattr(one, "label", None) or Path(one).name for one in value)
    return value.name if isinstance(value, Path) else value
