"""A batch's inputs, and the ways in which a model may take several of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from inspect import Parameter, signature
from itertools import takewhile
from typing import Any, Literal

import numpy as np
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from powertrip_lib.core.workloads.row_forms import LABELS, TOKENS

Inputs = Tensor | tuple[Tensor, ...]
"""One tensor, in which several inputs of one shape and type are stacked on axis 1, or a tuple of unlike ones."""

_MEANT_FOR_OTHERS = (*TOKENS, *LABELS, "position_ids", "inputs_embeds", "head_mask", "past_key_values")


def as_inputs(x: np.ndarray, tensor_of: Callable[[np.ndarray], Tensor]) -> Inputs:
    """Samples as tensors."""
    return tuple(tensor_of(x[name].copy()) for name in x.dtype.names) if x.dtype.names else tensor_of(x)


def each(function: Callable[[Tensor], Tensor], x: Inputs) -> Inputs:
    """The same done to every input."""
    return tuple(map(function, x)) if isinstance(x, tuple) else function(x)


def tensors_in(x: Inputs) -> tuple[Tensor, ...]:
    """The one tensor, or the several."""
    return x if isinstance(x, tuple) else (x,)


@dataclass(frozen=True)
class Handing:
    """A hook that runs before `forward`, and hands it a batch's several inputs in the `form` that it takes.

    `keys` say under what name each input goes, if it does.
    """

    form: Literal["by name", "in order", "stacked", "tuple", "dict"]
    keys: tuple[str | None, ...]

    def __call__(self, _model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        is_whole_batch = len(args) == 1 and isinstance(args[0], Tensor | tuple | list)
        if self.form == "stacked" or not is_whole_batch or kwargs.keys() & self.keys:  # a loss has taken it apart
            return args, kwargs
        parts = apart(args[0])
        named = {key: part for key, part in zip(self.keys, parts, strict=True) if key}
        if self.form == "by name":
            return (), kwargs | named
        return {"in order": parts, "tuple": (parts,), "dict": (named,)}[self.form], kwargs


def apart(x: Inputs) -> tuple[Tensor, ...]:
    """Each of several inputs."""
    return tuple(part.contiguous() for part in x.unbind(1)) if isinstance(x, Tensor) else tuple(x)


def handings(model: nn.Module, names: tuple[str, ...], x: Inputs) -> Iterator[Handing]:
    """The ways to hand a model these inputs, the likeliest first. One that leaves an input out comes last."""
    parameters = list(signature(model.forward).parameters.values())
    plain = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    takes_any = any(one.kind is one.VAR_POSITIONAL for one in parameters)
    if all(name.isdecimal() for name in names):
        if takes_any or len(plain) >= len(names):
            yield Handing("in order", names)
        if isinstance(x, Tensor):
            yield Handing("stacked", names)
        yield Handing("tuple", names)
        return
    keys = _keys(names, plain, any(one.kind is one.VAR_KEYWORD for one in parameters))
    if all(keys):
        yield Handing("by name", keys)
    if takes_any:
        yield Handing("in order", names)
    if len(plain) <= 1:
        yield from (Handing("dict", names), Handing("tuple", names))
    if any(keys) and not all(keys):
        yield Handing("by name", keys)


def _keys(names: tuple[str, ...], plain: list[Parameter], takes_any_name: bool) -> tuple[str | None, ...]:
    """An input goes to the argument of its name. The others fill the arguments that are left, in order."""
    left = (one for one in plain if one.name not in names)

    def is_free(one: Parameter) -> bool:
        return one.default is one.empty or (one.default is None and one.name not in _MEANT_FOR_OTHERS)

    free, known = (one.name for one in takewhile(is_free, left)), {one.name for one in plain}
    return tuple(name if name in known else next(free, name if takes_any_name else None) for name in names)


class Reads(TorchFunctionMode):
    """Notes the `id` of every tensor that torch is given within it."""

    def __init__(self) -> None:
        self.ids: set[int] = set()

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for given in (*args, *(kwargs or {}).values()):
            self.ids.update(map(id, given if isinstance(given, tuple | list) else [given]))
        return function(*args, **kwargs or {})
