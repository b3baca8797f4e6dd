"""Figures. A plot takes a table of `compare` or `sweep` and an optional `ax`, returns the axes, and trains nothing."""

from powertrip_lib.plots.comparison_plots import savings, sites_over_time, time_to_accuracy, winners
from powertrip_lib.plots.drawing import draw
from powertrip_lib.plots.loss_plots import loss_curves
from powertrip_lib.plots.plan_html import plan_page
from powertrip_lib.plots.site_count_plots import valley
from powertrip_lib.plots.timeline_plots import timeline

__all__ = [
    "draw",
    "loss_curves",
    "plan_page",
    "savings",
    "sites_over_time",
    "time_to_accuracy",
    "timeline",
    "valley",
    "winners",
]
