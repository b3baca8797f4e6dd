"""The aggregator's own optimiser, as in DiLoCo (Douillard et al., 2023): Nesterov momentum on the mean update."""

from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor

_PREFIX = "velocity/"


class OuterStep:
    """Moves the global model. At rate 1 with no momentum it is FedAvg; buffers always move as in FedAvg."""

    def __init__(self, parameters: Collection[str], rate: float, momentum: float) -> None:
        self.parameters, self.rate, self.momentum = set(parameters), rate, momentum
        self.velocity: dict[str, Tensor] = {}

    def apply(self, state: dict[str, Tensor], changes: dict[str, Tensor]) -> None:
        """Change `state` in place, given the mean of the sites' updates."""
        for name, change in changes.items():
            if name in self.parameters:
                if self.momentum:
                    self.velocity[name] = self.momentum * self.velocity.get(name, 0) + change
                    change = change + self.momentum * self.velocity[name]
                change = self.rate * change
            _add(state[name], change)

    def saved(self) -> dict[str, np.ndarray]:
        """The momentum, as a checkpoint holds it."""
        return {_PREFIX + name: value.cpu().numpy().copy() for name, value in self.velocity.items()}

    def restore(self, saved: Mapping[str, np.ndarray], device: torch.device | None = None) -> None:
        """Take the momentum from among a checkpoint's arrays."""
        names = (name for name in saved if name.startswith(_PREFIX))
        self.velocity = {name.removeprefix(_PREFIX): torch.tensor(saved[name], device=device) for name in names}


def _add(value: Tensor, change: Tensor) -> None:
    """See `aggregation.change` for what is not finite. A count or a flag takes the nearest value that it can."""
    if value.is_complex():
        value = torch.view_as_real(value)
    if value.is_floating_point():
        value.copy_(value.where(change == 0, value.nan_to_num(0, 0, 0) + change))
    else:
        value.copy_(value.long() + change.round().long())
