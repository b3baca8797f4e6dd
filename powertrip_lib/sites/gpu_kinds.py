"""A site with several kinds of GPU: a row for each kind, under one name. It becomes one site of their mean GPU.

The site keeps that mix when a trace changes its power.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from powertrip_lib.core.world.fleet import Gpus
from powertrip_lib.tables import headers
from powertrip_lib.tables.notes import note
from powertrip_lib.tables.table import Column, Table


class Kinds:
    """Which rows of a table belong to which site. An empty `pue` takes that of the site's first row."""

    def __init__(self, table: Table, site: Column) -> None:
        self._table, self._site = table, site
        self._rows, self._lines = table.rows, table.lines
        site.refuse(np.array(site.cells, dtype=object) == "", "name the site")
        self.owner = pd.factorize(np.array(site.cells, dtype=object))[0]  # each row's site
        self.first = np.unique(self.owner, return_index=True)[1]  # each site's first row
        self.mixed = len(self.first) < len(self.owner)
        if not self.mixed:
            return
        models = table.find(headers.GPU_MODEL)
        seen: dict[tuple[str, str], int] = {}
        for row, name in enumerate(site.cells):
            if (before := seen.setdefault((name, models.cells[row].lower() if models else ""), row)) != row:
                remedy = "list a site once, or once for each kind of GPU in the column gpu"
                raise site.error(row, f"{name!r} is already in row {table.lines[before]}; {remedy}")
        if pue := table.find(headers.PUE):
            at, cells = table.header.index(pue.header), pue.cells
            table.rows = [
                (*row[:at], *[""] * (at - len(row)), cell or cells[first], *row[at + 1 :])
                for row, cell, first in zip(table.rows, cells, self.first[self.owner], strict=True)
            ]

    def running(self, gpus: Gpus, spare: np.ndarray, in_watts: bool) -> np.ndarray:
        """Each row's GPUs that have power. A site's watts go first to the kind that does most with them."""
        running = gpus.active(gpus.share_of(spare) if in_watts else spare)
        needed_w, twice = gpus.needed_w, []
        for rows in pd.Series(self.owner).groupby(self.owner).indices.values():
            given = spare[rows][~np.isnan(spare[rows])]
            if len(rows) == 1 or not len(given):
                continue
            if len(set(given)) > 1:  # each kind has its own
                if len(given) < len(rows):
                    raise self._site.error(rows[-1], "give this site's power once, or in each of its rows")
            elif in_watts:
                twice += [self._site.cells[rows[0]]] * (len(given) > 1)
                left_w = given[0]
                for row in rows[np.argsort(needed_w[rows] / gpus.tflops[rows], kind="stable")]:
                    running[row] = min(gpus.count[row], max(left_w / needed_w[row] + 1e-9, 0) // 1)
                    left_w -= running[row] * needed_w[row]
            else:
                running[rows] = (given[0] * gpus.count[rows] + 1e-9) // 1
        if twice:
            note(f"{self._table.path}: the rows of {twice[0]!r} give the same watts, which count once, for the site.")
        return running

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each site's rows."""
        return np.bincount(self.owner, values)

    def mean(self, values: np.ndarray, gpus: Gpus, running: np.ndarray) -> np.ndarray:
        """The mean over each site's running GPUs; over all of them, if the table has none running."""
        weights = np.where((self.total(running) > 0)[self.owner], running, np.maximum(gpus.count, 1e-9))
        return self.total(values * weights) / self.total(weights)

    def blend(self, gpus: Gpus, running: np.ndarray) -> Gpus:
        """One entry a site."""
        facts = ("watts", "tflops", "memory_gb", "extra_w", "draw", "idle_draw")
        means = {fact: self.mean(getattr(gpus, fact), gpus, running) for fact in facts}
        return replace(gpus, count=self.total(gpus.count), pue=gpus.pue[self.first], **means)  # type: ignore[arg-type]

    def keep_first_rows(self, column: Column | None) -> Column | None:
        """Leave the table, and a column that was taken from it, one row a site."""
        table = self._table
        table.rows, table.lines = [table.rows[n] for n in self.first], [table.lines[n] for n in self.first]
        return column and replace(column, cells=[column.cells[n] for n in self.first])

    def check_shared(self, own: Iterable[str]) -> None:
        """Refuse a further row that contradicts its site's first, in a column that is used and not a kind's `own`."""
        table, skipped = self._table, {*own, *self._table.unused(), ""}
        for row in np.flatnonzero(self.first[self.owner] != np.arange(len(self.owner))).tolist():
            first = self.first[self.owner[row]]
            for header, cell, wanted in zip(table.header, self._rows[row], self._rows[first], strict=False):
                if header not in skipped and cell.strip() not in ("", wanted.strip()):
                    table.lines = self._lines
                    problem = (
                        f"a site has one value here, which belongs in row {self._lines[first]}; leave this cell empty"
                    )
                    raise replace(self._site, header=header).error(row, problem)
