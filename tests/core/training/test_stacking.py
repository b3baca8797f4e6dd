"""Any model's sites train together as they do one at a time, or else a line says why they do not."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from benchmarks.models.own_models import (
    IMAGE,
    OWN_MODELS,
    ROW,
    TOKENS,
    Branching,
    normalised,
    perceptron,
    pooling_adaptively,
)
from powertrip_lib import InputError
from powertrip_lib.core.training import local_training, stacking_trial
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.repeatable_torch import repeatable
from powertrip_lib.core.training.site_data import SiteData
from powertrip_lib.core.training.site_mapping import each_site, is_stacked
from powertrip_lib.core.training.stacked_sites import Stacking
from powertrip_lib.core.training.stacking_trial import Trial
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.work import Work
from tests.core.training.zoo import Of

RAGGED = Work(
    np.arange(5),
    np.array([1, 3, 3, 2, 3]),
    np.array([8, 1, 9, 5, 0]),
    np.full(5, 0.25),
    short=np.array([0, 0, 8, 1, 0]),
)


def tied_and_frozen():
    first, second = nn.Linear(32, 32), nn.Linear(32, 32)
    second.weight = first.weight
    return nn.Sequential(nn.Linear(32, 32).requires_grad_(False), first, nn.Tanh(), second, first, nn.Linear(32, 10))


def recurrent(layer):
    width = layer.hidden_size * (1 + layer.bidirectional)

    def forward(_, x, embed, layer, head):
        out, last = layer(embed(x if layer.batch_first else x.T))
        ends = sum(last).sum(0) if isinstance(last, tuple) else last.sum(0)
        return head(out.mean(int(layer.batch_first)) + ends.repeat(1, 1 + layer.bidirectional))

    return Of(forward, nn.Embedding(80, 4, padding_idx=0), layer, nn.Linear(width, 10))


def masked(need_weights):
    def forward(model, x, embed, attend, head):
        masks = {"attn_mask": model.mask, "key_padding_mask": torch.where(x == 99, -torch.inf, x / 80)}
        return head(attend(*[embed(x)] * 3, need_weights=need_weights, **masks)[0].mean(1))

    attend, mask = (
        nn.MultiheadAttention(8, 2, 0.2, batch_first=True),
        nn.Transformer.generate_square_subsequent_mask(12),
    )
    return Of(forward, nn.Embedding(80, 8), attend, nn.Linear(8, 10), mask=mask)


def odd_convolutions():
    first, second = nn.Conv2d(1, 4, (4, 3), (2, 3), (1, 0), bias=False), nn.Conv2d(4, 4, 2, dilation=2)
    grouped = nn.Conv2d(4, 2, 3, padding="same", groups=2)
    return nn.Sequential(first, second, nn.Dropout2d(0.3), grouped, nn.AvgPool2d(3), nn.Flatten(), nn.Linear(16, 10))


def replacing_a_buffer(model, x, layer):
    if model.training:
        model.level = 0.9 * model.level + layer.weight.detach().mean()
    return layer(x + model.level)


def noisy(model, x, layer):
    return layer(x + model.training * (torch.randn_like(x) + torch.rand(len(x), 1, device=x.device)))


def fedprox(model, x, y, start):
    drift = sum((p - start[name]).square().sum() for name, p in model.named_parameters() if p.requires_grad)
    return cross_entropy(model(x), y, reduction="none") + 0.5 * drift


MODELS = {name: made for name, made in OWN_MODELS.items() if made[0] is not Branching} | {
    "tied and frozen": (tied_and_frozen, ROW),
    "LSTM": (lambda: recurrent(nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True)), TOKENS),
    "GRU": (lambda: recurrent(nn.GRU(4, 5, 2, bias=False, dropout=0.3)), TOKENS),
    "masked attention": (lambda: masked(False), TOKENS),
    "attention with weights": (lambda: masked(True), TOKENS),
    "odd convolutions": (odd_convolutions, IMAGE),
    "replaced buffer": (lambda: Of(replacing_a_buffer, nn.Linear(32, 10), level=torch.zeros(())), ROW),
    "noise": (lambda: Of(noisy, nn.Linear(32, 10)), ROW),
    "adaptive pooling": (pooling_adaptively, IMAGE),
    "unused layer": (lambda: Of(lambda _, x, used, __: used(x), nn.Linear(32, 10), nn.Linear(2, 2)), ROW),
}
BUILT_IN = {"cnn": ((1, 28, 28), "u1"), "lstm": ((80,), "u1"), "kwt": ((98, 40), "f2")}


def trainer_of(model, shape=ROW, **changes):
    rng, rows = np.random.default_rng(0), np.arange(110)
    recipe = replace(Recipe("own", "small", 10, "sgd", 0.05, 1, "cpu", own_model=model, batch_size=4), **changes)
    if model in BUILT_IN:
        recipe, (shape, kind) = replace(recipe, network=model, own_model=None), BUILT_IN[model]
        x = rng.integers(10, size=(110, *shape)).astype(kind)
    else:
        x = rng.integers(80, size=(110, *shape)) if shape == TOKENS else rng.standard_normal((110, *shape), "f")
    return Trainer(recipe, SiteData(x, rng.integers(10, size=110), rows[:100], np.arange(6) * 20, rows[100:], ""))


@pytest.fixture(autouse=True)
def _nothing_said_yet():
    stacking_trial.say_why.cache_clear()


def assert_as_one_at_a_time(model, shape=ROW, works=(RAGGED, RAGGED), **changes):
    chosen, plain = trainer_of(model, shape, **changes), trainer_of(model, shape, stacking="off", **changes)
    for number, work in enumerate(works, start=1):
        found, expected = chosen.train(number, work), plain.train(number, work)
        assert np.isfinite(expected.loss)
        assert found.site_losses == pytest.approx(expected.site_losses, rel=1e-3)
    for name, value in plain.state().items():
        np.testing.assert_allclose(chosen.state()[name], value, rtol=1e-3, atol=2e-5, err_msg=name)
    return chosen.local.stacking


@pytest.mark.parametrize("name", MODELS)
def test_sites_of_unequal_steps_and_batches_stack_and_train_as_they_do_alone(name, capsys):
    stacking = assert_as_one_at_a_time(*MODELS[name])
    assert (capsys.readouterr().err, stacking.pads) == ("", True)


def test_a_users_loss_stacks_too():
    assert assert_as_one_at_a_time(tied_and_frozen, local_loss=fedprox).pads


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (lambda: Of(lambda _, x, layer: layer(x - x.mean(0)), nn.Linear(32, 10)), None),
        (perceptron, lambda model, x, y, start: cross_entropy(model(x), y)),
    ],
    ids=["centred", "mean loss"],
)
def test_what_mixes_a_batchs_samples_is_stacked_without_padding(model, loss):
    work = replace(RAGGED, batch=np.array([5, 5, 9, 5, 5]), short=np.array([0, 2, 0, 0, 2]))
    assert not assert_as_one_at_a_time(model, works=[work], local_loss=loss).pads


def test_sites_from_different_versions_share_a_stack_and_one_that_has_finished_leaves_it(monkeypatch):
    stale = replace(RAGGED, staleness=np.array([0, 1, 0, 1, 0]))
    assert assert_as_one_at_a_time(normalised, works=[replace(RAGGED, awaited=(0,)), stale], local_loss=fedprox)
    trainer, stacks = trainer_of(perceptron), []
    trainer.train(1, replace(RAGGED, awaited=(0,)))
    monkeypatch.setattr(
        trainer.data, "examples", lambda rows, real=trainer.data.examples: stacks.append(rows.shape) or real(rows)
    )
    trainer.train(2, stale)
    assert stacks == [(4, 9), (3, 9), (2, 1)]


def doubled_in_a_stack(_, x, layer):
    return layer(x) * (1 + is_stacked(x))


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (Branching, "cannot be stacked (vmap"),
        (lambda: Of(doubled_in_a_stack, nn.Linear(32, 10)), "gives other results"),
    ],
)
def test_a_model_that_cannot_be_stacked_says_so_once(model, why, capsys):
    assert assert_as_one_at_a_time(model) is trainer_of(model, seed=2).local.stacking is None
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"Note: sites train one at a time, as this model {why}")


def wide():
    """1.75 million weights, five times over in 4 bytes, are 35 MB a site: 150 MB hold 4."""
    return nn.Sequential(nn.Linear(32, 1300), nn.Tanh(), nn.Linear(1300, 1300), nn.Linear(1300, 10))


def test_auto_goes_by_size_and_reads_no_clock(monkeypatch, capsys):
    for clock in ("perf_counter", "thread_time", "process_time", "monotonic"):
        monkeypatch.setattr(time, clock, None)
    found = [bool(trainer_of(model).local.stacking) for model in (perceptron, wide)]
    monkeypatch.undo()
    assert found == [True, False]
    assert "room for fewer than 5 sites" in capsys.readouterr().err


@pytest.mark.parametrize("network", BUILT_IN)
def test_our_small_models_are_stacked_and_the_reference_ones_are_not(network):
    found = [trainer_of(network, size=size, batch_size=20).local.stacking for size in ("small", "reference")]
    assert (found[0].pads, found[1]) == (True, None)


def test_on_and_off_are_obeyed_recorded_and_stored_apart():
    on, off, auto = trainer_of(wide, stacking="on"), trainer_of(wide, stacking="off"), trainer_of(wide)
    for trainer in (on, off):
        trainer.train(1, RAGGED[:2])
    assert [one.record()["sites_trained"] for one in (on, off)] == [["stacked"], ["one at a time, as stacking is off"]]
    assert [one.recipe.identity().get("stacking") for one in (on, off, auto)] == ["on", "off", None]


@pytest.mark.parametrize(("model", "changes"), [(Branching, {}), (perceptron, {"precision": "bf16"})])
def test_on_refuses_what_cannot_be_stacked(model, changes):
    with pytest.raises(InputError, match="stacking: it cannot be on, as"):
        trainer_of(model, stacking="on", **changes).train(1, RAGGED)


@pytest.mark.parametrize(
    "then",
    [
        lambda model, x: x * x.max().item(),
        lambda model, x: x + torch.rand_like(x),
        lambda model, x: x + np.random.rand(),  # noqa: NPY002
        lambda model, x: x * model.flag.fill_(True),
    ],
    ids=["reads a value", "draws", "draws from numpy", "sets a flag"],
)
def test_what_a_model_only_does_late_is_trained_one_site_at_a_time_with_a_word_and_a_record(then, capsys):
    def late(model, x, layer):
        return layer(then(model, x) if len(x) == 9 else x)

    def make():
        return Of(late, nn.Linear(32, 10), flag=torch.tensor(False))

    early, work = replace(RAGGED, short=0, batch=np.full(5, 4)), replace(RAGGED, short=0, batch=np.full(5, 9))
    assert_as_one_at_a_time(make, works=[early, work, early])
    assert "some sites train one at a time, as a stacked step failed" in capsys.readouterr().err

    trainer = trainer_of(make)
    trainer.train(1, work)
    trainer.train(2, early)
    assert [way[:30] for way in trainer.record()["sites_trained"]] == ["one at a time where a stacked ", "stacked"]
    with pytest.raises(InputError, match=r"In round 1, a stacked step failed.*stacking=off"):
        trainer_of(make, stacking="on").train(1, work)


def test_lack_of_memory_does_not_choose_the_path(monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(local_training, "train_sites", full)
    with pytest.raises(InputError, match="out of memory"):
        trainer_of(perceptron).train(1, RAGGED)
    monkeypatch.setattr(stacking_trial, "train_sites", full)
    with pytest.raises(InputError, match="out of memory"):
        trainer_of(perceptron).train(1, RAGGED)


def test_memory_bounds_a_group():
    trainer = trainer_of(lambda: nn.Sequential(nn.Linear(32, 50), nn.ReLU()))
    assert Trial(trainer.local.template, trainer.recipe, trainer.data).sized() == Stacking(
        4 * 5 * 1650, 4 * 3 * (32 + 50)
    )
    many = Work(np.arange(100), np.full(100, 5), np.full(100, 20), np.ones(100))
    groups = [np.concatenate(lots) for lots in Stacking(3_000_000, 100_000).groups(many, trainer.device)]
    assert (max(map(len, groups)) <= 30, np.concatenate(groups).tolist()) == (True, list(range(100)))


def on_meta(name, stacked, **changes):
    """Torch's meta device holds no values, so any read by the host, or any tensor left behind, raises."""
    made = MODELS.get(name, (name,))
    trainer = trainer_of(*made, device="meta", stacking="on" if stacked else "off", **changes)
    trial = Trial(trainer.local.template, trainer.recipe, trainer.data)
    trainer.local.stacking = stacking = Stacking(1, 1, trial.draws()) if stacked else None
    stale = replace(RAGGED, staleness=np.array([0, 1, 0, 1, 0]), merged=not stacked)
    for number, work in enumerate([replace(RAGGED[2:], steps=np.array([2, 1, 1]), awaited=(0,)), stale[:2]], start=1):
        with repeatable(trainer.device, trainer.recipe.has_own_code):
            assert trainer.step(number, replace(work, steps=np.minimum(work.steps, 3 - number))).is_meta
    assert trainer.evaluate().is_meta
    assert trainer.local.stacking is stacking
    assert all(value.is_meta for kept in trainer.local.kept.values() for value in kept.values())


@pytest.mark.slow
@pytest.mark.parametrize("stacked", [False, True], ids=["plain", "stacked"])
@pytest.mark.parametrize("name", [*MODELS, *BUILT_IN])
def test_no_model_leaves_a_tensor_on_the_host_or_reads_one_back(name, stacked):
    on_meta(name, stacked)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "stacked", "changes"),
    [
        *(("cnn", stacked, {"size": "reference"}) for stacked in (False, True)),
        *(("cnn", stacked, {"optimiser": "adamw", "keep_optimiser_state": True}) for stacked in (False, True)),
        *(("cnn", stacked, {"local_loss": fedprox}) for stacked in (False, True)),
        *(("cnn", True, {"compression": method}) for method in ("fp16", "int8", "top_k")),
        ("cnn", True, {"outer_momentum": 0.9, "aggregation": lambda updates, weights: updates.mean(0)}),
        ("cnn", False, {"accumulation": 2}),
    ],
)
def test_nor_does_any_option(name, stacked, changes):
    on_meta(name, stacked, **changes)


def test_training_pins_full_precision_and_gives_the_users_settings_back(request):
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    asked = {cuda.matmul: "tf32", cudnn.conv: "ieee", cudnn.rnn: "tf32", torch.backends.mkldnn.matmul: "bf16"}
    for owner, name, value in [*((o, "fp32_precision", v) for o, v in asked.items()), (cudnn, "benchmark", True)]:
        request.addfinalizer(partial(setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, value)
    with repeatable(torch.device("meta")):
        assert {owner.fp32_precision for owner in asked} == {"ieee"}
        assert (cudnn.deterministic, cudnn.benchmark) == (True, False)
        assert not (cuda.flash_sdp_enabled() or cuda.mem_efficient_sdp_enabled())
        assert torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()
    assert {owner: owner.fp32_precision for owner in asked} == asked
    assert (cudnn.benchmark, cuda.flash_sdp_enabled()) == (True, True)


@pytest.mark.parametrize("kind", ["Avg", "Max"])
@pytest.mark.parametrize("sizes", [(3,), (4, None), (2, 3, 9)])
def test_on_a_gpu_adaptive_pooling_is_made_of_slices_and_gives_the_same(kind, sizes):
    layer = getattr(nn, f"Adaptive{kind}Pool{len(sizes)}d")(sizes)
    x = torch.randn(2, 3, *[7] * len(sizes), generator=torch.Generator().manual_seed(0), requires_grad=True)
    with repeatable(torch.device("meta"), has_own_code=True):
        found = layer(x)
    assert found.grad_fn.name() == "StackBackward0"
    torch.testing.assert_close(*([out, *torch.autograd.grad(out.square().sum(), x)] for out in (found, layer(x))))


def test_the_older_switches_are_pinned_too_and_come_back(request):
    request.addfinalizer(partial(torch.set_float32_matmul_precision, "highest"))
    torch.set_float32_matmul_precision("high")
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    with repeatable(torch.device("cpu")):
        with cudnn.flags(enabled=False):
            pass
        assert (cuda.matmul.allow_tf32, cudnn.allow_tf32) == (False, False)
        assert "tf32" not in (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision)
    assert (torch.get_float32_matmul_precision(), cuda.matmul.allow_tf32, cudnn.allow_tf32) == ("high", True, True)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_recurrent_layers_train_if_flattening_does_what_it_does_on_cuda(name, monkeypatch):
    def flatten(layer):
        for weight in layer._flat_weights:
            weight.data_ptr()  # which a stacked tensor lacks
            weight.data = weight.data.clone()  # which leaves an older view behind

    def forward(_, x, embed, layer, head):
        layer.flatten_parameters()  # as many models do
        return head(layer(embed(x))[0][:, -1])

    def make():
        return Of(forward, nn.Embedding(80, 4), getattr(nn, name)(4, 5, batch_first=True), nn.Linear(5, 10))

    def trained(stacking):
        trainer = trainer_of(make, TOKENS, stacking=stacking)
        trainer.train(1, RAGGED)
        return trainer.weights()

    expected = trained("off")
    monkeypatch.setattr(nn.RNNBase, "flatten_parameters", flatten)
    torch.testing.assert_close([trained("on"), trained("off")], [expected] * 2)


def test_a_copied_lstm_is_flattened_again(monkeypatch):
    flattened = []
    monkeypatch.setattr(nn.LSTM, "flatten_parameters", lambda layer: flattened.append(layer))
    assert trainer_of("lstm").local.template.model.lstm is flattened[-1]


def test_a_loss_that_vmap_takes_site_by_site_brings_no_warning(recwarn):
    def loss(own):
        return {"loss": torch.nn.functional.nll_loss(own["scores"], own["y"], reduction="none")}

    found = each_site(loss, {"scores": -torch.arange(8.0).reshape(2, 2, 2), "y": torch.tensor([[0, 1], [1, 0]])})
    assert (found["loss"].tolist(), recwarn.list) == ([[0, 3], [5, 6]], [])
