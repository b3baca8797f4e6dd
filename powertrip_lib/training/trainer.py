"""FedAvg (McMahan et al., 2017; Eq. 1 and 2): the global model, one round at a time."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from powertrip_lib.errors import InputError
from powertrip_lib.randomness import stream
from powertrip_lib.simulation import Outcome
from powertrip_lib.training.average import Average
from powertrip_lib.training.data import DeviceData
from powertrip_lib.training.paths import choose_stacking
from powertrip_lib.training.plain import train_site
from powertrip_lib.training.recipe import Recipe
from powertrip_lib.training.stacked import groups, train_sites
from powertrip_lib.workloads.federation import Federation
from powertrip_lib.workloads.models import build_model
from powertrip_lib.world.work import Work

EVALUATION_BATCH = 250
_Trained = tuple[np.ndarray, dict[str, Tensor], Tensor]  # positions in the work, [sites, ...] states, losses


class Trainer:
    """Trains the recipe's model on a federation."""

    def __init__(self, recipe: Recipe, federation: Federation) -> None:
        self.recipe, self.device = recipe, torch.device(recipe.device)
        with self._repeatable():
            self._seed_torch("weights")
            model = recipe.own_model() if recipe.own_model else build_model(recipe.network, recipe.size, recipe.classes)
            self.data = DeviceData(federation, self.device, recipe.seed, as_given=recipe.network == "own")
            held_out = self.data.put(self.data.held.held_out)
            self._held_x, self._held_y = self.data.inputs(held_out), self.data.y[held_out]
            self.model = model.to(self.device).eval()
            if recipe.own_model:
                _try_out(self.model, self._held_x[:2], recipe.classes)
            self._local = copy.deepcopy(self.model).train()
            self.stacking = None if recipe.local_loss else choose_stacking(self._local, self._held_x[:1])

    def train(self, round_number: int, work: Work) -> Outcome:
        """Do a round's work, average the updates and score the result. The host waits once, at the end."""
        with self._repeatable():
            site_losses = self.step(round_number, work)
            accuracy, loss, *losses = torch.cat([self.evaluate(), site_losses]).tolist()
        return Outcome(round(accuracy, 6) if np.isfinite(loss) else 0.0, loss, np.array(losses, np.float32))

    def step(self, round_number: int, work: Work) -> Tensor:
        """Move the global model by the weighted mean of the sites' updates; returns each site's loss."""
        state = _state(self.model)
        average = Average(self.model, self.recipe.aggregation)
        site_losses = torch.zeros(len(work.sites), device=self.device)
        for at, states, losses in self._local_training(round_number, work):
            weights = self.data.put(np.array([1] if work.merged else work.weight[at], np.float32))
            average.add({name: stacked.detach() - state[name] for name, stacked in states.items()}, weights)
            site_losses.index_copy_(0, self.data.put(at), losses.expand(len(at)))
        for name, change in average.result().items():
            state[name] += change if state[name].is_floating_point() else change.round().to(state[name].dtype)
        return site_losses

    @torch.no_grad()
    def evaluate(self) -> Tensor:
        """Held-out accuracy and mean loss."""
        logits = torch.cat([self.model(x) for x in self._held_x.split(EVALUATION_BATCH)])
        accuracy = (logits.argmax(dim=1) == self._held_y).float().mean()
        return torch.stack([accuracy, cross_entropy(logits, self._held_y)])

    def weights(self) -> dict[str, np.ndarray]:
        """A copy of the global model's parameters and buffers."""
        return {name: value.cpu().numpy().copy() for name, value in _state(self.model).items()}

    def restore(self, weights: dict[str, np.ndarray]) -> None:
        """Go back to what `weights` returned."""
        for name, value in _state(self.model).items():
            value.copy_(torch.from_numpy(weights[name]))

    def _local_training(self, round_number: int, work: Work) -> Iterator[_Trained]:
        """Trains the sites a group at a time, so that memory never holds a model for every site."""

        def batches(at: np.ndarray) -> list[np.ndarray]:
            return [self.data.batches(round_number, work.sites[i], work.steps[i], work.batch[i]) for i in at]

        if work.merged:
            at = np.flatnonzero(work.batch)
            together = np.concatenate([own.T.ravel() for own in batches(at)])
            steps = int(work.steps.max())
            yield (
                at,
                *self._train_alone(round_number, 0, np.resize(together, (len(together) // steps, steps)).T),
            )
        elif self.stacking:
            start = _state(self.model)
            for at in groups(work.steps, work.batch, self.stacking.room):
                yield at, *train_sites(self.stacking.forward, start, self.recipe, self.data, batches(at))
        else:
            for at in np.flatnonzero(work.batch)[:, np.newaxis]:
                yield at, *self._train_alone(round_number, work.sites[at[0]], batches(at)[0])

    def _train_alone(self, round_number: int, site: int, rows: np.ndarray) -> tuple[dict[str, Tensor], Tensor]:
        start = _state(self.model)
        for local, value in zip(_state(self._local).values(), start.values(), strict=True):
            local.copy_(value)
        self._seed_torch("dropout", round_number, site)
        loss = train_site(self._local, self.recipe, self.data, self.data.put(np.ascontiguousarray(rows)), start)
        return {name: value.unsqueeze(0) for name, value in _state(self._local).items()}, loss

    def _seed_torch(self, purpose: str, round_number: int = 0, site: int = 0) -> None:
        seed = int(stream(self.recipe.seed, purpose, round_number, site).integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self.device.type in ("cuda", "mps"):
            getattr(torch, self.device.type).manual_seed(seed)

    @contextmanager
    def _repeatable(self) -> Iterator[None]:
        """One thread and deterministic kernels, leaving the caller's settings and random state as they were."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with (
                torch.random.fork_rng([self.device] if self.device.type == "cuda" else []),
                torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
                torch.enable_grad(),
            ):
                yield
        finally:
            torch.set_num_threads(threads)


@torch.no_grad()
def _try_out(model: nn.Module, x: Tensor, classes: int) -> None:
    """Catches a model that does not fit its data before any training, and gives lazy layers their shapes."""
    try:
        shape = tuple(model(x).shape)
    except (RuntimeError, TypeError, AttributeError, IndexError) as error:
        raise InputError(f"The model cannot take inputs of shape {tuple(x.shape)} and {x.dtype}: {error}") from error
    if len(shape) != 2 or shape[1] < classes:
        raise InputError(f"The model should return logits of shape ({len(x)}, {classes}), not {shape}.")


def _state(model: nn.Module) -> dict[str, Tensor]:
    """What is averaged: parameters (tied ones once) and buffers such as BatchNorm's, but not fixed masks."""
    named = [*model.named_parameters(), *model.named_buffers()]
    return {name: value.detach() for name, value in named if value.dtype != torch.bool}
