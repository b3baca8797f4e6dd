"""A PowerFlow-style scheduler and its baselines, in an event-driven simulation of one cluster."""

from powertrip_lib.cluster.scheduler.curves import equal_energy_ratios, sweep_schedulers
from powertrip_lib.cluster.scheduler.generator import generate_jobs
from powertrip_lib.cluster.scheduler.study import ClusterStudy

__all__ = ["ClusterStudy", "equal_energy_ratios", "generate_jobs", "sweep_schedulers"]
