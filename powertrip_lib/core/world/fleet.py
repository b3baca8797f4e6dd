"""The sites' GPUs: how many of them some power runs (Eq. 6), how fast, and what they draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from powertrip_lib.core.world.signals import EVERY_SITE

HOST_SHARE, NETWORK_SHARE = 0.7, 0.1
"""What its server and the site's network are rated at for a GPU, as shares of the GPU's own rated power.

The sum follows a DGX H100, which is rated at 10.2 kW for 5.6 kW of GPUs. The split is an assumption.
"""
DRAW, IDLE_DRAW = 0.76, 0.15
"""The share of its rated power that a server takes while it computes (arXiv 2506.14551), and otherwise (assumed)."""
_ROUNDING = 1e-9


def host_w(gpu_w: Any) -> Any:
    """What the rest of a server takes for a GPU of this rated power, unless the user says.

    >>> host_w(300)
    210.0
    """
    return HOST_SHARE * gpu_w


def active_gpus(inventory: ArrayLike, spare_w: ArrayLike, gpu_w: ArrayLike) -> np.ndarray:
    """Whole GPUs that a site can run (Eq. 6): what it owns or what it can power, whichever is less.

    >>> active_gpus(inventory=[1000, 100], spare_w=[440e3, 440e3], gpu_w=770).tolist()
    [571.0, 100.0]
    """
    return np.minimum(inventory, np.floor(np.divide(spare_w, gpu_w) + _ROUNDING))


@dataclass(frozen=True)
class Gpus:
    """Each site's GPUs. Rated power decides how many fit, and `draw` what they use."""

    count: np.ndarray
    watts: np.ndarray  # rated, of one GPU
    extra_w: np.ndarray  # rated, of its part of host and network
    tflops: np.ndarray
    memory_gb: np.ndarray
    pue: np.ndarray
    draw: np.ndarray
    idle_draw: np.ndarray
    feeds: str = "facility"  # what spare watts must feed: the facility, its `it`, or the `gpus` alone
    assumed: str = ""  # what the table did not say, in words

    @cached_property
    def facility_w(self) -> np.ndarray:
        """The building's rated power for one GPU: the GPU, its part of host and network, and cooling."""
        return (self.watts + self.extra_w) * self.pue

    @cached_property
    def needed_w(self) -> np.ndarray:
        """How many of the table's spare watts one GPU takes."""
        return {"facility": self.facility_w, "it": self.watts + self.extra_w, "gpus": self.watts}[self.feeds]

    @cached_property
    def worth(self) -> np.ndarray:
        """How many of each site's GPUs match the fastest site at full power, whose speed is 1."""
        relative = self.tflops / self.tflops.max()
        return (self.count * relative).max() / relative

    def share_of(self, spare_w: np.ndarray, sites: Any = EVERY_SITE) -> np.ndarray:
        """Some watts as a share of the sites' full power. It is over 1 if they have more than their GPUs can take."""
        return spare_w / self.needed_w[sites] / np.maximum(self.count[sites], 1)

    def active(self, shares: np.ndarray, each: float = 1) -> np.ndarray:
        """The whole GPUs that run at each site's share of full power, if `each` needs that share of its own."""
        return active_gpus(self.count, shares * self.count, each)


class Load(NamedTuple):
    """How some sites run: their active GPUs, and each one's draw as a share of that at full speed."""

    active: np.ndarray
    draw: Any = 1.0
    setting: Any = np.nan  # of their cap or frequency


@dataclass(frozen=True)
class SiteCurve:
    """One GPU's throughput and its draw, host included, at each cap or frequency, as shares of those at the highest."""

    source: str
    host_power_w: float
    knob: str
    settings: np.ndarray
    throughput: np.ndarray
    draw: np.ndarray


@dataclass(frozen=True)
class Fleet:
    """What turns the sites' power into speed. With no `gpus` counted, a site's GPUs are a share from 0 to 1.

    Speed is in proportion to power. With a `curve`, a site that is short of power slows its GPUs to run more of them:

    >>> curve = SiteCurve("made up", 0, "cap", np.array([150, 300]), np.array([0.75, 1]), np.array([0.5, 1]))
    >>> Fleet(curve=curve).speed([0.25, 0.6, 0.9]).tolist()
    [0.375, 0.75, 0.9]
    """

    gpus: Gpus | None = None
    curve: SiteCurve | None = None

    def speed(self, shares: ArrayLike) -> np.ndarray:
        """The speed at shares of full power, by the setting that does the most. 1 is the fastest site's best."""
        shares, gpus = np.asarray(shares, float), self.gpus
        best = np.zeros(shares.shape)
        for throughput, draw in zip(self.curve.throughput, self.curve.draw, strict=True) if self.curve else [(1, 1)]:
            active = gpus.active(shares, draw) if gpus else np.minimum(shares / draw, 1)
            np.maximum(best, active * throughput, out=best)
        return best / gpus.worth if gpus else best

    def load(self, speed: np.ndarray, sites: Any = EVERY_SITE) -> Load:
        """The way to the sites' `speed` that draws the least."""
        gpus, curve = self.gpus, self.curve
        needed, owned = (speed * gpus.worth[sites], gpus.count[sites]) if gpus else (speed, 1)
        if not curve:
            return Load(needed.round(6) if gpus else needed)
        least, best = np.full(speed.shape, np.inf), np.full(speed.shape, curve.throughput.argmax())
        for number, (throughput, draw) in enumerate(zip(curve.throughput, curve.draw, strict=True)):
            active = needed / throughput * (1 - _ROUNDING)
            drawn = (np.ceil(active) if gpus else active) * draw
            better = (active <= owned) & (drawn < least)
            least[better], best[better] = drawn[better], number
        return Load(np.round(needed / curve.throughput[best], 6), curve.draw[best], curve.settings[best])
