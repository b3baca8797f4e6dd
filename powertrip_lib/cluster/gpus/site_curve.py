"""A site's speed against its power, from what was measured of one job on one GPU.

The curve is that of the profile's fastest batch and precision. If the GPUs are counted, only whole ones run. Policies,
`centralized` included, and a plan's `speed` column see the resulting speed.
"""

from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from powertrip_lib.base.units import POWER
from powertrip_lib.cluster.gpus.gpu_profile import Profile
from powertrip_lib.core.world.fleet import SiteCurve, host_w

HostPower = Annotated[float, Field(le=1e4), BeforeValidator(POWER.parse)]


def usual_host_w(profile: Profile) -> float:
    """The fleet's rule for a host. A GPU's rating is taken to be its highest cap, or its draw at its highest clock."""
    curve = profile.fastest.curve
    return round(host_w(float(curve.most if curve.knob == "cap" else curve.power_w(curve.most))))


def site_curve(profile: Profile, host_power_w: float | None = None) -> SiteCurve:
    """The curve of a profile's fastest variant, at the settings that no other beats in both speed and draw."""
    host_power_w = usual_host_w(profile) if host_power_w is None else host_power_w
    curve = profile.fastest.curve
    settings = curve.settings[::-1]  # so that of settings alike, the highest stays
    time_s, power_w = curve.time_s(settings), curve.power_w(settings) + host_power_w
    saves = np.append(True, power_w[1:] < np.minimum.accumulate(power_w)[:-1])
    shares = (time_s[0] / time_s)[saves], (power_w / power_w[0])[saves]
    return SiteCurve(profile.source, host_power_w, curve.knob, settings[saves], *shares)
