"""PowerTrip: which sites to train on, and how many, round by round. Importing it loads no torch."""

from powertrip_lib.errors import InputError
from powertrip_lib.experiments.statistics import best_k, outcomes, paired, summarise
from powertrip_lib.experiments.sweep import compare, run, sweep
from powertrip_lib.planner.answer import plan
from powertrip_lib.planner.costs import run_costs
from powertrip_lib.policies.base import Policy, View
from powertrip_lib.policies.centralized import Centralized
from powertrip_lib.policies.fixed_count import AllSites, HighestPower, LowestLatency, Random, Static
from powertrip_lib.policies.fixed_radius import FixedRadius
from powertrip_lib.policies.powertrip import PowerTrip, PowerTripGreedy
from powertrip_lib.policies.rankings import rank
from powertrip_lib.scenario import Scenario
from powertrip_lib.simulation import Run, first_view

__all__ = [
    "AllSites",
    "Centralized",
    "FixedRadius",
    "HighestPower",
    "InputError",
    "LowestLatency",
    "Policy",
    "PowerTrip",
    "PowerTripGreedy",
    "Random",
    "Run",
    "Scenario",
    "Static",
    "View",
    "best_k",
    "compare",
    "first_view",
    "outcomes",
    "paired",
    "plan",
    "rank",
    "run",
    "run_costs",
    "summarise",
    "sweep",
]
