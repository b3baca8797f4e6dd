"""Many sites at once: every parameter and buffer gains a first axis of sites, and one step trains them all.

- Unequal batches are padded, with the padding kept out of the loss and of BatchNorm. A model or loss that mixes a
  batch's samples in another way is stacked among equal batches only.
- A site leaves the stack when it has finished its steps. Sites may start from different versions of the model.
- Many sites train in groups of about 150 MB on a CPU, or half of a GPU's memory. If a model first does something that
  cannot be stacked in a later round, that group trains one site at a time, with a line that says so.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy

from powertrip_lib.core.training.device_data import DeviceData
from powertrip_lib.core.training.losses import label_losses, over_counted_labels, own_losses
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.repeatable_torch import seed_torch
from powertrip_lib.core.training.site_by_site import Task, Trained, whole_start
from powertrip_lib.core.training.site_mapping import each_site
from powertrip_lib.core.training.site_optimiser import SiteOptimiser
from powertrip_lib.core.training.site_randomness import Draw, SiteDraws
from powertrip_lib.core.training.stacked_layers import StackedLayers
from powertrip_lib.core.training.template import Template
from powertrip_lib.core.workloads.generators import positions, preserved
from powertrip_lib.core.workloads.model_inputs import tensors_in
from powertrip_lib.core.workloads.model_state import State, are_equal, trained_parameters
from powertrip_lib.core.world.work import Work

SUMMED_SAMPLES = 240  # a CPU adds updates up in lots of so many samples a step, however many sites it stacks
CPU_BYTES = 150e6  # with more, a step waits for memory rather than for Python
GPU_MEMORY_SHARE = 0.5


@dataclass(frozen=True)
class Stacking:
    """What a trial has found out about stacking one model."""

    site_bytes: int  # of memory, generously
    sample_bytes: int
    draws: Sequence[Draw] | None = ()  # None while they are not known
    pads: bool = True  # whether sites with unequal batches can share a step
    masks: Sequence[str] = ()  # boolean buffers that stay as they are, so that one serves all the sites

    def room(self, batch: int, device: torch.device) -> int:
        """How many sites to train together."""
        needed = self.site_bytes + batch * self.sample_bytes
        if device.type == "cuda":  # of the card's whole memory, not of what is free, so that a run repeats
            return max(int(GPU_MEMORY_SHARE * torch.cuda.get_device_properties(device).total_memory // needed), 1)
        return max(int(CPU_BYTES // needed), 1)

    def groups(self, work: Work, device: torch.device) -> Iterator[list[np.ndarray]]:
        """Positions of sites to train together, those with the most steps first, in lots to add up.

        >>> work = Work(np.arange(4), np.array([5, 5, 2, 5]), np.array([4, 9, 4, 0]), np.ones(4))
        >>> [[lot.tolist() for (lot,) in Stacking(1, 1, pads=p).groups(work, torch.device("cpu"))] for p in (1, 0)]
        [[[1, 0, 2]], [[0, 2], [1]]]
        """
        short = np.broadcast_to(work.short, len(work.sites))
        kinds = np.column_stack([work.batch, short, work.steps * (short > 0)]) * (not self.pads)
        order = np.lexsort((-work.batch, -work.steps, *kinds.T))
        for _, run in groupby(order[work.batch[order] > 0], key=kinds.tolist().__getitem__):
            waiting, group = np.array(list(run)), list[np.ndarray]()
            while len(waiting):
                room = self.room(widest := int(work.batch[waiting].max()), device)
                most = min(max(SUMMED_SAMPLES // widest, 1), room) if device.type == "cpu" else room
                lot, waiting = np.split(waiting, [-(-len(waiting) // -(-len(waiting) // most))])
                if group and (sum(map(len, group)) + len(lot) > room or work.batch[group[0]].max() != widest):
                    yield group
                    group = []
                group.append(lot)
            yield group


def train_sites(
    template: Template, recipe: Recipe, data: DeviceData, tasks: Sequence[Task], stacking: Stacking
) -> Trained:
    """Carry out tasks, which have the most steps first. Raises if the model does what a stack cannot."""
    with _stackable(template, tasks, stacking.masks) as model, sdpa_kernel(SDPBackend.MATH):  # nor can fused attention
        return _train(model, recipe, data, tasks, stacking)


@contextmanager
def _stackable(template: Template, tasks: Sequence[Task], masks: Sequence[str]) -> Iterator[nn.Module]:
    """A copy of the model for one stack, which is checked afterwards."""
    model = template.copy()
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase):  # on CUDA it would ask where stacked weights lie; a stack uses no cuDNN
            vars(layer)["flatten_parameters"] = lambda: None
    for name in masks:
        model.get_buffer(name).copy_(tasks[0].start[name])
    with preserved(template.generators):
        before = positions(template.generators)
        yield model
        if positions(template.generators) != before:
            raise NotImplementedError("it draws random numbers from another generator than torch's own")
    for name in masks:
        if not all(are_equal(model.get_buffer(name), task.start[name]) for task in tasks):
            raise NotImplementedError(f"its {name} has changed")
    template.check(model)


def _train(model: nn.Module, recipe: Recipe, data: DeviceData, tasks: Sequence[Task], stacking: Stacking) -> Trained:
    """A site that has finished drops out of the stack."""
    rows, widths = _padded(tasks)
    is_real = np.arange(rows.shape[2]) < widths[..., np.newaxis]
    all_rows, real = data.put(rows), data.put(is_real.astype(np.float32))
    shares = data.put((is_real / np.maximum(widths, 1)[..., np.newaxis]).astype(np.float32))  # of the site's loss

    states = {name: torch.stack([task.start[name] for task in tasks]) for name in tasks[0].start}
    moving = {name: stacked for name, stacked in states.items() if name not in stacking.masks}
    starts = {name: stacked.clone() for name, stacked in moving.items() if recipe.local_loss}
    trained, draws = {name: states[name] for name in trained_parameters(model)}, stacking.draws
    optimiser = SiteOptimiser(recipe, trained, [task.kept for task in tasks])
    streams = [seed_torch(recipe, "dropout", task.draw, task.site) for task in tasks] if draws else []
    one_site, may_draw = _OneSite(model, recipe), draws is None or bool(draws)
    seen, sites = torch.zeros_like(real), 0
    for step, width in enumerate(widths):
        if sites != (sites := int(np.count_nonzero(width))):
            own = {name: stacked[:sites].detach().requires_grad_(name in trained) for name, stacked in moving.items()}
            start = {name: stacked[:sites] for name, stacked in starts.items()}
        now, lacking = (step, slice(sites), slice(width.max())), width.max() - width[:sites]
        if data.random_rows:
            x, y = data.read_anew([task.batch(step) for task in tasks[:sites]])
        else:
            x, y = data.examples(all_rows[now])
        inputs = {str(at): part for at, part in enumerate(tensors_in(x))}
        mask = real[now] if lacking.any() or width.max() == 1 else None
        with SiteDraws(recipe.device, streams, lacking, draws) if draws else nullcontext():
            replaced = each_site(one_site, own, start, inputs, {"y": y, "real": mask}, draws=may_draw)
        out = replaced.pop("")
        losses = out if recipe.has_own_loss else _cross_entropy(out, y)
        if of_batches := losses.dim() == 1:
            losses = losses.unsqueeze(1).expand(-1, y.shape[1])
        losses = losses.reshape(sites, y.shape[1], -1)  # [sites, batch, tokens]
        if data.ignores_labels and not recipe.has_own_loss:
            losses = over_counted_labels(losses, y, real[now])
        loss = (losses * shares[now].unsqueeze(2)).sum() / losses.shape[2]
        gradients = torch.autograd.grad(loss, [own[name] for name in trained], allow_unused=True)
        optimiser.step(gradients, [task.done + step for task in tasks[:sites]])
        seen[now] = losses.detach().square().mean(2)
        for name, value in replaced.items():
            own[name].copy_(value.detach())
    steps = np.count_nonzero(widths, axis=0)
    counts, share = data.put(np.array([steps, steps / widths.sum(0)], np.float32)).unsqueeze(2)
    squares = (seen * shares).sum(0) / counts if of_batches else (seen * real).sum(0) / counts * share
    return Trained(states, squares.sum(1).sqrt(), optimiser)


def _cross_entropy(logits: Tensor, y: Tensor) -> Tensor:
    """With a label a sample, the few classes are quicker along another axis than the last."""
    return cross_entropy(logits.mT, y, reduction="none") if y.dim() == 2 else label_losses(logits, y).view(y.shape)


def _padded(tasks: Sequence[Task]) -> tuple[np.ndarray, np.ndarray]:
    """[steps, sites, batch] rows, padded with each site's own first, and how many are real at each step and site."""
    steps, widest = len(tasks[0].rows), max(task.rows.shape[1] for task in tasks)
    rows, widths = np.empty((steps, len(tasks), widest), np.int64), np.zeros((steps, len(tasks)), np.int64)
    for site, task in enumerate(tasks):
        rows[:, site] = task.rows[0, 0]
        rows[: len(task.rows), site, : task.rows.shape[1]] = task.rows
        widths[: len(task.rows), site] = task.widths
    return rows, widths


class _OneSite:
    """What `vmap` maps: the model, with one site's tensors swapped in.

    `torch.func.functional_call` is slower, and mishandles a layer that the model holds twice.
    """

    def __init__(self, model: nn.Module, recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        names = {id(value): name for name, value in (*model.named_parameters(), *model.named_buffers())}
        stores: list[Any] = [store for layer in model.modules() for store in (layer._parameters, layer._buffers)]
        self.places = [(store, key, one, names.get(id(one), "")) for store in stores for key, one in store.items()]

    def __call__(self, own: State, start: State, inputs: State, batch: State) -> State:
        """Under "" the logits or a user's losses, with the buffers that were replaced and not changed in place."""
        x = tuple(inputs.values()) if len(inputs) > 1 else inputs["0"]
        y, real = batch["y"], batch.get("real")
        start = whole_start(self.model, start) if self.recipe.local_loss else start
        places = [place for place in self.places if place[3] in own]
        try:
            for store, key, _, name in places:
                store[key] = own[name]
            with StackedLayers(real):
                out = own_losses(self.recipe, self.model, x, y, start) if self.recipe.has_own_loss else self.model(x)
            now = {name: store[key] for store, key, _, name in places}
            return {"": out} | {name: value for name, value in now.items() if value is not own[name]}
        finally:
            for store, key, usual, _ in places:
                store[key] = usual
