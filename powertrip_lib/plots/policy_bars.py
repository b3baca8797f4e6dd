"""A bar for each policy, under its name and with its numbers at the right, so that the bars keep the width."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.markers import CARETRIGHT
from matplotlib.ticker import MaxNLocator

from powertrip_lib.core.policies.powertrip import PowerTrip
from powertrip_lib.experiments.measures import Measure
from powertrip_lib.experiments.result_wording import setting_text
from powertrip_lib.experiments.statistics import pair, settings_of, summarise
from powertrip_lib.plots.palette import INK, colour, title
from powertrip_lib.plots.plot_style import axes, literal, measure_label, missed, whiskers

LETTERS, LETTER_WIDTH = 10, 6.1  # in points
NAME, STRIP = -0.38, 0.27  # how far below the middle of a bar its name and its seeds stand, in rows


def policy_bars(ax: Axes | None, each: pd.DataFrame, measure: Measure) -> Axes:
    """For a table of `outcomes`. A policy that diverged gets no bar: it stopped early, and would look like a winner."""
    summary = _placed(measure.plain(summarise(each, measure.name)))
    in_hours = measure.name == "time" and summary["mean"].median() > 1800
    label = measure_label(each, measure, "h" if in_hours else measure.unit)
    ax = axes(ax, label, height=2.3 + 0.39 * summary.place.max(), grid="x")
    barred = summary[summary.diverged == 0]
    least = np.nanmin([0, *barred.low, *barred["mean"]])
    most = 1.06 * np.nanmax([0, *barred.high, *barred["mean"]]) or 1
    cells = []
    for _, row in summary.iterrows():
        block = each[_matches(each, row, settings_of(each))]
        own = block[block.policy == row.policy]
        if not row.diverged:
            _bar(ax, row, own[measure.column].clip(least, most), most)
        cells.append({"Mean": _mean_text(row, measure, in_hours)})
        if measure.name == "time":
            cells[-1] |= _beside_paper(ax, row, own, block, most)
    whiskers(ax, barred.place, barred["mean"], barred.low, barred.high, across=True)
    _columns(ax, summary.place, pd.DataFrame(cells).fillna(""))
    _headings(ax, summary)
    names = [_name(row, summary.seeds.max()) for _, row in summary.iterrows()]
    ax.set_yticks(summary.place + NAME, names, fontsize=LETTERS, ha="left", va="center")
    ax.tick_params(axis="y", length=0, pad=-4)
    ax.set(xlim=(1.05 * least, most), ylim=(summary.place.max() + 0.55, -1.4 if settings_of(each) else -0.75))
    if in_hours:
        hours = [one for one in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, most / 3600) if 3600 * one <= most]
        ax.set_xticks([3600 * one for one in hours], [f"{one:g}" for one in hours])
    return ax


def _placed(summary: pd.DataFrame) -> pd.DataFrame:
    """In the order of the bars, each with its `place`: the best first, or in a block for each point of a grid."""
    keys = settings_of(summary)
    if keys:
        summary = summary.assign(block=summary.groupby(keys, sort=False, dropna=False).ngroup())
        order = np.lexsort((summary.diverged > 0, summary.block))
    else:
        summary = summary.assign(block=0)
        order = np.lexsort((summary["mean"], summary.lower_bound, summary.diverged > 0))
    summary = summary.iloc[order]
    return summary.assign(place=np.arange(len(summary)) + 0.8 * summary.block)


def _matches(each: pd.DataFrame, row: pd.Series, keys: list[str]) -> pd.Series:
    found = pd.Series(True, each.index)
    for key in keys:
        found &= each[key].isna() if pd.isna(row[key]) else each[key] == row[key]
    return found


def _bar(ax: Axes, row: pd.Series, seeds: pd.Series, edge: float) -> None:
    """The seeds stand in a strip under the bar. One that is off the scale is an arrow at the `edge`."""
    hatch = "///" if row.lower_bound else None
    ax.barh(row.place, row["mean"], 0.34, color=colour(row.policy), hatch=hatch, edgecolor="white", linewidth=0)
    for values, marker in ((seeds[seeds < edge], "."), (seeds[seeds >= edge], CARETRIGHT)):
        strip = np.full(len(values), row.place + STRIP)
        ax.plot(values, strip, marker, color=INK, alpha=0.5, markersize=3 if marker == "." else 6, markeredgewidth=0.5)


def _mean_text(row: pd.Series, measure: Measure, in_hours: bool) -> str:
    if row.diverged:
        return "diverged"
    text = f"{row['mean'] / 3600:.2f} h" if in_hours else f"{measure.number(row['mean'])} {measure.unit}"
    return f"{'over' if row['mean'] >= 0 else 'so far'} {text}" if row.lower_bound else text


def _beside_paper(ax: Axes, row: pd.Series, own: pd.DataFrame, block: pd.DataFrame, edge: float) -> dict[str, str]:
    """The cells for what `beside_paper` added, if anything. The paper's time is also marked on the bar."""
    cells, first = {}, own.iloc[0]
    if "paper_s" in own:
        cells["Paper"] = f"{first.paper_s / 3600:.2f} h" if pd.notna(first.paper_s) else ""
        if first.paper_s <= edge:
            marks = ax.plot(first.paper_s, row.place + STRIP, "^", color="white", markeredgecolor=INK, markersize=6)
            ax.legend(marks, ["the paper"], frameon=False, loc="upper right", fontsize=9, handletextpad=0)
    if "paper_saving" in own:
        ours = block[(block.policy == PowerTrip().label) & block.seed.isin(own.seed)]
        comparable = len(ours) == len(own) and row.policy != PowerTrip().label and not row.diverged
        cells["PowerTrip\nsaves"] = _share(pair(ours, own)["saving"]) if comparable else ""
        cells["In the\npaper"] = _share(first.paper_saving)
    return cells


def _share(saving: object) -> str:
    return f"{round(100 * saving):d}%".replace("-", "−") if isinstance(saving, float) and pd.notna(saving) else ""


def _columns(ax: Axes, places: pd.Series, cells: pd.DataFrame) -> None:
    """Text to the right of the axes. A single column needs no heading."""
    right = 0.0
    for heading, texts in cells.items():
        right += 8 + LETTER_WIDTH * max(map(len, [*heading.splitlines(), *texts]))
        look: dict[str, Any] = {"xytext": (right, 0), "textcoords": "offset points", "ha": "right", "fontsize": LETTERS}
        for place, text in zip(places, texts, strict=True):
            ax.annotate(literal(text), (1, place), xycoords=("axes fraction", "data"), va="center", **look)
        if cells.shape[1] > 1:
            ax.annotate(heading, (1, 1), xycoords="axes fraction", va="bottom", style="italic", **look)


def _headings(ax: Axes, summary: pd.DataFrame) -> None:
    if keys := settings_of(summary):
        for _, row in summary.drop_duplicates("block").iterrows():
            heading = literal(", ".join(setting_text(key, row[key]) for key in keys))
            ax.annotate(heading, (0, row.place - 0.95), (4, 0), textcoords="offset points", va="center", weight="bold")


def _name(row: pd.Series, most_seeds: int) -> str:
    """The policy, and any runs that missed, or else its seeds if it has fewer than another."""
    note = missed(row) or (f"{row.seeds} seeds" if row.seeds < most_seeds else "")
    return literal(f"{title(row.policy)}: {note}" if note else title(row.policy))
