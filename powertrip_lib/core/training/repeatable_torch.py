"""Makes torch compute the same whatever ran before, and leaves it as it was for the caller."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor, backends
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from powertrip_lib.base.seeds import stream
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.workloads.generators import LOCK


@contextmanager
def repeatable(device: torch.device, has_own_code: bool = False) -> Iterator[None]:
    """One thread, full precision and deterministic kernels. The caller's settings and random state come back.

    Torch has one generator and one set of settings for all threads, so others wait at the door.
    """
    with LOCK, ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        _pin(stack, backends.cudnn, enabled=True, deterministic=True, benchmark=False)
        _pin_full_precision(stack)
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.enter_context(torch.enable_grad())
        if device.type != "cpu":
            _pin_order_of_sums(stack)
            stack.enter_context(_OrderlyPooling() if has_own_code else nullcontext())
        yield


def _pin(stack: ExitStack, owner: Any, **settings: object) -> None:
    for name, value in settings.items():
        stack.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)


def _pin_full_precision(stack: ExitStack) -> None:
    """From 2.9 on torch has two sets of switches, and raises on reading an older one that the newer contradict.

    Models read them, through `cudnn.flags` for one, so both sets are put right.
    """
    cudnn: Any = backends.cudnn
    mkldnn: Any = backends.mkldnn
    has_newer = hasattr(backends, "fp32_precision")
    owners = [backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn] if has_newer else []
    for owner in owners:  # these come back last, as the older switches overwrite them
        stack.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
    with suppress(RuntimeError):  # the caller's own switches contradict each other
        _pin(stack, cudnn, allow_tf32=False)
    with suppress(RuntimeError):
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    for owner in owners:
        owner.fp32_precision = "ieee"


def _pin_order_of_sums(stack: ExitStack) -> None:
    """A GPU adds in any order in the backward pass of fused attention, `gather`, indexing and the like.

    Of an operation that has no repeatable form, torch warns by name.
    """
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # which cuBLAS needs in order to repeat
    stack.enter_context(sdpa_kernel(SDPBackend.MATH))
    stack.callback(torch.set_deterministic_debug_mode, mode := torch.get_deterministic_debug_mode())
    torch.set_deterministic_debug_mode(mode or "warn")


class _OrderlyPooling(TorchFunctionMode):
    """Adaptive pooling as slices, an axis at a time. Torch has no form of it that repeats on CUDA."""

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function not in _POOLS or len(args) != 2 or (kwargs or {}).get("return_indices"):
            return function(*args, **kwargs or {})
        (x, sizes), (axes, pool) = args, _POOLS[function]
        for axis, size in enumerate([sizes] * axes if isinstance(sizes, int) else sizes, start=-axes):
            length = x.shape[axis]
            size = size or length
            windows = [(at * length // size, math.ceil((at + 1) * length / size)) for at in range(size)]
            x = torch.stack([pool(x.narrow(axis, first, end - first), axis) for first, end in windows], axis)
        return x


def _largest(x: Tensor, axis: int) -> Tensor:
    return x.max(axis).values


_POOLS: dict[object, tuple[int, Any]] = {
    getattr(functional, f"adaptive_{kind}_pool{axes}d"): (axes, pool)
    for kind, pool in (("avg", torch.mean), ("max", _largest))
    for axes in (1, 2, 3)
}


def generator_of(device: str) -> Any:
    """What has `get_rng_state` and `set_rng_state` for a device."""
    return getattr(torch, device) if device in ("cuda", "mps") else torch


def seed_torch(recipe: Recipe, purpose: str, round_number: int = 0, site: int = 0) -> Tensor:
    """Start torch's own generators from one of our streams. Returns the state of the device's."""
    seed = int(stream(recipe.seed, purpose, round_number, site).integers(2**63))
    torch.default_generator.manual_seed(seed)
    if (generator := generator_of(recipe.device)) is not torch:
        generator.manual_seed(seed)
    return generator.get_rng_state()
