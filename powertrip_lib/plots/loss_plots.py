"""The held-out loss as training goes on."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.experiments.result_wording import setting_text
from powertrip_lib.experiments.statistics import settings_of
from powertrip_lib.plots.palette import BLUE, GREEN, GREY, INDIGO, INK, ORANGE, PINK, RED, SKY, colour, title
from powertrip_lib.plots.plot_style import axes, literal

_AXES = {"time": "Simulated time (s)", "tokens": "Tokens trained on, by all sites"}
_COLOURS = (BLUE, ORANGE, GREEN, RED, PINK, SKY, INDIGO, INK)


def loss_curves(runs: pd.DataFrame, ax: Axes | None = None, against: str = "time") -> Axes:
    """Held-out loss against `time` or `tokens`: a thin line a run, and a thick one for the run of median length.

    `runs` has a row a round: a table of `compare` or `sweep`, or runs' `curve()`s put together.

    >>> from powertrip_lib import Scenario, run
    >>> curve = run(Scenario(max_rounds=2), "static:k=3").curve()
    >>> loss_curves(curve, against="tokens").lines[0].get_xdata().tolist()  # 3 sites, 5 steps of 20
    [300, 600]
    """
    if against not in _AXES:
        raise unknown("axis", against, _AXES)
    if against == "tokens" and "tokens" not in runs:
        raise InputError("This table does not count tokens. Use that of run(scenario, policy, seed).curve().")
    ax, settings = axes(ax, _AXES[against], "Held-out loss", height=4.4), settings_of(runs)
    arms = runs.groupby([*settings, "policy"], sort=False, dropna=False)
    own_colours = [colour(arm.policy.iloc[0]) for _, arm in arms]
    colours = own_colours if len(set(own_colours)) == len(own_colours) else cycle(_COLOURS)
    for ((*values, policy), arm), shade in zip(arms, colours, strict=False):
        words = [_setting(key, value) for key, value in zip(settings, values, strict=True)]
        words += [title(policy)] if runs.policy.nunique() > 1 or not words else []
        _draw_arm(ax, arm, against, shade, literal(", ".join(words)))
    for target in runs.target_loss.dropna().unique() if "target_loss" in runs else ():
        ax.axhline(target, color=GREY, linestyle=":", linewidth=1.5, label=f"target {target:g}")
    _frame(ax, runs)
    return ax


def _setting(key: str, value: object) -> str:
    return value if isinstance(value, str) else f"{key} {setting_text(key, value)}"


def _draw_arm(ax: Axes, arm: pd.DataFrame, against: str, shade: str, label: str) -> None:
    curves = [(one.elapsed_s if against == "time" else one.tokens.cumsum(), one.loss) for _, one in arm.groupby("seed")]
    curves.sort(key=lambda curve: (curve[0].iloc[-1], curve[1].iloc[-1]))
    ax.plot(*curves.pop(len(curves) // 2), color=shade, linewidth=2, label=label, zorder=3)
    for curve in curves:
        ax.plot(*curve, color=shade, linewidth=0.7, alpha=0.3)


def _frame(ax: Axes, runs: pd.DataFrame) -> None:
    """A run that blows up leaves by the top, so that it does not flatten the others."""
    losses = runs.loss[np.isfinite(runs.loss)]
    low, high = losses.min(), losses[runs["round"] == runs["round"].min()].max()
    if low < high < losses.max():
        ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    ax.set_xlim(0, None)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.legend(frameon=False, fontsize=9)
