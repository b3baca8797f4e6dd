"""The aggregator's own optimiser: Nesterov momentum on the mean update, as in DiLoCo (Douillard et al., 2023).

Where updates come a few at a time, it is *delayed Nesterov* (Liu et al., arXiv 2401.09135). Each merge moves the model
by its share of a whole round. The momentum moves, and acts, only once those shares add up to a round. Applied at every
merge, it would act many times before a site has seen its effect once.
"""

from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor

ROUNDING = 1e-9


class OuterStep:
    """Moves the global model. At rate 1 with no momentum it is FedAvg; buffers always move as in FedAvg."""

    def __init__(self, parameters: Collection[str], rate: float, momentum: float) -> None:
        self.parameters, self.rate, self.momentum = set(parameters), rate, momentum
        self.velocity: dict[str, Tensor] = {}
        self.pending: dict[str, Tensor] = {}  # the part of a round's mean update that the momentum has yet to take in
        self.filled = 0.0  # the share of a round that this is

    def apply(self, state: dict[str, Tensor], changes: dict[str, Tensor], share: float = 1.0) -> None:
        """Change `state` in place, given the mean of some updates, which are a `share` of a whole round's."""
        ends_a_round = self.filled + share >= 1 - ROUNDING
        self.filled = max(self.filled + share - 1, 0.0) if ends_a_round else self.filled + share
        for name, change in changes.items():
            if name in self.parameters:
                step = share * change
                if self.momentum:
                    self.pending[name] = self.pending.get(name, 0) + step
                if self.momentum and ends_a_round:
                    step = step + self.momentum * self._next_velocity(name, change)
                change = self.rate * step
            add_change(state[name], change)

    def _next_velocity(self, name: str, change: Tensor) -> Tensor:
        """What the last merge brought beyond a whole round begins the next one."""
        whole = self.pending.pop(name)
        if self.filled:
            self.pending[name] = self.filled * change
            whole = whole - self.pending[name]
        self.velocity[name] = self.momentum * self.velocity.get(name, 0) + whole
        return self.velocity[name]

    def saved(self) -> dict[str, np.ndarray]:
        """The momentum and what it waits for, as a checkpoint holds them."""
        held = {f"velocity/{name}": value for name, value in self.velocity.items()}
        held |= {f"pending/{name}": value for name, value in self.pending.items()}
        filled = {"outer/filled": np.array(self.filled)} if self.filled else {}
        return {name: value.cpu().numpy().copy() for name, value in held.items()} | filled

    def restore(self, saved: Mapping[str, np.ndarray], device: torch.device | None = None) -> None:
        """Take them from among a checkpoint's arrays."""
        self.velocity, self.pending = (tensors_under(prefix, saved, device) for prefix in ("velocity/", "pending/"))
        self.filled = float(saved.get("outer/filled", 0))


def tensors_under(prefix: str, saved: Mapping[str, np.ndarray], device: torch.device | None) -> dict[str, Tensor]:
    """The arrays of a checkpoint whose names begin so, by the rest of their names."""
    names = (name for name in saved if name.startswith(prefix))
    return {name.removeprefix(prefix): torch.tensor(saved[name], device=device) for name in names}


def add_change(value: Tensor, change: Tensor) -> None:
    """See `aggregation.change` for what is not finite. A count or a flag takes the nearest value that it can."""
    if value.is_complex():
        value = torch.view_as_real(value)
    if value.is_floating_point():
        value.copy_(value.where(change == 0, value.nan_to_num(0, 0, 0) + change))
    else:
        value.copy_(value.long() + change.round().long())
