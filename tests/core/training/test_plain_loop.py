"""A round is what a plain PyTorch loop gives: for every model of the zoo, stacked and not, under every protocol."""

import numpy as np
import pytest
import torch
from torch import nn

from powertrip_lib import Scenario, Workload
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.experiments.world_building import build_world
from tests.core.training.plain_loop import PlainLoop, state_of
from tests.core.training.zoo import TOKENS, ZOO, Animal, Y

PROTOCOLS = ["synchronous", "deadline:first=3", "overlap", "buffered:size=2"]


def assert_as_a_plain_loop(animal, tolerance=2e-5, **changes):
    """Four sites with 21, 21, 20 and 20 rows take three steps, of which the last is short."""
    rows = list(zip(animal.inputs, Y, strict=True))
    workload = Workload(animal.make, rows[:82], rows[82:], target_accuracy=1, learning_rate=0.1, batch_size=9)
    usual = {"site_count": 4, "split": "iid", "local_epochs": 1, "max_rounds": 3, "stop_at_target": False}
    scenario = Scenario(workload=workload, **usual | changes)
    site_data = deal_data(scenario, 4, seed=0)
    trainer = Trainer(Recipe.of(scenario, 0, "cpu"), site_data)
    plain = PlainLoop(animal.make, animal.call, rows[:82], rows[82:], site_data, scenario)
    works = []

    def train(work):
        works.append(work)
        outcome = trainer.train(len(works), work)
        assert outcome.loss == pytest.approx(plain.train(work), rel=10 * tolerance)
        return outcome

    simulate(build_world(scenario, 0), Learner(site_data.labels, train), as_policy("all"), 0)
    torch.testing.assert_close(state_of(trainer.model), plain.versions[-1], rtol=0, atol=tolerance)
    return trainer, works


@pytest.mark.parametrize("stacking", ["auto", "off"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("name", ZOO)
def test_a_round_is_the_plain_loops(name, protocol, stacking):
    trainer, works = assert_as_a_plain_loop(ZOO[name], protocol=protocol, stacking=stacking)
    assert (trainer.record()["sites_trained"] == ["stacked"]) == (ZOO[name].stacks and stacking == "auto")
    assert any(np.any(work.staleness) for work in works) == (protocol in PROTOCOLS[2:])


@pytest.mark.parametrize("stacking", ["auto", "off"])
@pytest.mark.parametrize(
    "name", ["weights_given_new_memory", "complex_weights", "in_double", "normalised", "FreezesWhenItTrains"]
)
def test_so_it_is_with_adamw(name, stacking):
    assert_as_a_plain_loop(ZOO[name], 1e-4, optimiser="adamw", learning_rate=0.01, stacking=stacking)


def test_so_it_is_with_sparse_gradients():
    assert_as_a_plain_loop(Animal(lambda: nn.EmbeddingBag(9, 4, sparse=True), False, list(TOKENS)))


@pytest.mark.parametrize("name", ["complex_weights", "unlike_inputs", "indexes_by_a_mask"])
def test_accumulating_and_compressing_lose_nothing_of_them(name):
    assert_as_a_plain_loop(ZOO[name], 1e-3, accumulation=2, compression="fp16")
