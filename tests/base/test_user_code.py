import pytest
import torch
from torch import nn

from powertrip_lib import InputError, Scenario, Static, Workload, run
from powertrip_lib.base.user_code import code_digest
from powertrip_lib.core.policies import as_policy
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.runner import Runner

SOURCE = """
import torch
from torch import nn
from powertrip_lib import Policy, Workload

WIDTH = 5

def squash(x):
    return torch.tanh(x)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.norm, self.b = nn.Linear(2, WIDTH), nn.BatchNorm1d(WIDTH), nn.LazyLinear(2)

    def forward(self, x):
        return self.b(nn.functional.dropout(squash(self.norm(self.a(x))), 0.1, self.training))

x = torch.randn(80, 2, generator=torch.Generator().manual_seed(0))
data = list(zip(x, (x[:, 0] > 0).long()))
task = Workload(Net, data[:60], data[60:], target_accuracy=1)

def loss(model, x, y, start):
    return 1.0 * nn.functional.cross_entropy(model(x), y)

def mean(updates, weights):
    return torch.tensordot(weights, updates, dims=1)

class First(Policy):
    def select(self, view):
        return range(2)
"""
POINTS = [([float(n % 2), 1.0], n % 2) for n in range(20)]


@pytest.mark.slow
def test_own_code_trains_in_workers_is_reused_and_is_retrained_after_any_edit(tmp_path, fresh_cache):
    def trained(source, jobs=1):
        (file := tmp_path / "mine.py").write_text(source)
        own = {"workload": f"{file}:task", "local_loss": f"{file}:loss", "aggregation": f"{file}:mean"}
        scenario, runner = Scenario(site_count=3, max_rounds=1, **own), Runner(jobs)
        runner.runs([Job(scenario, as_policy(f"{file}:First"), seed) for seed in (0, 1)])
        return runner.trained

    assert [trained(SOURCE, jobs=2), trained(SOURCE), trained("# only a comment\n" + SOURCE)] == [2, 0, 0]
    edits = {"WIDTH = 5": "WIDTH = 6", "tanh": "relu", "0.1,": "0.2,", "seed(0)": "seed(1)", "1.0 *": "2.0 *"}
    edits |= {"dims=1)": "dims=1) / 2", "range(2)": "range(3)"}
    assert {old: trained(SOURCE.replace(old, new)) for old, new in edits.items()} == dict.fromkeys(edits, 2)


def test_a_cells_code_has_the_same_digest_until_something_that_it_uses_changes():
    cell = {"__name__": "__main__"}
    exec(
        "import torch\nmu = 0.1\nother = 1\n@torch.no_grad()\ndef helper(x): return mu * x\n"
        "def loss(x): return [helper(v) for v in x]",
        cell,
    )
    before = code_digest(cell["loss"])
    cell["other"] = 2
    assert code_digest(cell["loss"]) == before
    cell["mu"] = 0.2
    assert code_digest(cell["loss"]) != before


def test_own_functions_that_say_what_ours_do_give_our_result(tiny):
    def loss(model, x, y, start):
        return nn.functional.cross_entropy(model(x), y, reduction="none")

    own = tiny.replace(local_loss=loss, aggregation=lambda updates, weights: torch.tensordot(weights, updates, dims=1))
    ours, theirs = (run(scenario, Static(k=3)).rounds[-1] for scenario in (tiny, own))
    assert (theirs.loss, *theirs.site_losses) == pytest.approx((ours.loss, *ours.site_losses), rel=1e-4)


def test_own_functions_take_effect_and_the_loss_is_given_the_rounds_start(tiny):
    drifts = []

    def loss(model, x, y, start):
        drifts.append(sum((p - start[name]).abs().sum().item() for name, p in model.named_parameters()))
        return nn.functional.cross_entropy(model(x), y)

    frozen = tiny.replace(local_loss=loss, local_steps=2, aggregation=lambda updates, weights: 0 * updates[0])
    assert len({past.loss for past in run(frozen, Static(k=1)).rounds}) == 1
    assert [drift > 0 for drift in drifts] == [False, True] * 4


@pytest.mark.parametrize(
    ("model", "train", "message"),
    [
        (nn.Linear(2, 2), POINTS, "give its class"),
        (lambda: nn.Linear(2, 2), [], "train should hold pairs"),
        (lambda: nn.Linear(2, 2), [([0.0, 1.0], 0.5)], "whole number"),
        (lambda: nn.Linear(2, 2), [([0.0, 1.0], 0), ([0.0], 1)], "one shape"),
        (lambda: nn.Linear(3, 2), POINTS, r"cannot take inputs of shape \(2, 2\)"),
        (lambda: nn.Linear(2, 1), POINTS, "should return logits"),
    ],
)
def test_a_workload_that_cannot_work_says_why(model, train, message):
    with pytest.raises(InputError, match=message):
        run(Scenario(workload=Workload(model, train, POINTS, target_accuracy=0.9), site_count=2), "all")


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("x = 1\n1 / 0", "x", "line 2: ZeroDivisionError"),
        ("def (", "x", "line 1: SyntaxError"),
        ("mine = 1", "mien", "Did you mean 'mine'"),
        ("x = 1", "x", "subclass"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, source, name, message):
    (tmp_path / "p.py").write_text(source)
    with pytest.raises(InputError, match=message):
        as_policy(f"{tmp_path / 'p.py'}:{name}")
