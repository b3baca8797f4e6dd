import copy
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from powertrip_lib import InputError
from powertrip_lib.core.training import recipe as recipe_module
from powertrip_lib.core.training.recipe import TRAINING_VERSION, Recipe, resolve_device
from powertrip_lib.core.training.site_data import SiteData, deal_data
from powertrip_lib.core.training.stacked_sites import Stacking
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.work import Work

SIZES = [7, 40, 23, 11, 30]
RECIPE = Recipe("cnn", "small", 10, "sgd", 0.05, seed=1, device="cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU, and there is none")


def site_data(network="cnn", sizes=SIZES):
    rng, count = np.random.default_rng(0), sum(sizes) + 20
    x = {
        "cnn": rng.integers(256, size=(count, 1, 28, 28), dtype=np.uint8),
        "lstm": rng.integers(10, size=(count, 80), dtype=np.uint8),
        "kwt": rng.normal(size=(count, 98, 40)).astype(np.float16),
    }[network]
    rows = np.arange(count)
    return SiteData(x, rng.integers(10, size=count), rows[:-20], np.cumsum([0, *sizes]), rows[-20:], "test")


def work(steps=(3,) * 5, batch=(8,) * 5, sites=range(5), merged=False):
    weight = np.array([SIZES[site] for site in sites]) * (np.array(batch) > 0)
    return Work(np.array(sites), np.array(steps), np.array(batch), weight / weight.sum(), merged)


UNEQUAL = work(steps=(1, 4, 4, 2, 4), batch=(8, 3, 9, 5, 0))


def textbook_sgd(model, trainer, batches, optimiser=torch.optim.SGD):
    model, losses = copy.deepcopy(model).train(), []
    optimiser = optimiser(model.parameters(), lr=trainer.recipe.learning_rate)
    for rows in map(torch.tensor, batches):
        optimiser.zero_grad()
        each = cross_entropy(model(trainer.data.examples(rows)[0]), trainer.data.y[rows], reduction="none")
        each.mean().backward()
        optimiser.step()
        losses += each.tolist()
    return model, np.sqrt(np.mean(np.square(losses)))


def textbook_fedavg(model, trainer, number, job, optimiser=torch.optim.SGD):
    trained = [
        (SIZES[site], *textbook_sgd(model, trainer, trainer.data.batches(number, site, steps, batch), optimiser))
        for site, steps, batch in zip(job.sites, job.steps, job.batch, strict=True)
        if batch
    ]
    total = sum(size for size, _, _ in trained)
    model.load_state_dict(
        {name: sum(size * own.state_dict()[name] for size, own, _ in trained) / total for name in model.state_dict()}
    )
    return [loss for _, _, loss in trained]


def assert_same(model, other, atol=2e-6):
    for name, value in model.state_dict().items():
        if value.is_floating_point():
            torch.testing.assert_close(value.cpu(), other.state_dict()[name].cpu(), atol=atol, rtol=1e-4, msg=name)


def test_one_site_with_all_the_data_is_plain_sgd():
    trainer = Trainer(RECIPE, site_data(sizes=[100]))
    batches = np.concatenate([trainer.data.batches(number, 0, 5, 20) for number in (1, 2, 3)])
    expected, _ = textbook_sgd(trainer.model, trainer, batches)
    for number in (1, 2, 3):
        trainer.train(number, work([5], [20], [0]))
    assert_same(trainer.model, expected)


@pytest.mark.parametrize("job", [work(), UNEQUAL], ids=["equal", "unequal"])
@pytest.mark.parametrize("path", ["plain", "stacked", "in pairs"])
@pytest.mark.parametrize("network", ["cnn", "kwt", "lstm"])
def test_every_path_is_textbook_fedavg(network, path, job):
    is_adam = network == "kwt"
    recipe = replace(RECIPE, network=network, **({"optimiser": "adamw", "learning_rate": 1e-3} if is_adam else {}))
    trainer = Trainer(recipe, site_data(network))
    paths = {"plain": None, "stacked": Stacking(1, 1), "in pairs": Stacking(70_000_000, 1)}
    trainer.local.stacking, expected = paths[path], copy.deepcopy(trainer.model)
    for number in (1, 2):
        losses = textbook_fedavg(expected, trainer, number, job, torch.optim.AdamW if is_adam else torch.optim.SGD)
        outcome = trainer.train(number, job)
    assert_same(trainer.model, expected, atol=1e-4 if is_adam else 2e-6)
    assert outcome.site_losses[job.batch > 0] == pytest.approx(losses, rel=1e-4)
    held = torch.arange(111, 131)
    logits, labels = expected(trainer.data.examples(held)[0]), trainer.data.y[held]
    assert outcome.accuracy == (logits.argmax(1) == labels).sum().item() / 20
    assert outcome.loss == pytest.approx(cross_entropy(logits, labels).item(), rel=1e-4)


def test_merged_work_is_sgd_on_all_the_batches_together():
    trainer = Trainer(RECIPE, site_data())
    expected, _ = textbook_sgd(trainer.model, trainer, np.hstack([trainer.data.batches(1, s, 3, 8) for s in range(5)]))
    trainer.train(1, work(merged=True))
    assert_same(trainer.model, expected)


def test_batch_norm_buffers_and_tied_weights_are_averaged_once():
    first, second = nn.Linear(10, 10), nn.Linear(10, 10)
    second.weight = first.weight
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 10), nn.BatchNorm1d(10), first, nn.Tanh(), second)
    trainer, expected = Trainer(replace(RECIPE, own_model=lambda: model), site_data()), copy.deepcopy(model)
    textbook_fedavg(expected, trainer, 1, work())
    trainer.train(1, work())
    assert_same(trainer.model, expected)
    assert trainer.model[2].num_batches_tracked == 3


def test_a_sites_training_does_not_depend_on_who_else_trains_even_with_dropout():
    recipe = replace(RECIPE, own_model=lambda: nn.Sequential(nn.Flatten(), nn.Dropout(0.5), nn.Linear(784, 10)))
    alone = Trainer(recipe, site_data()).train(2, work([3], [8], [3]))
    torch.manual_seed(5)
    before = torch.get_rng_state()
    together = Trainer(recipe, site_data()).train(2, work())
    assert alone.site_losses[0] == pytest.approx(together.site_losses[3], rel=1e-5)
    assert torch.equal(torch.get_rng_state(), before)


def test_each_site_and_round_has_its_own_batches_and_dropout():
    recipe = replace(RECIPE, own_model=lambda: nn.Sequential(nn.Flatten(), nn.Dropout(0.5), nn.Linear(784, 10)))
    trainer, masks = Trainer(replace(recipe, stacking="off"), site_data(sizes=[30, 30])), set()
    trainer.local.template.model[1].register_forward_hook(lambda *call: masks.add((call[2] == 0).numpy().tobytes()))
    for number in (1, 2):
        trainer.step(number, work([1, 1], [8, 8], [0, 1]))
    orders = {(trainer.data.batches(number, site, 1, 30) % 30).tobytes() for number in (1, 2) for site in (0, 1)}
    assert (len(masks), len(orders)) == (4, 4)


@pytest.mark.parametrize("stacking", [None, Stacking(1, 1)], ids=["plain", "stacked"])
def test_a_site_that_keeps_its_optimiser_goes_on_with_torchs_own_adamw(stacking):
    recipe = replace(RECIPE, optimiser="adamw", learning_rate=0.002, keep_optimiser_state=True)
    trainer = Trainer(replace(recipe, own_model=lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, 10))), site_data())
    trainer.local.stacking, expected = stacking, copy.deepcopy(trainer.model)
    models = [copy.deepcopy(expected) for _ in SIZES]
    optimisers = [torch.optim.AdamW(model.parameters(), lr=0.002) for model in models]
    for number, job in enumerate([work((1, 4), (8, 3), (0, 1)), work((2, 2), (5, 5), (1, 2)), UNEQUAL], start=1):
        for site, steps, batch in zip(job.sites, job.steps, job.batch, strict=True):
            models[site].load_state_dict(expected.state_dict())
            for rows in map(torch.tensor, trainer.data.batches(number, site, steps, batch) if batch else ()):
                optimisers[site].zero_grad()
                cross_entropy(models[site](trainer.data.examples(rows)[0]), trainer.data.y[rows]).backward()
                optimisers[site].step()
        shares = list(zip(job.weight, (models[site].state_dict() for site in job.sites), strict=True))
        expected.load_state_dict({name: sum(w * own[name] for w, own in shares) for name in expected.state_dict()})
        trainer.train(number, job)
    assert_same(trainer.model, expected, atol=1e-4)
    assert [int(trainer.local.kept[site]["steps/1.bias"]) for site in range(4)] == [2, 10, 6, 2]


def test_a_site_goes_through_all_of_its_own_samples_before_repeating_one():
    data = Trainer(RECIPE, site_data()).data
    rows = data.batches(1, 2, 5, 10).ravel()
    assert sorted(rows[:23]) == sorted(rows[23:46]) == list(range(47, 70))
    assert (rows != data.batches(2, 2, 5, 10).ravel()).any()


def test_a_change_to_training_needs_a_new_training_version(tiny):
    """If this fails on purpose, raise TRAINING_VERSION so that no stale run is reused, and note the new loss."""
    trainer = Trainer(RECIPE, deal_data(tiny, 6, seed=0))
    losses = [trainer.train(number, work()).loss for number in (1, 2, 3)]
    assert (TRAINING_VERSION, losses[-1]) == (1, pytest.approx(2.5683, abs=2e-3))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a computer without a CUDA GPU")
def test_a_missing_gpu_is_a_clear_error():
    assert resolve_device("auto") == "cpu"
    with pytest.raises(InputError, match="no cuda device"):
        resolve_device("cuda")


@pytest.fixture
def card(monkeypatch):
    """Torch believes that it has a GPU. `card(kernel)` says what then happens in place of a first kernel."""
    monkeypatch.setattr(recipe_module, "_torch_version", lambda: "2.13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    recipe_module._usable_device.cache_clear()
    yield lambda kernel: monkeypatch.setattr(torch, "ones", kernel)
    recipe_module._usable_device.cache_clear()


def test_a_gpu_that_torch_has_no_kernels_for_is_passed_over_with_a_word(card, capsys):
    def kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore")

    card(kernel)
    assert resolve_device("auto") == resolve_device("auto") == "cpu"
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Note: training on the CPU, as torch cannot compute on this GPU (CUDA error: no kernel")
    with pytest.raises(InputError, match=r"no kernel image.*device=cpu"):
        resolve_device("cuda")


def test_a_gpu_that_computes_is_used(card):
    card(lambda size, device: torch.zeros(size))
    assert resolve_device("auto") == resolve_device("cuda") == "cuda"


def test_threads_that_train_at_once_do_not_share_random_numbers():
    recipe = replace(RECIPE, own_model=lambda: nn.Sequential(nn.Flatten(), nn.Dropout(0.5), nn.Linear(784, 10)))

    def losses(seed):
        trainer = Trainer(replace(recipe, seed=seed, stacking="off"), site_data())
        return [trainer.train(number, work()).loss for number in (1, 2, 3)]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(losses, range(4))) == list(map(losses, range(4)))


@needs_gpu
@pytest.mark.parametrize(
    ("network", "size"), [("cnn", "small"), ("cnn", "reference"), ("lstm", "small"), ("kwt", "small")]
)
def test_a_gpu_agrees_with_the_cpu_and_the_host_waits_once(network, size):
    recipe = replace(RECIPE, network=network, size=size, learning_rate=0.01)
    cpu, gpu = (Trainer(replace(recipe, device=device), site_data(network)) for device in ("cpu", "cuda"))
    for trainer in (cpu, gpu):
        trainer.train(1, UNEQUAL)
    assert_same(gpu.model, cpu.model, atol=1e-4)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            gpu.train(2, UNEQUAL)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("synchronizing" in str(warning.message) for warning in caught) == 1
