"""A workload's data as the sites and the aggregator hold it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from powertrip_lib.base.files import digest
from powertrip_lib.base.seeds import stream
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.workloads import splits
from powertrip_lib.core.workloads.data_loading import load

if TYPE_CHECKING:
    from powertrip_lib.core.workloads.row_reading import Reader

_KEPT = 32
_recent: dict[tuple[object, ...], "SiteData"] = {}


@dataclass(frozen=True)
class SiteData:
    """Rows of `x` and `y`: site i trains on `rows[starts[i]:starts[i + 1]]`, and `held_out` scores the model.

    If the rows are `shared`, every site trains on all of them.
    """

    x: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    held_out: np.ndarray
    fingerprint: str  # of the data and of who holds what
    random_rows: "Reader | None" = None  # a data set that changes its rows at random, so that batches are read anew
    origins: np.ndarray | None = None  # each row's place in that data set
    shared: bool = False
    has_classes: bool = True  # whether `y` sorts the rows into kinds; if not, they all count as of one

    @cached_property
    def samples(self) -> np.ndarray:
        """How many samples each site has."""
        return np.full(len(self.starts) - 1, len(self.rows)) if self.shared else np.diff(self.starts)

    @cached_property
    def labels(self) -> np.ndarray:
        """[sites, classes]: how many samples of each label each site has."""
        if not self.has_classes:
            return self.samples[:, np.newaxis]
        sites, y = len(self.samples), self.y[self.rows].astype(np.int64)
        if self.shared:
            return np.tile(np.bincount(y), (sites, 1))
        classes = int(y.max()) + 1
        cells = np.repeat(np.arange(sites), self.samples) * classes + y
        return np.bincount(cells, minlength=sites * classes).reshape(sites, classes)

    def commonest_label_accuracy(self) -> float:
        """Held-out accuracy of always guessing the commonest held-out label."""
        return float(np.bincount(self.y[self.held_out]).max() / len(self.held_out))

    def compact(self) -> "SiteData":
        """The same in memory, without the rows that nobody holds."""
        used, dealt = np.concatenate([self.rows, self.held_out]), len(self.rows)
        rows, held_out = np.arange(dealt), np.arange(dealt, len(used))
        x, y, origins = (
            self.x[used],
            self.y[used].astype(np.float32 if self.y.dtype.kind == "f" else np.int64),
            used if self.origins is None else self.origins[used],
        )
        return replace(self, x=x, y=y, rows=rows, held_out=held_out, origins=origins if self.random_rows else None)


def deal_data(scenario: Scenario, sites: int, seed: int) -> SiteData:
    """Deal the scenario's data to the sites. The held-out samples are the same for every seed."""
    (x, y, author, held), mark = load(scenario.corpus or scenario.workload)
    at_most = scenario.samples_per_site
    shared, has_classes = scenario.split == "shared", "dirichlet" in scenario.spec.splits
    key = (mark, has_classes, scenario.split, scenario.dirichlet_alpha, at_most, scenario.held_out_samples, sites, seed)
    if key in _recent:
        return _recent[key]

    training, rng = np.flatnonzero(~held), stream(seed, "split")
    site_sizes = splits.sizes(len(training), sites, at_most)
    if shared:
        dealt = [np.arange(len(training))]
    elif scenario.split == "iid":
        dealt = splits.iid(len(training), site_sizes, rng)
    elif scenario.split == "dirichlet":
        dealt = splits.dirichlet(y[training], site_sizes, scenario.dirichlet_alpha, rng)
    elif scenario.split == "passage":
        dealt = splits.passages(len(training), site_sizes, rng)
    else:
        dealt = splits.by_author(author[training], sites, at_most, rng)
    rows, starts = (
        training[np.concatenate(dealt)],
        np.zeros(sites + 1, np.int64) if shared else np.cumsum([0, *map(len, dealt)]),
    )
    held_out = np.sort(stream(0, "held out").permutation(np.flatnonzero(held))[: scenario.held_out_samples])

    random_rows = getattr(scenario.workload, "random_rows", None)
    if len(_recent) >= _KEPT:
        del _recent[next(iter(_recent))]
    fingerprint = digest(mark, rows, starts, held_out)
    site_data = SiteData(x, y, rows, starts, held_out, fingerprint, random_rows, shared=shared, has_classes=has_classes)
    if not random_rows:  # whose first reading does not stand for all the later ones
        _recent[key] = site_data
    return site_data
