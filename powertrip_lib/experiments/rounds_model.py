"""Models of how training goes with k sites, fitted to real runs. They answer at once, and are only estimates."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from powertrip_lib.base.errors import InputError
from powertrip_lib.experiments.statistics import outcomes

ARRIVING = 0.9  # the share of seeds that must reach the target for a k to count as arriving
STEEPNESSES = (1, 2, 3)  # chosen among only where there are more values of k than numbers to fit


@dataclass(frozen=True)
class RoundsModel:
    """`R(k) = least_rounds + few / k^steepness + many · k`, from `least_k` sites on.

    Few sites lack some kinds of data. Many cost rounds only where their updates go stale.
    """

    least_rounds: float
    few: float
    least_k: int
    many: float = 0.0
    spread: float = 0.0  # of the logarithm of one run's rounds, with 100 sites
    reach: float = 0.0  # so many spreads to either side hold 19 new runs in 20, allowing for the error of the fit
    steepness: int = 1

    @classmethod
    def fit(cls, runs: pd.DataFrame, stale: bool = False) -> "RoundsModel":
        """Least relative squares on the mean rounds of each k that arrives, from static runs. No term is negative."""
        from scipy.optimize import nnls  # slow to import
        from scipy.special import stdtrit

        each = outcomes(runs)
        by_k = each.groupby("k")[["rounds", "reached"]].mean()
        arriving = by_k[(by_k.reached >= ARRIVING)[::-1].cummin()[::-1]]
        if len(arriving) < 2:
            raise InputError("Fitting the rounds needs runs that reach the target at two or more values of k.")
        ks, means = arriving.index.to_numpy(float), arriving[["rounds"]].to_numpy()
        fits = {
            steepness: nnls(np.column_stack([ks**0, ks**-steepness, ks * stale]) / means, ks**0)
            for steepness in (STEEPNESSES if len(ks) > 3 + stale else STEEPNESSES[:1])
        }
        steepness = min(fits, key=lambda one: fits[one][1])
        least, few, many = fits[steepness][0].tolist()
        model, each = cls(least, few, int(ks[0]), many, spread=1, steepness=steepness), each[each.k >= ks[0]]
        off, free = (
            np.log(each.rounds / model.formula(each.k)) / model.log_spread(each.k),
            max(len(each) - 2 - stale, 1),
        )
        reach = stdtrit(free, 0.975) * np.sqrt(1 + len(ks) / len(each))
        return replace(model, spread=float(np.sqrt((off**2).sum() / free)), reach=float(reach))

    def rounds(self, k: ArrayLike) -> np.ndarray:
        """Rounds to the target with k sites in every round; infinite if so few do not reliably arrive.

        >>> RoundsModel(10, 200, least_k=5).rounds([4, 20]).tolist()
        [inf, 20.0]
        """
        return np.where(np.greater_equal(k, self.least_k), self.formula(k), np.inf)

    def formula(self, k: ArrayLike) -> np.ndarray:
        """`R(k)` for any k."""
        return self.least_rounds + self._lack(k) + np.multiply(self.many, k)

    def log_spread(self, k: ArrayLike) -> np.ndarray:
        """The standard deviation of the logarithm of one run's rounds.

        Which kinds of data a few sites lack is luck, so it grows in step with the rounds that this lack costs.
        """
        k = np.maximum(k, self.least_k)
        return self.spread * self.formula(k) / (self.formula(k) + self._lack(100) - self._lack(k))

    def _lack(self, k: ArrayLike) -> np.ndarray:
        return self.few / np.float_power(k, self.steepness)
