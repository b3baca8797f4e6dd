"""Everything that decides training, apart from the data and each round's work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from powertrip_lib.errors import InputError
from powertrip_lib.scenario import Scenario
from powertrip_lib.user_code import code_digest

TRAINING_VERSION = 1
"""Part of every key in the run store. Raise it when the same recipe, data and work would give other weights."""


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
    local_loss: Callable[..., Any] | None = None
    aggregation: Callable[..., Any] | None = None

    @classmethod
    def of(cls, scenario: Scenario, seed: int, device: str) -> "Recipe":
        """The recipe of a scenario on a resolved device."""
        spec = scenario.spec
        own = getattr(scenario.workload, "model", None), scenario.local_loss, scenario.aggregation
        return cls(
            spec.network, scenario.model, spec.classes, spec.optimiser, scenario.learning_rate, seed, device, *own
        )

    def identity(self) -> dict[str, Any]:
        """The recipe with the versions of the code that carries it out."""
        given = {key: value for key, value in vars(self).items() if value is not None}
        own = {key: code_digest(value) for key, value in given.items() if callable(value)}
        return given | own | {"training_version": TRAINING_VERSION, "torch": _torch_version().split("+")[0]}


def resolve_device(asked: str) -> str:
    """`auto` is CUDA where there is one, else the CPU. Apple's MPS is used only on request."""
    if asked == "cpu" or (asked == "auto" and _torch_version().endswith("+cpu")):
        return "cpu"
    import torch

    if asked == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if not {"cuda": torch.cuda, "mps": torch.backends.mps}[asked].is_available():
        raise InputError(f"device: torch finds no {asked} device here. Use device=auto or device=cpu.")
    return asked


@cache
def _torch_version() -> str:
    return version("torch")
