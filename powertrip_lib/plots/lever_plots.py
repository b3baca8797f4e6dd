"""What sending less does. Each table has a column `lever`, which names a way to send less."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from powertrip_lib.experiments.learning_curves import asked_k, over_seeds
from powertrip_lib.experiments.measures import MEASURES
from powertrip_lib.experiments.statistics import best_k, summarise
from powertrip_lib.plots.palette import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED
from powertrip_lib.plots.plot_style import SITES, axes, band, literal, measure_label

_COLOURS = (INK, BLUE, GREEN, ORANGE, RED, PINK)


def accuracy_by_lever(runs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Accuracy by round above that under the first lever, paired by seed; a line for each other lever."""
    table = runs.pivot_table("accuracy", ["round", "seed"], "lever", sort=False)
    first, *others = runs.lever.unique()
    ax = axes(ax, "Round", f"Accuracy above {first} (points)")
    ax.axhline(0, color=INK, linewidth=1)
    for number, lever in enumerate(others, start=1):
        curve = over_seeds(100 * (table[lever] - table[first]), ["round"])
        band(ax, curve["round"], curve, _COLOURS[number % len(_COLOURS)], literal(lever))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False, loc="lower right", fontsize=9)
    return ax


def valley_by_lever(each: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Time-to-accuracy of static runs against k, a line for each lever and a dot for each seed."""
    ax = axes(ax, SITES, measure_label(each, MEASURES["time"], "s"), height=4.6)
    levers = each.groupby("lever", sort=False)
    for number, (lever, own) in enumerate(levers):
        colour, summary = _COLOURS[number % len(_COLOURS)], summarise(own)
        summary["mean_s"] = summary.mean_s.mask(summary.diverged > 0)  # or an early stop would be the bottom
        best = _k_star_text(own)
        aside, ks = 0.008 * asked_k(each).max() * (number - len(levers) / 2), asked_k(summary)
        ax.plot(asked_k(own) + aside, own.time_s, ".", color=colour, alpha=0.35)
        ax.plot(ks + aside, summary.mean_s, color=colour, linewidth=2, label=literal(f"{lever}: {best}"))
        ax.plot((ks + aside)[summary.lower_bound], summary.mean_s[summary.lower_bound], "^", color=colour)
    if not each.reached.all():
        ax.plot([], [], "^", color=GREY, label="a seed missed: a lower bound")
    ax.set(xticks=sorted(set(asked_k(each))), yscale="log", ylim=(0.8 * each.time_s.min(), 1.2 * each.time_s.max()))
    ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 3, 5)), minor_locator=NullLocator(), major_formatter="{x:,g}")
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize=8.5)
    return ax


def _k_star_text(each: pd.DataFrame) -> str:
    """A best k at an edge of those tried is only a bound."""
    if not each.reached.any():
        return "not reached"
    best, tried = best_k(each), asked_k(each)
    sign = "≤" if best == tried.min() > 1 else "≥" if best == tried.max() else "="
    return f"k* {sign} {best}"


def loss_over_time(runs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Held-out loss against the simulated clock, a line for each run and a dot for each round."""
    ax = axes(ax, "Simulated time (s)", "Held-out loss (nats a token)")
    for number, (lever, own) in enumerate(runs.groupby("lever", sort=False)):
        for later, (_, one) in enumerate(own.groupby("seed")):
            label = None if later else literal(lever)
            ax.plot(one.elapsed_s, one.loss, ".-", color=_COLOURS[(number + 1) % len(_COLOURS)], label=label)
    ax.set_xlim(0, None)
    ax.legend(frameon=False, fontsize=9)
    return ax
