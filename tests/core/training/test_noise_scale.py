import math
from itertools import permutations

import numpy as np
import pytest
import torch

from powertrip_lib import Scenario, run
from powertrip_lib.core.policies.policy import Round
from powertrip_lib.core.training.aggregation import Average


def agreement(updates, weights, aggregation=None):
    """In two lots, split over two parameters, beside a buffer that must not count."""
    average, updates = Average(["a", "b"], aggregation), torch.tensor(updates, dtype=torch.float32)
    for lot, own in zip(updates.tensor_split([1]), torch.tensor(weights).float().tensor_split([1]), strict=True):
        if len(lot):
            average.add({"a": lot[:, :1], "b": lot[:, 1:], "buffer": torch.full((len(lot), 3), 99.0)}, own)
    average.result()
    return average.agreement().item()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("aggregation", [None, lambda updates, _: updates.median(dim=0).values])
def test_agreement_is_the_weighted_mean_cosine_of_all_pairs(seed, aggregation):
    rng = np.random.default_rng(seed)
    updates, weights = rng.normal(0.5, 1, (5, 7)) * rng.uniform(0.2, 3, (5, 1)), rng.dirichlet(np.ones(5))
    pairs = list(permutations(updates * weights[:, None], 2))
    expected = sum(a @ b for a, b in pairs) / sum(np.linalg.norm(a) * np.linalg.norm(b) for a, b in pairs)
    assert agreement(updates, weights, aggregation) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("sites", [3, 30])
@pytest.mark.parametrize("spread", [0.5, 3])
def test_the_noise_scale_is_the_variance_over_the_squared_mean_however_many_sites_measure_it(sites, spread):
    updates = np.random.default_rng(0).normal(1, spread, (sites, 50_000))
    past = Round(np.arange(sites), 1, 0, 1, np.ones(sites), agreement=agreement(updates, np.full(sites, 1 / sites)))
    assert past.noise_scale == pytest.approx(spread**2, rel=0.06)


@pytest.mark.parametrize(("updates", "weights"), [([[1, 2]], [1]), ([[1, 2], [3, 1]], [1, 0]), ([[0, 0]] * 2, [1, 1])])
def test_without_a_pair_there_is_none(updates, weights):
    assert math.isnan(agreement(updates, weights))


@pytest.mark.slow
def test_it_rises_with_the_skew_of_labels_and_as_a_language_model_learns():
    def scales(**keys):
        return [past.noise_scale for past in run(Scenario(site_count=6, **keys), "all").rounds]

    small = {"max_rounds": 1, "held_out_samples": 50}
    assert scales(dirichlet_alpha=0.05, **small)[0] > 3 * scales(split="iid", **small)[0]
    first, *_, last = scales(workload="gpt", algorithm="diloco", max_rounds=5)
    assert last > 3 * first
