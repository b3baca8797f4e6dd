"""Trains the runs behind Fig. 9's headline again, and holds their saving against the committed one."""

import math
import tempfile
from pathlib import Path

import pandas as pd

from powertrip_lib.core.policies.powertrip import PowerTrip
from powertrip_lib.experiments.parameters import Parameters
from powertrip_lib.experiments.run_store import Store
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.statistics import best_k, paired
from powertrip_lib.experiments.sweep import Sweep, training_source
from powertrip_lib.paper.profile_folders import committed_folder


def committed_and_retrained(given: Parameters) -> tuple[pd.Series, pd.Series]:
    """Two rows of `paired`: PowerTrip against static at the committed k*. The user's store is not used."""
    folder = committed_folder(given.profile)
    rival = f"static:k={best_k(pd.read_csv(folder / 'fig08_valley.csv'))}"
    field = [PowerTrip().label, rival]
    recorded = pd.read_csv(folder / "fig09_policies.csv")
    with tempfile.TemporaryDirectory() as scratch:
        source = training_source(Runner(given.jobs, given.scheduler, Store(Path(scratch))))
        fresh = Sweep(given.scenario, {}, field, given.seeds).table(source)
    return paired(recorded[recorded.policy.isin(field)], rival).iloc[0], paired(fresh, rival).iloc[0]


def agree(one: pd.Series, other: pd.Series) -> bool:
    """Whether two savings differ by no more than their intervals allow, taken as independent ratios of times."""
    apart = abs(math.log((1 - one.saving) / (1 - other.saving)))
    half_widths = [math.log((1 - row.saving_low) / (1 - row.saving)) for row in (one, other)]
    return apart <= math.hypot(*half_widths)
