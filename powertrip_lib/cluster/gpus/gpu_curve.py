"""Time and power of one job on one GPU against its power cap or its clock frequency.

With x the setting as a share of the highest that was measured:

    time = a + b x^-n        power = c + d x + e x^3

For a frequency n is 1. For a cap e is 0 and n is fitted. Nothing changes above the `knee`, where the job asks for no
more, or below the `floor`, where the GPU is at its slowest clock and overruns its cap.

The fitted n lies between 2 and 6.
"""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from powertrip_lib.base.errors import InputError

Knob = Literal["cap", "frequency"]
UNIT = {"cap": "W", "frequency": "MHz"}
COLUMN = {"cap": "cap_w", "frequency": "frequency_mhz"}
_STEP = {"cap": 5, "frequency": 15}
_EXPONENTS = (4.0, 2.0, 3.0, 5.0, 6.0)
_KNEES, _FLOORS = 25, 4
_SLACK = 0.6  # a job that draws less than this share of the lowest cap never meets one


@dataclass(frozen=True)
class Curve:
    """The coefficients above. Settings are in W for a cap and in MHz for a frequency, as `nvidia-smi` takes them.

    >>> curve = Curve("cap", least=100, most=300, floor=100, knee=300, a=1, b=0.1, n=2, c=0, d=280, e=0)
    >>> float(curve.time_s(150)), float(curve.power_w(150))
    (1.4, 140.0)
    """

    knob: Knob
    least: float
    most: float
    floor: float
    knee: float
    a: float
    b: float
    n: float
    c: float
    d: float
    e: float

    @property
    def settings(self) -> np.ndarray:
        """Rising settings that span the measured range, 5 W or 15 MHz apart."""
        return np.append(np.arange(self.most, self.least, -_STEP[self.knob], dtype=float), self.least)[::-1]

    def time_s(self, setting: ArrayLike, extrapolate: bool = False) -> np.ndarray:
        """Seconds for the unit of work that was measured."""
        return self.a + self.b * self._share(setting, extrapolate) ** -self.n

    def power_w(self, setting: ArrayLike, extrapolate: bool = False) -> np.ndarray:
        """What one GPU draws on average."""
        x = self._share(setting, extrapolate)
        return self.c + self.d * x + self.e * x**3

    def _share(self, setting: ArrayLike, extrapolate: bool) -> np.ndarray:
        given = np.asarray(setting, float)
        outside = ~((given >= self.least) & (given <= self.most))
        if outside.any() and not extrapolate:
            unit = UNIT[self.knob]
            raise InputError(
                f"A {self.knob} of {given[outside].flat[0]:g} {unit} was not measured; "
                f"choose one from {self.least:g} to {self.most:g} {unit}."
            )
        return np.clip(given, self.floor, self.knee) / self.most


def fit_curve(knob: Knob, setting: np.ndarray, time_s: np.ndarray, power_w: np.ndarray) -> Curve:
    """The curve with the least squared relative error, of those in which a higher setting is never slower or cheaper.

    Few distinct settings get a plainer form: a knee needs four, and a floor five.

    >>> cap = np.array([100.0, 150, 200, 250])
    >>> round(float(fit_curve("cap", cap, 1 + (100 / cap) ** 4, 0.9 * cap).time_s(125)), 4)
    1.4096
    """
    levels = np.unique(setting)
    count, least, most = len(levels), float(levels[0]), float(levels[-1])
    if knob == "cap" and power_w.max() < _SLACK * least:
        count = 1  # what varies is noise, so the curve is flat
    knees = np.linspace(most, levels[1], _KNEES) if count > 3 else [most]
    floors = np.linspace(least, levels[1], _FLOORS + 1)[1:-1].tolist() if knob == "cap" and count > 4 else []
    exponents = (1.0,) if knob == "frequency" else _EXPONENTS if count > 2 else _EXPONENTS[:1]
    shapes = np.array(list(product([0, *floors], knees, exponents)))
    x = np.clip(setting, shapes[:, :1], shapes[:, 1:2]) / most  # [shapes, rows]
    times, time_error = _rising(x ** -shapes[:, 2:], time_s, degrees=min(count, 2))
    powers, power_error = _rising(x, power_w, degrees=3 if knob == "frequency" and count > 3 else min(count, 2))
    best = np.round(time_error + power_error, 12).argmin()
    floor, knee, n = map(float, shapes[best])
    a, b, _, c, d, e = map(float, [*times[best], *powers[best]])
    return Curve(knob, least, most, floor, knee, a, b, n, c, d, e)


def _rising(x: np.ndarray, y: np.ndarray, degrees: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row of x, the coefficients of 1, x and x^3, and the error. Fewer of them where y would fall with x."""
    terms = x[..., np.newaxis] ** np.array([0, 1, 3]) * (np.arange(3) < degrees) * (y.mean() / y[:, np.newaxis])
    found = np.linalg.pinv(terms).sum(axis=-1)
    error = ((np.einsum("srk,sk->sr", terms, found) - 1) ** 2).sum(axis=1)
    found *= y.mean() * (np.arange(3) < degrees)
    if degrees > 1:
        (c, d, e), low, high = found.T, x.min(axis=1), x.max(axis=1)
        falls = (np.minimum(d + 3 * e * low**2, d + 3 * e * high**2) < 0) | (c + d * low + e * low**3 <= 0)
        if falls.any():
            found[falls], error[falls] = _rising(x[falls], y, degrees - 1)
    return found, error
