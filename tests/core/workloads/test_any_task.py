"""Tasks beyond classifiers, and the optimiser's settings, against a plain PyTorch loop."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from powertrip_lib import InputError, Scenario, Workload, compare, run
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.work import Work
from powertrip_lib.experiments.result_wording import readable_summary

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(60, 3)).astype(np.float32)
HEIGHTS = POINTS @ np.array([1, -2, 0.5], np.float32)
TEXT = RNG.integers(7, size=(60, 6))
PADDED = np.where(np.arange(5) < RNG.integers(1, 6, size=(60, 1)), TEXT[:, 1:], -100)


class Causal(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(7, 8), nn.Linear(8, 7)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)

    def forward(self, tokens):
        x = self.embed(tokens)
        heads = x.unflatten(2, (2, 4)).transpose(1, 2)
        x = functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True).transpose(1, 2).flatten(2)
        return self.head(self.layer(x, nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])))


def line():
    return nn.Linear(3, 1)


def squared(outputs, labels):
    return (outputs.squeeze(-1) - labels) ** 2


def of_tokens(logits, labels):
    return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


TASKS = {  # the model, its rows, the loss that it is given, and the batch's loss in a plain loop
    "regression": (line, POINTS, HEIGHTS, squared, lambda out, y: squared(out, y).mean()),
    "a batch's mean": (lambda: nn.Linear(3, 2), POINTS, POINTS[:, :2], nn.L1Loss(), nn.L1Loss()),
    "tokens": (Causal, TEXT[:, :-1], TEXT[:, 1:], None, of_tokens),
    "padded tokens": (Causal, TEXT[:, :-1], PADDED, None, of_tokens),
    "tokens, own loss": (Causal, TEXT[:, :-1], TEXT[:, 1:], of_tokens, of_tokens),
}


def workload_of(name):
    model, x, y, loss, _ = TASKS[name]
    rows = list(zip(x, y, strict=True))
    return Workload(model, rows[:48], rows[48:], loss=loss, target_loss=0.01)


def planned_rate(done):
    """0.05, with 4 steps of warm-up and 5 of decay."""
    return 0.05 * min((done + 1) / 4, 1) * (0.05 + 0.95 * (1 + math.cos(math.pi * np.clip((done - 4) / 5, 0, 1))) / 2)


@pytest.mark.parametrize("stacking", ["on", "off"])
@pytest.mark.parametrize(("name", "optimiser"), [*((name, "sgd") for name in TASKS), ("regression", "adamw")])
def test_rounds_are_a_plain_loops_with_schedule_decay_and_clipping(name, optimiser, stacking):
    """The sites take 5, 3 and 1 steps, so a round counts as 3. In the third, one site starts from an older model."""
    how = {"learning_rate": 0.05, "warmup_steps": 4, "decay_steps": 5, "weight_decay": 0.3, "clip_norm": 0.5}
    scenario = Scenario(workload=workload_of(name), optimiser=optimiser, stacking=stacking, **how)
    trainer, plain_loss = Trainer(Recipe.of(scenario, 0, "cpu"), deal_data(scenario, 3, 0)), TASKS[name][4]
    versions, data = [copy.deepcopy(trainer.model)], trainer.data
    for number, late in enumerate([0, 0, 1], start=1):
        steps, batch, behind = np.array([5, 3, 1]), np.array([4, 3, 4]), np.array([0, late, 0])
        work = Work(np.arange(3), steps, batch, np.full(3, 1 / 3), staleness=behind, awaited=(0,))
        outcome, merged = trainer.train(number, work), copy.deepcopy(versions[-1])
        for site in range(3):
            start = versions[-1 - behind[site]]
            model = copy.deepcopy(start)
            kind = torch.optim.AdamW if optimiser == "adamw" else torch.optim.SGD
            inner = kind(model.parameters(), weight_decay=0.3)
            for step, rows in enumerate(data.batches(number - behind[site], site, steps[site], batch[site])):
                inner.param_groups[0]["lr"] = planned_rate(3 * (number - 1 - behind[site]) + step)
                inner.zero_grad()
                plain_loss(model(data.x[rows]), data.y[rows]).backward()
                nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                inner.step()
            for total, new, old in zip(merged.parameters(), model.parameters(), start.parameters(), strict=True):
                total.data += (new - old) / 3
        versions.append(merged)
    torch.testing.assert_close(trainer.model.state_dict(), merged.state_dict(), rtol=0, atol=1e-5)
    x, y = (torch.tensor(part[48:]) for part in TASKS[name][1:3])
    assert outcome.loss == pytest.approx(plain_loss(merged(x), y).item(), rel=1e-4)
    accuracy = (merged(x).argmax(-1) == y).sum() / (y >= 0).sum() if "tokens" in name else math.nan
    assert outcome.accuracy == pytest.approx(float(accuracy), abs=1e-5, nan_ok=True)


def test_a_regression_reaches_its_target_under_any_policy_and_has_no_accuracy():
    scenario = Scenario(workload=workload_of("regression"), site_count=4)
    runs = compare(scenario, ["powertrip", "frontier", "tempo", "oort:k=2"], seeds=[0], jobs=1)
    shown = readable_summary(runs)
    assert (scenario.split, set(shown.reached), "accuracy" in shown) == ("iid", {"1 of 1"}, False)
    for changes, message in ({"split": "dirichlet"}, "split by iid"), ({"target_accuracy": 0.5}, "no accuracy"):
        with pytest.raises(InputError, match=message):
            scenario.replace(**changes)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"target_loss": 1}, r"label .* is not one whole number.*loss=FUNCTION"),
        ({"loss": squared}, "one target"),
        ({"loss": squared, "target_accuracy": 0.5}, "not class numbers"),
        ({"loss": "mse", "target_loss": 1}, "should be a function"),
        ({"loss": lambda out, y: (out - y) ** 2, "target_loss": 1}, "every output against every label"),
        ({"loss": nn.MSELoss(), "target_loss": 1}, "every output against every label"),
        ({"loss": lambda out, y: 0.5, "target_loss": 1}, "each sample's loss"),
    ],
)
@pytest.mark.filterwarnings("ignore:Using a target size")
def test_a_task_that_cannot_be_trained_says_why(given, message):
    rows = list(zip(POINTS, HEIGHTS, strict=True))
    with pytest.raises(InputError, match=message):
        run(Scenario(workload=Workload(line, rows, rows, **given), site_count=2, max_rounds=1), "all")


def test_one_hot_labels_are_not_taken_for_tokens():
    rows = [([1.0, 0, 0], [0, 1]), ([0.0, 1, 0], [1, 0])]
    workload = Workload(lambda: nn.Linear(3, 2), rows, rows, target_accuracy=1)
    with pytest.raises(InputError, match="Of one-hot labels, give the argmax"):
        run(Scenario(workload=workload, site_count=2), "all")


def test_an_edited_loss_is_trained_anew():
    rows = list(zip(POINTS, HEIGHTS, strict=True))

    def first_loss(scale):
        workload = Workload(line, rows, rows, loss=lambda out, y: scale * squared(out, y), target_loss=1e-9)
        return run(Scenario(workload=workload, site_count=2, max_rounds=1, learning_rate=1e-9), "all").rounds[0].loss

    assert first_loss(3) == pytest.approx(3 * first_loss(1))


@pytest.mark.parametrize("stacking", ["auto", "off"])
def test_a_layer_that_the_user_keeps_is_not_trained_in_place(stacking, tmp_path):
    backbone = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).eval()
    before, rows = copy.deepcopy(backbone.state_dict()), list(zip(POINTS, (HEIGHTS > 0).astype(int), strict=True))
    workload = Workload(lambda: nn.Sequential(backbone, nn.Linear(4, 2)), rows, rows, target_accuracy=1)
    run(Scenario(workload=workload, site_count=3, max_rounds=2, stacking=stacking), "all", save=tmp_path)
    torch.testing.assert_close(backbone.state_dict(), before, rtol=0, atol=0)
    assert not backbone.training
    assert all(parameter.grad is None for parameter in backbone.parameters())
    with np.load(tmp_path / "weights.npz") as trained:
        assert (trained["0.0.weight"] != before["0.weight"].numpy()).all()
