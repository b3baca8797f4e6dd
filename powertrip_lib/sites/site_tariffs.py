"""What a sites table says of prices and carbon: a constant for a site, or a file over time."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import listed
from powertrip_lib.sites.site_power import files_of
from powertrip_lib.sites.traced_values import Traced
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import PLAIN, compact, units
from powertrip_lib.tables.series import open_series, read_series
from powertrip_lib.tables.table import Column, Table

MAX_READINGS = 1_000_000
G_PER_KWH = units(
    "380 g/kWh",
    {"g/kwh|gkwh|kg/mwh|kgmwh": 1, "kg/kwh|t/mwh|tonnes/mwh": 1e3, "lb/mwh|lbs/mwh|lbsmwh|pounds/mwh": 0.45359237}
    | {"lb/kwh|lbs/kwh": 453.59237},
)
PRICE_PER_KWH = units("0.08 USD/kWh", {"/kwh|kwh": 1, "/mwh|mwh": 1e-3, "c/kwh|ct/kwh|cents/kwh|¢/kwh": 0.01})
_YES, _NO = ("yes", "y", "true", "all"), ("no", "n", "false", "none", "")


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


def site_carbon(table: Table, site: Column) -> Traced | None:
    """Each site's carbon, if the table gives it."""
    files, constants = table.find(headers.CARBON_FILE), table.find(headers.CARBON, G_PER_KWH)
    values = constants.numbers(G_PER_KWH, optional=bool(files)) if constants else None
    return _traced(site, values, files, read_carbon, "carbon_g_per_kwh")


def site_prices(table: Table, site: Column) -> Traced | None:
    """Each site's price of a kWh, if the table gives it. It may be below zero."""

    def read_prices(path: Path, sites: Collection[str]) -> dict[str, pd.Series]:
        file = open_series(path, headers.PRICE_READING, sites, MAX_READINGS)
        found: dict[str, pd.Series] = {}
        for readings in read_series(file, headers.PRICE_READING, PRICE_PER_KWH, sites):
            found |= readings.by_site(readings.column.prices(PRICE_PER_KWH, signed=True))
        table.currency = table.currency or file.currency
        if file.currency not in (None, table.currency):
            raise InputError(f"{path}: {file.currency} cannot be added to {table.currency}; use one currency.")
        file.report()
        return found

    files, constants = table.find(headers.PRICE_FILE), table.find(headers.ELECTRICITY, PRICE_PER_KWH)
    values = constants.prices(PRICE_PER_KWH, optional=bool(files), signed=True) if constants else None
    return _traced(site, values, files, read_prices, "electricity_usd_per_kwh")


def reserved_gpus(table: Table, count: np.ndarray) -> np.ndarray | None:
    """The GPUs that each row pays for whether it uses them or not: yes or no, a percentage, or their number."""
    if not (column := table.find(headers.RESERVED)):
        return None
    if column.among(*_YES, *_NO, "0", "1").all():
        return count * column.among(*_YES, "1")
    worded, percent = column.among(*_YES, *_NO), np.array([cell.endswith("%") for cell in column.cells])
    cells = ["0" if word else cell.removesuffix("%") for cell, word in zip(column.cells, worded, strict=True)]
    numbers = replace(column, cells=cells).numbers(PLAIN)
    gpus = np.select([column.among(*_YES), percent], [count, np.round(count * numbers / 100)], numbers)
    column.refuse((gpus > count) | (gpus % 1 > 0), "give yes, no, a percentage, or a number of the site's own GPUs")
    return gpus


def _traced(
    site: Column,
    constants: np.ndarray | None,
    files: Column | None,
    read: Callable[[Path, Collection[str]], dict[str, pd.Series]],
    header: str,
) -> Traced | None:
    """A site's file comes before its constant. A file of several grids names the site, or the site's region."""
    if not files:
        return None if constants is None else Traced(constants, {})
    regions = site.table.find(headers.REGION) or site
    traces = {}
    for path, sites in files_of(files):
        names = {number: (site.cells[number], regions.cells[number]) for number in sites.tolist()}
        found = read(path, list(dict.fromkeys(name for both in names.values() for name in both if name)))
        one_grid = len(found) == 1 and not found.keys() & set(site.cells)  # under any name
        for number, both in names.items():
            name = min(found) if one_grid else next((name for name in both if name in found), None)
            if name is None:
                remedy = "add them, or name the site or its region as the file does"
                raise files.error(
                    number, f"{path} has no readings of {both[0]!r}, only of {listed([*found])}; {remedy}"
                )
            traces[number] = found[name]
    constants = np.full(len(site.cells), np.nan) if constants is None else constants
    constants[list(traces)] = 0
    files.refuse(np.isnan(constants), f"name a file, or give {header}")
    return Traced(constants, traces)
