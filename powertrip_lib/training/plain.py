"""One site at a time. This works for any `nn.Module`, and the faster paths are tested against it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from powertrip_lib.training.data import DeviceData
from powertrip_lib.training.optimisers import stepper
from powertrip_lib.training.recipe import Recipe


def train_site(model: nn.Module, recipe: Recipe, data: DeviceData, rows: Tensor, start: dict[str, Tensor]) -> Tensor:
    """Train the model, which is at `start`, on [steps, batch] rows. Returns the root mean square of their losses."""
    step = stepper(recipe, [parameter for parameter in model.parameters() if parameter.requires_grad])
    seen = []
    for x, y in zip(data.inputs(rows), data.y[rows], strict=True):
        losses = (recipe.local_loss or _cross_entropy)(model, x, y, start)
        step(losses.mean())
        seen.append(losses.detach().reshape(-1))
    return torch.cat(seen).square().mean().sqrt()


def _cross_entropy(model: nn.Module, x: Tensor, y: Tensor, _start: dict[str, Tensor]) -> Tensor:
    return cross_entropy(model(x), y, reduction="none")
