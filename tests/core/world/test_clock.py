import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from powertrip_lib import Scenario
from powertrip_lib.core.world.fleet import active_gpus
from powertrip_lib.core.world.power import Power
from powertrip_lib.core.world.work import apportion, assign
from powertrip_lib.experiments.world_building import build_world

# With 1.5 GB = 12 Gbit: delays of 0.01 + 1.2 s and 0.05 + 6 s.
NEAR, FAR = ("near", 0.25, 2000, 10), ("far", 0.75, 10_000, 2)


@pytest.mark.parametrize(
    ("keys", "seconds"),
    [
        ({}, 8 / 0.25 + 1.21),
        ({"compute_time": "1 s"}, 1 / 0.75 + 6.05),
        ({"update_size": "15 GB"}, 8 / 0.75 + 60.05),
        ({"signal_speed_m_per_s": 1e6}, 32 + 2 + 1.2),
        ({"broadcast": True}, 32 + 2.42),
        ({"aggregator_bandwidth": "4 Gbit/s"}, 32 + 6.01),
        ({"local_steps": 10}, 64 + 1.21),
        ({"batch_size": 10}, 16 + 1.21),
        ({"local_epochs": 1}, 8 * 390 / 100 / 0.75 + 6.05),  # the sites have 30 and 390 samples
        ({"gpus_per_site": 6}, 8 * 6 + 1.21),  # a quarter of six GPUs is one
        ({"colocated": True}, 32),
        ({"power": 0.5}, 16 + 6.05),
        ({"round_time": "mean_power"}, 8 / 0.5 + 6.05),
        ({"round_time": "mean_power", "local_epochs": 1}, 8 * (30 + 390) / 2 / 100 / 0.5 + 6.05),
        ({"work": "pooled"}, 160 / 1.0 + 6.05),
        ({"work": "pooled", "global_batch": 100, "local_steps": 10}, 80 + 6.05),
    ],
)
def test_round_time_by_hand(scripted, sites_file, keys, seconds):
    result = scripted(Scenario(sites_file=sites_file(NEAR, FAR), **keys), "all", [0.1], samples=[30, 390])
    assert result.rounds[0].seconds == pytest.approx(seconds)


def test_distances_and_bandwidths_follow_their_keys():
    sites = build_world(Scenario(site_count=20_000, near_share=0, distance_skew=2, bandwidth_fall=0.5), seed=0).sites
    miles = sites.distance_m / 1609.344
    assert np.quantile(miles, [0, 0.5, 1]) == pytest.approx([1000, 1000 + 9000 / 4, 10_000], rel=0.02)
    assert sites.bandwidth_bps[np.abs(miles - 4000).argmin()] == pytest.approx(5e9, rel=0.001)


def test_weights_follow_data_size_or_in_pooled_work_the_samples_used():
    sites, power, samples = np.array([1, 0]), np.array([0.25, 0.75]), np.array([90, 10])
    own, pooled = (assign(Scenario(work=work), sites, power, samples) for work in ("per_site", "pooled"))
    assert (own.weight.tolist(), own.batch.tolist()) == ([0.9, 0.1], [20, 20])
    assert (pooled.weight.tolist(), pooled.batch.tolist()) == ([0.25, 0.75], [100, 300])


@given(st.integers(1, 1000), st.lists(st.floats(0.001, 1), min_size=1, max_size=30))
def test_a_split_batch_adds_up_and_is_fair(total, shares):
    parts = apportion(total, np.array(shares))
    assert parts.sum() == total
    assert np.abs(parts - total * np.array(shares) / sum(shares)).max() < 1


def test_whole_gpus():
    assert active_gpus([10, 10, 2], [769, 770, 9999], gpu_w=770).tolist() == [0, 1, 2]


@given(st.integers(0, 999), st.floats(0, 90), st.floats(0.1, 60), st.booleans())
def test_changing_power_does_exactly_the_work_in_the_time(seed, start_s, work_s, pooled):
    levels = np.random.default_rng(seed).choice([0, 0.2, 0.5, 1], (4, 2))
    levels[int(start_s // 7) % 4] = 0.3
    took_s = Power(levels, 7).duration_s(np.arange(2), start_s, np.full(2, work_s), pooled)
    for site, seconds in enumerate(took_s):
        moments = start_s + (np.arange(50_000) + 0.5) * seconds / 50_000
        rate = (levels.mean(axis=1) if pooled else levels[:, site])[(moments // 7).astype(int) % 4]
        assert rate.mean() * seconds == pytest.approx(work_s, rel=0.01)


def test_the_papers_sites():
    world = build_world(Scenario(), seed=3)
    miles, power = world.sites.distance_m / 1609.344, world.power.at(0)
    assert (len(miles), (miles <= 1000).sum()) == (100, 22)
    assert 100 <= miles.min() < miles.max() <= 10_000
    assert 0.1 <= power.min() < 0.2 < 0.9 < power.max() <= 1
    assert world.sites.bandwidth_bps == pytest.approx(1e10 * np.minimum(1, 1000 / miles))


def test_shifting_power_changes_on_its_own_clock():
    power = build_world(Scenario(power="shifting", shift_time="30 s"), 0).power
    assert (power.at(0) == power.at(29)).all()
    assert (power.at(29) != power.at(30)).all()
