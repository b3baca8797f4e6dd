"""Figures. Each function takes a DataFrame and an optional `ax`, returns the axes, and trains nothing."""

from powertrip_lib.plots.background import ai_share, architecture, use_by_cell, use_over_time
from powertrip_lib.plots.comparisons import ratios, savings, sites_over_time, time_by_setting, time_to_accuracy, winners
from powertrip_lib.plots.counts import accuracy_gap, final_accuracy, learning_curves, speed_up, valley
from powertrip_lib.plots.planning import choices_by_links, frontiers, hourly_sites, planned_round
from powertrip_lib.plots.sites import decision, links, rankings, round_timeline, selected_sites

__all__ = [
    "accuracy_gap",
    "ai_share",
    "architecture",
    "choices_by_links",
    "decision",
    "final_accuracy",
    "frontiers",
    "hourly_sites",
    "learning_curves",
    "links",
    "planned_round",
    "rankings",
    "ratios",
    "round_timeline",
    "savings",
    "selected_sites",
    "sites_over_time",
    "speed_up",
    "time_by_setting",
    "time_to_accuracy",
    "use_by_cell",
    "use_over_time",
    "valley",
    "winners",
]
