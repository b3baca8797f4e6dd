"""What a model holds: which of its tensors are trained and which are sent, and copies that share nothing with it."""

import copy
import types
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

State = dict[str, Tensor]


def trained_parameters(model: nn.Module) -> dict[str, nn.Parameter]:
    """The parameters that are not frozen."""
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


def shared_state(model: nn.Module) -> State:
    """What an update holds: trained parameters (tied ones once), then buffers, such as BatchNorm's.

    Frozen parameters that the model `moves_itself`, as a moving average of its weights, count as buffers.
    """
    named: dict[str, Tensor] = dict(trained_parameters(model))
    if not getattr(model, "has_frozen_base", False):
        named |= dict(model.named_buffers())
        named |= {name: model.get_parameter(name) for name in getattr(model, "moves_itself", ())}
    return {name: value.detach() for name, value in named.items()}


def tensors_of(model: nn.Module) -> State:
    """Every parameter and buffer."""
    return dict(model.named_parameters()) | dict(model.named_buffers())


def load(model: nn.Module, state: State) -> None:
    """Write values into the tensors of those names."""
    tensors = tensors_of(model)
    for name, value in state.items():
        tensors[name].detach().copy_(value)


def as_numbers(value: Tensor) -> Tensor:
    """A tensor as real numbers that can be subtracted and averaged. A complex one gains a last axis of two.

    >>> as_numbers(torch.tensor([1 + 2j])).tolist(), as_numbers(torch.tensor(True)).item()
    ([[1.0, 2.0]], 1.0)
    """
    if value.is_complex():
        return torch.view_as_real(value.resolve_conj())
    if value.is_floating_point():
        return value if value.element_size() >= 4 else value.float()
    return value.float() if value.is_mps else value.double()


def are_equal(one: Tensor, other: Tensor) -> bool:
    """Equal, with a NaN equal to a NaN."""
    return one.shape == other.shape and (one.is_meta or one.equal(other) or one.allclose(other, 0, 0, equal_nan=True))


def copied(model: nn.Module, shared: list[Any] | None = None) -> nn.Module:
    """A copy that works as the model does, and has nothing in common with it but what is to be `shared`.

    `deepcopy` alone loses the hooks of parameters, leaves the model's lambdas pointing at the old model, and refuses
    tensors that were computed, as `weight_norm`'s are.
    """
    twins: dict[int, Any] = {id(thing): thing for thing in shared or ()}
    for layer in model.modules():
        for held in vars(layer).values():
            if isinstance(held, dict | set) and not held:  # a layer has a dozen, which `deepcopy` is slow at
                twins[id(held)] = held.copy()
            elif isinstance(held, Tensor) and not held.is_leaf:
                twins[id(held)] = held.detach().clone()
    with torch.no_grad():
        twin = copy.deepcopy(model, twins)
    for old, new in zip(model.parameters(), twin.parameters(), strict=True):
        if new is not old:
            new.requires_grad = old.requires_grad
            for hook in (old._backward_hooks or {}).values():
                new.register_hook(_rebound(hook, twins))
            for hook in (old._post_accumulate_grad_hooks or {}).values():
                new.register_post_accumulate_grad_hook(_rebound(hook, twins))
    for layer in twin.modules():
        _rebind_within(vars(layer), twins)
        if isinstance(layer, nn.RNNBase):  # cuDNN wants its weights in one block of memory, and copying parts them
            layer.flatten_parameters()
    return twin


def _rebind_within(holder: Any, twins: dict[int, Any]) -> None:
    for key, held in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        if isinstance(held, types.FunctionType):
            holder[key] = _rebound(held, twins)
        elif isinstance(held, dict | list) and held:
            _rebind_within(held, twins)


def _rebound(function: Any, twins: dict[int, Any]) -> Any:
    """A function that names the copies of what this one names."""
    if isinstance(function, types.MethodType):
        return types.MethodType(function.__func__, twins.get(id(function.__self__), function.__self__))
    if not isinstance(function, types.FunctionType):
        return function
    cells = list(function.__closure__ or ())
    for at, cell in enumerate(cells):
        with suppress(ValueError, KeyError):  # it is empty, or holds nothing of the model's
            cells[at] = types.CellType(twins[id(cell.cell_contents)])
    defaults = tuple(twins.get(id(value), value) for value in function.__defaults__ or ())
    twin = types.FunctionType(function.__code__, function.__globals__, function.__name__, defaults, tuple(cells))
    twin.__kwdefaults__, twin.__dict__ = function.__kwdefaults__, function.__dict__
    return twin
