"""Policies side by side (Figs. 9, 10 and 12 to 14, and the sensitivity studies)."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from powertrip_lib.base.errors import InputError
from powertrip_lib.experiments.arena import BASELINE, OVERALL, WORST
from powertrip_lib.experiments.measures import as_measure, measure_of_pairs
from powertrip_lib.experiments.result_wording import BASELINES, setting_text
from powertrip_lib.experiments.statistics import best_first, outcomes, settings_of
from powertrip_lib.plots.palette import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, colour, title
from powertrip_lib.plots.plot_style import axes, literal, paper_line, whiskers
from powertrip_lib.plots.policy_bars import policy_bars

_BOUNDS = {"exact": "o", "at least": ">", "at most": "<", "unknown": "X", "diverged": ""}
_MIRRORED = str.maketrans("<>", "><")  # for an axis on which less is better
_RATIOS = {0.5: "50% less", 0.75: "25% less", 1: "the same", 1.5: "50% more", 2: "twice", 4: "4 times", 8: "8 times"}
_WORLDS = {
    "calibrated": "Calibrated",
    "ratio_score": "Eq. 8 as a ratio",
    "five_steps": "Five local steps",
    "few_images": "Few, alike images",
    "pooled": "One shared batch",
    "default": "Default (not fitted)",
}


def time_to_accuracy(runs: pd.DataFrame, ax: Axes | None = None, by: str = "time") -> Axes:
    """A bar for each policy, best first, with its interval and a dot for each seed. `by` is as for `summarise`.

    >>> from powertrip_lib import Scenario, compare
    >>> runs = compare(Scenario(max_rounds=2), ["static:k=2", "static:k=3"], seeds=[0])
    >>> len(time_to_accuracy(runs).patches)
    2
    """
    return policy_bars(ax, outcomes(runs), as_measure(by, runs))


def sites_over_time(runs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Sites in use against the simulated clock, a line for each run.

    >>> from powertrip_lib import Scenario, compare
    >>> runs = compare(Scenario(max_rounds=2), ["static:k=2", "static:k=3"], seeds=[0])
    >>> sites_over_time(runs).get_ylabel()
    'Sites in use'
    """
    ax = axes(ax, "Simulated time (s)", "Sites in use")
    look: dict[str, Any] = {"baseline": None, "alpha": 0.6, "lw": 1.6 if runs.seed.nunique() <= 10 else 0.7}
    for policy, own in runs.groupby("policy", sort=False):
        for number, (_, one) in enumerate(own.groupby("seed")):
            label = None if number else literal(title(policy))
            ax.stairs(one.k, [0, *one.elapsed_s], color=colour(policy), label=label, **look)
            marker = "o" if one.status.iloc[-1] == "reached" else "x"
            ax.plot(one.elapsed_s.iloc[-1], one.k.iloc[-1], marker, color=colour(policy), markersize=5)
    ax.plot([], [], "o", color=GREY, markersize=5, label="target reached")
    if (runs.status != "reached").any():
        ax.plot([], [], "x", color=GREY, markersize=5, label="not reached")
    paper_k = paper_line(runs, ax.axhline, "the paper's static policy")
    ax.set(xlim=(0, None), ylim=(0, 1.15 * max(runs.k.max(), paper_k)))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), fontsize=9)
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
    ax = axes(ax, label, height=1.8 + 0.34 * len(pairs), grid="x")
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
        label = f"{', '.join(words)}  vs  {title(row.baseline)}"
        labels.append(literal(label if len(label) < 45 else label.replace("  vs  ", "\nvs ")))
    ax.set_yticks(at, labels, fontsize=9)
    ax.set_ylim(len(pairs) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if as_shares:
        ax.set_xlim(left=np.fmax(ax.get_xlim()[0], min(pairs.saving.min(), 0) - 2))  # a vast interval runs off the edge
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


def savings_by_world(pairs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Rows of `paired` in a block for each world, and the `paper`'s saving, on a scale of ratios."""
    block, policies = pairs.groupby("world", sort=False).ngroup(), list(pairs.policy.unique())
    height = 2 + 0.17 * len(pairs) + 0.1 * pairs.world.nunique()
    ax = axes(ax, "Time against the best fixed number of sites", height=height, grid="x")
    at = block + 0.16 * (pairs.policy.map(policies.index) - (len(policies) - 1) / 2)
    ratio, paper = 1 - pairs.saving, pairs.paper.iloc[0]
    ax.axvline(1, color=GREY, linewidth=1)
    ax.axvline(1 - paper, color=INK, linestyle=":", label=f"the paper: {paper:.0%} less")
    whiskers(ax, at, ratio, 1 - pairs.saving_high, 1 - pairs.saving_low, across=True)
    for policy, shade in zip(policies, cycle((BLUE, RED, GREEN, ORANGE, PINK))):
        reading = policy.partition("=")[2].partition(",")[0] if policy.startswith("powertrip:gain") else title(policy)
        ax.plot([], [], "o", color=shade, label=literal(reading) if len(policies) > 1 else None)
        for row in pairs.index[pairs.policy == policy]:
            ax.plot(
                ratio[row], at[row], _BOUNDS[pairs.bound[row]].translate(_MIRRORED), color=shade, markersize=7, zorder=5
            )
    ax.set_yticks(block.unique(), [literal(_WORLDS.get(world, world)) for world in pairs.world.unique()])
    ax.set(xscale="log", ylim=(block.max() + 0.6, -0.6))
    ax.set_xlim(left=min(0.48, 0.95 * ratio.min(), ax.get_xlim()[0]))
    ticks = _RATIOS if (1 - pairs.saving_low).max() < 3 else {one: _RATIOS[one] for one in (0.5, 1, 2, 4, 8)}
    ax.xaxis.set(major_locator=FixedLocator(list(ticks)), minor_locator=NullLocator())
    ax.xaxis.set_major_formatter(lambda value, _: ticks[value])
    ax.legend(frameon=False, ncols=6, loc="lower right", bbox_to_anchor=(1, 1), fontsize=9, columnspacing=0.5)
    return ax


def ratios(standings: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The arena's `standings` for one crossing: the geometric mean with its interval, and a dot a scenario."""
    overall = standings[standings.scenario == OVERALL].sort_values("ratio")
    baseline = overall.baseline.iloc[0] if "baseline" in overall else BASELINE
    label = f"Time as a ratio to {literal(BASELINES.get(baseline, title(baseline)))}"
    ax = axes(ax, label, height=1.9 + 0.36 * len(overall), grid="x")
    ax.axvline(1, color=colour(baseline), linewidth=2)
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
    ticks = (1, 2, 5) if ax.get_xlim()[1] > 10 * ax.get_xlim()[0] else (1, 1.25, 1.5, 2, 3, 4, 5, 6, 7, 8)
    ax.xaxis.set(major_locator=LogLocator(subs=ticks), minor_locator=NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend(edgecolor="none", framealpha=1, fontsize=9, loc="upper right")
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
