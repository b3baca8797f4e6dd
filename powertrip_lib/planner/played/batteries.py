"""A battery stores the power that is more than a site's GPUs can take, and gives it back when they are short."""

import numpy as np

from powertrip_lib.core.world.costs import Rates
from powertrip_lib.core.world.fleet import Gpus
from powertrip_lib.sites.sites_table import Batteries

EFFICIENCY = 0.9
"""The share of what goes in that comes out again. An assumption."""


def with_batteries(
    batteries: Batteries, gpus: Gpus, hours: np.ndarray, spare: np.ndarray, rates: Rates
) -> tuple[np.ndarray, Rates]:
    """Each site's share of full power in steps of so many `hours`, and the price and carbon of that mix.

    A battery starts empty. What it gives has the price and the carbon of the moments at which it was filled.
    It is emptied as if its site trained whenever it could.
    """
    own = np.flatnonzero(batteries.watt_hours)
    full_w, most_w, size_wh = (gpus.count * gpus.needed_w)[own], batteries.watts[own], batteries.watt_hours[own]
    hours, beyond_w = hours[:, np.newaxis], (spare[:, own] - 1) * full_w
    offered_wh = np.clip(beyond_w, 0, most_w) * hours * EFFICIENCY
    wanted_wh = np.clip(-beyond_w, 0, most_w) * hours * gpus.draw[own]  # GPUs draw less than they are rated at
    known = {name: values.copy() for name, values in vars(rates).items() if values is not None}
    bought = np.array([values[:, own] for values in known.values()]).reshape(len(known), *beyond_w.shape)

    given_wh, stored = np.zeros(beyond_w.shape), np.zeros(bought.shape)
    held_wh, mean = np.zeros(len(own)), np.zeros((len(known), len(own)))
    for step in range(len(hours)):
        taken_wh = np.minimum(offered_wh[step], size_wh - held_wh)
        mean += (bought[:, step] / EFFICIENCY - mean) * taken_wh / np.maximum(held_wh + taken_wh, 1e-9)
        given_wh[step], stored[:, step] = np.minimum(wanted_wh[step], held_wh), mean
        held_wh += taken_wh - given_wh[step]

    shares = np.minimum(spare, 1)
    added = given_wh / np.maximum(hours * gpus.draw[own] * full_w, 1e-9)
    shares[:, own] += added
    for values, now, before in zip(known.values(), bought, stored, strict=True):
        values[:, own] = now + (before - now) * added / np.maximum(shares[:, own], 1e-12)
    return shares, Rates(**known)
