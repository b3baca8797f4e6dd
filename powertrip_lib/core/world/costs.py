"""Energy, money and carbon: what the sites draw over their own timelines, weighed by the signals of each moment."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from powertrip_lib.core.world.fleet import Gpus, Load
from powertrip_lib.core.world.signals import Signal

MEASURES = ("energy_kwh", "cost_usd", "carbon_kg")
Aim = Literal["time", "money", "carbon", "energy"]
AIMS = {"time": "time_s", "money": "cost_usd", "carbon": "carbon_kg", "energy": "energy_kwh"}
"""What tempo and a plan may minimise, and the measure of each."""
MONEY = ("gpu_usd", "electricity_usd", "egress_usd")
Costs = dict[str, Any]
"""Amounts by the names above. One that is not known is left out."""


@dataclass(frozen=True)
class Tariffs:
    """What each site charges and emits. None is not known."""

    gpu_usd_per_h: np.ndarray | None = None
    price: Signal | None = None  # of a kWh
    carbon: Signal | None = None  # grams of CO2-equivalent a kWh
    reserved: np.ndarray | None = None  # GPUs that are paid for, used or not
    currency: str = "USD"  # of all prices, whatever their names in the code say

    @property
    def signals(self) -> list[Signal]:
        """Those that are known."""
        return [signal for signal in (self.price, self.carbon) if signal]

    @property
    def reserved_usd_per_s(self) -> float:
        """What the reserved GPUs of all sites cost, whoever trains."""
        if self.reserved is None or self.gpu_usd_per_h is None:
            return 0.0
        return float(self.reserved @ self.gpu_usd_per_h) / 3600

    def later(self, seconds: float) -> "Tariffs":
        """The same, with time 0 so much later."""
        price, carbon = (signal and signal.later(seconds) for signal in (self.price, self.carbon))
        return replace(self, price=price, carbon=carbon)

    def held(self, rates: "Rates") -> "Tariffs":
        """The same with signals that stay at these rates for ever."""
        price, carbon = (None if now is None else Signal.constant(now) for now in (rates.price, rates.carbon))
        return replace(self, price=price, carbon=carbon)

    def at(self, time_s: Any) -> "Rates":
        """The signals at a time, or at a column of times."""
        return Rates(self.price and self.price.at(time_s), self.carbon and self.carbon.at(time_s))


@dataclass(frozen=True)
class Rates:
    """The price and the carbon of a kWh, with a site in each place of the last axis."""

    price: Any = None
    carbon: Any = None


def site_costs(gpus: Gpus, tariffs: Tariffs, rates: Rates, sites: Any, load: Load, held_s: Any, busy_s: Any) -> Costs:
    """What each of some sites costs while nothing changes. The arrays broadcast.

    Its active GPUs are paid for while they are held, unless they are reserved anyway. They take the fleet's `draw`
    for the part of that time in which they are busy, and `idle_draw` for the rest.
    """
    rated_s = gpus.idle_draw[sites] * (held_s - busy_s) + gpus.draw[sites] * load.draw * busy_s
    kwh = load.active * gpus.facility_w[sites] * rated_s / 3.6e6
    costs = {"energy_kwh": kwh}
    if rates.carbon is not None:
        costs["carbon_kg"] = kwh * rates.carbon[..., sites] / 1e3
    if tariffs.gpu_usd_per_h is not None:
        rented = load.active if tariffs.reserved is None else np.maximum(load.active - tariffs.reserved[sites], 0)
        costs["gpu_usd"] = rented * tariffs.gpu_usd_per_h[sites] * held_s / 3600
    if rates.price is not None:
        costs["electricity_usd"] = kwh * rates.price[..., sites]
    return costs


def totalled(costs: Costs, reserved_usd: Any = 0) -> Costs:
    """The costs in their usual order, with the reserved GPUs among those rented and all money added up.

    >>> totalled({"egress_usd": 1, "gpu_usd": 2}, reserved_usd=4)
    {'cost_usd': 7, 'gpu_usd': 6, 'egress_usd': 1}
    """
    costs = costs | ({"gpu_usd": costs["gpu_usd"] + reserved_usd} if "gpu_usd" in costs else {})
    if money := [costs[part] for part in MONEY if part in costs]:
        costs["cost_usd"] = sum(money[1:], money[0])
    return {name: costs[name] for name in (*MEASURES, *MONEY) if name in costs}


def in_currency(name: str, currency: str) -> str:
    """A measure's name for output, so that no amount stands under another currency's name.

    >>> in_currency("cost_usd", "EUR"), in_currency("energy_kwh", "EUR")
    ('cost_eur', 'energy_kwh')
    """
    return name.replace("_usd", f"_{currency.lower()}")
