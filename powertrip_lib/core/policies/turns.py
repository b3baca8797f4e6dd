"""The sets of sites that tempo chooses among, and what a turn of each would take and cost."""

from dataclasses import dataclass

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.policies.policy import View
from powertrip_lib.core.policies.rankings import rank
from powertrip_lib.core.protocols.overlap import Overlap
from powertrip_lib.core.world.costs import AIMS, site_costs, totalled
from powertrip_lib.core.world.work import work_s

CANDIDATES = 256  # the quickest sites
REACHES = np.linspace(0, 1, 11) ** 1.5  # how far a set may reach, as quantiles of the sites' delays
SIZES = 0.8 ** np.arange(26)  # of a set, as shares of the candidates
PRICES = (1, 1.5, 3)  # of a step, as multiples of what it costs at the median site


@dataclass(frozen=True)
class Sets:
    """The strongest few sites among the nearest few, for many of each. Arrays are [sets, sites], or broadcast to it."""

    view: View
    sites: np.ndarray
    on: np.ndarray  # whether the site is in the set
    step_s: np.ndarray
    delay_s: np.ndarray

    @classmethod
    def of(cls, view: View, aim: str) -> "Sets":
        """Where a cost is the aim, there are also the sets whose steps are worth most beyond that cost."""
        sites, scenario = np.sort(rank(view, "fastest")[:CANDIDATES]), view.scenario
        power, merits = view.power[sites], [view.power[sites]]
        if aim != "time":
            each = _costs(view, aim, sites, 1 / power, 1 / power, sent=0)
            merits += [power * (price * np.median(each) - each) for price in PRICES]

        near = view.delay_s[sites] <= np.quantile(view.delay_s[sites], REACHES, method="higher")[:, np.newaxis]
        places = np.where(near[:, np.newaxis], np.negative(merits), np.inf).argsort(kind="stable").argsort()
        sizes = np.unique(np.ceil(SIZES * len(sites))).reshape(-1, 1, 1, 1)
        on = (near[:, np.newaxis] & (places < sizes)).reshape(-1, len(sites))
        on = np.array(list({row.tobytes(): row for row in on}.values()))

        delay_s = view.traffic.round_delays_s(view.sites, sites, view.fleet.load(power, sites).active, on)
        if not scenario.ends_together:
            return cls(view, sites, on, work_s(scenario, 1, scenario.batch_size) / power, delay_s)
        batches = scenario.global_batch if scenario.work == "pooled" else scenario.batch_size * across(on)
        step_s = work_s(scenario, 1, batches) / across(on * power)
        return cls(view, sites, on, step_s, _greatest(on * delay_s))

    @property
    def idle_steps(self) -> np.ndarray:
        """For each set, how many steps a site could take, on average, in the time that it waits for its link."""
        return across(self.on * self._idle_s / self.step_s) / across(self.on)

    def turns(self, mean_steps: np.ndarray, in_step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each site's steps, one at least, and its turn's length, if the sites of a set aim to end at the same time.

        A set that is `in_step` waits for its last site, so there none goes over the time.
        """
        on, site_s = self.on, self.view.protocol.site_s
        turn_s = (mean_steps + self.idle_steps) * across(on) / across(on / self.step_s)
        turn_s = np.maximum(turn_s, in_step * _greatest(on * site_s(self.step_s, self.delay_s)))
        rounding = np.where(in_step & (not self.view.scenario.ends_together), 1e-9, 0.5)
        steps = np.maximum(np.floor((turn_s - self._idle_s) / self.step_s + rounding), np.ones(on.shape))
        own_s = site_s(steps * self.step_s, self.delay_s)
        return steps, np.where(in_step, _greatest(on * own_s), own_s)

    @property
    def _idle_s(self) -> np.ndarray:
        return self.delay_s * (not isinstance(self.view.protocol, Overlap))

    def costs(self, aim: str, steps: np.ndarray, turn_s: np.ndarray) -> np.ndarray:
        """What each set costs in a second, if its sites take so many steps in turns of this length."""
        view = self.view
        each = _costs(view, aim, self.sites, turn_s, steps * self.step_s, view.traffic.copies(across(self.on)))
        return across(self.on * each / turn_s) + view.tariffs.reserved_usd_per_s * (aim == "money")


def across(values: np.ndarray) -> np.ndarray:
    """Each set's sum over the sites, as a column."""
    return values.sum(axis=1, keepdims=True)


def _greatest(values: np.ndarray) -> np.ndarray:
    return values.max(axis=1, keepdims=True)


def _costs(
    view: View, aim: str, sites: np.ndarray, held_s: np.ndarray, busy_s: np.ndarray, sent: np.ndarray | int
) -> np.ndarray:
    """What each site costs at today's rates, by the account that the planner and a round's bill use."""
    costs, load = {}, view.fleet.load(view.power[sites], sites)
    if view.fleet.gpus:
        costs = site_costs(view.fleet.gpus, view.tariffs, view.tariffs.at(0), sites, load, held_s, busy_s)
    if (egress_usd := view.traffic.egress_usd(view.sites)) is not None:
        costs["egress_usd"] = egress_usd[sites] * sent
    if (known := totalled(costs).get(AIMS[aim])) is not None:
        return known
    if aim == "energy":  # with no GPUs counted, a site's draw is taken to be in proportion to its power
        return view.power[sites] * busy_s
    column = "prices" if aim == "money" else aim
    raise InputError(f"tempo cannot minimise {aim}, which is not known here. Give a sites_file with GPUs and {column}.")
