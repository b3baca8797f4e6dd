from .base.errors import InputError
from .base.paths import project_file
from .cluster.gpus.capping_gains import gpu_curves, gpu_scaling
from .cluster.telemetry.nvml import gpu_energy
from .cluster.telemetry.site_telemetry import read_telemetry
from .cluster.tuning.tuner import tune
from .core.policies.centralized import Centralized
from .core.policies.fedcs import FedCS
from .core.policies.fedzero import FedZero
from .core.policies.fixed_count import AllSites, Fastest, HighestPower, LowestLatency, Random, Static
from .core.policies.fixed_radius import FixedRadius
from .core.policies.frontier import Frontier
from .core.policies.oort import Oort
from .core.policies.policy import Policy, View
from .core.policies.powertrip import PowerTrip, PowerTripGreedy
from .core.policies.rankings import rank
from .core.policies.tempo import Tempo
from .core.policies.view_table import sites_table
from .core.protocols.protocol import Flights, Protocol, Step
from .core.scenario import Scenario
from .core.simulation import Run
from .core.workloads.own_workload import Workload
from .core.world.update_size import update_bytes
from .experiments.arena import arena, standings
from .experiments.learning_curves import accuracy_by_round
from .experiments.round_costs import run_costs
from .experiments.statistics import best_k, outcomes, paired, summarise
from .experiments.sweep import compare, run, sweep
from .experiments.world_building import first_view
from .planner.cap_or_add import cap_or_add
from .planner.grid_example import grid_sites
from .planner.measured_network import link_study
from .planner.planning import plan
from .planner.published_checks import published_runs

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
