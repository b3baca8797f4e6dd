"""`make gpu-check`: is training on this GPU right, does it repeat, does it work in a notebook, and how fast is it?

Writes `gpu-check.md`, and exits 1 if a check fails. `--device cpu` rehearses the same steps without a GPU.

It takes the benchmark's models, the paper's reference models, and some that are hard on a GPU. One site at a time, a
round must agree with the CPU's. Stacked, it must agree with that, dropout included. Both ways must repeat to the bit.
No timing starts after eight minutes. The tests break training on purpose to see each check fail.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import torch
from models.own_models import HARD_ON_A_GPU, OWN_MODELS
from torch import nn
from training import BUILT_IN, speeds, trainer_of, with_ratios

from powertrip_lib.base.errors import InputError, first_line
from powertrip_lib.base.files import write_text
from powertrip_lib.core.training.recipe import resolve_device
from powertrip_lib.core.world.work import Work
from powertrip_lib.paper.notebook_runner import execute

WORK = Work(np.arange(4), np.array([1, 3, 3, 2]), np.array([8, 5, 9, 6]), np.full(4, 0.25))
CANNOT_BE_STACKED = "Cannot be stacked"
TOLERANCE = 0.01  # of the length of the round's update: rounding can tip a ReLU
BUDGET_S = 480  # no model is timed after this
CELL = """
import torch
from powertrip_lib import Scenario, Static, run
if hasattr(torch.backends, "fp32_precision"):
    torch.backends.cudnn.conv.fp32_precision = "ieee"  # as a user may have
result = run(Scenario(device=device, max_rounds=5, split="iid"), Static(k=10))
assert result.rounds[-1].loss < result.rounds[0].loss, "the loss did not fall"
assert device == "cpu" or torch.cuda.max_memory_allocated(), "this kernel put nothing on the GPU"
"""


def update(name: str, size: str, device: str, stacking: str, dropout: bool = True) -> np.ndarray:
    """What one round of SGD changes; Adam would magnify rounding. With `stacking="on"` it is stacked, or raises."""
    trainer = trainer_of(name, device, size, stacking=stacking, optimiser="sgd", learning_rate=0.01)
    for layer in () if dropout else trainer.local.template.model.modules():
        if isinstance(layer, nn.Dropout | nn.MultiheadAttention):
            setattr(layer, "p" if isinstance(layer, nn.Dropout) else "dropout", 0.0)
    before = trainer.weights()
    trainer.train(1, WORK)
    after = trainer.weights()
    return np.concatenate([(after[key] - before[key]).ravel() for key in trainer.parameters])


def agrees(train: Callable[[], np.ndarray], train_rightly: Callable[[], np.ndarray]) -> str:
    found, expected = train(), train_rightly()
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error <= TOLERANCE:
        raise ValueError(f"the update is off by {error:.1e} of its length")
    return f"off by {error:.1e}"


def repeats(train: Callable[[], np.ndarray]) -> str:
    if different := np.count_nonzero(train() != train()):
        raise ValueError(f"{different} weights differ")
    return "the same bits"


def in_a_kernel(device: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        cells = [nbformat.v4.new_code_cell("device = None", metadata={"tags": ["parameters"]})]
        cells.append(nbformat.v4.new_code_cell(f"import os\nos.environ['POWERTRIP_CACHE'] = {scratch!r}{CELL}"))
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
        nbformat.write(notebook, path := Path(scratch) / "check.ipynb")
        execute(path, {"device": device})
    return "the loss falls"


def checks(models: list[tuple[str, str]], device: str) -> Iterator[tuple[str, Callable[[], str]]]:
    """A GPU draws other dropout masks than a CPU, so only a stack is compared with dropout on, and on one device."""
    for name, size in models:
        title, train = f"{name} ({size})", partial(update, name, size)
        alone, stacked = partial(train, device, "off"), partial(train, device, "on")
        here, on_a_cpu = partial(alone, dropout=False), partial(train, "cpu", "off", dropout=False)
        yield f"{title}, one site at a time: agrees with the CPU", partial(agrees, here, on_a_cpu)
        yield f"{title}, one site at a time: repeats", partial(repeats, alone)
        if name != CANNOT_BE_STACKED:
            yield f"{title}, stacked: agrees with one site at a time", partial(agrees, stacked, alone)
            yield f"{title}, stacked: repeats", partial(repeats, stacked)
    yield "Trains in a notebook's kernel", partial(in_a_kernel, device)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--only", default="", help="models whose names hold these words")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.md"))
    given, start = parser.parse_args(arguments), time.monotonic()
    models = [(name, "small") for name in (*OWN_MODELS, *HARD_ON_A_GPU, *BUILT_IN)]
    models += [(name, "reference") for name in [*BUILT_IN][1:]]
    models = [(name, size) for name, size in models if given.only in f"{name} ({size})"]
    try:
        device = resolve_device(given.device)
    except InputError as error:
        parser.error(f"no CUDA GPU works here ({error}) To rehearse on the CPU: make gpu-check DEVICE=cpu")
    if not models:
        parser.error(f"no model's name holds {given.only!r}")
    card = torch.cuda.get_device_name() if device == "cuda" else f"A rehearsal on {os.cpu_count()} CPU cores"
    lines, timed = [f"# {card}, torch {torch.__version__}", ""], {}

    def attempt(title: str, check: Callable[[], str]) -> None:
        try:
            lines.append(f"- passed: {title} ({check()})")
        except Exception as error:
            lines.append(f"- FAILED: {title} ({type(error).__name__}: {first_line(getattr(error, 'evalue', error))})")
        print(lines[-1], file=sys.stderr)

    def timing(name: str, size: str) -> str:
        timed[f"{name} ({size})"] = found = speeds(name, device, size, timings=2)
        return f"{found['ours']:,.0f} samples a second"

    for title, check in checks(models, device):
        attempt(title, check)
    for name, size in models:
        if time.monotonic() - start < BUDGET_S:
            attempt(f"{name} ({size}) is timed", partial(timing, name, size))
        else:
            lines.append(f"- left out for lack of time: timing {name} ({size})")
    if timed:
        table = with_ratios(pd.DataFrame(timed).T).to_string()
        lines += ["", "Training samples a second:", "", "```text", table, "```"]
    write_text(given.out, "\n".join(lines) + "\n")
    print(*lines, sep="\n")
    return int(any(line.startswith("- FAILED") for line in lines))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
