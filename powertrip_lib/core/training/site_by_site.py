"""One site at a time. This works for any `nn.Module`, and stacking is checked against it.

The tests hold over forty awkward models to a plain PyTorch loop, under every protocol.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from powertrip_lib.core.training.device_data import Batch, DeviceData
from powertrip_lib.core.training.losses import label_losses, over_counted_labels, own_losses
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.repeatable_torch import seed_torch
from powertrip_lib.core.training.site_optimiser import SiteOptimiser
from powertrip_lib.core.training.template import Template
from powertrip_lib.core.workloads.model_inputs import Inputs, each
from powertrip_lib.core.workloads.model_state import State, tensors_of

_HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Task:
    """One site's part of a round: from `start`, a step on the first `widths[i]` of each row of `rows`."""

    round_number: int
    draw: int  # seeds its batches and dropout: the round, told apart where a site trains twice from one version
    site: int
    start: State
    rows: np.ndarray
    widths: np.ndarray
    kept: State = field(default_factory=dict)  # its optimiser's state
    done: float = 0.0  # the steps that are in `start`, as the schedule counts them

    def batch(self, step: int) -> Batch:
        """The rows of a step."""
        return Batch(self.rows[step, : self.widths[step]], self.draw, self.site, step)


class Trained(NamedTuple):
    """What became of some tasks."""

    states: State  # [sites, ...]
    losses: Tensor  # the root mean square of each site's
    optimiser: SiteOptimiser


def train_site(template: Template, recipe: Recipe, data: DeviceData, task: Task) -> Trained:
    """Carry out a task as a plain loop does."""
    with (
        recipe.blame(task.widths.tolist(), task.round_number),
        template.loaded(task.start) as model,
        template.seeded("draws", task.draw, task.site),
    ):
        seed_torch(recipe, "dropout", task.draw, task.site)
        parameters: State = {name: one for name, one in model.named_parameters() if name in template.trained}
        optimiser = SiteOptimiser(recipe, parameters, [task.kept], stacked=False)
        start, seen = whole_start(model, task.start) if recipe.local_loss else {}, []
        for step, batch in enumerate(_batches(data, task)):
            for x, y, share in _pieces(*batch, recipe.accumulation):
                losses = _losses(model, recipe, x, y, start, data.ignores_labels)
                seen.append(losses.detach().reshape(-1))
                optimiser.scaled(losses.mean() * share if share < 1 else losses.mean()).backward()
            optimiser.step([parameter.grad for parameter in parameters.values()], [task.done + step])
            for parameter in parameters.values():
                parameter.grad = None
    tensors = tensors_of(model)
    states = {name: tensors[name].detach()[None] for name in task.start}
    return Trained(states, torch.cat(seen).square().mean(0, keepdim=True).sqrt(), optimiser)


def _batches(data: DeviceData, task: Task) -> Iterator[tuple[Inputs, Tensor]]:
    if data.random_rows:
        for step in range(len(task.rows)):
            x, y = data.read_anew([task.batch(step)])
            yield each(itemgetter(0), x), y[0]
        return
    x, y = data.examples(data.put(task.rows))
    for step, width in enumerate(task.widths.tolist()):
        batch = itemgetter(step if width == task.rows.shape[1] else (step, slice(width)))
        yield each(batch, x), batch(y)


def _pieces(x: Inputs, y: Tensor, count: int) -> Iterator[tuple[Inputs, Tensor, float]]:
    """A batch in pieces whose gradients are added up, each with its share of the samples."""
    if count == 1:
        yield x, y, 1
        return
    for rows in np.array_split(np.arange(len(y)), min(count, len(y))):
        piece = itemgetter(slice(rows[0], rows[-1] + 1))
        yield each(piece, x), piece(y), len(rows) / len(y)


def _losses(model: nn.Module, recipe: Recipe, x: Inputs, y: Tensor, start: State, ignores_labels: bool) -> Tensor:
    half = _HALVES.get(recipe.precision)
    with torch.autocast(recipe.device, half) if half else nullcontext(), _OneSample() if len(y) == 1 else nullcontext():
        if recipe.has_own_loss:
            return own_losses(recipe, model, x, y, start)
        losses = label_losses(model(x), y).float()
    if ignores_labels:
        return over_counted_labels(losses.view(1, len(y), -1), y, losses.new_ones(1, len(y)))
    return losses


def whole_start(model: nn.Module, start: State) -> State:
    """`start` as a user's loss gets it: with what is frozen, and with tied weights under each of their names."""
    named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
    first = {id(value): name for name, value in reversed(named)}
    return {name: start.get(first[id(value)], value) for name, value in named}


class _OneSample(TorchFunctionMode):
    """One value has no spread, so BatchNorm then uses its running statistics, and leaves them as they are."""

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.batch_norm and args[0][:, 0].numel() == 1 and args[1] is not None:
            kwargs = kwargs | {"training": False}
        return function(*args, **kwargs or {})
