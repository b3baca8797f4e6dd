"""Figures. Each function takes a DataFrame and an optional `ax`, returns the axes, and trains nothing.

The names in `__all__` take the tables of `compare` and `sweep`. The modules hold the notebooks' own figures too.
"""

from powertrip_lib.plots import background, comparisons, counts, levers, planning, real_rounds, sites  # noqa: F401
from powertrip_lib.plots.comparisons import savings, sites_over_time, time_to_accuracy, winners
from powertrip_lib.plots.counts import valley

__all__ = ["savings", "sites_over_time", "time_to_accuracy", "valley", "winners"]
