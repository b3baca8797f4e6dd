"""The look that all figures share."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.axes import Axes

from powertrip_lib.experiments.measures import Measure
from powertrip_lib.experiments.result_wording import time_name
from powertrip_lib.plots.palette import GREY, INK

SITES = "Number of sites, k"


def measure_label(each: pd.DataFrame, measure: Measure, unit: str) -> str:
    """The axis of a measure in a table of `outcomes`."""
    name = time_name(each) if measure.name == "time" else f"{measure.name} to the target"
    return f"{name.capitalize()} (simulated {unit})"


def axes(ax: Axes | None, x: str = "", y: str = "", height: float = 3.9, grid: Any = "y") -> Axes:
    """The given axes or new ones, labelled and styled."""
    ax = ax or plt.figure(figsize=(7.4, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=literal(x), ylabel=literal(y), axisbelow=True)
    if grid:
        ax.grid(axis=grid, color="#E8E8E8")
    return ax


def panels(ax: Axes | None, count: int, height: float) -> list[Axes]:
    """New axes side by side, in the place of `ax` or in a new figure."""
    ax = axes(ax, height=height)
    figure, place = ax.figure, ax.get_subplotspec()
    assert place is not None
    ax.remove()
    columns = place.subgridspec(1, count)
    return [figure.add_subplot(columns[column]) for column in range(count)]


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics. A letter that its fonts lack shows as its code, not as a box.

    >>> literal("Zürich, $2")
    'Zürich, \\\\$2'
    """
    shown = str(text)
    if not shown.isascii():
        known = _letters(tuple(plt.rcParams["font.family"]), tuple(plt.rcParams["font.sans-serif"]))
        coded = "".join(one if ord(one) in known or one == "\n" else f"[{ord(one):X}]" for one in shown)
        if coded != shown:
            remedy = "To see them, add a font that has them to matplotlib's font.family"
            warnings.warn(f"Figures show letters that their font lacks as codes. {remedy}.", stacklevel=1)
        shown = coded
    return shown.replace("$", r"\$")


@cache
def _letters(families: tuple[str, ...], _meaning_of_sans_serif: tuple[str, ...]) -> set[int]:
    fonts = (
        font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[one]))) for one in families
    )
    return {code for font in fonts for code in font.get_charmap()}


def shades(count: int) -> Sequence[Any]:
    """Colours for a rising series, such as numbers of sites."""
    import seaborn as sns  # slow to import, and most figures do without it

    return sns.color_palette("viridis_r", count + 1)[1:]


def whiskers(ax: Axes, at: Any, mean: Any, low: Any, high: Any, across: bool = False) -> None:
    """Intervals around means: upright, or `across` for horizontal bars."""
    spread = np.nan_to_num(np.abs([np.subtract(mean, low), np.subtract(high, mean)]))
    look: dict[str, Any] = {"fmt": "none", "ecolor": INK, "elinewidth": 1.1, "capsize": 3, "zorder": 4}
    if across:
        ax.errorbar(mean, at, xerr=spread, **look)
    else:
        ax.errorbar(at, mean, yerr=spread, **look)


def band(ax: Axes, at: Any, curve: pd.DataFrame, colour: Any, label: str) -> None:
    """A curve's `mean` as a line, shaded from its `low` to its `high`."""
    ax.plot(at, curve["mean"], color=colour, linewidth=2, label=label)
    ax.fill_between(at, curve.low, curve.high, color=colour, alpha=0.13, linewidth=0)


def missed(row: pd.Series) -> str:
    """What to write beside a row of `summarise` in which some runs missed the target."""
    diverged = f", {row.diverged} diverged" * bool(row.diverged)
    return f"{row.seeds - row.reached} of {row.seeds} not reached{diverged}" * bool(row.lower_bound)


def paper_line(table: pd.DataFrame, line: Callable[..., object], name: str) -> int:
    """Draws the paper's number of sites, if the table has it as `paper_k`, and gives it; else 0."""
    if k := table.paper_k.iloc[0] if "paper_k" in table else 0:
        line(k, color=GREY, linestyle=":", linewidth=1.5, label=f"{name}: {k}")
    return k
