"""Whether a model's sites train together: a rule says if that pays, and a trial if it gives the same results.

The rule is that a stack has room for at least 5 sites on a CPU, or 2 on a GPU. A site counts as five times its weights,
plus three times what its batch keeps for the backward pass. In the trial, two stacked sites must end as they do one at
a time, to rounding.
"""

import sys
import warnings
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from powertrip_lib.base.errors import InputError, first_line
from powertrip_lib.base.files import digest
from powertrip_lib.base.user_code import code_digest
from powertrip_lib.core.training.device_data import DeviceData
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_by_site import Task, train_site
from powertrip_lib.core.training.site_randomness import Draw, NotedDraws
from powertrip_lib.core.training.stacked_sites import Stacking, train_sites
from powertrip_lib.core.training.template import Template
from powertrip_lib.core.workloads.model_state import State, are_equal, as_numbers, tensors_of

FEWEST_ON_A_CPU = 5  # sites that fit in a stack. A larger model's time goes to arithmetic, of which a stack saves none
FEWEST_ON_A_GPU = 2
ATTEMPTS = 3  # rounding can tip a ReLU in one of them; a fault shows in all
_of_our_models: dict[str, Stacking | str] = {}


def choose_stacking(template: Template, recipe: Recipe, data: DeviceData) -> Stacking | str:
    """How to stack this model's sites, or why not to. It depends on no clock, and on no earlier run."""
    if recipe.stacking == "off":
        return "stacking is off"
    if len(data.held.samples) == 1:
        return "there is one site"
    is_plain_step = recipe.precision == "fp32" and recipe.accumulation == 1
    found = _verdict(template, recipe, data) if is_plain_step else "16 bits and accumulation are never stacked"
    if isinstance(found, str) and recipe.stacking == "on":
        raise InputError(f"stacking: it cannot be on, as {found}. Use auto or off.")
    if isinstance(found, str) and is_plain_step:
        say_why(found)
    return found


@cache
def say_why(reason: str, who: str = "sites") -> None:
    """Tell the user, once, that sites are not stacked."""
    print(f"Note: {who} train one at a time, as {reason}.", file=sys.stderr)


def _verdict(template: Template, recipe: Recipe, data: DeviceData) -> Stacking | str:
    """A process tries each of our models once, as they do the same with any seed and data."""
    if recipe.has_own_code:
        return Trial(template, recipe, data).verdict()
    key = digest(replace(recipe, seed=0).identity(), recipe.batch_size, data.held.x.shape[1:], str(data.held.x.dtype))
    if key not in _of_our_models:
        _of_our_models[key] = Trial(template, recipe, data).verdict()
    return _of_our_models[key]


class Trial:
    """Takes a few steps of SGD from the model as it was made, on the rows as they were first read."""

    def __init__(self, template: Template, recipe: Recipe, data: DeviceData) -> None:
        self.template, self.data = template, copy(data)
        self.recipe = replace(recipe, optimiser="sgd", warmup_steps=0, weight_decay=None, clip_norm=None)
        self.data.random_rows = None
        tensors = tensors_of(template.model)
        self.start = {name: tensors[name].detach().clone() for name in template.sent}

    def verdict(self) -> Stacking | str:
        """How to stack, or why not to. Lack of memory depends on the moment, so it decides nothing and is an error."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # what the model has to say, it says again in training
                return self._verdict()
        except Exception as error:  # if it is the model's own fault, training meets it again and names the line
            if lacks_memory(error):
                raise InputError(f"Trying to stack the sites: {first_line(error):.150} Try stacking=off.") from error
            cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
            return f"this model cannot be stacked ({first_line(cause).partition('. ')[0]:.150})"

    def _verdict(self) -> Stacking | str:
        if _has_gradient_hooks(self.template.model):
            return "this model has hooks on its gradients, which would see a stack as one site"
        stacking = self.sized()
        fewest = FEWEST_ON_A_CPU if self.data.device.type == "cpu" else FEWEST_ON_A_GPU
        if self.recipe.stacking == "auto" and stacking.room(self.recipe.batch_size, self.data.device) < fewest:
            return f"this model and its batch are so large that a stack has room for fewer than {fewest} sites"
        stacking = replace(stacking, masks=self.masks())
        if self.recipe.has_own_loss and self._loss_keeps_a_record(stacking):
            name = "local_loss" if self.recipe.local_loss else "loss"
            return f"{name} keeps a record of its own, which would count a stack as one site"
        stacking = replace(stacking, draws=self.draws())
        with suppress(NotImplementedError):
            if self.agrees(stacking, [6, 4]):
                return stacking
        if self.agrees(stacking, [6, 6]):
            return replace(stacking, pads=False)
        return "this model gives other results when its sites are stacked"

    def _loss_keeps_a_record(self, stacking: Stacking) -> bool:
        """One call shows it, and so adds as little to that record as can be."""
        loss = self.recipe.local_loss or self.recipe.own_loss
        before = code_digest(loss)
        train_sites(self.template, self.recipe, self.data, self._tasks([2, 2], [1, 1]), replace(stacking, draws=None))
        return code_digest(loss) != before

    def sized(self) -> Stacking:
        """The memory of a site with its gradients, AdamW's moments and scratch."""

        def saved_bytes(samples: int) -> int:
            sizes, (x, y) = list[int](), self.data.examples(self.data.put(np.zeros(samples, np.int64)))
            with (
                self.template.seeded("trial", 0),
                torch.autograd.graph.saved_tensors_hooks(lambda kept: sizes.append(kept.nbytes), lambda _: y),
            ):
                self.template.copy()(x)
            return sum(sizes)

        return Stacking(5 * sum(v.nbytes for v in self.start.values()), 3 * max(saved_bytes(3) - saved_bytes(2), 0))

    def draws(self) -> list[Draw]:
        """The random tensors of a step."""
        few, more = NotedDraws(), NotedDraws()
        for noting, task in zip((few, more), self._tasks([2, 3], [1, 1]), strict=True):
            with noting, sdpa_kernel(SDPBackend.MATH):
                train_site(self.template, self.recipe, self.data, task)
        return [Draw(after - before, order) for (before, _), (after, order) in zip(few.noted, more.noted, strict=True)]

    def masks(self) -> list[str]:
        """The boolean buffers that a step leaves as they are."""
        flags = [name for name, value in self.start.items() if value.dtype == torch.bool]
        if not flags:
            return []
        after = train_site(
            self.template, replace(self.recipe, local_loss=None), self.data, *self._tasks([6], [1])
        ).states
        return [name for name in flags if are_equal(after[name][0], self.start[name])]

    def agrees(self, stacking: Stacking, batches: list[int]) -> bool:
        """Whether stacked sites with these batches end as plain ones do, to rounding.

        One long step shows a small error in a gradient. Several short ones show what a user's code carries from one
        step to the next.
        """

        def in_some_attempt(steps: list[int], rate: float, tolerance: float) -> bool:
            attempts = (self._tasks(batches, steps, attempt) for attempt in range(ATTEMPTS))
            return any(self._same(stacking, tasks, rate, tolerance) for tasks in attempts)

        if not in_some_attempt([1, 1], rate=1.0, tolerance=1e-4):
            return False
        return not self.recipe.has_own_code or in_some_attempt([3, 2], rate=0.01, tolerance=1e-3)

    def _same(self, stacking: Stacking, tasks: list[Task], rate: float, tolerance: float) -> bool:
        recipe, trained = replace(self.recipe, learning_rate=rate), self.template.trained
        if own := recipe.local_loss:  # a pull toward the start would be nothing in a first step
            recipe = replace(recipe, local_loss=lambda model, x, y, start: own(model, x, y, _halved(trained, start)))
        states, losses, _ = train_sites(self.template, recipe, self.data, tasks, stacking)
        for site, task in enumerate(tasks):
            alone, loss, _ = train_site(self.template, recipe, self.data, task)
            moved = {name: _distance(value, self.start[name]) for name, value in alone.items()}
            step = sum(moved[name] ** 2 for name in sorted(trained)) ** 0.5
            for name, value in alone.items():
                rounding = 1e-6 * _distance(value, torch.zeros_like(value))
                if not _distance(states[name][site], value) <= tolerance * (moved[name] + step / 10) + rounding:
                    return False
            if not torch.allclose(losses[site], loss, rtol=tolerance):
                return False
        return True

    def _tasks(self, batches: list[int], steps: list[int], attempt: int = 0) -> list[Task]:
        rng = np.random.default_rng(attempt)
        return [
            Task(attempt, attempt, site, self.start, rng.choice(self.data.held.rows, shape), np.full(*shape))
            for site, shape in enumerate(zip(steps, batches, strict=True))
        ]


def lacks_memory(error: BaseException) -> bool:
    """Whether an error says so. On a CPU, torch has no class for it."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in ("out of memory", "allocate memory"))


def _has_gradient_hooks(model: nn.Module) -> bool:
    on_layers = any(layer._backward_hooks or layer._backward_pre_hooks for layer in model.modules())
    return on_layers or any(one._backward_hooks or one._post_accumulate_grad_hooks for one in model.parameters())


def _halved(names: set[str], start: State) -> State:
    return {name: value / 2 if name in names else value for name, value in start.items()}


def _distance(one: Tensor, other: Tensor) -> float:
    """Infinite masks count as equal."""
    return float((as_numbers(one) - as_numbers(other)).abs().nan_to_num(posinf=0).norm())
