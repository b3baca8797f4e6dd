"""Where the sites are and how they are linked to the aggregator (§5.1)."""

from dataclasses import dataclass

import numpy as np

from powertrip_lib.base.seeds import stream
from powertrip_lib.base.units import MILE_M
from powertrip_lib.core.scenario import Scenario

NEAREST_M, NEAR_M, FARTHEST_M = 100 * MILE_M, 1_000 * MILE_M, 10_000 * MILE_M


@dataclass(frozen=True)
class Sites:
    """Names and links, one entry a site."""

    names: tuple[str, ...]
    distance_m: np.ndarray
    bandwidth_bps: np.ndarray  # to the aggregator; infinite for a site beside it
    aggregator_bps: float = np.inf  # the aggregator's own link
    own_bps: np.ndarray | None = None  # each site's own link, where that is known apart from the aggregator
    egress_usd_per_gb: np.ndarray | None = None  # [3, sites]: to the aggregator, back from it, and round a ring
    aggregator: str | None = None  # where it is, if that has a name

    def __len__(self) -> int:
        return len(self.names)

    @property
    def ring_bps(self) -> np.ndarray:
        """Each site's link to the others, where hosting the aggregator is no help."""
        return self.bandwidth_bps if self.own_bps is None else self.own_bps

    def colocated(self) -> "Sites":
        """The same sites beside the aggregator, with no delay and nothing to pay for data."""
        free = None if self.egress_usd_per_gb is None else 0 * self.egress_usd_per_gb
        return Sites(self.names, np.zeros(len(self)), np.full(len(self), np.inf), egress_usd_per_gb=free)


def bandwidth_bps(distance_m: np.ndarray, near_bps: float, fall: float = 1.0) -> np.ndarray:
    """Flat within 1,000 miles, and beyond them inverse to the distance to the power of `fall`.

    >>> bandwidth_bps(np.array([500, 4000]) * MILE_M, 10e9).tolist()
    [10000000000.0, 2500000000.0]
    """
    return near_bps * (NEAR_M / np.maximum(distance_m, NEAR_M)) ** fall


def draw_sites(scenario: Scenario, seed: int) -> Sites:
    """`near_share` of the sites uniform in 100 to 1,000 miles and the rest out to 10,000, shuffled."""
    rng, count = stream(seed, "distance"), scenario.site_count
    near_m = rng.uniform(NEAREST_M, NEAR_M, round(scenario.near_share * count))
    far_m = NEAR_M + (FARTHEST_M - NEAR_M) * rng.random(count - len(near_m)) ** scenario.distance_skew
    distance_m = rng.permutation(np.concatenate([near_m, far_m]))
    names = tuple(f"site-{number:0{len(str(count))}}" for number in range(1, count + 1))
    return Sites(names, distance_m, bandwidth_bps(distance_m, scenario.bandwidth, scenario.bandwidth_fall))
