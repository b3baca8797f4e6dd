"""One run, taking from the store every round that it can and training the rest.

The policy and the clock always run anew. That costs little, and it means that a stored result cannot go stale
when a policy's code changes, that a run with another clock is re-timed for free when it asks for the same work,
and that a resumed run meets its checkpoint with the policy's state exactly as it was.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from powertrip_lib.base.files import digest
from powertrip_lib.cluster.telemetry.nvml import gpu_energy
from powertrip_lib.core.policies.policy import Policy, Unmeasured
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import Learner, Run, Watch, simulate
from powertrip_lib.core.training.recipe import Recipe, gpu_uuid
from powertrip_lib.core.training.site_data import SiteData, deal_data
from powertrip_lib.core.world.work import Outcome, Work
from powertrip_lib.core.world.world import World
from powertrip_lib.experiments.probe import Probe, probe, runs_own_code
from powertrip_lib.experiments.run_store import Rounds, Store
from powertrip_lib.experiments.world_building import build_world

if TYPE_CHECKING:
    from powertrip_lib.core.training.trainer import Trainer

CHECKPOINT_EVERY_S = 30.0
FIRST_FIELDS = 5  # of `Work`, in the keys of format 1
TORCH = threading.RLock()
"""Held while torch is in use: its generator and its settings belong to the whole process, not to a thread."""
Probes = dict[tuple[Recipe, str], Probe]
"""What users' code was seen to do, by recipe and data. Share one only among jobs that are asked for together."""


@dataclass(frozen=True)
class Job:
    """A run that is asked for."""

    scenario: Scenario
    policy: Policy
    seed: int

    def inputs(self) -> tuple[World, SiteData]:
        """The sites and their data."""
        world = build_world(self.scenario, self.seed)
        return world, deal_data(self.scenario, len(world.sites), self.seed)


def round_key(before: str, work: Work) -> str:
    """The store's key for all of this work. A field that format 1 lacked counts only where it is not at its default."""
    values = [(key, getattr(work, key.name)) for key in fields(work)]
    later = [(key.name, value) for key, value in values[FIRST_FIELDS:] if not np.all(value == key.default)]
    return digest(before, *(value for _, value in values[:FIRST_FIELDS]), *chain(*later))


class Untrained(Exception):
    """A replay met a round that the store lacks."""

    def __init__(self, key: str, work: Work) -> None:
        self.key, self.work = key, work


class Execution:
    """Carries out a job once. Afterwards `rounds` holds what the store keeps of it."""

    def __init__(
        self,
        job: Job,
        device: str,
        store: Store,
        inputs: tuple[World, SiteData] | None = None,
        probes: Probes | None = None,
    ) -> None:
        self.job, self.store = job, store
        self.recipe = Recipe.of(job.scenario, job.seed, device)
        self.probe: Probe | None = None
        with TORCH:
            self.world, self.site_data = inputs or job.inputs()
            if runs_own_code(job.scenario):
                self.probe = self._probed({} if probes is None else probes)
            self.about = self.recipe.identity() | {"data": self.site_data.fingerprint}
        self.about |= {"probe": self.probe.digest} if self.probe else {}
        self.rounds: Rounds = {}
        self._key = ""
        self._known: Rounds = {}
        self._works: list[Work] = []
        self._trainer: Trainer | None = None
        self._checkpoint: list[str] = []
        self._resumed = self._needs_noise = False
        self._checkpoint_time = time.monotonic()

    def replay(self) -> Run:
        """The run from stored rounds alone, or `Untrained`."""
        return self._stored(self._simulate(self._recall))

    def run(self, watch: Watch | None = None) -> Run:
        """The run, training and storing what is new."""
        with gpu_energy(gpu_uuid(self.recipe.device)) as energy:
            result = self._simulate(self._obtain, watch)
        if self._trainer:
            self.store.put(self.rounds, self.about | self.record, None if self._resumed else energy.joules)
            self._move_checkpoint([])
        return self._stored(result)

    @property
    def record(self) -> dict[str, Any]:
        """How the rounds were trained. It is kept with the run, and is no part of its key."""
        return self._trainer.record() if self._trainer else {}

    def final_trainer(self) -> "Trainer":
        """After `run`, the trainer as its last round left it."""
        with TORCH:
            return self._trainer or self._trainer_after(self._works)

    def _simulate(self, learn: Callable[[Work], Outcome], watch: Watch | None = None) -> Run:
        """A stored round with no noise scale serves until the policy asks for that. Then the run begins again."""
        learner = Learner(self.site_data.labels, learn)
        with suppress(Unmeasured):
            return simulate(self.world, learner, self.job.policy, self.job.seed, watch)
        self.rounds, self._key, self._works, self._trainer, self._needs_noise = {}, "", [], None, True
        return simulate(self.world, learner, self.job.policy, self.job.seed, watch)

    def _probed(self, probes: Probes) -> Probe:
        key = self.recipe, self.site_data.fingerprint
        if key not in probes:
            probes[key] = probe(self.job.scenario, self.job.seed, self.site_data)
        return probes[key]

    def _stored(self, run: Run) -> Run:
        return replace(run, gpu_energy_j=self.store.gpu_energy_j(self.rounds)) if self.recipe.device == "cuda" else run

    def _recall(self, work: Work) -> Outcome:
        self._key = round_key(self._key or digest(self.about), work)
        if not self._works:
            self._known = self.store.outcomes(self._key)
        self._works.append(work)
        known = self._known.get(self._key)
        if self._trainer or not known or (self._needs_noise and known.agreement is None):
            raise Untrained(self._key, work)
        self.rounds[self._key] = known
        return known

    def _obtain(self, work: Work) -> Outcome:
        with suppress(Untrained):
            return self._recall(work)
        with TORCH:
            self._trainer = self._trainer or self._trainer_after(self._works[:-1])
            self.rounds[self._key] = self._trainer.train(len(self._works), work)
        if time.monotonic() - self._checkpoint_time >= CHECKPOINT_EVERY_S:
            self.store.put_checkpoint(self.rounds, self.about | self.record, self._trainer.state())
            self._move_checkpoint(list(self.rounds))
        return self.rounds[self._key]

    def _trainer_after(self, works: list[Work]) -> "Trainer":
        """A trainer with the weights after the recalled rounds: from a checkpoint, or by repeating them."""
        from powertrip_lib.core.training.trainer import Trainer

        trainer = Trainer(self.recipe, self.site_data)
        done, weights = self.store.last_checkpoint([*self.rounds, self._key])
        if done:
            trainer.restore(weights)
            self._checkpoint = list(self.rounds)[:done]
            self._resumed = True
        for number, work in enumerate(works[done:], start=done + 1):
            trainer.train(number, work)
        return trainer

    def _move_checkpoint(self, keys: list[str]) -> None:
        if self._checkpoint:
            self.store.drop_checkpoint(self._checkpoint)
        self._checkpoint, self._checkpoint_time = keys, time.monotonic()
