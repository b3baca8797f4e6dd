"""Everything that decides training, apart from the data and each round's work."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.metadata import version
from typing import Any

from powertrip_lib.base.errors import InputError, first_line
from powertrip_lib.base.user_code import blamed, code_digest
from powertrip_lib.core.scenario import Scenario, plain_value
from powertrip_lib.core.workloads.pretrained_files import Adapter

TRAINING_VERSION = 1
"""Part of every key in the run store. Raise it when the same recipe, data and work would give other weights."""
OWN_CODE_VERSION = 3
"""The same, for a change that only reaches a user's own model or loss."""


@dataclass(frozen=True)
class Recipe:
    """The model, how it learns, and where."""

    network: str
    size: str
    classes: int
    optimiser: str
    learning_rate: float
    seed: int
    device: str
    own_model: Callable[[], Any] | None = None
    own_loss: Callable[..., Any] | None = None  # the workload's, of outputs and labels
    local_loss: Callable[..., Any] | None = None
    aggregation: Callable[..., Any] | None = None
    adapter: Adapter | None = None
    precision: str = "fp32"
    accumulation: int = 1
    outer_rate: float = 1.0
    outer_momentum: float = 0.0
    compression: str = "none"
    top_k_share: float = 0.01
    error_feedback: bool = True
    keep_optimiser_state: bool = False
    warmup_steps: int = 0
    decay_steps: int | None = None
    weight_decay: float | None = None
    clip_norm: float | None = None
    stacking: str = "auto"
    input_names: tuple[str, ...] = ()  # of a user's model that takes several
    batch_size: int = field(default=20, compare=False)  # a usual one, at which `auto` weighs stacking
    step_keys: str = field(default="", compare=False)  # the settings that shape a step, for messages

    @classmethod
    def of(cls, scenario: Scenario, seed: int, device: str) -> "Recipe":
        """The recipe of a scenario on a resolved device."""
        spec, own_model = scenario.spec, getattr(scenario.workload, "model", None)
        own: dict[str, Any] = {"network": spec.network, "size": scenario.model, "classes": spec.classes}
        own |= {"own_model": own_model, "seed": seed, "device": device}
        own["own_loss"] = getattr(scenario.workload, "loss", None)
        own["input_names"] = getattr(scenario.workload, "input_names", ())
        keys = ["work", "global_batch"] if scenario.work == "pooled" else ["batch_size"]
        keys += sorted({"local_epochs", "accumulation", "precision", "local_loss"} & scenario.model_fields_set)
        own["step_keys"] = ", ".join(f"{key}={plain_value(getattr(scenario, key))}" for key in keys)
        return cls(**own, **{key.name: getattr(scenario, key.name) for key in fields(cls) if key.name not in own})

    @property
    def has_own_code(self) -> bool:
        """Whether a step runs a user's model or loss."""
        return bool(self.own_model or self.local_loss)

    @property
    def has_own_loss(self) -> bool:
        """Whether a site minimises something else than our cross-entropy."""
        return bool(self.own_loss or self.local_loss)

    def blame(self, batches: list[int], round_number: int) -> AbstractContextManager[None]:
        """A block of training, in which a failure is that of the user's model or loss, if there is one."""
        if not (own := self.local_loss or self.own_model):
            return nullcontext()
        sizes = " and ".join(map(str, dict.fromkeys(batches)))
        return blamed(f"training on batches of {sizes} in round {round_number}, with {self.step_keys}", own)

    def identity(self) -> dict[str, Any]:
        """The recipe with the versions of the code that carries it out. Options at their defaults are left out."""
        keys = [key for key in fields(self) if key.compare]
        given = {key.name: value for key in keys if (value := getattr(self, key.name)) != key.default}
        own: dict[str, Any] = {key: code_digest(value) for key, value in given.items() if callable(value)}
        own |= {"adapter": self.adapter.identity()} if self.adapter else {}
        own |= {"own_code_version": OWN_CODE_VERSION} if self.has_own_code else {}
        return given | own | {"training_version": TRAINING_VERSION, "torch": _torch_version().split("+")[0]}


def resolve_device(asked: str) -> str:
    """`auto` is CUDA where there is a GPU that works, else the CPU. Apple's MPS is used only on request."""
    if asked == "cpu" or (asked == "auto" and _torch_version().endswith("+cpu")):
        return "cpu"
    import torch

    if not (torch.backends.mps if asked == "mps" else torch.cuda).is_available():
        if asked == "auto":
            return "cpu"
        raise InputError(f"device: torch finds no {asked} device here. Use device=auto or device=cpu.")
    if asked == "cuda" and (fault := _cuda_fault()):
        raise InputError(f"device: {fault}, or use device=cpu.")
    return _usable_device() if asked == "auto" else asked


@cache
def _usable_device() -> str:
    if fault := _cuda_fault():
        print(f"Note: training on the CPU, as {fault}.", file=sys.stderr)
    return "cpu" if fault else "cuda"


def _cuda_fault() -> str:
    """CUDA counts as available even if torch has no kernels for the card, as PyPI's has none for a V100 or older."""
    import torch

    try:
        torch.ones(2, device="cuda").add(1).sum().item()
    except Exception as error:  # its class depends on the version of torch and on what is missing
        cause = first_line(error).rstrip(".")
        return f"torch cannot compute on this GPU ({cause}). To use it, install a build of torch for this card"
    return ""


def gpu_uuid(device: str) -> object:
    """What NVML knows a CUDA device by; None for any other."""
    if device != "cuda":
        return None
    import torch

    return torch.cuda.get_device_properties(device).uuid


@cache
def _torch_version() -> str:
    return version("torch")
