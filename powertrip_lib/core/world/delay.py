"""What sending an update costs (Eq. 3)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

FIBRE_M_PER_S = 2e8


def delay_s(
    distance_m: ArrayLike, bandwidth_bps: ArrayLike, update_bytes: float, speed_m_per_s: float = FIBRE_M_PER_S
) -> np.ndarray:
    """Time for one update to reach the aggregator (Eq. 3): travel plus transfer.

    >>> round(float(delay_s(0, 10e9, 140e9)))
    112
    """
    return np.divide(distance_m, speed_m_per_s) + np.divide(8 * update_bytes, bandwidth_bps)


@dataclass(frozen=True)
class Traffic:
    """What crosses the links in a round."""

    update_bytes: float
    broadcast: bool = False
    aggregator_bps: float = math.inf
    speed_m_per_s: float = FIBRE_M_PER_S

    def delay_s(self, distance_m: np.ndarray, bandwidth_bps: np.ndarray, senders: Any = None) -> np.ndarray:
        """Each site's delay while `senders` share the aggregator's link equally; by default, these sites do.

        A site of infinite bandwidth is beside the aggregator, so it takes no part of that link:

        >>> Traffic(1e9, aggregator_bps=8e9).delay_s(np.zeros(3), np.array([np.inf, 8e9, 8e9])).tolist()
        [0.0, 2.0, 2.0]
        """
        remote = np.isfinite(bandwidth_bps)
        sharing = np.maximum(remote.sum() if senders is None else senders, 1)
        usable_bps = np.minimum(bandwidth_bps, self.aggregator_bps / sharing)
        one_way_s = np.where(remote, delay_s(distance_m, usable_bps, self.update_bytes, self.speed_m_per_s), 0)
        return 2 * one_way_s if self.broadcast else one_way_s
