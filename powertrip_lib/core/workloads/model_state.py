"""What a model holds: which of its tensors are trained and which are sent."""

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
