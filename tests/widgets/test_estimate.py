"""The page's scripts, against the library."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from powertrip_lib import PowerTrip, Scenario, first_view, project_file, rank
from powertrip_lib.core.policies.policy import Round
from powertrip_lib.widgets.estimate import Estimate
from powertrip_lib.widgets.recorded_runs import DEADLINE, RECORDINGS

EXAMPLE = project_file("traces/example_sites.csv")


@pytest.mark.parametrize(
    "keys",
    [
        {"aggregator_bandwidth": "20 Gbit/s", "broadcast": True, "score": "ratio"},
        {"work": "pooled", "alpha": 0},
        {"protocol": "overlap", "compute_time": 2},
        {"protocol": DEADLINE, "power": "generated"},
        {"protocol": "buffered", "update_size": "140 GB"},
        {"workload": "femnist", "bandwidth": "3 Gbit/s", "distance_skew": 2, "round_time": "mean_power"},
        {"sites_file": EXAMPLE},
        {"sites_file": EXAMPLE, "sync": "ring"},
    ],
)
def test_the_sites_and_the_round_times_are_the_librarys(keys):
    scenario = Scenario(**keys)
    now, view = Estimate.of(scenario, 7, seed=3), first_view(scenario, 3)
    assert now.selected == rank(view)[:7].tolist()
    assert now.round_s == pytest.approx(view.round_s(np.sort(now.selected)), rel=1e-5)
    if not scenario.sites_file:
        views = [first_view(scenario, seed) for seed in range(100)]
        for k in (1, 30, 100):
            mean_s = np.mean([one.round_s(np.sort(rank(one)[:k])) for one in views])
            assert now.valley.round_s[k] == pytest.approx(mean_s, rel=1e-4)


@pytest.mark.parametrize("name", ["digits", "femnist", "calibrated"])
def test_the_bars_are_the_real_policies_against_the_fitted_curves(name):
    recording, history = RECORDINGS[name], []
    view, policy, models = first_view(recording.scenario), PowerTrip(), recording.models
    while not history or history[-1].accuracy < recording.scenario.target_accuracy:
        sites = np.sort(policy.select(replace(view, history=history, weighed=[])))
        curve = np.maximum.accumulate([0, *(float(model.formula(len(sites))) for model in models.values())])
        accuracy = np.interp(len(history) + 1, curve, [0, *models])
        history.append(Round(sites, view.round_s(sites), accuracy, 0.0, np.zeros(len(sites))))
    bars = Estimate.of(recording.scenario).policies
    assert bars["powertrip"] == pytest.approx(sum(past.seconds for past in history), rel=1e-5)
    assert bars["all"] == pytest.approx(recording.model.rounds(100) * view.round_s(np.arange(100)), rel=1e-5)


def test_a_small_table_is_not_told_to_use_its_slowest_site():
    now = Estimate.of(Scenario(sites_file=EXAMPLE), k=12)
    assert now.bottom.best == now.valley.time_s.idxmin() < 10
    assert "cannot tell the best k" in now.limit()
    assert "Madrid. It has 0.05% of the fastest site's full speed" in now.limit()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "sizes_gb"),
    [({"protocol": DEADLINE}, (2, 3, 5, 7)), ({"power": "generated"}, (0.7, 1, 1.5)), ({}, (0.1, 1, 3, 14, 140))],
)
def test_the_best_k_does_not_jump_between_dips_and_the_bottom_spans_no_hump(keys, sizes_gb):
    each = [Estimate.of(Scenario(update_size=size * 1e9, **keys)) for size in sizes_gb]
    assert all(later.bottom.best <= earlier.bottom.best + 1 for earlier, later in pairwise(each))
    for now in each:
        time_s = now.valley.time_s[now.valley.arrives]
        assert time_s.loc[now.bottom.low : now.bottom.high].max() <= 1.05 * time_s.min()
