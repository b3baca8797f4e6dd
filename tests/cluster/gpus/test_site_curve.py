"""A fitted curve in the place of the proportional rule, in the simulator and in the planner."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from powertrip_lib import InputError, Scenario, plan
from powertrip_lib.cluster.gpus.gpu_catalogue import load_profile, profile_names
from powertrip_lib.cluster.gpus.site_curve import site_curve
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.world.fleet import Fleet
from powertrip_lib.experiments.round_costs import run_costs
from powertrip_lib.experiments.world_building import first_view
from powertrip_lib.planner.cap_or_add import cap_or_add
from powertrip_lib.sites.site_gpus import papers_gpus

JOB = {"update_size": "1.5 GB", "compute_time": "8 s", "work": "pooled"}


@pytest.fixture
def curve(tmp_path):
    """Two settings. The lower has 0.8 of the throughput for half the draw, or for 0.75 of it with 200 W of host."""
    (tmp_path / "curve.csv").write_text("frequency,time,power\n1000,1.25,100\n1015,1,200\n")
    return str(tmp_path / "curve.csv")


@pytest.mark.parametrize(
    ("power", "host_w", "speed"), [(0.25, 0, 0.4), (0.6, 0, 0.8), (0.9, 0, 0.9), (1, 0, 1), (0.375, 200, 0.4)]
)
def test_the_clock_and_a_policys_view_follow_the_curve(curve, scripted, power, host_w, speed):
    scenario = Scenario(site_count=2, colocated=True, power=power, gpu_curve=curve, host_power_w=host_w)
    assert scripted(scenario, "all", [0.1]).rounds[0].seconds == pytest.approx(8 / speed)
    assert first_view(scenario).round_s(np.array([0])) == pytest.approx(8 / speed)
    assert scripted(scenario.replace(power=1), f"centralized:power={power}", [0.1]).rounds[0].seconds == pytest.approx(
        8 / speed
    )


def test_the_curve_decides_the_clock_and_not_the_stored_training(curve):
    plain = Scenario()
    assert Recipe.of(plain.replace(gpu_curve=curve), 0, "cpu").identity() == Recipe.of(plain, 0, "cpu").identity()


def test_a_plan_and_a_run_agree_with_arithmetic(curve, sites_file, scripted):
    table = sites_file(("home", 0.27, 0, 12))  # the power of 2.7 GPUs runs 5 slowed ones
    kwh = 5 * 700 * 1.8 * 1.1 / 1e3 * (0.76 * 0.5 * 20 + 0.15 * 1) / 3600
    best = plan(table, gpus_per_site=10, gpu_curve=curve, host_power_w=0, **JOB)
    assert (best.round_s, best.totals["energy_kwh"]) == pytest.approx((8 / 0.4 + 1, kwh))
    assert best.per_site.loc[0, ["active_gpus", "frequency_mhz"]].tolist() == [5, 1000]
    assert "curve.csv, with 0 W of host" in " ".join(best.assumptions)
    assert "clock (MHz)" in repr(best)

    scenario = Scenario(sites_file=table, gpus_per_site=10, gpu_curve="curve.csv", host_power_w=0, samples_per_site=40)
    run = scripted(scenario, "all", [0.1])
    assert (run.rounds[0].seconds, run_costs(scenario, "all", run).energy_kwh[1]) == pytest.approx((21, kwh))


def test_capping_can_make_a_distant_site_needless(curve, sites_file):
    table = sites_file(("home", 0.25, 0, 1e6), ("far", 0.25, 0, 1))  # 12 s away
    assert plan(table, **JOB).sites == ["home", "far"]  # 16 + 12 s against 32
    assert plan(table, gpu_curve=curve, host_power_w=0, **JOB).sites == ["home"]  # 20 s against 10 + 12


def test_the_map_by_hand(curve):
    job = JOB | {"broadcast": False, "link_efficiency": 1, "merge_rate": 1e18}
    row = cap_or_add(curve, 0, shares=[0.25], bandwidths_gbps=[1], distance_km=2000, **job).iloc[0]
    assert row[["home_s", "capped_s", "added_s", "both_s"]].tolist() == pytest.approx([32, 20, 28.01, 22.01], rel=1e-3)


def test_host_power_needs_a_curve_and_a_curve_a_known_name(sites_file):
    with pytest.raises(InputError, match="no effect without gpu_curve"):
        plan(sites_file(("home", 1, 0, 1)), host_power_w=100, **JOB)
    with pytest.raises(InputError, match="Did you mean 'resnet50-v100'"):
        first_view(Scenario(gpu_curve="resnet50_v100"))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.sampled_from(profile_names()), st.floats(0, 500), st.integers(1, 5000), st.floats(0, 1))
def test_a_curve_keeps_to_the_power_and_the_gpus_and_never_loses(name, host_w, count, share):
    curve, gpus = site_curve(load_profile(name), host_w), papers_gpus(3, count)
    shares = np.array([share / 2, share, 1])
    speed = Fleet(gpus, curve).speed(shares)
    load = Fleet(gpus, curve).load(speed)
    assert speed[0] <= speed[1] <= speed[2] == pytest.approx(1)
    assert (Fleet(gpus).speed(shares) <= speed + 1e-12).all()
    assert (speed <= Fleet(curve=curve).speed(shares) + 1e-8).all()
    assert ((load.active % 1 == 0) & (load.active <= count)).all()
    assert (load.active * load.draw <= shares * count + 1e-6).all()
