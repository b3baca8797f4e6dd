"""Aggregation (Eq. 2): the sites' updates into one change of the global model."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.user_code import blamed
from powertrip_lib.core.workloads.model_state import as_numbers


def unbounded(state: dict[str, Tensor]) -> set[str]:
    """The names of the tensors that hold an infinity or a NaN, as an additive mask does."""
    return {name for name, value in state.items() if not (value.is_meta or value.isfinite().all())}


def change(old: Tensor, new: Tensor, is_unbounded: bool) -> Tensor:
    """`new - old`, in real numbers. An infinity or a NaN that stays has not changed, and one that goes counts as 0.

    >>> change(torch.tensor([-torch.inf, torch.inf, 1]), torch.tensor([-torch.inf, 5, 3]), True).tolist()
    [0.0, 5.0, 2.0]
    """
    old, new = as_numbers(old), as_numbers(new)
    if not is_unbounded:
        return new - old
    return (new - old.nan_to_num(0, 0, 0)).masked_fill(new.isclose(old, 0, 0, equal_nan=True), 0)


class Average:
    """The weighted sum of the updates, added up as they come.

    A user's `aggregation(updates, weights)` replaces it for each parameter, and then every site's update is held
    until the end of the round. Buffers always take the weighted mean, whatever the weights add up to: a variance that
    went further than every site's could turn negative.
    """

    def __init__(self, parameters: Iterable[str], aggregation: Callable[[Tensor, Tensor], Tensor] | None) -> None:
        self.parameters, self.aggregation = dict.fromkeys(parameters), aggregation
        self.sums: dict[str, Tensor] = {}
        self.held: dict[str, list[Tensor]] = {name: [] for name in self.parameters if aggregation}
        self.weights: list[Tensor] = []
        self.lengths: list[Tensor] = []  # of each update, over all its parameters

    def add(self, updates: dict[str, Tensor], weights: Tensor) -> None:
        """Take in some sites' updates, each [sites, ...], with their [sites] weights."""
        self.weights.append(weights)
        if trained := [update for name, update in updates.items() if name in self.parameters]:
            self.lengths.append(_lengths(trained))
        for name, update in updates.items():
            if name in self.held:
                self.held[name].append(update)
            if len(weights) == 1:
                self.sums[name] = self.sums.get(name, 0) + weights[0] * update[0]
            else:
                self.sums[name] = self.sums.get(name, 0) + torch.tensordot(weights.to(update.dtype), update, dims=1)

    def agreement(self) -> Tensor:
        """The mean cosine between two sites' updates, each pair weighted by its parts in the sum; NaN without a pair.

        It needs only the updates' lengths and their sum's, as |Σ a|² = Σ |a|² + the products of all pairs.

        >>> average = Average(["w"], None)
        >>> average.add({"w": torch.tensor([[1.0, 0.0], [3.0, 4.0]])}, torch.tensor([0.5, 0.5]))
        >>> round(average.agreement().item(), 4)
        0.6
        """
        if not self.lengths:
            return torch.tensor(torch.nan)
        parts = torch.cat(self.weights) * torch.cat(self.lengths)
        whole = _lengths([total[None] for name, total in self.sums.items() if name in self.parameters])
        own = parts.square().sum()
        cosine = (whole.square() - own) / (parts.sum().square() - own)
        return cosine.clamp(-1, 1).where(parts.count_nonzero() > 1, torch.nan)[0]  # rounding may take it beyond

    def result(self) -> dict[str, Tensor]:
        """The change of each parameter and buffer; none if no site trained."""
        changes = dict(self.sums)
        for name, updates in self.held.items():
            if self.aggregation and updates:
                with blamed(f"aggregating {len(torch.cat(self.weights))} sites' updates of {name}", self.aggregation):
                    changes[name] = one = self.aggregation(torch.cat(updates), torch.cat(self.weights))
                if not isinstance(one, Tensor) or one.shape != updates[0].shape[1:]:
                    raise InputError(f"aggregation should return one update: for {name}, {updates[0].shape[1:]}.")
        for name in changes.keys() - self.parameters:
            total = torch.cat(self.weights).to(changes[name].dtype).sum()
            changes[name] = changes[name] / total.where(total != 0, 1)
        return changes


def _lengths(stacks: list[Tensor]) -> Tensor:
    """Each site's norm over some [sites, ...] tensors."""
    return torch.stack([stack.reshape(len(stack), -1).float().norm(dim=1) for stack in stacks]).norm(dim=0)
