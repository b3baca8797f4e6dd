"""A played plan: which sites train when, beside their power, price and carbon."""

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from powertrip_lib.base.units import duration_unit
from powertrip_lib.plots.palette import BLUE, LIGHT, ORANGE
from powertrip_lib.plots.plot_style import axes, literal

_SIGNALS = {
    "power": ("Spare power (share of full)", "Greens"),
    "price": ("Price ({currency}/kWh)", "Purples"),
    "carbon": ("Carbon (g/kWh)", "YlOrBr"),
}
_STATES = {"trains": BLUE, "joins": ORANGE, "could train": LIGHT}


def job_calendar(calendar: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A row a site in each panel: first who trains, and below it each signal that changes. From a plan's `calendar`."""
    names, about = list(calendar.site.unique()), calendar.attrs
    edges_s = np.append(calendar.start_s[calendar.site == names[0]], calendar.end_s.max())

    def grid(column: str) -> np.ndarray:
        return calendar[column].to_numpy(float).reshape(len(names), -1)

    changing = [name for name in _SIGNALS if name in calendar and np.ptp(grid(name), axis=1).any()]
    ax = axes(ax, height=1.2 + (1 + len(changing)) * (0.55 + 0.14 * len(names)))
    figure, place = ax.figure, ax.get_subplotspec()
    assert place is not None
    ax.remove()
    cells = place.subgridspec(1 + len(changing), 2, width_ratios=[40, 1])
    size, unit = duration_unit(edges_s[-1])
    times = dates.date2num(pd.Timestamp(about["start"])) + edges_s / 86_400 if about.get("start") else edges_s / size

    for row, name in enumerate(["trains", *changing]):
        ax = axes(figure.add_subplot(cells[row, 0]), grid=None)
        rows = np.arange(len(names) + 1)
        if name == "trains":
            state = np.select([grid("trains") > 0, grid("joins") > 0, grid("power") > 0], [0, 1, 2], np.nan)
            colours = ListedColormap(list(_STATES.values()))
            ax.pcolormesh(times, rows, state, cmap=colours, vmin=-0.5, vmax=2.5, rasterized=True)
            keys = [Patch(color=colour, label=label) for label, colour in _STATES.items()]
            ax.legend(
                handles=keys,
                ncols=3,
                loc="lower right",
                bbox_to_anchor=(1, 0.97),
                frameon=False,
                fontsize=8,
                borderaxespad=0.2,
            )
            left_out = about.get("sites", 0) > len(names)
            title = "Who trains" + f", of the {len(names)} busiest sites" * left_out
        else:
            title, shades = _SIGNALS[name][0].format(currency=about.get("currency", "USD")), _SIGNALS[name][1]
            low, high = (0, 1) if name == "power" else np.quantile(grid(name), [0.01, 0.99])
            mesh = ax.pcolormesh(times, rows, grid(name), cmap=shades, vmin=low, vmax=high, rasterized=True)
            bar = figure.colorbar(
                mesh, cax=figure.add_subplot(cells[row, 1]), extend="neither" if name == "power" else "both"
            )
            bar.ax.tick_params(labelsize=8)
        ax.hlines(rows, times[0], times[-1], color="white", linewidth=1.5)
        ax.set_title(literal(title), loc="left", fontsize=9, pad=3)
        ax.set_yticks(rows[:-1] + 0.5, [literal(one if len(one) <= 30 else f"{one[:29]}…") for one in names])
        ax.set_ylim(len(names), 0)
        ax.tick_params(labelsize=8, labelbottom=row == len(changing))
        if about.get("start"):
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(maxticks=9))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, show_offset=False))
    ax.set_xlabel(f"Date, from {about['start']} UTC" if about.get("start") else f"Time from the start ({unit})")
    return ax
