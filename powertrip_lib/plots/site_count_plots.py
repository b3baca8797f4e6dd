"""What the number of sites does (Figs. 6, 7, 8 and 11)."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from powertrip_lib.experiments.learning_curves import asked_k
from powertrip_lib.experiments.measures import as_measure
from powertrip_lib.experiments.statistics import best_k, diverged, outcomes, summarise
from powertrip_lib.plots.palette import GREY, INK, ORANGE, RED
from powertrip_lib.plots.plot_style import SITES, axes, band, measure_label, paper_line, shades, whiskers


def learning_curves(curves: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Accuracy by round, a line for each k."""
    ax = axes(ax, "Round", "Held-out accuracy")
    _bands(ax, curves, scale=1)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


def accuracy_gap(gaps: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Accuracy over that of the fewest sites by round, a line for each k."""
    ax = axes(ax, "Round", f"Accuracy above {gaps.fewest.iloc[0]} sites (points)")
    ax.axhline(0, color=GREY, linewidth=1)
    _bands(ax, gaps, scale=100)
    return ax


def final_accuracy(curves: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Accuracy after the last round, against k."""
    last = curves[curves["round"] == curves["round"].max()]
    ax = axes(ax, SITES, f"Accuracy after {last['round'].max()} rounds", height=3.4)
    _line(ax, last)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def speed_up(ratios: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """How many times sooner than the fewest sites each k arrives."""
    ax = axes(ax, SITES, f"Speed-up over {ratios.k.min()} sites (×)", height=3.4)
    ax.axhline(1, color=GREY, linewidth=1)
    _line(ax, ratios)
    for _, row in ratios[ratios.bound != "exact"].iterrows():
        note = "both missed" if row.bound == "unknown" else row.bound
        ax.annotate(note, (row.k, row["mean"]), (5, -12), textcoords="offset points", fontsize=8, color=GREY)
    return ax


def valley(runs: pd.DataFrame, ax: Axes | None = None, by: str = "time") -> Axes:
    """Time-to-accuracy of static runs against k, with each seed and k*. `by` is as for `summarise`.

    >>> from powertrip_lib import Scenario, compare
    >>> runs = compare(Scenario(max_rounds=2), ["static:k=2", "static:k=3"], seeds=[0])
    >>> valley(runs).get_xticks().tolist()
    [2, 3]
    """
    measure = as_measure(by, runs)
    each, summary = outcomes(runs), measure.plain(summarise(runs, by))
    summary = summary.assign(k=asked_k(summary)).sort_values("k")
    summary.loc[summary.diverged > 0, ["mean", "low", "high"]] = float("nan")  # or an early stop would be the bottom
    ax = axes(ax, SITES, measure_label(each, measure, measure.unit))
    _line(ax, summary)
    blew_up = diverged(each)
    kinds = [
        (each.reached, ".", GREY, "one seed"),
        (~each.reached & ~blew_up, "^", RED, "not reached: the mean is a lower bound"),
        (blew_up, "x", RED, "diverged"),
    ]
    for which, marker, colour, label in kinds:
        if which.any():
            ax.plot(asked_k(each[which]), each[measure.column][which], marker, color=colour, alpha=0.7, label=label)
    if each.reached.any():
        ax.axvline(best := best_k(each, by), color=INK, linestyle="--", linewidth=1, label=f"k* = {best}")
    paper_line(runs, ax.axvline, "paper")
    ends = pd.concat([summary.low, summary.high, each[measure.column]])
    ax.set_ylim(1.25 * min(ends.min(), 0), 1.25 * max(ends.max(), 0) or None)
    ax.legend(frameon=False, ncols=4, loc="upper center", fontsize=9, columnspacing=1, bbox_to_anchor=(0.5, 1.1))
    return ax


def _line(ax: Axes, table: pd.DataFrame) -> None:
    ax.plot(table.k, table["mean"], "o-", color=ORANGE, linewidth=2, zorder=3)
    whiskers(ax, table.k, table["mean"], table.low, table.high)
    ax.set_xticks(table.k)


def _bands(ax: Axes, curves: pd.DataFrame, scale: float) -> None:
    for (k, curve), shade in zip(curves.groupby("k"), shades(curves.k.nunique()), strict=True):
        band(ax, curve["round"], scale * curve[["mean", "low", "high"]], shade, f"{k} sites")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False, ncols=2)
