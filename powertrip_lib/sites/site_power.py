"""The spare power that a sites table gives: a share or watts for each site, constant or from traces."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.paths import data_folders
from powertrip_lib.core.world.fleet import Gpus
from powertrip_lib.sites.power_trace import power_units, power_values, read_power_trace
from powertrip_lib.sites.traced_values import Traced
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import WATTS, knows
from powertrip_lib.tables.table import Column, Table

_NO_GPUS = "power in watts needs the number of GPUs; add a column gpus"


def beside(table: Path, name: str | Path) -> Path:
    """A file or folder that goes with a table: next to it, in a data folder, or as the name stands."""
    given = Path(str(name).replace("\\", "/"))
    given = given.expanduser() if given.parts[:1] == ("~",) else given
    return next((path for folder in (table.parent, *data_folders()) if (path := folder / given).exists()), given)


def files_of(column: Column) -> Iterator[tuple[Path, np.ndarray]]:
    """Each file that a column names, and the sites that name it."""
    cells = np.array(column.cells, dtype=object)
    for name, sites in pd.Series(cells).groupby(cells).indices.items():
        if name:
            if len(name) > 250 or not (path := beside(column.table.path, name)).is_file():
                raise column.error(sites[0], f"there is no file {name[:250]!r}; give its path from the table's folder")
            yield path, sites


def power_column(table: Table, traced: bool) -> tuple[Column | None, str | None]:
    """The column of spare power, and what its watts must feed if its header says."""
    others = {name for names in headers.POWER_OF.values() for name in names if name.startswith("spare")}
    plain = not any(table.find([name], WATTS) for name in others) and table.find(headers.POWER, power_units)
    for feeds, names in () if plain else headers.POWER_OF.items():
        if (column := table.find(names, WATTS)) and knows(WATTS, column.unit_at(0)):
            return column, feeds
    if not plain and (column := table.find(headers.GPU_MEGAWATTS)):
        return table.take(table.header.index(column.header), "MW", WATTS), "gpus"
    return plain or (None if traced else table.column(headers.POWER, power_units)), None


def spare_power(column: Column | None, rows: int, gpus: Gpus | None) -> tuple[np.ndarray, bool]:
    """Each row's spare power, NaN if it gives none, and whether that is in watts."""
    values, in_watts = power_values(column, optional=True) if column else (np.full(rows, np.nan), False)
    if column and in_watts and not gpus:
        raise column.error(0, _NO_GPUS)
    return values, in_watts


def read_power(
    table: Table, site: Column, column: Column | None, shares: np.ndarray, gpus: Gpus | None, trace: Path | None
) -> Traced:
    """Each site's share of its own full power: its trace, or else what `column` gave."""
    traces = _traces(table, site, gpus, trace)
    shares[list(traces)] = 0
    (column or site).refuse(np.isnan(shares), "give the site's spare power" + " or a trace" * bool(traces))
    return Traced(shares, traces)


def _traces(table: Table, site: Column, gpus: Gpus | None, for_all: Path | None) -> dict[int, pd.Series]:
    """The shares over time of the sites that have a trace. A site's own file comes before the one for all."""
    sources: list[tuple[Path, np.ndarray | None]] = [(for_all, None)] if for_all else []
    if column := table.find(headers.POWER_FILE):
        sources += files_of(column)
    number_of = {name: number for number, name in enumerate(site.cells)} if sources else {}
    traced = {}
    for path, sites in sources:
        asked = site.cells if sites is None else [site.cells[number] for number in sites]
        trace = read_power_trace(path, asked, only_these=sites is None)
        if trace.in_watts and not gpus:
            raise InputError(f"{path}: {_NO_GPUS} to {table.path}.")
        for number in [number_of[name] for name in trace.readings] if sites is None else sites.tolist():
            one = trace.readings.get(site.cells[number], trace.readings.get(""))
            if one is None or len(one) < 2:
                raise site.error(number, f"{path} has fewer than two readings of this site; add them")
            traced[number] = (
                pd.Series(gpus.share_of(one.to_numpy(), number), one.index) if trace.in_watts and gpus else one
            )
    return traced
