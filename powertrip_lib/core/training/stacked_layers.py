"""Layers that `vmap` lacks, does slowly, or would let padding into. Every other operation goes to `vmap` as it is."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from powertrip_lib.core.training.site_mapping import all_sites, is_stacked, needs_gradient
from powertrip_lib.core.training.unrolled_convolution import convolution, pooling


class StackedLayers(TorchFunctionMode):
    """Swaps the layers in, inside `vmap`. `real` is a site's [batch] ones, with zeros for padding, if there is any."""

    def __init__(self, real: Tensor | None) -> None:
        self.real = real

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.batch_norm and self.real is not None:
            return _batch_norm(self.real, *args, **kwargs)
        if function == _REQUIRES_GRAD:
            return needs_gradient(args[0])
        if function is Tensor.register_hook:
            raise NotImplementedError("it puts a hook on a gradient")
        result = _LAYERS[function](*args, **kwargs or {}) if function in _LAYERS else None
        return function(*args, **kwargs or {}) if result is None else result


class _Dense(torch.autograd.Function):
    """A linear layer on [sites, rows, features], whose weights' gradient comes out laid as they are."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return x.bmm(weight.mT) if bias is None else torch.baddbmm(bias.unsqueeze(1), x, weight.mT)

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (of_x, of_weight, of_bias) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            slope.bmm(weight.conj()) if of_x else None,
            slope.mT.bmm(x.conj()) if of_weight else None,
            slope.sum(1) if of_bias else None,
        )


def _affine(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:  # [sites, features, batch]
    return weight.bmm(x) if bias is None else torch.baddbmm(bias.unsqueeze(2), weight, x)


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    def stacked(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if x.dim() == 3 and x.mT.is_contiguous():  # the batch is last, as after a convolution
            return _affine(x.mT, weight, bias).mT
        return _Dense.apply(x.reshape(len(x), -1, x.shape[-1]), weight, bias).view(*x.shape[:-1], -1)

    shared = not is_stacked(weight)  # frozen, so one product serves all the sites
    return None if shared or weight.dim() != 2 else all_sites(stacked, input, weight, bias)


def _attention(query: Tensor, key: Tensor, value: Tensor, *args: Any, **given: Any) -> Any:
    """`nn.MultiheadAttention`, in its usual form. Inputs are [tokens, batch, features]."""
    _, heads, in_weight, in_bias, extra_key, _, extra_zero, dropout, out_weight, out_bias = args
    mask, padding, dropout = given["attn_mask"], given["key_padding_mask"], dropout * given["training"]
    if not (query is key is value and query.dim() == 3 and extra_key is None) or extra_zero or given["need_weights"]:
        return None
    tokens, batch = query.shape[:2]
    mixed = _dense(query.transpose(0, 1), in_weight, in_bias).view(batch, tokens, 3, heads, -1)
    query, key, value = (part.transpose(1, 2) for part in mixed.unbind(2))  # [batch, heads, tokens, features]
    if mask is None and padding is None:  # softmax is faster along any axis but the last
        weights = (key @ query.mT * query.shape[-1] ** -0.5).softmax(dim=2).mT
        out = functional.dropout(weights, dropout) @ value
    else:  # the module has made both masks additive
        both: Any = 0 if mask is None else mask.view(-1, heads if mask.dim() == 3 else 1, tokens, tokens)
        both = both + (0 if padding is None else padding.view(batch, 1, 1, tokens))
        fused = _fused_attention(query, key, value, both, dropout)
        out = functional.scaled_dot_product_attention(query, key, value, both, dropout) if fused is None else fused
    return _dense(out.transpose(1, 2).flatten(2), out_weight, out_bias).transpose(0, 1), None


def _fused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    """The CPU's fused kernel, which `vmap` lacks, with the sites as more of the batch. A mask must serve them all."""
    is_usual = query.is_cpu and query.dim() == 4 and query.shape == key.shape == value.shape and not dropout_p
    if not is_usual or any(part.stride(-1) != 1 for part in (query, key, value)):
        return None
    if (mask := attn_mask) is not None:
        mask = mask[(None,) * (4 - mask.dim())]
        if is_stacked(mask) or mask.dtype != query.dtype or len(mask) > 1 or is_causal:
            return None

    def stacked(*parts: Tensor) -> Tensor:  # [sites, batch, heads, tokens, features]
        fused = torch._scaled_dot_product_flash_attention_for_cpu
        query, key, value = (part.flatten(0, 1) for part in parts)
        out, _ = fused(query, key, value, is_causal=is_causal, attn_mask=mask, scale=scale)
        return out.unflatten(0, parts[0].shape[:2])

    return all_sites(stacked, query, key, value)


def _dense(*tensors: Any) -> Tensor:
    return functional.linear(*tensors) if (out := _linear(*tensors)) is None else out


def _embedding(input: Tensor, weight: Tensor, padding_idx: int | None, sparse: bool, **given: Any) -> Tensor:
    """`vmap` keeps only the first site's row of padding from learning."""
    if given["max_norm"] or given["scale_grad_by_freq"]:
        raise NotImplementedError("an embedding has max_norm or scale_grad_by_freq")
    found = functional.embedding(input, weight)
    return found if padding_idx is None else found.where(input[..., None] != padding_idx % len(weight), found.detach())


def _conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    if not input.is_cpu or input.dim() != 4 or groups > 1 or isinstance(padding, str):
        return None
    pairs = [size if isinstance(size, tuple) else (*np.broadcast_to(size, 2),) for size in (stride, padding, dilation)]
    return all_sites(lambda x, w, b: convolution(x, w, b, *pairs), input, weight, bias)


def _pool2d(pool: Callable[..., Tensor], input: Tensor, *args: Any, **kwargs: Any) -> Tensor | None:
    if not input.is_cpu or input.dim() != 4:
        return None
    return all_sites(partial(pooling, pool=lambda x: pool(x, *args, **kwargs)), input)


def _batch_norm(
    real: Tensor, x: Tensor, means: Any, variances: Any, weight: Any, bias: Any, training: bool, **given: float
) -> Tensor:
    """BatchNorm over the real samples. A site with one value a channel uses its running statistics."""
    if not training:
        return functional.batch_norm(x, means, variances, weight, bias, eps=given["eps"])
    flat = x.reshape(*x.shape[:2], -1)
    if means is None and flat.shape[2] == 1:
        raise NotImplementedError("a BatchNorm without running statistics may be left with one value")
    real = real.repeat_interleave(len(x) // len(real)).view(-1, 1, 1)
    count = real.sum() * flat.shape[2]
    mean = (flat * real).sum((0, 2)) / count
    variance = ((flat - mean[:, None]).square() * real).sum((0, 2)) / count
    if means is not None:
        with torch.no_grad():
            means += given["momentum"] * (count > 1) * (mean - means)
            variances += given["momentum"] * (count > 1) * (variance * count / (count - 1).clamp(min=1) - variances)
        mean, variance = mean.where(count > 1, means), variance.where(count > 1, variances)
    scale = (variance + given["eps"]).rsqrt() * (1 if weight is None else weight)
    return ((flat - mean[:, None]) * scale[:, None] + (0 if bias is None else bias[:, None])).view(x.shape)


def _lstm_cell(given: Tensor, own: Tensor, _hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    keep_new, keep_old, new, show = (given + own).chunk(4, dim=1)
    cell = torch.addcmul(keep_old.sigmoid() * cell, keep_new.sigmoid(), new.tanh())
    return show.sigmoid() * cell.tanh(), cell


def _gru_cell(given: Tensor, own: Tensor, hidden: Tensor) -> tuple[Tensor]:
    (reset, keep, new), (own_reset, own_keep, own_new) = given.chunk(3, dim=1), own.chunk(3, dim=1)
    return ((new + (reset + own_reset).sigmoid() * own_new).tanh().lerp(hidden, (keep + own_keep).sigmoid()),)


def _recurrent(cell: Callable[..., Sequence[Tensor]], input: Tensor, first: Any, weights: Any, *options: Any) -> Any:
    """`nn.LSTM` and `nn.GRU`, a time step after another."""
    if isinstance(options[0], list):  # a packed sequence
        return None
    _, layers, dropout, training, two_way, batch_first = options
    first, ways = [first] if isinstance(first, Tensor) else first, 1 + two_way

    def unrolled(x: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:  # [sites, time, batch, features]
        states, rest, last = tensors[: len(first)], tensors[len(first) :], []
        each = len(rest) // (layers * ways)
        for layer in range(layers):
            inputs, outputs = torch.dropout(x.contiguous(), dropout, training) if layer and dropout else x, []
            for way, at in enumerate(range(layer * ways, (layer + 1) * ways)):
                own = rest[at * each : (at + 1) * each]
                state, hidden = [one[:, at].mT.contiguous() for one in states], []
                for now in inputs.mT.unbind(1)[:: 1 - 2 * way]:
                    state = list(cell(_affine(now, *own[::2]), _affine(state[0], *own[1::2]), *state))
                    hidden.append(state[0])
                outputs.append(torch.stack(hidden[:: 1 - 2 * way], dim=1))
                last.append(state)
            x = (torch.cat(outputs, dim=2) if two_way else outputs[0]).mT
        return x, *(torch.stack(kind, dim=1).mT for kind in zip(*last, strict=True))

    output, *last = all_sites(unrolled, input.transpose(0, int(batch_first)), *first, *weights)
    return output.transpose(0, int(batch_first)), *last


_REQUIRES_GRAD = Tensor.requires_grad.__get__  # type: ignore[attr-defined]
_LAYERS: dict[object, Callable[..., Any]] = {
    functional.linear: _linear,
    functional.multi_head_attention_forward: _attention,
    functional.scaled_dot_product_attention: _fused_attention,
    functional.embedding: _embedding,
    functional.conv2d: _conv2d,
    functional.max_pool2d: partial(_pool2d, functional.max_pool2d),
    functional.avg_pool2d: partial(_pool2d, functional.avg_pool2d),
    torch.lstm: partial(_recurrent, _lstm_cell),
    torch.gru: partial(_recurrent, _gru_cell),
}
