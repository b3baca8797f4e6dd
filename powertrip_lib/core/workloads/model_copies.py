"""Copies of a user's model that work as it does, whatever it holds."""

import copy
import types
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

Twins = dict[int, Any]
"""The copy of each object by its `id`, as `deepcopy` keeps them."""
_NEVER_CHANGE = {bool, int, float, str, types.NoneType}
_WAYS_OF_COPYING = ("__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__new__")


def copied(model: nn.Module, shared: list[Any] | None = None) -> nn.Module:
    """A copy that works as the model does, and has nothing in common with it but what is to be `shared`.

    `deepcopy` alone loses the hooks of parameters, leaves the model's lambdas pointing at the old model, and refuses
    tensors that were computed, as `weight_norm`'s are.
    """
    twins: Twins = {id(thing): thing for thing in shared or ()}
    layers = list(model.modules())
    with torch.no_grad():
        twin = _deep_copy(model, layers, twins)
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


def _deep_copy(model: nn.Module, layers: list[nn.Module], twins: Twins) -> nn.Module:
    """`deepcopy` is slow at a layer's many empty dicts and settings, so usual layers are filled in here."""

    def twin_of(held: Any) -> Any:
        if type(held) in _NEVER_CHANGE:
            return held
        if isinstance(held, (dict, set)) and not held:
            return twins.setdefault(id(held), held.copy())
        return copy.deepcopy(held, twins)

    for layer in layers:
        computed = (held for held in vars(layer).values() if isinstance(held, Tensor) and not held.is_leaf)
        twins |= {id(held): held.detach().clone() for held in computed}
    usual = [layer for layer in layers if _is_usual(layer)]
    twins |= {id(layer): object.__new__(type(layer)) for layer in usual}
    for layer in usual:
        twins[id(layer)].__dict__.update({name: twin_of(held) for name, held in vars(layer).items()})
    return copy.deepcopy(model, twins)


def _is_usual(layer: nn.Module) -> bool:
    return all(getattr(type(layer), name, None) is getattr(nn.Module, name, None) for name in _WAYS_OF_COPYING)


def _rebind_within(holder: Any, twins: Twins) -> None:
    for key, held in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        if isinstance(held, types.FunctionType):
            holder[key] = _rebound(held, twins)
        elif isinstance(held, (dict, list)) and held:
            _rebind_within(held, twins)


def _rebound(function: Any, twins: Twins) -> Any:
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
