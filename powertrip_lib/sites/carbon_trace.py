"""A grid's carbon intensity over time, as Electricity Maps, WattTime and grid operators export it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import compact, units
from powertrip_lib.tables.dates import DAY_S
from powertrip_lib.tables.series import open_series, read_series

MAX_READINGS = 200_000
G_PER_KWH = units(
    "380 g/kWh",
    {"g/kwh|gkwh|kg/mwh|kgmwh": 1, "kg/kwh|t/mwh|tonnes/mwh": 1e3, "lb/mwh|lbs/mwh|lbsmwh|pounds/mwh": 0.45359237}
    | {"lb/kwh|lbs/kwh": 453.59237},
)


def read_carbon(path: Path, sites: Collection[str] = ()) -> dict[str, pd.Series]:
    """Grams of CO2-equivalent a kWh by seconds since 1970, under each site's name; under "" if the file names none.

    They are over the life cycle if the file has that.
    """
    table = open_series(path, headers.CARBON_READING, sites, MAX_READINGS)
    found: dict[str, pd.Series] = {}
    for readings in read_series(table, headers.CARBON_READING, G_PER_KWH, sites):
        column = readings.column
        if not column.unit and "g/kwh" in compact(column.header).lower():  # in the midst of Electricity Maps' header
            column = replace(column, unit="g/kWh")
        found |= readings.by_site(column.numbers(G_PER_KWH))
    table.report()
    return found


def carbon_at(readings: pd.Series, time_s: float, span_s: float = 0) -> float:
    """The reading at a time, or the mean over a span from then. Outside the file, its mean for that hour of the day.

    >>> two_days = pd.Series(np.arange(48.0), index=3600 * np.arange(48))
    >>> carbon_at(two_days, 5400), carbon_at(two_days, 5400, span_s=3600), carbon_at(two_days, 49 * 3600)
    (1.0, 1.5, 13.0)
    """
    times_s, values = readings.index.to_numpy(), readings.to_numpy()
    moments_s = time_s + np.arange(max(span_s, 1))
    found = values[np.searchsorted(times_s, moments_s, side="right") - 1]
    end_s = 2 * times_s[-1] - times_s[-2] if len(values) > 1 else -np.inf
    outside, hours = (moments_s < times_s[0]) | (moments_s >= end_s), moments_s % DAY_S // 3600
    for hour in np.unique(hours[outside]):
        same_hour = times_s % DAY_S // 3600 == hour
        found[outside & (hours == hour)] = values[same_hour].mean() if same_hour.any() else values.mean()
    return float(found.mean())
