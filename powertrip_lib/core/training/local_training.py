"""The sites' part of a round (Eq. 1): local steps from the global model, merged, stacked or one site at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from powertrip_lib.base.errors import InputError, first_line
from powertrip_lib.core.training.aggregation import change, unbounded
from powertrip_lib.core.training.device_data import DeviceData
from powertrip_lib.core.training.outer_step import add_change
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.repeatable_torch import repeatable
from powertrip_lib.core.training.site_by_site import Task, Trained, train_site
from powertrip_lib.core.training.stacked_sites import Stacking, train_sites
from powertrip_lib.core.training.stacking_trial import choose_stacking, lacks_memory, say_why
from powertrip_lib.core.training.template import Template
from powertrip_lib.core.workloads.model_state import State, shared_state
from powertrip_lib.core.world.work import Work

Group = tuple[np.ndarray, State, Tensor]  # positions in the work, [sites, ...] tensors by name, losses


@dataclass(frozen=True)
class Starts:
    """What sites start from."""

    versions: Mapping[int, State]  # of the global model, by staleness
    steps_done: Sequence[float] = (0.0,)  # in every version so far, as the schedule counts them; the newest is last
    leads: Mapping[int, State] = field(default_factory=dict)  # by site: see `leads.py`

    def weights(self, site: int, behind: int) -> State:
        """A site that is a round behind adds its lead, if it has one."""
        if behind != 1 or site not in self.leads:
            return self.versions[behind]
        ahead = {name: self.versions[behind][name].clone() for name in self.leads[site]}
        for name, lead in self.leads[site].items():
            add_change(ahead[name], lead)
        return self.versions[behind] | ahead

    def done(self, behind: int) -> float:
        """The steps that are in a version."""
        return self.steps_done[max(len(self.steps_done) - 1 - behind, 0)]


class LocalTraining:
    """Trains copies of the global model. `kept` is each site's optimiser state, under `keep_optimiser_state`.

    `ways` says in words each way in which sites have trained so far.
    """

    def __init__(self, recipe: Recipe, data: DeviceData, model: nn.Module) -> None:
        self.recipe, self.data, self.template = recipe, data, Template(model, recipe)
        self.kept: dict[int, State] = {}
        self.ways: set[str] = set()
        self._unbounded = unbounded(shared_state(model))

    @cached_property
    def stacking(self) -> Stacking | None:
        """How sites train together, if they do."""
        return self._choice if isinstance(self._choice, Stacking) else None

    @cached_property
    def _choice(self) -> Stacking | str:
        with repeatable(self.data.device, self.recipe.has_own_code):
            return choose_stacking(self.template, self.recipe, self.data)

    def updates(self, starts: Starts, round_number: int, work: Work) -> Iterator[Group]:
        """Each site's change to the weights that it started from.

        A buffer's change is to the newest version, however stale the site's: its values are averaged, not its steps.
        They come a group at a time, so that memory never holds a model for every site.
        """
        work = work[:]
        kept: dict[int, tuple[int, State]] = {}
        for lots, tasks, (states, losses, optimiser) in self._trained(starts, round_number, work):
            if self.recipe.keep_optimiser_state:
                places = enumerate(zip(np.concatenate(lots).tolist(), tasks, strict=False))
                kept |= {position: (task.site, optimiser.state(n)) for n, (position, task) in places}
            start = tasks[0].start
            if any(task.start is not start for task in tasks):
                start = {name: torch.stack([task.start[name] for task in tasks]) for name in self.template.trained}
            start = starts.versions[0] | {name: start[name] for name in self.template.trained}
            changes = {name: change(start[name], new, name in self._unbounded) for name, new in states.items()}
            if len(lots) == 1:
                yield lots[0], changes, losses
                continue
            for lot, end in zip(lots, accumulate(map(len, lots)), strict=True):
                own = slice(end - len(lot), end)
                yield lot, {name: stacked[own] for name, stacked in changes.items()}, losses[own]
        self.kept.update(kept[position] for position in sorted(kept))

    def _trained(
        self, starts: Starts, round_number: int, work: Work
    ) -> Iterator[tuple[list[np.ndarray], list[Task], Trained]]:
        columns = np.column_stack([work.sites, work.steps, work.batch, work.short, work.staleness, work.turn])

        def task(position: int) -> Task:
            site, steps, batch, short, behind, turn = columns[position].astype(int).tolist()
            draw = round_number - behind + (turn << 24)
            rows, widths = self.data.batches(draw, site, steps, batch), np.full(steps, batch)
            widths[-1] -= short
            start, kept = starts.weights(site, behind), self.kept.get(site, {})
            return Task(round_number - behind, draw, site, start, rows, widths, kept, starts.done(behind))

        given, working = (self.template, self.recipe, self.data), np.flatnonzero(work.batch)
        if work.merged:
            self.ways.add("as one model")
            for behind in np.unique(np.asarray(work.staleness)[working]):
                at = working[np.asarray(work.staleness)[working] == behind]
                together = self._merged([task(position) for position in at])
                yield [at], [together], train_site(*given, together)
            return
        for lots in self.stacking.groups(work, self.data.device) if self.stacking else working.reshape(-1, 1, 1):
            tasks = [task(position) for lot in lots for position in lot]
            if stacked := self._stacked(tasks):
                yield list(lots), tasks, stacked
            else:
                for position, one in zip((position for lot in lots for position in lot), tasks, strict=True):
                    yield [np.array([position])], [one], train_site(*given, one)

    def _stacked(self, tasks: list[Task]) -> Trained | None:
        """None if these sites are to train one at a time.

        A user's model may do in some step what it did not do in its trial. Each stack is tried anew, so that a resumed
        run takes the same path. Lack of memory depends on the moment, so it must not decide the path.
        """
        if not self.stacking:
            self.ways.add(f"one at a time, as {self._choice}")
            return None
        try:
            trained = train_sites(self.template, self.recipe, self.data, tasks, self.stacking)
        except Exception as error:
            reason = f"a stacked step failed ({first_line(error):.150})"
            if lacks_memory(error) or self.recipe.stacking == "on" or not self.recipe.has_own_code:
                raise InputError(f"In round {tasks[0].round_number}, {reason}. Try stacking=off.") from error
            say_why(reason, "some sites")
            self.ways.add(f"one at a time where {reason}")
            return None
        self.ways.add("stacked")
        return trained

    def _merged(self, tasks: list[Task]) -> Task:
        """One model's steps on all of the sites' batches."""
        steps = max(len(task.rows) for task in tasks)
        rows = np.concatenate([t.rows.T[np.arange(t.rows.shape[1])[:, np.newaxis] < t.widths] for t in tasks])
        count = len(rows) if len(rows) < sum(task.rows.size for task in tasks) else len(rows) // steps * steps
        dealt = np.ascontiguousarray(np.resize(rows, (-(-count // steps), steps)).T)
        widths = np.bincount(np.arange(count) % steps)
        return replace(tasks[0], site=0, rows=dealt, widths=widths, kept=self.kept.get(0, {}))
