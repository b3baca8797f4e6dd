"""Policies side by side (Figs. 9, 10 and 12 to 14, and the sensitivity studies)."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from powertrip_lib.base.errors import InputError
from powertrip_lib.experiments.arena import OVERALL, WORST
from powertrip_lib.experiments.measures import Measure, as_measure, measure_of_pairs
from powertrip_lib.experiments.result_wording import setting_text
from powertrip_lib.experiments.statistics import best_first, outcomes, settings_of, summarise
from powertrip_lib.plots.palette import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, colour, title
from powertrip_lib.plots.plot_style import axes, literal, measure_label, missed, paper_line, whiskers

_BOUNDS = {"exact": "o", "at least": ">", "at most": "<", "unknown": "X", "diverged": ""}


def time_to_accuracy(runs: pd.DataFrame, ax: Axes | None = None, by: str = "time") -> Axes:
    """A bar for each policy, best first, with its interval and a dot for each seed. `by` is as for `summarise`.

    >>> from powertrip_lib import Scenario, compare
    >>> runs = compare(Scenario(max_rounds=2), ["static:k=2", "static:k=3"], seeds=[0])
    >>> len(time_to_accuracy(runs).patches)
    2
    """
    measure = as_measure(by, runs)
    summary = measure.plain(summarise(runs, by))
    if settings_of(runs):
        return _bars_by_setting(ax, outcomes(runs), summary, measure)
    summary = summary.iloc[np.lexsort((summary["mean"], summary.lower_bound, summary.diverged > 0))]
    return _bars(ax, outcomes(runs), summary, np.arange(len(summary)), measure)


def _bars_by_setting(ax: Axes | None, each: pd.DataFrame, summary: pd.DataFrame, measure: Measure) -> Axes:
    """The same bars in one block for each point of the grid. Those that diverged come last in theirs."""
    keys = settings_of(each)
    block = summary.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    summary = summary.iloc[np.lexsort((summary.diverged > 0, block))]
    at = np.arange(len(summary)) + 1.3 * np.sort(block)
    ax = _bars(ax, each, summary, at, measure)
    for first in np.unique(np.sort(block), return_index=True)[1]:
        heading = literal(", ".join(setting_text(key, summary[key].iloc[first]) for key in keys))
        ax.annotate(heading, (0, at[first] - 0.9), (4, 0), textcoords="offset points", va="center", weight="bold")
    ax.set_ylim(top=-1.6)
    return ax


def _bars(ax: Axes | None, each: pd.DataFrame, summary: pd.DataFrame, at: np.ndarray, measure: Measure) -> Axes:
    """A policy that diverged gets no bar: it stopped early, and a short bar would look like a win."""
    in_hours = measure.name == "time" and summary["mean"].median() > 1800
    label = measure_label(each, measure, "h" if in_hours else measure.unit)
    ax = axes(ax, label, height=1.7 + 0.27 * at.max(), grid="x")
    run = [*settings_of(each), "policy"]
    ends = [0, *summary.low, *summary.high, *each[measure.column]]
    least, most = np.nanmin(ends), np.nanmax(ends)
    for place, (index, row) in zip(at, summary.iterrows(), strict=True):
        if row.diverged:
            ax.annotate(missed(row), (0, place), (6, 0), textcoords="offset points", va="center", fontsize=8.5)
            continue
        hatch = "///" if row.lower_bound else None
        ax.barh(place, row["mean"], 0.72, color=colour(row.policy), hatch=hatch, edgecolor="white", linewidth=0)
        own = each.merge(summary.loc[[index], run])
        values = own[measure.column]
        paper_s, said = own.iloc[0].reindex(["paper_s", "paper"]) if measure.name == "time" else (np.nan, np.nan)
        ax.plot(values, np.full(len(values), place), ".", color=INK, alpha=0.45, markersize=4)
        text = f"{row['mean'] / 3600:.2f} h" if in_hours else f"{measure.number(row['mean'])} {measure.unit}"
        if row.lower_bound:
            text = f"{'over' if row['mean'] >= 0 else 'so far'} {text}: {missed(row)}"
        said = f"{paper_s / 3600:.2f} h" if pd.notna(paper_s) else said
        text += f"  (paper: {literal(said)})" if pd.notna(said) else ""
        end = np.nanmax([0, row.high, values.max()])
        if paper_s <= most:  # else it is of another scale, and the text alone gives it
            marks = ax.plot(paper_s, place, "D", color="white", markeredgecolor=INK, markersize=6, zorder=6)
            ax.legend(marks, ["the paper"], frameon=False, loc="upper right", fontsize=9)
            end = max(end, paper_s)
        ax.annotate(text, (end, place), (6, 0), textcoords="offset points", va="center", fontsize=8.5)
    barred = summary.diverged.to_numpy() == 0
    whiskers(ax, at[barred], summary["mean"][barred], summary.low[barred], summary.high[barred], across=True)
    ax.set_yticks(at, [literal(title(policy)) for policy in summary.policy], fontsize=9)
    ax.set(xlim=(1.05 * least, most + 0.14 * (most - least or 1)), ylim=(at.max() + 0.7, -0.7))
    if in_hours:
        hours = MaxNLocator(6, prune="upper", steps=[1, 2, 5, 10]).tick_values(0, 1.14 * most / 3600)
        ax.set_xticks(3600 * np.asarray(hours), [f"{one:g}" for one in hours])
    return ax


def sites_over_time(runs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Sites in use against the simulated clock, a line for each run.

    >>> from powertrip_lib import Scenario, compare
    >>> runs = compare(Scenario(max_rounds=2), ["static:k=2", "static:k=3"], seeds=[0])
    >>> sites_over_time(runs).get_ylabel()
    'Sites in use'
    """
    ax = axes(ax, "Simulated time (s)", "Sites in use")
    for policy, own in runs.groupby("policy", sort=False):
        for number, (_, one) in enumerate(own.groupby("seed")):
            label = None if number else literal(title(policy))
            ax.stairs(one.k, [0, *one.elapsed_s], baseline=None, color=colour(policy), alpha=0.6, lw=1.6, label=label)
            marker = "o" if one.status.iloc[-1] == "reached" else "x"
            ax.plot(one.elapsed_s.iloc[-1], one.k.iloc[-1], marker, color=colour(policy), markersize=5)
    ax.plot([], [], "o", color=GREY, markersize=5, label="target reached")
    if (runs.status != "reached").any():
        ax.plot([], [], "x", color=GREY, markersize=5, label="not reached")
    paper_k = paper_line(runs, ax.axhline, "the paper's static policy")
    ax.set(xlim=(0, None), ylim=(0, 1.15 * max(runs.k.max(), paper_k)))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False, ncols=2, loc="lower right", fontsize=9)
    return ax


def savings(pairs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Rows of `paired`, each with its interval; right of the line, the policy beats its baseline.

    They are shares of the baseline's, or amounts where some total is zero or less.

    >>> from powertrip_lib import Scenario, compare, paired
    >>> runs = compare(Scenario(max_rounds=2), ["static:k=2", "static:k=3"], seeds=[0])
    >>> savings(paired(runs, "static:k=3")).get_xlabel()
    'Time saved against the baseline'
    """
    measure = measure_of_pairs(pairs)
    as_shares = not (pairs.saving.isna() & (pairs.bound != "diverged")).any()
    if not as_shares:
        less = -measure.plain(pairs).filter(like="difference")
        pairs = pairs.assign(saving=less.difference, saving_low=less.difference_high, saving_high=less.difference_low)
    label = f"{measure.name.capitalize()} saved against the baseline" + ("" if as_shares else f" ({measure.unit})")
    ax = axes(ax, label, height=1.8 + 0.3 * len(pairs), grid="x")
    at, keys = np.arange(len(pairs)), settings_of(pairs)
    ax.axvline(0, color=GREY, linewidth=1)
    whiskers(ax, at, pairs.saving, pairs.saving_low, pairs.saving_high, across=True)
    labels = []
    for place, (_, row) in enumerate(pairs.iterrows()):
        ax.plot(row.saving, place, _BOUNDS[row.bound], color=colour(row.policy), markersize=8, zorder=5)
        if row.bound == "diverged":
            ax.annotate("diverged", (0, place), (-6, 0), textcoords="offset points", ha="right", va="center", size=8.5)
        words = [setting_text(key, row[key]) for key in keys]
        words += [title(row.policy)] * (not keys or pairs.policy.nunique() > 1)
        labels.append(literal(f"{', '.join(words)}  vs  {title(row.baseline)}"))
    ax.set_yticks(at, labels, fontsize=9)
    ax.set_ylim(len(pairs) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if as_shares:
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


def savings_by_world(pairs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Rows of `paired` in a block for each world, and the `paper`'s saving. One below -50% stands at the edge."""
    block, policies = pairs.groupby("world", sort=False).ngroup(), list(pairs.policy.unique())
    ax = axes(ax, "Time saved against the best static k", height=2 + 0.17 * len(pairs), grid="x")
    at = block + 0.16 * (pairs.policy.map(policies.index) - (len(policies) - 1) / 2)
    ax.axvline(0, color=GREY, linewidth=1)
    ax.axvline(pairs.paper.iloc[0], color=INK, linestyle=":", label=f"the paper: {pairs.paper.iloc[0]:.0%}")
    whiskers(ax, at, pairs.saving, pairs.saving_low, pairs.saving_high, across=True)
    for policy, shade in zip(policies, cycle((BLUE, RED, GREEN, ORANGE, PINK))):
        ax.plot([], [], "o", color=shade, label=literal(policy.rpartition("=")[2]))
        for place, row in zip(at[pairs.policy == policy], pairs[pairs.policy == policy].itertuples(), strict=True):
            ax.plot(max(row.saving, -0.5), place, _BOUNDS[row.bound], color=shade, zorder=5)
            if row.saving < -0.5:
                ax.text(
                    -0.485, place, f"{row.saving:.0%}", va="center", size=8, bbox={"color": "white", "pad": 0}, zorder=6
                )
    ax.set_yticks(block.unique(), [literal(world) for world in pairs.world.unique()])
    ax.set(xlim=(-0.53, 0.55), ylim=(block.max() + 0.6, -0.6))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(frameon=False, ncols=6, loc="lower center", bbox_to_anchor=(0.45, 1), fontsize=9, columnspacing=0.8)
    return ax


def ratios(standings: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The arena's `standings` for one crossing: the geometric mean with its interval, and a dot a scenario."""
    overall = standings[standings.scenario == OVERALL].sort_values("ratio")
    ax = axes(ax, "Time as a ratio to the best static k in hindsight", height=1.9 + 0.36 * len(overall), grid="x")
    ax.axvline(1, color=colour("static"), linewidth=2)
    whiskers(ax, range(len(overall)), overall.ratio, overall.low, overall.high, across=True)
    for place, row in enumerate(overall.itertuples()):
        own = standings[(standings.policy == row.policy) & ~standings.scenario.isin([OVERALL, WORST])]
        ax.plot(own.ratio, np.full(len(own), place + 0.22), ".", color=GREY, label=None if place else "a scenario")
        ax.plot(row.ratio, place, "o", color=colour(row.policy), markersize=9, zorder=5)
        text, at = f"{row.ratio:.2f}" + f" ({row.missed} not reached)" * bool(row.missed), row.ratio
        if row.bound == "diverged":
            text, at = "diverged", 1
        ax.annotate(text, (at, place), (0, 7), textcoords="offset points", ha="center", fontsize=8.5)
    ax.set_yticks(range(len(overall)), [literal(title(policy)) for policy in overall.policy], fontsize=9)
    ax.set(xscale="log", ylim=(len(overall) - 0.4, -0.7))
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 1.25, 1.5, 2, 3, 4, 5, 6, 7, 8)), minor_locator=NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend(frameon=False, fontsize=9, loc="upper right")
    return ax


def winners(runs: pd.DataFrame, ax: Axes | None = None, by: str = "time") -> Axes:
    """For a grid of two keys: the best policy that always arrives, and how far behind the next one is.

    >>> from powertrip_lib import Scenario, sweep
    >>> runs = sweep(Scenario(max_rounds=1), {"compute_time": [2, 8], "alpha": [0.5]}, ["static:k=2"], seeds=[0])
    >>> len(winners(runs).patches)
    2
    """
    if len(keys := settings_of(runs)) != 2:
        raise InputError("A map of winners needs a sweep over exactly two keys.")
    measure = as_measure(by, runs)
    summary = measure.plain(best_first(runs, by))
    values = [sorted(set(summary[key])) for key in keys]
    across, up = (key.replace("_", " ").capitalize() for key in keys)
    ax = axes(ax, across, up, grid=None)
    for point, ranked in summary.groupby(keys):
        x, y = (own.index(value) for own, value in zip(values, point, strict=True))
        stable = ranked[ranked.diverged == 0]
        if stable.empty:
            ax.text(x, y, "all diverged", ha="center", va="center", fontsize=9)
            continue
        first, second = stable.iloc[0], stable.iloc[min(1, len(stable) - 1)]
        ax.add_patch(Rectangle((x - 0.48, y - 0.48), 0.96, 0.96, color=colour(first.policy), alpha=0.4, linewidth=0))
        names = [literal(title(row.policy.split(":")[0])) for row in (first, second)]
        used = f"{'over ' * bool(first.lower_bound)}{measure.number(first['mean'])} {measure.unit}"
        ax.text(x, y + 0.16, f"{names[0]}\n{used}", ha="center", va="center", fontsize=9, weight="bold")
        if len(stable) > 1:
            more = second["mean"] - first["mean"]
            behind = f"{more / first['mean']:+.0%}" if first["mean"] > 0 else f"{more:+.3g} {measure.unit}"
            ax.text(x, y - 0.24, f"then {names[1]}\n{behind}", ha="center", va="center", fontsize=7.5)
    for axis, key, own in zip((ax.xaxis, ax.yaxis), keys, values, strict=True):
        axis.set_ticks(range(len(own)), [literal(setting_text(key, value)) for value in own])
    ax.set(xlim=(-0.5, len(values[0]) - 0.5), ylim=(-0.5, len(values[1]) - 0.5))
    return ax
