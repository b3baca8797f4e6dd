"""What a protocol other than the synchronous one relies on."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from powertrip_lib import InputError, Policy, Scenario
from powertrip_lib.base.files import digest
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.work import Work
from powertrip_lib.experiments.execution import round_key

WORK = Work(np.array([0, 1]), np.array([2, 2]), np.array([5, 5]), np.array([0.5, 0.5]))


def test_a_stale_update_is_made_from_its_own_version_also_after_a_checkpoint(tiny):
    def trainer():
        return Trainer(Recipe.of(tiny, 0, "cpu"), deal_data(tiny, 6, 0))

    together, first, resumed = trainer(), trainer(), trainer()
    together.train(1, WORK)
    first.train(1, replace(WORK[:1], awaited=(0,)))
    resumed.restore(first.state())
    resumed.train(2, replace(WORK[1:], staleness=1))
    for name, weights in together.weights().items():
        np.testing.assert_allclose(resumed.weights()[name], weights, atol=1e-6)
    assert resumed.state().keys() == together.state().keys()  # no version is kept that nothing awaits


def test_the_key_covers_every_field_of_the_work_and_keeps_the_released_ones():
    @dataclass(frozen=True)
    class Wider(Work):
        rate: float = 1.0

    released = digest("before", WORK.sites, WORK.steps, WORK.batch, WORK.weight, False)
    for same in (WORK, replace(WORK, staleness=np.zeros(2, int)), Wider(**vars(WORK))):
        assert round_key("before", same) == released
    others = [replace(WORK, staleness=np.array([0, 1])), replace(WORK, awaited=(0,)), Wider(**vars(WORK), rate=0.5)]
    assert len({released, *(round_key("before", work) for work in others)}) == 4


@pytest.mark.parametrize(
    "array",
    ["sites.distance_m", "sites.bandwidth_bps", "samples", "labels", "power", "delay_s", "own_s", "ready"]
    + [f"history[0].{name}" for name in ("sites", "site_losses", "merged.compute_s", "merged.work.steps")],
)
def test_a_policy_cannot_change_the_run_through_its_view(array, scripted):
    class Meddler(Policy):
        def select(self, view):
            if view.history:
                eval(f"view.{array}")[:] = 0
            return [1, 2]

    with pytest.raises(InputError, match="Meddler may not change what it sees"):
        scripted(Scenario(site_count=4), Meddler(), [0.1] * 3)
