"""A scenario as a federation on one computer: its links scaled to a small update, and what the real app is told."""

import json
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.units import SIZE
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.protocols.protocol import NO_FLIGHTS
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.core.world.work import Work
from powertrip_lib.core.world.world import World
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.parameters import portable
from powertrip_lib.experiments.world_building import build_world
from powertrip_lib.flower.app_config import MEASURED_KEYS, scenario_of
from powertrip_lib.flower.federation_record import Progress

MOST_SITES, MOST_BYTES, LEAST_BYTES = 32, 500e6, 1e6
PAPER_BYTES = float(Scenario().update_size)


@dataclass(frozen=True)
class ScaleModel:
    """Bandwidths are multiplied by `link_scale`; by default so that an update takes as long as the paper's would."""

    job: Job
    link_scale: float | None = None

    @cached_property
    def scale(self) -> float:
        """What the bandwidths are multiplied by."""
        whole_bytes = update_bytes(self.job.scenario.replace(compression="none"))
        if whole_bytes > MOST_BYTES:
            raise InputError(f"update_size: the limit for a federation on one computer is {SIZE.format(MOST_BYTES)}.")
        if self.link_scale is not None and not 0 < self.link_scale < math.inf:
            raise InputError("link_scale should be above 0.")
        return self.link_scale or max(whole_bytes, LEAST_BYTES) / PAPER_BYTES

    @cached_property
    def world(self) -> World:
        """The world that is emulated."""
        world = build_world(self.job.scenario, self.job.seed)
        if len(world.sites) > MOST_SITES:
            raise InputError(f"That is {len(world.sites)} sites; the limit for one computer is {MOST_SITES}.")
        # A link is shaped to the rate that it really reaches. Merging takes the time that it takes.
        reached = self.scale * world.traffic.link_efficiency
        sites = replace(world.sites, bandwidth_bps=reached * world.sites.bandwidth_bps)
        shared_bps = reached * world.traffic.aggregator_bps
        traffic = replace(world.traffic, aggregator_bps=shared_bps, link_efficiency=1.0, merge_gpu_s=0.0)
        return replace(world, sites=sites, traffic=traffic)

    @cached_property
    def run_config(self) -> dict[str, object]:
        """For the ready app. It says nothing of the links or the power."""
        scenario = self.job.scenario
        told = {key: value for key, value in portable(scenario).items() if key not in MEASURED_KEYS}
        told["site_count"] = len(self.world.sites)
        if self.world.traffic.broadcast:
            told["broadcast"] = True
        if (scenario.alpha, scenario.beta) == (None, None):
            told["balance_size"] = SIZE.format(float(max(round(self.scale * scenario.balance_size), 1)))
        return {"scenario": json.dumps(told, ensure_ascii=False), "seed": self.job.seed, "emulate": True}

    @property
    def deployed(self) -> Job:
        """The job as the aggregator knows it."""
        return replace(self.job, scenario=scenario_of(self.run_config))

    def rounds(self, progress: Progress) -> pd.DataFrame:
        """The measured rounds, with `modelled_s`: what the simulator's clock gives for the same sites and work."""
        protocol = as_protocol(self.job.scenario.protocol)
        table, modelled_s = progress.table(self.deployed), []
        for past, start_s in zip(progress.rounds, table.elapsed_s - table.seconds, strict=True):
            names = (*past["sites"], *past.get("dropped", ()))
            sites = np.array([self.world.sites.names.index(name) for name in names])
            # The record lacks the work of the dropped, which is taken to be like the others'.
            steps, batch, short = (np.resize(past.get(key, 0), len(sites)) for key in ("steps", "batch", "short"))
            work = Work(sites, steps, batch, np.ones(len(sites)), short=short)
            modelled_s.append(protocol.step(self.world, NO_FLIGHTS, work, start_s).seconds)
        return table.assign(modelled_s=modelled_s)

    def sites(self, progress: Progress) -> pd.DataFrame:
        """What the Site Profiler found, beside what was set up."""
        sites = self.world.sites
        shaped = {"site": sites.names, "shaped_bandwidth_bps": sites.bandwidth_bps}
        shaped["shaped_round_trip_s"] = 2 * sites.distance_m / self.world.traffic.speed_m_per_s
        return pd.DataFrame(progress.sites).merge(pd.DataFrame(shaped))
