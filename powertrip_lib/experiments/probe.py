"""What a user's own model, loss and aggregation do, seen by training with them for a few steps.

The run store keys on this. Reading code cannot find all that it depends on: a width may come from a file, a cache or
the environment. Whatever its source, it shows in the first weights, in the layers' settings, in the operations that
torch is asked for, or in the weights that a few steps give.
"""

import uuid
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from powertrip_lib.base.code_walk import left_as_found
from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import digest
from powertrip_lib.base.user_code import code_digest
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import SiteData
from powertrip_lib.core.workloads.own_workload import Workload
from powertrip_lib.core.world.work import Work

BATCH = 4
SITES, AGGREGATED_SITES = 1, 10  # a robust aggregation needs updates to choose among


@dataclass(frozen=True)
class Probe:
    """`digest` covers all that was seen, to the last bit. `numbers` are for comparing processors, which round apart."""

    digest: str
    numbers: np.ndarray

    def is_like(self, other: "Probe") -> bool:
        """Whether the two differ by no more than rounding."""
        same_steps = self.numbers.shape == other.numbers.shape
        return same_steps and np.allclose(self.numbers, other.numbers, rtol=1e-3, atol=1e-5, equal_nan=True)


def runs_own_code(scenario: Scenario) -> bool:
    """Whether training calls any code of the user's."""
    return bool(isinstance(scenario.workload, Workload) or scenario.local_loss or scenario.aggregation)


def probe(scenario: Scenario, seed: int, site_data: SiteData) -> Probe:
    """Two short rounds on the CPU. Code that fails them gets a digest of its own each time, so it always trains."""
    recipe = replace(Recipe.of(scenario.replace(stacking="off"), seed, "cpu"), precision="fp32")
    sites = np.flatnonzero(site_data.samples)[: AGGREGATED_SITES if scenario.aggregation else SITES]
    ones = np.ones(len(sites), int)
    work = Work(sites, steps=ones, batch=BATCH * ones, weight=site_data.samples[sites] / site_data.samples[sites].sum())
    try:
        with left_as_found([value for value in vars(recipe).values() if callable(value)]):
            return _seen(recipe, replace(site_data, held_out=site_data.held_out[:BATCH]), work)
    except InputError:  # if the real work fails too, it says why in its own terms
        return Probe(uuid.uuid4().hex, np.empty(0))


def _seen(recipe: Recipe, site_data: SiteData, work: Work) -> Probe:
    from powertrip_lib.core.training.trainer import Trainer

    trainer = Trainer(recipe, site_data)
    first = trainer.weights()
    trainer.train(1, work)  # whatever the code does only once is now done
    with _recorder() as recorder:
        outcome = trainer.train(2, replace(work, steps=2 * work.steps))
    weights = [*first.values(), *trainer.weights().values()]

    losses = np.array([outcome.loss, *outcome.site_losses], float)
    constants = np.array(recorder.constants, float)
    sizes = [np.linalg.norm(np.abs(array.ravel().astype(complex))) for array in weights]
    seen = digest(_settings(trainer.model), recorder.operations, constants, losses, *weights)
    return Probe(seen, np.concatenate([constants, losses, sizes]))


def _settings(model: Any) -> str:
    """A digest of each layer's class and plain attributes, which may first matter late in a run."""
    from torch import nn

    of_torch = vars(nn.Module())
    layers = [(type(layer), vars(layer)) for layer in model.modules()]
    return code_digest([(kind, {k: v for k, v in held.items() if k not in of_torch}) for kind, held in layers])


def _recorder() -> Any:
    """A block in which each call to torch is noted with its plain arguments, such as a limit that is not yet met."""
    from torch.overrides import TorchFunctionMode

    class Recorder(TorchFunctionMode):
        def __init__(self) -> None:
            super().__init__()
            self.operations: list[str] = []
            self.constants: list[float] = []

        def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
            given = [*args, *(kwargs or {}).values()]
            self.operations += [getattr(function, "__name__", ""), *(one for one in given if isinstance(one, str))]
            self.constants += [one for one in given if isinstance(one, int | float)]
            return function(*args, **kwargs or {})

    return Recorder()
