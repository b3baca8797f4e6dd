"""A PowerFlow-style scheduler and its baselines, in an event-driven simulation of one cluster."""

from powertrip_lib.cluster.scheduler.curves import ablation, ratios, sweep, within_energy
from powertrip_lib.cluster.scheduler.generator import generate_jobs
from powertrip_lib.cluster.scheduler.study import ClusterStudy

__all__ = ["ClusterStudy", "ablation", "generate_jobs", "ratios", "sweep", "within_energy"]
