"""Training samples a second: ours, pfl and a plain PyTorch loop, on the same work. Arguments pick rows by a word.

The work is a whole round of FedAvg on one thread: 50 sites each take 5 steps of 20, and the average is scored on 500
held-out samples. For a GPT it is one of DiLoCo: 16 sites take 20 steps of AdamW on 4 windows of 32 tokens, and 128
windows are held out. Each figure is the best of three timings of processor time, taken in turn. On a GPU,
and for the sweep with its store and start of workers, it is wall time.

On a busy Intel Xeon core, the plain loop and pfl do 39,100 and 38,000 tokens a second with our GPT, and 27,200 and
26,400 with a user's. To repeat a stored comparison of the user's, with 3 policies and 10 seeds, takes 0.8 s.

A tiny model that cannot be stacked is slower than the plain loop, as it pays for the fresh copy that each site gets.
"""

import contextlib
import copy
import io
import logging
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from models.own_models import HARD_ON_A_GPU, OWN_MODELS, TOKENS, OwnGPT
from torch import Tensor
from torch.nn.functional import cross_entropy

from powertrip_lib import Scenario, Static, Workload
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import SiteData
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.work import Work
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.run_store import Store
from powertrip_lib.experiments.runner import Runner

SITES, STEPS, BATCH, HELD_OUT, TIMINGS = 50, 5, 20, 500, 3
SAMPLES = SITES * STEPS * BATCH
BUILT_IN = {"Our CNN": "digits", "Our CNN, 62 classes": "femnist", "Our LSTM": "shakespeare", "Our KWT": "speech"}
GPTS = ("Our GPT", "A user's GPT")
Round = Callable[[], object]


def trainer_of(name: str, device: str = "cpu", size: Any = "small", **changes: Any) -> Trainer:
    """Speed does not depend on the values, so the inputs are random ones of the model's shape."""
    if name in GPTS:
        return _gpt_trainer(name, device)
    rng, count = np.random.default_rng(0), SAMPLES + HELD_OUT
    if name in BUILT_IN:
        scenario = Scenario(workload=BUILT_IN[name], model=size)
        shapes = {"cnn": ((1, 28, 28), "u1"), "lstm": ((80,), "u1"), "kwt": ((98, 40), "f2")}
        shape, kind = shapes[scenario.spec.network]
        x, y = rng.integers(80, size=(count, *shape)).astype(kind), rng.integers(scenario.spec.classes, size=count)
    else:
        model, shape = (OWN_MODELS | HARD_ON_A_GPU)[name]
        x = rng.integers(80, size=(count, *shape)) if shape == TOKENS else rng.standard_normal((count, *shape), "f")
        pairs = list(zip(x, y := rng.integers(10, size=count), strict=True))
        scenario = Scenario(workload=Workload(model, pairs[:SAMPLES], pairs[SAMPLES:], target_accuracy=1))
    rows, starts = np.arange(count), np.arange(SITES + 1) * STEPS * BATCH
    recipe = Recipe.of(scenario.replace(batch_size=BATCH, **changes), 0, device)
    return Trainer(recipe, SiteData(x, y, rows[:SAMPLES], starts, rows[SAMPLES:], ""))


def _windows(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(80, size=(count, 33))


def _own_gpt(windows: np.ndarray) -> Workload:
    rows = [(window[:-1], window[1:]) for window in windows]
    return Workload(OwnGPT, rows[:-128], rows[-128:], target_loss=1, batch_size=4)


def _gpt_trainer(name: str, device: str) -> Trainer:
    dealt = 16 * 20 * 4
    windows = _windows(dealt + 128)
    workload = "gpt" if name == "Our GPT" else _own_gpt(windows)
    x, y = (windows, windows[:, 0]) if workload == "gpt" else (windows[:, :-1], windows[:, 1:])
    rows, recipe = np.arange(len(x)), Recipe.of(Scenario(workload=workload, algorithm="diloco"), 0, device)
    return Trainer(recipe, SiteData(x, y, rows[:dealt], np.arange(17) * 20 * 4, rows[dealt:], ""))


def _layout(trainer: Trainer) -> tuple[int, int, int]:
    """The sites, steps and batch of a round that passes over the trainer's data once."""
    samples, batch = trainer.data.held.samples, trainer.recipe.batch_size
    return len(samples), samples[0] // batch, batch


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(logits, labels) if labels.dim() == 1 else cross_entropy(logits.flatten(0, 1), labels.flatten())


def ours(trainer: Trainer) -> Round:
    sites, steps, batch = _layout(trainer)
    work = Work(np.arange(sites), np.full(sites, steps), np.full(sites, batch), np.full(sites, 1 / sites))
    return lambda: trainer.train(1, work)


def _optimiser(trainer: Trainer) -> Any:
    return torch.optim.AdamW if trainer.recipe.optimiser == "adamw" else torch.optim.SGD


def plain_loop(trainer: Trainer, x: Tensor, y: Tensor) -> Round:
    """Its samples lie ready and are not shuffled, which is to its advantage."""
    shared, local = copy.deepcopy(trainer.model), copy.deepcopy(trainer.model).train()
    sites, _, batch = _layout(trainer)

    def one_round() -> None:
        start = shared.state_dict()
        total = {name: torch.zeros_like(value).float() for name, value in start.items()}
        for own_x, own_y in zip(x.chunk(sites), y.chunk(sites), strict=True):
            local.load_state_dict(start)
            optimiser = _optimiser(trainer)(local.parameters(), lr=trainer.recipe.learning_rate)
            for inputs, labels in zip(own_x.split(batch), own_y.split(batch), strict=True):
                optimiser.zero_grad()
                _loss(local(inputs), labels).backward()
                optimiser.step()
            for name, value in local.state_dict().items():
                total[name] += value / sites
        shared.load_state_dict(total)
        trainer.evaluate().tolist()

    return one_round


def pfl_seconds(trainer: Trainer, x: Tensor, y: Tensor) -> float:
    """pfl evaluates every site in its first round, so the second is the one that is timed."""
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data import FederatedDataset, get_user_sampler
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.metrics import Metrics
    from pfl.model.pytorch import PyTorchModel

    ends: list[float] = []

    class Clock(TrainingProcessCallback):
        def after_central_iteration(self, *_: Any, **__: Any) -> tuple[bool, Any]:
            trainer.evaluate()
            ends.append(time.process_time())
            return False, Metrics()

    model: Any = copy.deepcopy(trainer.model).train()
    model.loss, model.metrics = lambda a, b: _loss(model(a), b.long()), lambda a, b: {}
    count, _, batch = _layout(trainer)
    sites = dict(enumerate([a, b] for a, b in zip(x.chunk(count), y.chunk(count), strict=True)))
    data = FederatedDataset.from_slices(sites, get_user_sampler("minimize_reuse", list(sites)))
    rate = trainer.recipe.learning_rate
    with contextlib.redirect_stdout(io.StringIO()):
        FederatedAveraging().run(
            NNAlgorithmParams(2, evaluation_frequency=99, train_cohort_size=count, val_cohort_size=None),
            SimulatedBackend(data, None),
            PyTorchModel(model, _optimiser(trainer), torch.optim.SGD(model.parameters(), lr=1)),
            NNTrainHyperParams(local_num_epochs=1, local_learning_rate=rate, local_batch_size=batch),
            NNEvalHyperParams(local_batch_size=None),
            callbacks=[Clock()],
            send_metrics_to_platform=False,
        )
    return ends[1] - ends[0]


def seconds(one_round: Round, clock: Callable[[], float] = time.process_time) -> float:
    start = clock()
    one_round()
    return clock() - start


def speeds(
    name: str, device: str = "cpu", size: Any = "small", timings: int = TIMINGS, with_pfl: bool = False
) -> dict[str, float]:
    """Samples a second of each way, or for a GPT tokens."""
    trainer = trainer_of(name, device, size)
    x, y = trainer.data.examples(trainer.data.put(trainer.data.held.rows))
    assert isinstance(x, Tensor)
    clock = time.process_time if device == "cpu" else time.perf_counter
    ways = {"ours": ours(trainer), "plain loop": plain_loop(trainer, x, y)}
    timers = {way: partial(seconds, one_round, clock) for way, one_round in ways.items()}
    timers |= {"pfl": partial(pfl_seconds, trainer, x, y)} if with_pfl else {}
    return dict(y.numel() / pd.DataFrame({way: timer() for way, timer in timers.items()} for _ in range(timings)).min())


def with_ratios(table: pd.DataFrame) -> pd.DataFrame:
    ratios = {f"ours / {other}": (table.ours / table[other]).round(2) for other in table.columns.drop("ours")}
    return table.round(-1).astype(int).assign(**ratios)


def sweep_speed() -> float:
    scenario = Scenario(max_rounds=30, stop_at_target=False, device="cpu")
    jobs = [Job(scenario, Static(k=SITES), seed) for seed in range(16)]
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(2, store=Store(Path(scratch)))
        return len(jobs) * scenario.max_rounds * SAMPLES / seconds(lambda: runner.runs(jobs), time.perf_counter)


def repeat_seconds() -> float:
    """Processor time to ask again for a stored comparison of a user's GPT: 3 policies and 10 seeds."""
    scenario = Scenario(workload=_own_gpt(_windows(30_000)), site_count=16, split="shared", max_rounds=2, device="cpu")
    jobs = [Job(scenario, Static(k=k), seed) for k in (1, 2, 4) for seed in range(10)]
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(1, store=Store(Path(scratch)))
        runner.runs(jobs)
        return seconds(lambda: runner.runs(jobs))


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    names = [name for name in (*OWN_MODELS, *BUILT_IN, *GPTS) if any(word in name for word in sys.argv[1:] or [""])]
    table = pd.DataFrame({name: speeds(name, with_pfl=True) for name in names}).T
    print(with_ratios(table).to_string())
    if not sys.argv[1:]:
        swept = sweep_speed()
        print(f"Sweep on two cores: {swept:,.0f} samples a second, {swept / table.pfl['Our CNN']:.2f} times pfl.")
        print(f"Repeating a stored comparison of a user's GPT: {repeat_seconds():.1f} s.")
