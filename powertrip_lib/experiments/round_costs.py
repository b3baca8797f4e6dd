"""The costs of a run, round by round."""

import numpy as np
import pandas as pd

from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.protocols.protocol import Flights, Step
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.world.costs import Costs, in_currency
from powertrip_lib.core.world.work import assign
from powertrip_lib.core.world.world import World
from powertrip_lib.experiments.world_building import build_world


def run_costs(scenario: Scenario, policy: Policy | str, run: Run) -> pd.DataFrame:
    """What each round of a run cost: a row a round, and a column for each measure that is known.

    Energy needs `gpus_per_site` or a table with GPUs, and money and carbon need their columns in the table.
    A real federation's rounds are priced in the scenario's world, for as long as they really took.

    >>> from powertrip_lib import run
    >>> scenario = Scenario(max_rounds=2, gpus_per_site=8)
    >>> costs = run_costs(scenario, "static:k=3", run(scenario, "static:k=3"))
    >>> list(costs.columns), list(costs.index)
    (['energy_kwh'], [1, 2])
    """
    rows, currency = [past.costs for past in run.rounds], run.currency
    if not run.rounds[0].merged:
        world = as_policy(policy).arrange(build_world(scenario, run.seed))
        rows, currency = list(_of_real_rounds(world, run)), world.tariffs.currency
    numbers = pd.RangeIndex(1, len(rows) + 1, name="round")
    return pd.DataFrame(rows, index=numbers).rename(columns=lambda name: in_currency(name, currency))


def _of_real_rounds(world: World, run: Run) -> list[Costs]:
    samples = deal_data(world.scenario, len(world.sites), run.seed).samples
    rows = []
    for past, end_s in zip(run.rounds, np.cumsum([past.seconds for past in run.rounds]), strict=True):
        start_s = world.power.next_on_s(past.selected, end_s - past.seconds)
        flights = Flights.begin(world, assign(world.scenario, past.selected, world.power.at(start_s), samples), start_s)
        rows.append(world.bill(Step(max(end_s - start_s, 0), flights).costs(world, start_s), past.seconds))
    return rows
