"""Makes a user's model, and tries it: that catches a misfit before training, and shows how it is to be called."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.user_code import blamed
from powertrip_lib.core.workloads.generators import generators_in, preserved
from powertrip_lib.core.workloads.model_copies import copied
from powertrip_lib.core.workloads.model_inputs import Handing, Inputs, Reads, apart, each, handings, tensors_in
from powertrip_lib.core.workloads.model_state import are_equal, tensors_of, trained_parameters


class Asked(NamedTuple):
    """What a model's outputs must suit: a user's `loss`, or else the cross-entropy of labels like `y`."""

    y: Tensor
    classes: int
    loss: Callable[..., Any] | None = None


def own_model(make: Callable[[], Any], x: Inputs, asked: Asked, names: tuple[str, ...] = ()) -> nn.Module:
    """A model in training mode that maps a batch like `x` to what is `asked`. `names` are those of several inputs.

    It shares nothing with what `make` returned, which may be the user's only one, and the trials leave no mark on it.
    """
    with preserved(generators_in(make, asked.loss)):
        with blamed("making the model", make):
            made = make()
        if not isinstance(made, nn.Module):
            raise InputError(f"model should make an nn.Module, but returned {type(made).__name__}.")
        made = getattr(made, "_orig_mod", made)  # what `torch.compile` has wrapped; each copy would compile anew
        with blamed("copying the model", make):
            lazy = [value for value in made.buffers() if is_lazy(value)]  # torch cannot copy these
            model = copied(made, lazy).to(tensors_in(x)[0].device)
            model.train()
        count = 3 if len(names) == 2 else 2  # so that a batch is not taken for the inputs
        rows = torch.arange(count, device=asked.y.device) % len(asked.y)
        x, asked = each(itemgetter(rows), x), asked._replace(y=asked.y[rows])
        model = _taking_several(model, make, x, asked, names) if names else _tried(model, make, x, asked)
        if not trained_parameters(model):
            raise InputError("The model has no parameter to train: all are frozen, or none is registered.")
        if moving := _moves_itself(model, x):
            vars(model)["moves_itself"] = moving
    return model


def _tried(model: nn.Module, make: Callable[[], Any], x: Inputs, asked: Asked) -> nn.Module:
    """The model, if its outputs suit. One that builds parts of itself when first called comes back built."""
    if {value.dtype for value in model.parameters() if value.is_floating_point()} == {torch.float64}:
        model.register_forward_pre_hook(_in_double, prepend=True)
    has_lazy_layers = any(map(is_lazy, tensors_of(model).values()))
    tried = model if has_lazy_layers else copied(model)
    given = " and ".join(f"{tuple(part.shape)} and {part.dtype}" for part in tensors_in(x))
    with blamed(f"trying the model, which cannot take inputs of shape {given}", make), torch.no_grad():
        tried.eval()
        logits = tried(each(torch.clone, x))
        tried.train()
    if _shapes(tried) != _shapes(model):
        model = tried
    if not isinstance(logits, Tensor) and hasattr(logits, "logits"):  # as Hugging Face's return
        model.register_forward_hook(lambda *call: call[2].logits)
        logits = logits.logits
    (_check_loss if asked.loss else _check_logits)(logits, asked)
    return model


def _check_logits(logits: object, asked: Asked) -> None:
    shape = tuple(logits.shape) if isinstance(logits, Tensor) else ()
    if shape[:-1] not in (tuple(asked.y.shape), (asked.y.numel(),)) or shape[-1] < asked.classes:
        found = shape if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        hint = " Of one-hot labels, give the argmax." * (shape == asked.y.shape and asked.y.dim() > 1)
        raise InputError(
            f"The model should return logits of shape {(*asked.y.shape, asked.classes)}, not {found}.{hint} For any"
            " other outputs, give Workload(..., loss=FUNCTION)."
        )


def _check_loss(outputs: Any, asked: Asked) -> None:
    assert asked.loss
    count, labels = len(asked.y), tuple(asked.y.shape)
    with blamed(f"trying the loss on labels of shape {labels} and {asked.y.dtype}", asked.loss), torch.no_grad():
        losses = asked.loss(outputs, asked.y.clone())
    if not isinstance(losses, Tensor) or (losses.dim() and len(losses) not in (count, asked.y.numel())):
        found = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else type(losses).__name__
        raise InputError(f"loss should return a tensor of each sample's loss, here of {count}, not {found}.")
    is_one_a_label = isinstance(outputs, Tensor) and outputs.numel() == asked.y.numel()
    if is_one_a_label and outputs.dim() != asked.y.dim() and _broadcasts(outputs, asked):
        raise InputError(
            f"loss holds every output against every label, as the outputs are {tuple(outputs.shape)} and the labels"
            f" {labels}. Give them one shape, with squeeze(-1), say."
        )


def _broadcasts(outputs: Tensor, asked: Asked) -> bool:
    """Whether the loss takes [batch, 1] less [batch], which torch allows. It then changes once the shapes are alike."""
    assert asked.loss
    y = torch.arange(asked.y.numel(), device=asked.y.device).view(asked.y.shape).remainder(2).to(asked.y.dtype)
    outputs = (0.25 + y / 2).to(outputs.dtype).view(outputs.shape)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # it may insist on the shapes as they are
        as_given, alike = asked.loss(outputs, y), asked.loss(outputs, y.view(outputs.shape))
        both_ways = (alike, asked.loss(outputs.view(y.shape), y))
        return not any(torch.allclose(as_given.mean(), other.mean()) for other in both_ways)
    return False


def _shapes(model: nn.Module) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in tensors_of(model).items()}


def _in_double(_model: nn.Module, args: tuple[Inputs, ...]) -> tuple[Inputs, ...]:
    return tuple(each(lambda part: part.double() if part.is_floating_point() else part, x) for x in args)


def _taking_several(
    model: nn.Module, make: Callable[[], Any], x: Inputs, asked: Asked, names: tuple[str, ...]
) -> nn.Module:
    """The model, with the first way to hand it the inputs that works."""
    errors = []
    for handing in handings(model, names, x):
        hook = model.register_forward_pre_hook(handing, with_kwargs=True, prepend=True)
        try:
            model = _tried(model, make, x, asked)
        except InputError as error:
            errors.append(error)
            hook.remove()
        else:
            _warn_of_unread(model, handing, x, names)
            return model
    if errors:
        raise errors[0]
    raise InputError(f"The model's forward takes none of {list(names)}. Name its inputs: Workload(..., inputs=NAMES).")


def _warn_of_unread(model: nn.Module, handing: Handing, x: Inputs, names: tuple[str, ...]) -> None:
    if handing.form == "stacked":
        return
    parts, tried = apart(each(torch.clone, x)), copied(model)
    tried.eval()
    with torch.no_grad(), Reads() as reads:
        tried(parts)
    if unread := [name for name, part in zip(names, parts, strict=True) if id(part) not in reads.ids]:
        warnings.warn(
            f"The model never reads its input {' or '.join(map(repr, unread))}. If it should, give its forward an"
            " argument for it; if not, leave it out of the rows, or of Workload(..., inputs=NAMES).",
            stacklevel=1,
        )


def _moves_itself(model: nn.Module, x: Inputs) -> list[str]:
    """The frozen parameters that the model changes while it trains."""
    frozen = {name: value for name, value in model.named_parameters() if not value.requires_grad}
    if not frozen:
        return []
    tried = copied(model)
    with torch.no_grad(), suppress(Exception):  # training meets the same error, and says what led to it
        for parameter in trained_parameters(tried).values():
            parameter.add_(0.01)  # or else an average that follows the weights would have nowhere to go
        tried(each(torch.clone, x))
    return [name for name, value in frozen.items() if not are_equal(tried.get_parameter(name), value)]
