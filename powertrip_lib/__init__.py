"""PowerTrip: which sites to train on, and how many, round by round. Importing it loads no torch."""

from powertrip_lib.cluster.nvml import gpu_energy
from powertrip_lib.cluster.telemetry import read_telemetry
from powertrip_lib.cluster.tuner import tune
from powertrip_lib.errors import InputError
from powertrip_lib.experiments.arena import arena, standings
from powertrip_lib.experiments.statistics import best_k, outcomes, paired, summarise
from powertrip_lib.experiments.sweep import compare, run, sweep
from powertrip_lib.planner.answer import plan
from powertrip_lib.planner.costs import run_costs
from powertrip_lib.policies.base import Policy, View
from powertrip_lib.policies.centralized import Centralized
from powertrip_lib.policies.fedcs import FedCS
from powertrip_lib.policies.fixed_count import AllSites, Fastest, HighestPower, LowestLatency, Random, Static
from powertrip_lib.policies.fixed_radius import FixedRadius
from powertrip_lib.policies.frontier import Frontier
from powertrip_lib.policies.oort import Oort
from powertrip_lib.policies.powertrip import PowerTrip, PowerTripGreedy
from powertrip_lib.policies.rankings import rank
from powertrip_lib.scenario import Scenario
from powertrip_lib.simulation import Run, first_view
from powertrip_lib.workloads.own import Workload

__all__ = [
    "AllSites",
    "Centralized",
    "Fastest",
    "FedCS",
    "FixedRadius",
    "Frontier",
    "HighestPower",
    "InputError",
    "LowestLatency",
    "Oort",
    "Policy",
    "PowerTrip",
    "PowerTripGreedy",
    "Random",
    "Run",
    "Scenario",
    "Static",
    "View",
    "Workload",
    "arena",
    "best_k",
    "compare",
    "first_view",
    "gpu_energy",
    "outcomes",
    "paired",
    "plan",
    "rank",
    "read_telemetry",
    "run",
    "run_costs",
    "standings",
    "summarise",
    "sweep",
    "tune",
]
