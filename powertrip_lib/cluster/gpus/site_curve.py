"""A site's speed against its power, when it caps its GPUs so that more of them can run."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field

from powertrip_lib.base.units import POWER
from powertrip_lib.cluster.gpus.gpu_curve import Knob
from powertrip_lib.cluster.gpus.gpu_profile import Profile
from powertrip_lib.core.world.power import active_gpus
from powertrip_lib.sites.site_gpus import Gpus

HOST_POWER_W = 200.0
"""What the rest of a server draws for each GPU, unless the user says. An assumption."""
HostPower = Annotated[float, Field(le=1e4), BeforeValidator(POWER.parse)]
_ROUNDING = 1e-9


class Load(NamedTuple):
    """How each site runs: its active GPUs, their setting, and each one's draw as a share of that at full speed."""

    active: np.ndarray
    setting: np.ndarray
    draw: np.ndarray


@dataclass(frozen=True)
class SiteCurve:
    """One GPU's throughput and its draw, host included, at each setting, as shares of those at the highest.

    Full power runs all of a site's GPUs at the highest setting. With less it takes the setting that does the most:

    >>> curve = SiteCurve("made up", 0, "cap", np.array([150, 300]), np.array([0.75, 1]), np.array([0.5, 1]))
    >>> curve.speed([0.25, 0.6, 0.9]).tolist()
    [0.375, 0.75, 0.9]
    """

    source: str
    host_power_w: float
    knob: Knob
    settings: np.ndarray
    throughput: np.ndarray
    draw: np.ndarray

    @classmethod
    def of(cls, profile: Profile, host_power_w: float = HOST_POWER_W) -> "SiteCurve":
        """The curve of a profile's fastest variant, at the settings that no other beats in both speed and draw."""
        curve = profile.fastest.curve
        settings = curve.settings[::-1]  # so that of settings alike, the highest stays
        time_s, power_w = curve.time_s(settings), curve.power_w(settings) + host_power_w
        saves = np.append(True, power_w[1:] < np.minimum.accumulate(power_w)[:-1])
        shares = (time_s[0] / time_s)[saves], (power_w / power_w[0])[saves]
        return cls(profile.source, host_power_w, curve.knob, settings[saves], *shares)

    def speed(self, shares: ArrayLike, gpus: Gpus | None = None) -> np.ndarray:
        """The speed at shares of full power. With `gpus` only whole ones run, and 1 is the fastest site's best."""
        shares = np.asarray(shares, float)
        best = np.zeros(shares.shape)
        for throughput, draw in zip(self.throughput, self.draw, strict=True):
            active = active_gpus(gpus.count, shares * gpus.count, draw, pue=1) if gpus else np.minimum(shares / draw, 1)
            np.maximum(best, active * throughput, out=best)
        return best / gpus.worth if gpus else best

    def load(self, speed: np.ndarray, gpus: Gpus | None = None) -> Load:
        """The way to each site's `speed` that draws the least. Without `gpus`, `active` is a share."""
        needed, owned = (speed * gpus.worth, gpus.count) if gpus else (speed, 1)
        least, best = np.full(len(speed), np.inf), np.full(len(speed), self.throughput.argmax())
        for number, (throughput, draw) in enumerate(zip(self.throughput, self.draw, strict=True)):
            active = needed / throughput * (1 - _ROUNDING)
            drawn = (np.ceil(active) if gpus else active) * draw
            better = (active <= owned) & (drawn < least)
            least[better], best[better] = drawn[better], number
        return Load(np.round(needed / self.throughput[best], 6), self.settings[best], self.draw[best])
