"""Any figure of the notebooks from its table, by the name of its kind."""

import textwrap
from collections.abc import Callable
from inspect import getmembers, isfunction

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from powertrip_lib.base.errors import unknown
from powertrip_lib.plots import (
    background_plots,
    calendar_plots,
    comparison_plots,
    lever_plots,
    plan_plots,
    real_round_plots,
    schedule_plots,
    site_count_plots,
    site_plots,
    timeline_plots,
    tuning_plots,
)
from powertrip_lib.plots.palette import DARK_GREY
from powertrip_lib.plots.plot_style import literal

Plot = Callable[[pd.DataFrame], Axes]
_MODULES = (background_plots, comparison_plots, lever_plots, plan_plots, real_round_plots, schedule_plots, site_plots)
KINDS: dict[str, Plot] = {
    name: plot
    for module in (*_MODULES, calendar_plots, site_count_plots, timeline_plots, tuning_plots)
    for name, plot in getmembers(module, isfunction)
    if plot.__module__ == module.__name__ and not name.startswith("_")
}


def draw(kind: Plot | str, table: pd.DataFrame, title: str = "", caption: str = "") -> Figure:
    """A whole figure, with a title above and a caption line below. `kind` is a plot function, or the name of one.

    >>> from powertrip_lib import project_file
    >>> sites = pd.read_csv(project_file("figures/quick/fig05_links.csv"))
    >>> draw("links", sites, "The sites' links").get_suptitle()
    "The sites' links"
    """
    if isinstance(kind, str) and kind not in KINDS:
        raise unknown("kind of figure", kind, KINDS)
    figure = (KINDS[kind] if isinstance(kind, str) else kind)(table).get_figure(root=True)
    assert figure is not None
    figure.suptitle(literal(title), x=0.01, ha="left", fontsize=12, fontweight="bold")
    caption = textwrap.fill(caption, int(figure.get_figwidth() * 16))
    figure.supxlabel(literal(caption), x=0.01, ha="left", fontsize=8, color=DARK_GREY)
    return figure
