"""A data set that changes its rows at random is read anew for every batch, from the run's seed."""

import random

import cloudpickle
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import Dataset, Subset

from powertrip_lib import Scenario, Workload
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.work import Work

RNG = np.random.default_rng()
WORK = Work(np.arange(2), np.array([2, 3]), np.array([10, 7]), np.full(2, 0.5))


class Noisy(Dataset):
    """A row is its own number and a random one."""

    def __init__(self, draw):
        self.draw, self.own = draw, torch.Generator()

    def __len__(self):
        return 30

    def __getitem__(self, at):
        return torch.tensor([at / 32, float(self.draw(self))]), at % 2


DRAWS = {
    "torch": lambda _: torch.rand(()),
    "numpy": lambda _: np.random.rand(),  # noqa: NPY002
    "python": lambda _: random.random(),
    "its own generator": lambda rows: torch.rand((), generator=rows.own),
    "a module's generator": lambda _: RNG.random(),
}


def workload(draw):
    rows = Noisy(draw)
    model = lambda: nn.Sequential(nn.Dropout(0.2), nn.Linear(2, 2))  # noqa: E731
    return Workload(model, Subset(rows, range(10, 30)), Subset(rows, range(10)), target_accuracy=1)


def trainer(own, seed=0, send=lambda site_data: site_data, **changes):
    scenario = Scenario(workload=own, site_count=2, split="iid", **changes)
    return Trainer(Recipe.of(scenario, seed, "cpu"), send(deal_data(scenario, 2, seed)))


def seen(own, seed):
    batches = []

    def loss(model, x, y, start):
        batches.append(x)
        assert y.tolist() == (x[:, 0] * 32 % 2).tolist()
        return cross_entropy(model(x), y)

    one = trainer(own, seed, local_loss=loss, stacking="off")
    for number in (1, 2):
        one.train(number, WORK)
    return torch.cat(batches)


@pytest.mark.parametrize("source", DRAWS)
def test_every_use_of_a_row_is_a_new_draw_that_the_seed_decides(source):
    first = workload(DRAWS[source])
    DRAWS[source](first.random_rows.data.dataset)  # whatever was drawn before does not count
    second = workload(DRAWS[source])
    rows = seen(first, 0)
    assert (set((rows[:, 0] * 32).tolist()), len(rows[:, 1].unique())) == (set(range(10, 30)), 2 * (20 + 21))
    assert (first.fingerprint, rows.tolist()) == (second.fingerprint, seen(second, 0).tolist())
    assert not set(rows[:, 1].tolist()) & set(seen(first, 1)[:, 1].tolist())


def test_a_stack_and_another_process_draw_the_same():
    own = workload(DRAWS["torch"])
    sent = trainer(own, send=lambda site_data: cloudpickle.loads(cloudpickle.dumps(site_data.compact())))
    ways = trainer(own, stacking="off"), trainer(own, stacking="on"), sent
    for one in ways:
        one.train(1, WORK)
    torch.testing.assert_close([one.weights() for one in ways[1:]], [ways[0].weights()] * 2)


def test_the_users_generators_are_left_as_they_were():
    def states():
        return torch.get_rng_state().tolist(), random.getstate(), RNG.bit_generator.state

    before = states()
    trainer(workload(lambda _: torch.rand(()) + random.random() + RNG.random())).train(1, WORK)
    assert states() == before


def test_rows_that_no_seed_controls_are_drawn_anew_with_a_warning():
    with pytest.warns(UserWarning, match="will not repeat"):
        own = workload(lambda _: np.random.default_rng().random())
    assert len(seen(own, 0)[:, 1].unique()) > 20


def test_rows_that_do_not_change_are_read_once():
    assert workload(lambda _: 1).random_rows is None
