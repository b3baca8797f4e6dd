"""What a synchronisation takes: the paper's one transfer (Eq. 3), and what real sites add to it."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from powertrip_lib.core.world.sites import Sites

FIBRE_M_PER_S = 2e8
LINK_EFFICIENCY, MERGE_RATE = 0.8, 22e6
"""Fitted to INTELLECT-1's three times to synchronise, and to nothing else."""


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
    """What crosses the links in a round, and how. The defaults are the paper's: one way, at a link's full rate."""

    update_bytes: float
    broadcast: bool = False
    aggregator_bps: float = math.inf
    speed_m_per_s: float = FIBRE_M_PER_S
    sync: Literal["star", "ring"] = "star"
    link_efficiency: float = 1.0
    merge_gpu_s: float = 0.0  # to prepare and apply an update with one GPU's host; each of a site's does a part
    alone_sends: bool = True  # whether the aggregator needs the update of a site that trains alone

    @classmethod
    def between(cls, sites: Sites, real: bool, update_bytes: float, values: float | None, given: Any) -> "Traffic":
        """The traffic of the paper or of `real` sites, unless a scenario or a job has `given` a setting.

        `values` are the numbers in an update; by default it holds 16-bit ones.
        """
        merge_rate = given.merge_rate or (MERGE_RATE if real else math.inf)
        return cls(
            update_bytes,
            broadcast=real if given.broadcast is None else given.broadcast,
            aggregator_bps=given.aggregator_bandwidth or (sites.aggregator_bps if real else math.inf),
            sync=given.sync,
            link_efficiency=given.link_efficiency or (LINK_EFFICIENCY if real else 1.0),
            merge_gpu_s=(values or update_bytes / 2) / merge_rate,
        )

    def remote(self, sites: Sites) -> np.ndarray:
        """Whether each site sends over a link, rather than being beside the aggregator. In a ring all do."""
        return np.isfinite(sites.bandwidth_bps) | (self.sync == "ring")

    def delays_s(self, sites: Sites, which: Any, gpus: Any, senders: Any) -> np.ndarray:
        """How long some sites with so many active `gpus` each need among so many `senders`; never less among more.

        In a star the senders share the aggregator's link equally, and a site beside the aggregator uses no link:

        >>> three = Sites(("a", "b", "c"), np.zeros(3), np.array([np.inf, 8e9, 8e9]))
        >>> Traffic(1e9, aggregator_bps=8e9).delays_s(three, [0, 1, 2], gpus=1, senders=2).tolist()
        [0.0, 2.0, 2.0]

        A ring of k takes 2(k − 1) steps, in each of which a site passes on a k-th of the update.
        """
        distance_m, size = sites.distance_m[which], self.update_bytes / self.link_efficiency
        if self.sync == "ring":
            k = np.maximum(senders, 2)
            wire_s = 2 * (k - 1) * delay_s(distance_m, sites.ring_bps[which] * k, size, self.speed_m_per_s)
        else:
            own_bps = sites.bandwidth_bps[which]
            usable_bps = np.minimum(own_bps, self.aggregator_bps / np.maximum(senders, 1))
            one_way_s = np.where(np.isfinite(own_bps), delay_s(distance_m, usable_bps, size, self.speed_m_per_s), 0)
            wire_s = 2 * one_way_s if self.broadcast else one_way_s
        return wire_s + self.merge_s(gpus)

    def round_delays_s(self, sites: Sites, which: np.ndarray, gpus: Any, chosen: np.ndarray) -> np.ndarray:
        """`delays_s` in a round of the `chosen` of those sites. Each row of that mask is another round."""
        k = chosen.sum(axis=-1, keepdims=True)
        senders = (chosen & self.remote(sites)[which]).sum(axis=-1, keepdims=True)
        delays_s = self.delays_s(sites, which, gpus, senders) * (self.copies(k) > 0)
        if self.sync == "ring":  # which goes at the pace of its slowest site
            return np.broadcast_to((chosen * delays_s).max(axis=-1, keepdims=True), chosen.shape)
        return delays_s

    def merge_s(self, gpus: Any) -> Any:
        """How long sites with so many active GPUs take to prepare and apply an update."""
        return self.merge_gpu_s / np.maximum(gpus, 1)

    def copies(self, k: Any) -> Any:
        """How many updates' worth each of k sites sends in a round."""
        return 2 * (k - 1) / np.maximum(k, 1) if self.sync == "ring" else k > (not self.alone_sends)

    def egress_usd(self, sites: Sites) -> np.ndarray | None:
        """What each site pays to send one update, and in a star to get the result back; None if that is not known."""
        if sites.egress_usd_per_gb is None:
            return None
        up, back, in_ring = sites.egress_usd_per_gb
        return (in_ring if self.sync == "ring" else up + self.broadcast * back) * (self.update_bytes / 1e9)
