"""Readings over time of one thing or of many: with a row for each reading, or a column for each thing."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from powertrip_lib.base.units import listed
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import Factor, compact, knows
from powertrip_lib.tables.file_rows import LIMIT_COLUMNS
from powertrip_lib.tables.notes import note
from powertrip_lib.tables.table import Column, Names, Table
from powertrip_lib.tables.timestamps import evenly_spaced, read_times

_SHAPES = " Give rows of time, site and value; or a time, and a column for each site that is headed by its name."


class Readings(NamedTuple):
    """Some sites' readings, as the `rows_of` each in one column. The site "" is that of a file which names none."""

    column: Column
    rows_of: dict[str, np.ndarray]
    time: Column
    times_s: np.ndarray

    def by_site(self, values: np.ndarray) -> dict[str, pd.Series]:
        """The column's values under each site, by seconds since 1970."""
        return {name: evenly_spaced(self.time, rows, self.times_s, values) for name, rows in self.rows_of.items()}


def open_series(path: Path, names: Names, sites: Collection[str], max_rows: int) -> Table:
    """A table with times, and either a column that is headed by one of `names` or one for some site."""
    starts = [compact(site).lower() for site in islice(sites, LIMIT_COLUMNS)]
    return Table(path, (headers.TIME, (*names, *filter(None, starts))), max_rows, hint=_SHAPES)


def read_series(table: Table, names: Names, factor: Factor, sites: Collection[str]) -> list[Readings]:
    """The readings in a table of either shape. It may spell `sites` in any letter case."""
    spelt = {name.casefold(): name for name in sites} | {name: name for name in sites}
    site = table.find(headers.SITE) or table.find(headers.GRID)
    of = (
        [spelt.get(cell) or spelt.get(cell.casefold(), cell) for cell in site.cells] if site else [""] * len(table.rows)
    )
    if site:
        site.refuse(np.array([not name for name in of]), "name a site of the sites table")
    time, times_s = read_times(table, of)
    if not site and (columns := side_by_side(table, names, factor, sites)):
        if others := table.unused():
            note(f"{table.path}: left out the columns that name no site asked for: {listed(others)}.")
        return [Readings(column, {name: np.arange(len(of))}, time, times_s) for name, column in columns.items()]
    column = table.column(names, factor)
    if (units := table.find(headers.UNIT)) and not column.unit:
        units.refuse(np.array(units.cells) != units.cells[0], "give all rows in one unit")
        column = Column(table, column.header, compact(units.cells[0]), column.cells)
    rows_of = pd.Series(times_s).groupby(np.array(of, dtype=object)).indices
    return [Readings(column, rows_of, time, times_s)]


def side_by_side(table: Table, names: Names, factor: Factor, things: Collection[str]) -> dict[str, Column]:
    """The columns that are each headed by one of `things`, perhaps with one of `names` and a unit."""
    known = {compact(thing).casefold(): thing for thing in things} | {thing: thing for thing in things}
    words = "|".join(re.escape(name.replace(" ", "")) for name in sorted(names, key=len, reverse=True))
    found: dict[str, Column] = {}
    for at, header in table.free():
        cuts = [(header, "")]
        cuts += [
            (header[: cut.start()], compact(header[cut.end() :])) for cut in re.finditer(r"[\s_(\[]+", header[:200])
        ]
        for name, unit in cuts:
            short = compact(name).casefold()
            spellings = (name, short, re.sub(f"^({words})", "", short), re.sub(f"({words})$", "", short))
            thing = next((known[one] for one in spellings if one and one in known), None)
            if thing and (not unit or knows(factor, unit)):
                if thing in found:
                    raise table.same_fact([found[thing].header, header])
                found[thing] = replace(table.take(at, unit, factor), is_place=True)
                break
    return found
