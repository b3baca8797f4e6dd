"""`torch.func.vmap` over sites, and a way out of it, through the calls that it is itself made of.

Its public forms cost half of a small model's step. These calls are private, so `pyproject.toml` allows no newer
torch than has been run.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

_calls: Any = torch._C._functorch


def each_site(
    function: Callable[..., dict[str, Tensor]], *given: Mapping[str, Tensor | None], draws: bool = False
) -> dict[str, Tensor]:
    """Calls a function, which is written for one site, on tensors that are [sites, ...]. Any `None` is left out.

    Unless it is known that it `draws` random numbers, to draw one is an error.

    >>> each_site(lambda own: {"sum": own["x"].sum()}, {"x": torch.ones(2, 3)})
    {'sum': tensor([3., 3.])}
    """
    stacked = [{name: one for name, one in named.items() if one is not None} for named in given]
    sites = len(next(iter(stacked[0].values())))
    level = _calls._vmap_increment_nesting(sites, "different" if draws else "error")
    _calls._set_vmap_fallback_warning_enabled(False)  # it warns of slow operations
    try:
        out = function(*({name: _calls._add_batch_dim(v, 0, level) for name, v in own.items()} for own in stacked))
        return {name: _calls._remove_batch_dim(one, level, sites, 0) for name, one in out.items()}
    finally:
        _calls._set_vmap_fallback_warning_enabled(True)
        _calls._vmap_decrement_nesting()


def all_sites(function: Callable[..., Any], *tensors: Tensor | None) -> Any:
    """From inside `each_site`, calls a function on all the sites' tensors, [sites, ...] each."""
    level, sites = _calls.current_level(), _calls.CVmapInterpreterPtr(_calls.peek_interpreter_stack()).batchSize()
    layer = _calls.pop_dynamic_layer_stack()
    try:
        out = function(*(one if one is None else _calls._remove_batch_dim(one, level, sites, 0) for one in tensors))
    finally:
        _calls.push_dynamic_layer_stack(layer)
    if isinstance(out, Tensor):
        return _calls._add_batch_dim(out, 0, level)
    return [_calls._add_batch_dim(one, 0, level) for one in out]


def needs_gradient(tensor: Tensor) -> bool:
    """Inside `each_site`, the `requires_grad` that it hides."""
    return (_calls.get_unwrapped(tensor) if is_stacked(tensor) else tensor).requires_grad


def is_stacked(tensor: Tensor) -> bool:
    """Inside `each_site`, whether each site has its own."""
    return _calls.is_batchedtensor(tensor)
