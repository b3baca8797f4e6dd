"""A site's optimiser. It starts afresh in every round, as a site keeps nothing between rounds."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from powertrip_lib.training.recipe import Recipe


def stepper(recipe: Recipe, parameters: Sequence[Tensor]) -> Callable[[Tensor], None]:
    """A function that takes one step down a loss. Each element moves alone, so sites may be stacked."""
    if recipe.optimiser == "adamw":
        adamw = torch.optim.AdamW(parameters, recipe.learning_rate, fused=recipe.device != "mps")

        def adamw_step(loss: Tensor) -> None:
            adamw.zero_grad()
            loss.backward()
            adamw.step()

        return adamw_step

    def sgd_step(loss: Tensor) -> None:  # torch.optim.SGD would cost a fifth of the small CNN's time
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        with torch.no_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.add_(gradient, alpha=-recipe.learning_rate)

    return sgd_step
