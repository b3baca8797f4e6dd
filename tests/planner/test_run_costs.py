"""The costs of simulated runs. Training is replaced by a fixed outcome, as only the clock matters here."""

from dataclasses import replace

import numpy as np
import pytest

from powertrip_lib import AllSites, Centralized, Scenario, run_costs
from powertrip_lib.core.simulation import simulate
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.experiments.execution import Job

TABLE = """site,power,distance_km,bandwidth_gbps,gpus,gpu_w,pue,gpu_price,egress_usd_per_gb,carbon_g_per_kwh
a,1,0,8,100,1000,1,3.6,0.1,500
b,0.5,0,8,100,1000,1,3.6,0.2,100
"""


def costs(policy, **keys):
    scenario = Scenario(max_rounds=2, update_size="2 GB", samples_per_site=20, held_out_samples=50, **keys)
    world, federation = Job(scenario, policy, 0).inputs()
    run = simulate(world, federation.labels, policy, 0, lambda work: Outcome(0.1, 1.0, np.ones(len(work.sites))))
    return run_costs(scenario, policy, run)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "sites.csv").write_text(TABLE)
    return tmp_path / "sites.csv"


def test_a_round_by_hand(table):
    a_kwh, b_kwh = 100 * (8 + 0.15 * 10) / 3600, 50 * (16 + 0.15 * 2) / 3600  # the round is 16 + 2 s
    found = costs(AllSites(), sites_file=table)
    assert found.energy_kwh.tolist() == pytest.approx([a_kwh + b_kwh] * 2)
    assert found.carbon_kg[1] == pytest.approx(0.5 * a_kwh + 0.1 * b_kwh)
    assert found.cost_usd[1] == pytest.approx(150 * 18 / 1000 + 2 * 0.3)


def test_work_that_a_policy_adds_is_charged(table):
    class Twice(AllSites):
        def organise(self, work, view):
            return replace(work, steps=2 * work.steps)

    kwh = (100 * (16 + 0.15 * 18) + 50 * (32 + 0.15 * 2)) / 3600
    assert costs(Twice(), sites_file=table).energy_kwh[1] == pytest.approx(kwh)


def test_a_policy_that_does_not_repeat_itself_is_charged_for_what_it_did(table):
    choices = iter([["a"], ["a"], ["b"]])

    class Fickle(AllSites):
        def select(self, view):
            return next(choices)

    assert costs(Fickle(), sites_file=table).energy_kwh.tolist() == pytest.approx([100 * (8 + 0.15 * 2) / 3600] * 2)


def test_a_fleet_in_one_place_pays_no_egress(table):
    found = costs(Centralized(power=0.25), sites_file=table)
    assert (found.egress_usd[1], found.energy_kwh[1]) == pytest.approx((0, 50 * 32 / 3600))


def test_drawn_sites_have_energy_once_their_gpus_are_counted():
    drawn = {"site_count": 3, "power": 1, "colocated": True}
    assert costs(AllSites(), **drawn).columns.empty
    assert costs(AllSites(), **drawn, gpus_per_site=10).loc[1].to_dict() == pytest.approx(
        {"energy_kwh": 23.1 * 8 / 3600}
    )
