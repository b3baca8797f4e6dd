"""A plan: its round and its frontiers. The tables are those of a `Plan`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from powertrip_lib.base.units import duration_unit
from powertrip_lib.core.protocols.overlap import Overlap
from powertrip_lib.core.protocols.synchronous import SYNCHRONOUS
from powertrip_lib.experiments.statistics import interval
from powertrip_lib.plots.palette import BLUE, INK, LIGHT, ORANGE, RED
from powertrip_lib.plots.plot_style import axes, literal, panels, whiskers

SHOWN_SITES = 30
_MEASURES = {"energy_kwh": "Energy (kWh)", "cost_usd": "Money (USD)", "carbon_kg": "Carbon (kg CO2e)"}


def planned_round(per_site: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each chosen site's round, and below them, faint, the times that the others would have and why they are out."""
    overlap = per_site.attrs.get("overlap", False)
    done_s = (Overlap() if overlap else SYNCHRONOUS).site_s(per_site.compute_s, per_site.delay_s)
    rows = per_site.assign(done_s=done_s).sort_values("done_s", kind="stable")
    inside, outside = rows[rows.selected], rows[~rows.selected]
    inside = inside.tail(max(SHOWN_SITES // 2, SHOWN_SITES - len(outside)))
    rows, round_s = pd.concat([inside, outside]).head(SHOWN_SITES), inside.done_s.max()
    size, unit = duration_unit(round_s)
    part = f"; the {len(rows)} of {len(per_site):,} sites nearest to the cut" * (len(rows) < len(per_site))
    ax = axes(ax, f"Time into the round ({unit}){part}", height=1.9 + 0.22 * len(rows), grid="x")
    right_s = min(rows.done_s.max(), 3 * round_s)
    at, compute, done = np.arange(len(rows)), *(np.minimum(rows[x], right_s) / size for x in ("compute_s", "done_s"))
    for which, alpha in ((rows.selected, 1), (~rows.selected, 0.35)):
        hidden, sending = "_" * (alpha < 1), "sending" + ", beyond the computing" * overlap
        ax.barh(at[which], compute[which], color=BLUE, alpha=alpha, label=f"{hidden}computing")
        ax.barh(
            at[which], (done - compute)[which], left=compute[which], color=ORANGE, alpha=alpha, label=hidden + sending
        )
    for y, (end, reason, cut) in enumerate(zip(done.fillna(0), rows.reason, rows.done_s > right_s, strict=True)):
        ax.annotate("… " * cut + reason, (end, y), (4, 0), textcoords="offset points", va="center", fontsize=8)
    ax.axvline(round_s / size, color=INK, linestyle="--", linewidth=1, label="the round ends")
    ax.set_yticks(at, [_label(name) for name in rows.site], fontsize=8)
    ax.set(xlim=(0, 1.4 * right_s / size), ylim=(len(rows) - 0.4, -0.6))
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 0.98), fontsize=9)
    return ax


def frontiers(frontier: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The job's time against each measure, side by side in the place of `ax`."""
    size, unit = duration_unit(frontier.time_s.min())
    groups = frontier.groupby("measure", sort=False)
    columns = panels(ax, len(groups), height=3.4)
    for panel, (measure, own) in zip(columns, groups, strict=True):
        label = _MEASURES[measure].replace("USD", frontier.attrs.get("currency", "USD"))
        ax = axes(panel, f"Time for the job ({unit})", label)
        time = own.time_s / size
        ax.step(time, own[measure], "o-", where="post", color=BLUE, markersize=4, linewidth=1)
        for row, words, shift, side in ((0, "fastest", 5, "left"), (len(own) - 1, "least", -5, "right"))[: len(own)]:
            point, note = (time.iloc[row], own[measure].iloc[row]), f"{words}, k = {own.k.iloc[row]}"
            ax.annotate(note, point, (shift, shift), textcoords="offset points", ha=side, va="center", fontsize=8)
        if planned := frontier.attrs.get("plan"):
            ax.plot(planned["time_s"] / size, planned[measure], "*", color=RED, markersize=11, label="the plan")
            ax.legend(frameon=False, fontsize=8, loc="upper right", bbox_to_anchor=(1, 1.12), handletextpad=0)
        if time.max() > 20 * time.min():
            ax.set_xscale("log")
        ax.margins(0.1)
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        ax.tick_params(labelsize=8)
    return columns[-1]


def choices_by_links(study: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each way to choose sites under each kind of links, from `link_study`."""
    ax = axes(ax, "Time over that of the best set (×)", grid="x")
    choices = list(study.choice.unique())
    for shift, shade, (links, own) in zip((-0.2, 0.2), (ORANGE, BLUE), study.groupby("links", sort=False), strict=True):
        mean, low, high = np.array([interval(own.time[own.choice == choice]) for choice in choices]).T
        at = np.arange(len(choices)) + shift
        ax.barh(at, mean, 0.38, color=shade, label=links)
        whiskers(ax, at, mean, low, high, across=True)
    ax.set_yticks(range(len(choices)), choices)
    ax.invert_yaxis()
    ax.legend(frameon=False)
    return ax


def predicted_runs(runs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each published run's measured and predicted time to synchronise and busy share, from `published_runs`."""
    left, right = panels(ax, 2, height=1.9 + 0.22 * len(runs))
    at = np.arange(len(runs))
    for panel, name, label in ((left, "sync_s", "Time to synchronise (s)"), (right, "busy_share", "Busy share")):
        ax = axes(panel, label, grid="x")
        ax.hlines(at, runs[f"measured_{name}"], runs[name], color=LIGHT, linewidth=3)
        ax.plot(runs[f"measured_{name}"], at, "o", color=INK, label="measured")
        ax.plot(runs[name], at, "D", color=ORANGE, markersize=5, label="predicted")
        ax.set(ylim=(len(runs) - 0.4, -0.6), yticks=[])
    left.set_xscale("log")
    left.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    left.set_yticks(at, runs.run + np.where(runs.fitted, " (fitted)", ""), fontsize=8)
    right.set_xlim(0, 1)
    right.legend(frameon=False, loc="upper left", fontsize=9)
    return right


def _label(name: str) -> str:
    return literal(name if len(name) <= 30 else f"{name[:29]}…")
