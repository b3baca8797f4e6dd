"""Who computes, sends, waits and is dropped."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from powertrip_lib.base.errors import InputError
from powertrip_lib.plots.palette import BLUE, INK, LIGHT, ORANGE, RED
from powertrip_lib.plots.plot_style import axes, literal

_PARTS = {"computes": BLUE, "sends": ORANGE, "waits": LIGHT, "is dropped": RED}
MOST_NAMES = 40


def timeline(updates: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A run's `timeline()`: a lane a site, computing above and sending below, and a line where each round ends.

    With a column `protocol`, each protocol has a block of lanes.

    >>> from powertrip_lib import Scenario, run
    >>> result = run(Scenario(max_rounds=2, protocol="deadline:first=2"), "static:k=3")
    >>> len(timeline(result.timeline()).get_yticks())
    3
    """
    if "compute_s" not in updates:
        raise InputError("A timeline needs the table that a simulated run's timeline() gives.")
    updates = updates if "protocol" in updates else updates.assign(protocol="")
    block = updates.groupby("protocol", sort=False).ngroup()
    lane = updates.assign(block=block).groupby(["block", "site"]).ngroup() + 1.4 * block
    ax = axes(ax, "Simulated time (s)", height=1.9 + 0.22 * min(lane.max(), MOST_NAMES), grid=None)
    computed_s = np.minimum(updates.start_s + updates.compute_s, updates.end_s)
    arrived_s = np.minimum(computed_s + updates.delay_s, updates.end_s)
    again_s = updates.start_s.groupby(lane).shift(-1)  # a site that starts again once its update is in waits no more
    waited_s = np.fmin(updates.end_s, again_s.where(again_s >= arrived_s * (1 - 1e-9)))
    for part, begin_s, end_s, below in (
        ("waits", arrived_s, waited_s, 0.2),
        ("computes", updates.start_s, computed_s, -0.2),
        ("sends", computed_s, arrived_s, 0.2),
    ):
        shades = np.where(updates.dropped, RED, _PARTS[part])
        ax.barh(lane + below, end_s - begin_s, 0.4, begin_s, color=shades, edgecolor="white", linewidth=0.4)
    for protocol, own in updates.groupby("protocol", sort=False):
        top, bottom = lane[own.index].min() - 0.5, lane[own.index].max() + 0.5
        ax.vlines(own.end_s.unique(), top, bottom, INK, linewidth=0.8)
        ax.annotate(literal(protocol), (0, top), (2, 3), textcoords="offset points", weight="bold", fontsize=9)
    named = updates.site.groupby(lane).first().iloc[:: -(-lane.nunique() // MOST_NAMES)]
    ax.set_yticks(named.index, [literal(name) for name in named], fontsize=8)
    ax.set(xlim=(0, None), ylim=(lane.max() + 0.7, -1.6))
    handles = [Patch(color=shade, label=part) for part, shade in _PARTS.items()]
    ax.legend(handles=handles, frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize=9)
    return ax
