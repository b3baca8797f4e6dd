"""PowerTrip: which sites to train on, and how many, round by round. Importing it loads no torch."""

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.paths import project_file
from powertrip_lib.cluster.gpus.capping_gains import gpu_curves, gpu_scaling
from powertrip_lib.cluster.telemetry.nvml import gpu_energy
from powertrip_lib.cluster.telemetry.site_telemetry import read_telemetry
from powertrip_lib.cluster.tuning.tuner import tune
from powertrip_lib.core.policies.centralized import Centralized
from powertrip_lib.core.policies.fedcs import FedCS
from powertrip_lib.core.policies.fedzero import FedZero
from powertrip_lib.core.policies.fixed_count import AllSites, Fastest, HighestPower, LowestLatency, Random, Static
from powertrip_lib.core.policies.fixed_radius import FixedRadius
from powertrip_lib.core.policies.frontier import Frontier
from powertrip_lib.core.policies.oort import Oort
from powertrip_lib.core.policies.policy import Policy, View
from powertrip_lib.core.policies.powertrip import PowerTrip, PowerTripGreedy
from powertrip_lib.core.policies.rankings import rank
from powertrip_lib.core.policies.tempo import Tempo
from powertrip_lib.core.policies.view_table import sites_table
from powertrip_lib.core.protocols.protocol import Flights, Protocol, Step
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.workloads.own_workload import Workload
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.experiments.arena import arena, standings
from powertrip_lib.experiments.learning_curves import accuracy_by_round
from powertrip_lib.experiments.round_costs import run_costs
from powertrip_lib.experiments.statistics import best_k, outcomes, paired, summarise
from powertrip_lib.experiments.sweep import compare, run, sweep
from powertrip_lib.experiments.world_building import first_view
from powertrip_lib.planner.cap_or_add import cap_or_add
from powertrip_lib.planner.grid_example import grid_sites
from powertrip_lib.planner.measured_network import link_study
from powertrip_lib.planner.planning import plan
from powertrip_lib.planner.published_checks import published_runs

__all__ = [
    "AllSites",
    "Centralized",
    "Fastest",
    "FedCS",
    "FedZero",
    "FixedRadius",
    "Flights",
    "Frontier",
    "HighestPower",
    "InputError",
    "LowestLatency",
    "Oort",
    "Policy",
    "PowerTrip",
    "PowerTripGreedy",
    "Protocol",
    "Random",
    "Run",
    "Scenario",
    "Static",
    "Step",
    "Tempo",
    "View",
    "Workload",
    "accuracy_by_round",
    "arena",
    "best_k",
    "cap_or_add",
    "compare",
    "first_view",
    "gpu_curves",
    "gpu_energy",
    "gpu_scaling",
    "grid_sites",
    "link_study",
    "outcomes",
    "paired",
    "plan",
    "project_file",
    "published_runs",
    "rank",
    "read_telemetry",
    "run",
    "run_costs",
    "sites_table",
    "standings",
    "summarise",
    "sweep",
    "tune",
    "update_bytes",
]
