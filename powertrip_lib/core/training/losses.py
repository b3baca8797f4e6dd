"""What a site minimises, and how the model is scored: cross-entropy, unless a user gives a loss."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.workloads.model_inputs import Inputs
from powertrip_lib.core.workloads.model_state import State, as_numbers
from powertrip_lib.core.workloads.samples import IGNORED


def own_losses(recipe: Recipe, model: nn.Module, x: Inputs, y: Tensor, start: State) -> Tensor:
    """What a user's `local_loss` returns, or else their workload's `loss`."""
    if not recipe.local_loss:
        assert recipe.own_loss
        return recipe.own_loss(model(x), y).float()
    losses = recipe.local_loss(model, x, y, start)
    if not isinstance(losses, Tensor):
        raise InputError(f"local_loss should return a tensor of each sample's loss, not {type(losses).__name__}.")
    return losses.float()


def label_losses(logits: Tensor, y: Tensor) -> Tensor:
    """Each label's cross-entropy, in one row; 0 for an `IGNORED` one. The classes are the last axis."""
    return cross_entropy(logits.flatten(0, -2), y.reshape(-1), reduction="none")


def over_counted_labels(losses: Tensor, y: Tensor, real: Tensor) -> Tensor:
    """Scales [sites, batch, tokens] losses so that their mean leaves the `IGNORED` labels out, as torch's own does.

    `real` is [sites, batch], with zeros for the samples that only pad a batch.

    >>> over_counted_labels(torch.tensor([[[3.0, 0.0]]]), torch.tensor([[[7, IGNORED]]]), torch.ones(1, 1)).mean()
    tensor(3.)
    """
    counted = ((y.reshape(losses.shape) != IGNORED).sum(2) * real).sum(1)
    return losses * (real.sum(1) * losses.shape[2] / counted.clamp(min=1)).view(-1, 1, 1)


def scores(recipe: Recipe, outputs: Tensor, y: Tensor) -> Tensor:
    """[2, n]: the hits and the losses of each label, or under a user's loss of each sample.

    Where the outputs are not the labels' logits there is no accuracy, and the hits are NaN.
    """
    if not recipe.own_loss:
        logits = as_numbers(outputs).flatten(0, -2)
        return torch.stack([logits.argmax(dim=1) == y.reshape(-1), label_losses(logits, y)])
    losses = recipe.own_loss(outputs, y).float()
    losses = losses.reshape(len(y), -1).mean(1) if losses.dim() else losses.expand(len(y))
    are_logits = isinstance(outputs, Tensor) and outputs.shape[:-1] == y.shape and outputs.shape[-1] >= recipe.classes
    if recipe.classes > 1 and are_logits:
        return torch.stack([(outputs.argmax(dim=-1) == y).reshape(len(y), -1).float().mean(1), losses])
    return torch.stack([torch.full_like(losses, torch.nan), losses])
