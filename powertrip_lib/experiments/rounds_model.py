"""A model of how many rounds k sites need, fitted to real runs. It answers at once, and is only an estimate."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from powertrip_lib.errors import InputError
from powertrip_lib.experiments.statistics import outcomes
from powertrip_lib.paths import PROJECT
from powertrip_lib.simulation import Outcome
from powertrip_lib.world.work import Work

RECORDED = PROJECT / "traces" / "explorer_runs.csv.gz"
ARRIVING = 0.9  # the share of seeds that must reach the target for a k to count as arriving


@dataclass(frozen=True)
class RoundsModel:
    """`R(k) = least_rounds · (1 + critical_sites / k)`, from `least_k` sites on."""

    least_rounds: float
    critical_sites: float
    least_k: int
    curve: tuple[float, ...]  # the mean accuracy at even steps from the start of a run to its arrival

    @classmethod
    def fit(cls, runs: pd.DataFrame) -> "RoundsModel":
        """Least relative squares on the mean rounds of each k that arrives, from the rounds of static runs."""
        by_k = outcomes(runs).groupby("k")[["rounds", "reached"]].mean()
        arriving = by_k[(by_k.reached >= ARRIVING)[::-1].cummin()[::-1]]
        if len(arriving) < 2:
            raise InputError("Fitting the rounds needs runs that reach the target at two or more values of k.")
        terms = np.column_stack([np.ones(len(arriving)), 1 / arriving.index]) / arriving[["rounds"]].to_numpy()
        least, slope = np.linalg.lstsq(terms, np.ones(len(arriving)))[0]
        arrived = runs[(runs.status == "reached") & runs.k.isin(arriving.index)].groupby(["policy", "seed"]).accuracy
        steps = np.linspace(0, 1, 21)
        curve = np.mean([np.interp(steps * len(own), range(len(own) + 1), [0, *own]) for _, own in arrived], axis=0)
        return cls(float(least), max(float(slope / least), 0), int(arriving.index[0]), tuple(curve))

    def rounds(self, k: ArrayLike) -> np.ndarray:
        """Rounds to the target with k sites in every round; infinite if so few do not reliably arrive.

        >>> RoundsModel(10, 20, least_k=5, curve=()).rounds([4, 20]).tolist()
        [inf, 20.0]
        """
        return np.where(np.greater_equal(k, self.least_k), self.unbounded_rounds(k), np.inf)

    def unbounded_rounds(self, k: ArrayLike) -> np.ndarray:
        """The formula alone, for any k."""
        return self.least_rounds * (1 + np.divide(self.critical_sites, k))


class StandIn:
    """Takes the place of training in the round loop: a round of k sites goes `1 / R(k)` of the way."""

    def __init__(self, model: RoundsModel, target: float) -> None:
        self.model, self.target, self.progress = model, target, 0.0

    def __call__(self, work: Work) -> Outcome:
        self.progress += 1 / float(self.model.unbounded_rounds(len(work.sites)))
        curve = np.array(self.model.curve) / self.model.curve[-1]
        share = np.interp(self.progress, np.linspace(0, 1, len(curve)), curve)
        return Outcome(self.target * float(share), 0.0, np.zeros(len(work.sites)))


@cache
def recorded_model(work: str) -> RoundsModel:
    """The model of the default scenario under a reading of work, from the runs that come with the project."""
    runs = pd.read_csv(RECORDED)
    return RoundsModel.fit(runs[runs.work == work].drop(columns="work"))
