"""The store and the workers never answer for code that has changed."""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from powertrip_lib import Scenario, Static, Workload, compare
from powertrip_lib.base.files import write_text
from powertrip_lib.experiments import local_workers
from powertrip_lib.experiments.execution import Execution, Job
from powertrip_lib.experiments.probe import Probe
from powertrip_lib.experiments.run_store import Store
from powertrip_lib.experiments.runner import Runner

MINE = """
import json, os, pathlib, torch
from functools import cache
from torch import nn
from powertrip_lib import Workload
{above}

def hidden_from_any_reader():
    return json.loads(pathlib.Path("con" + os.curdir.replace(".", "fig.json")).read_text())

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.calls, self.late = nn.Linear(2, {width}), nn.LazyLinear(2), 0, {late}

    def forward(self, x):
        self.calls += 1
        x = self.a(x)
        {step}
        return self.b(x.relu() if self.calls > self.late else x)

def mean(updates, weights):
    return torch.tensordot(weights, updates, dims=1).clamp(max={limit})

x = torch.randn(80, 2, generator=torch.Generator().manual_seed(0))
data = list(zip(x, (x[:, 0] > 0).long()))
task = Workload(Net, data[:60], data[60:], target_accuracy=1)
"""
USUAL = {"above": "", "width": "4", "late": "0", "step": "", "limit": "9"}
HIDDEN = "hidden_from_any_reader()"
EDITS = {  # each has the number 71 in one of its files, or takes it from config.json or the environment
    "cached function": {"above": "@cache\ndef width(): return 71", "width": "width()"},
    "scripted function": {"above": "import parts", "step": "x = parts.scripted(x)"},
    "folder without __init__": {"above": "import layers.mlp", "width": "layers.mlp.WIDTH"},
    "import in a function": {"step": "from parts import WIDTH; x = x * WIDTH"},
    "import in a late branch": {"step": "if self.calls > 999: import parts; x = x * parts.WIDTH"},
    "import by name": {"width": "__import__('parts').WIDTH"},
    "width in a file": {"width": HIDDEN},
    "factor read while training": {"step": f"x = x * {HIDDEN} if self.training else x"},
    "limit that is not yet met": {"step": f"x = x.clamp(max={HIDDEN})"},
    "limit of an aggregation": {"limit": HIDDEN},
    "setting that matters late": {"late": HIDDEN},
    "file read in a late branch": {"step": "if self.calls > 999: x = x * json.load(open('config.json'))"},
    "environment": {"width": "int(os.environ['my_width'.upper()])"},
    "environment in a late branch": {"step": "if self.calls > 999: x = x * int(os.environ['MY_WIDTH'])"},
}


@pytest.fixture
def desk(tmp_path, monkeypatch, fresh_cache):
    """A folder from which modules are imported. `forget` leaves them as a new process would find them."""

    def forget():
        for name in ("parts", "layers", "layers.mlp"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield SimpleNamespace(path=tmp_path, forget=forget)
    forget()


@pytest.mark.filterwarnings("ignore:.*jit.script")
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_trains_again_and_no_edit_does_not(edit, desk, monkeypatch):
    def trained(number, comment):
        parts = f"import torch\nWIDTH = {number}\n@torch.jit.script\ndef scripted(x):\n    return x * {number}\n"
        mine = MINE.format(**USUAL | EDITS[edit]).replace("71", str(number)) + f"# {comment}"
        files = {"mine.py": mine, "parts.py": parts, "layers/mlp.py": f"WIDTH = {number}", "config.json": str(number)}
        for name, text in files.items():
            write_text(desk.path / name, text)
        monkeypatch.setenv("MY_WIDTH", str(number))
        desk.forget()
        runner = Runner(jobs=1)
        scenario = Scenario(workload="mine.py:task", aggregation="mine.py:mean", site_count=2, max_rounds=1)
        runner.runs([Job(scenario, Static(k=1), 0)])
        return runner.trained

    assert [trained(71, "first"), trained(71, "again"), trained(7, "edited"), trained(71, "undone")] == [1, 0, 1, 0]


@pytest.mark.slow
def test_workers_give_what_this_process_gives_after_an_edit_whether_it_is_reloaded_or_not(desk, monkeypatch):
    policy = "from powertrip_lib import Policy\nclass Few(Policy):\n    def select(self, view): return range({})\n"

    def write(width, k):
        write_text(desk.path / "parts.py", MINE.format(**USUAL | {"width": width}) + policy.format(k))

    def losses(jobs, store):
        monkeypatch.setenv("POWERTRIP_CACHE", str(desk.path / store))
        scenario = Scenario(workload=parts.task, site_count=3, max_rounds=2, device="cpu")
        return compare(scenario, [parts.Few()], seeds=[0, 1], jobs=jobs).loss.tolist()

    write(2, k=1)
    parts = importlib.import_module("parts")
    first = losses(2, "a")
    write(2, k=2)
    assert losses(2, "b") == first
    write(64, k=2)
    importlib.reload(parts)
    assert first != losses(2, "a") == losses(1, "c")


def test_threads_that_train_at_once_give_what_one_does(desk):
    write_text(desk.path / "mine.py", MINE.format(**USUAL | {"step": "x = nn.functional.dropout(x, 0.5, True)"}))
    scenario = Scenario(workload="mine.py:task", site_count=3, max_rounds=8, stop_at_target=False)

    def losses(seed, store):
        run = Execution(Job(scenario, Static(k=1), seed), "cpu", Store(desk.path / store)).run()
        return [past.loss for past in run.rounds]

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(losses, range(4), "aaaa"))
    assert together == [losses(seed, "b") for seed in range(4)]


def test_the_probe_leaves_a_layer_that_the_user_keeps_as_it_was(tmp_path):
    backbone, points = torch.nn.Linear(2, 2), [([n % 2, 1.0], n % 2) for n in range(20)]
    before = backbone.weight.tolist()
    scenario = Scenario(workload=Workload(lambda: backbone, points, points, target_accuracy=1), site_count=2)
    assert len(Execution(Job(scenario, Static(k=1), 0), "cpu", Store(tmp_path)).probe.numbers)
    assert backbone.weight.tolist() == before


def test_the_probe_takes_no_step_of_the_users_own_counters(tiny, tmp_path):
    cell = {"__name__": "__main__", "torch": torch}
    exec(
        "steps, noted, by_name, counts = 0, [], {}, torch.zeros(1)\n"
        "class Tally: calls = 0\n"
        "def loss(model, x, y, start):\n"
        "    global steps\n"
        "    steps += 1; Tally.calls += 1; noted.append(1); by_name[steps] = 1; counts.add_(1)\n"
        "    return torch.nn.functional.cross_entropy(model(x), y)",
        cell,
    )
    scenario = tiny.replace(local_loss=cell["loss"], max_rounds=1, local_steps=2, stacking="off")
    Execution(Job(scenario, Static(k=1), 0), "cpu", Store(tmp_path)).run()
    counted = cell["steps"], cell["Tally"].calls, len(cell["noted"]), len(cell["by_name"]), cell["counts"].item()
    assert counted == (2, 2, 2, 2, 2)


def test_probes_of_two_processors_are_alike_but_not_those_of_two_models():
    here = Probe("a", np.array([2.0, np.inf, 0.0]))
    others = [[2.000001, np.inf, 1e-8], [2.1, np.inf, 0.0], [2.0, np.inf]]
    assert [here.is_like(Probe("b", np.array(numbers))) for numbers in others] == [True, False, False]


def test_each_gpu_gets_a_worker_before_any_gets_two(monkeypatch, fresh_cache):
    taken, claims = [], []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda gpu: SimpleNamespace(uuid=f"gpu{gpu}"))
    monkeypatch.setattr(torch.cuda, "set_device", taken.append)
    claim = local_workers._claim.__wrapped__  # as a new process would make it
    monkeypatch.setattr(local_workers, "_claim", lambda: claims.append(claim()) or claims[-1])
    for _ in range(4):
        local_workers.take_a_gpu("cuda")
    claims[1][1].release()  # its worker has ended
    local_workers.take_a_gpu("cuda")
    assert taken == [0, 1, 2, 0, 1]
    assert [local_workers.LocalWorkers(cores).side_by_side("cuda") for cores in (2, 16)] == [2, 3]
