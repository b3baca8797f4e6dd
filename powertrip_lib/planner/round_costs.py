"""The energy, money and carbon of a round, for plans and for simulated runs alike."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.cluster.gpus.site_curve import Load
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.protocols.protocol import NO_FLIGHTS, ROUNDING, Flights
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.world.delay import Traffic
from powertrip_lib.core.world.work import assign
from powertrip_lib.experiments.world_building import build_world, curve_of
from powertrip_lib.sites.scenario_sites import gpus_of, listed_sites
from powertrip_lib.sites.site_gpus import Gpus
from powertrip_lib.sites.sites_table import Tariffs
from powertrip_lib.sites.wind_and_solar import farms

IDLE_DRAW = 0.15
"""The share of its rated power that a GPU draws while its site sends or waits."""
MEASURES = ("energy_kwh", "cost_usd", "carbon_kg")
MONEY = ("gpu_usd", "electricity_usd", "egress_usd")


@dataclass(frozen=True)
class Meter:
    """What is known of the sites' costs at one moment. None is not known."""

    gpus: Gpus | None
    tariffs: Tariffs
    g_per_kwh: np.ndarray | None
    egress_usd_per_gb: np.ndarray | None  # [2, sites]: to the aggregator, and back
    traffic: Traffic
    load: Load | None = None  # of every site, if they cap their GPUs

    def read(
        self,
        sites: np.ndarray,
        speed: np.ndarray,
        compute_s: np.ndarray,
        round_s: np.ndarray,
        sends: np.ndarray,
        used: Any = 1,
    ) -> dict[str, np.ndarray]:
        """What each of some sites costs in a round, by each measure that is known. The arrays broadcast.

        Active GPUs are paid for through the whole round, and draw their rated power only while they compute.
        Capped ones draw their `load`'s share of it. Only the `used` share of them counts.
        """
        costs = {}
        if self.gpus:
            active = used * (self.load.active[sites] if self.load else speed * self.gpus.worth[sites])
            draw, hours = self.load.draw[sites] if self.load else 1, round_s / 3600
            full_hours = IDLE_DRAW * hours + (draw - IDLE_DRAW) * compute_s / 3600
            kwh = costs["energy_kwh"] = active * self.gpus.facility_w[sites] / 1e3 * full_hours
            if self.g_per_kwh is not None:
                costs["carbon_kg"] = kwh * (self.g_per_kwh[sites] / 1e3)
            if self.tariffs.gpu_usd_per_h is not None:
                costs["gpu_usd"] = active * self.tariffs.gpu_usd_per_h[sites] * hours
            if self.tariffs.usd_per_kwh is not None:
                costs["electricity_usd"] = kwh * self.tariffs.usd_per_kwh[sites]
        if self.egress_usd_per_gb is not None:
            usd_per_gb = self.egress_usd_per_gb[: 1 + self.traffic.broadcast, sites].sum(axis=0)
            costs["egress_usd"] = usd_per_gb * (self.traffic.update_bytes / 1e9) * sends
        if money := [costs[part] for part in MONEY if part in costs]:
            costs["cost_usd"] = sum(money[1:], money[0])
        return {name: costs[name] for name in (*MEASURES, *MONEY) if name in costs}


def run_costs(scenario: Scenario, policy: Policy | str, run: Run) -> pd.DataFrame:
    """What each round of a simulated run cost: a row a round, and a column for each measure that is known.

    Energy needs `gpus_per_site` or a table with GPUs, and money and carbon need their columns in the table.
    Work is charged at the power and the carbon intensity of its start, and time without power is free. Dropped
    work is charged until the round ends, and work that is still under way until the run ends.

    >>> from powertrip_lib import run
    >>> scenario = Scenario(max_rounds=2, gpus_per_site=8)
    >>> costs = run_costs(scenario, "static:k=3", run(scenario, "static:k=3"))
    >>> list(costs.columns), list(costs.index)
    (['energy_kwh'], [1, 2])
    """
    table = listed_sites(scenario)
    gpus, tariffs = gpus_of(scenario, table), table.tariffs if table else Tariffs()
    egress = table.geography.links(scenario.aggregator).egress_usd_per_gb if table else None
    currency = table.currency if table else "USD"
    numbers = pd.RangeIndex(1, len(run.rounds) + 1, name="round")
    if gpus is None and egress is None:
        return pd.DataFrame(index=numbers)
    world = as_policy(policy).arrange(build_world(scenario, run.seed))
    rows, now_s, curve = [], 0.0, curve_of(scenario)
    own_carbon = farms().g_per_kwh if scenario.power == "wind_and_solar" else None

    def read(sites: np.ndarray, start_s: float, compute_s: Any, held_s: float, sends: Any) -> Counter[str]:
        power, trace_s = world.power.at(start_s), world.power.offset_s + start_s
        carbon = tariffs.carbon(table.start_s + trace_s if table and table.start_s is not None else None)
        load = curve.load(power, gpus) if curve else None
        meter = Meter(gpus, tariffs, carbon if own_carbon is None else own_carbon, egress, world.traffic, load)
        lit_s = [seconds - world.power.dark_s(sites, start_s, seconds) for seconds in (compute_s, held_s)]
        costs = meter.read(
            sites, power[sites], lit_s[0], lit_s[1], sends * np.isfinite(world.sites.bandwidth_bps[sites])
        )
        return Counter({name: each.sum() for name, each in costs.items()})

    flying = NO_FLIGHTS
    for past in run.rounds:
        start_s = now_s if flying else world.power.next_on_s(past.selected, now_s)
        ended = past.merged + past.dropped + (past.flying if past is run.rounds[-1] else NO_FLIGHTS)
        if not past.merged:  # a real federation's round, which is priced as the simulator's would be
            samples = deal_data(scenario, len(world.sites), run.seed).samples
            ended = Flights.begin(world, assign(scenario, past.selected, world.power.at(start_s), samples), start_s)
        now_s, flying = now_s + past.seconds, past.flying
        costs = read(np.unique((ended + flying).work.sites), start_s, 0, now_s - start_s, False)
        for moment_s in np.unique(ended.start_s[ended.start_s < now_s]):
            own, so_far_s = ended[ended.start_s == moment_s], now_s - moment_s
            sends = own.compute_s <= so_far_s * (1 + ROUNDING) if past.merged else True
            costs.update(read(own.work.sites, moment_s, np.where(sends, own.compute_s, so_far_s), 0, sends))
        rows.append(costs)
    return pd.DataFrame(rows, index=numbers).rename(columns=lambda name: in_currency(name, currency))


def in_currency(name: str, currency: str) -> str:
    """A measure's name for output, so that no amount stands under another currency's name.

    >>> in_currency("cost_usd", "EUR"), in_currency("energy_kwh", "EUR")
    ('cost_eur', 'energy_kwh')
    """
    return name.replace("_usd", f"_{currency.lower()}")
