"""The costs of simulated runs. Training is replaced by a fixed outcome, as only the clock matters here."""

from dataclasses import replace

import numpy as np
import pytest

from powertrip_lib import AllSites, Centralized, InputError, Scenario, first_view, plan, run_costs
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.world_building import build_world
from powertrip_lib.sites import scenario_sites

HEADER = "site,power,distance_km,bandwidth_gbps,gpus,gpu_w,pue,host_w,network_w,draw"
TABLE = f"""{HEADER},gpu_price,egress_usd_per_gb,carbon_g_per_kwh
a,1,0,8,100,1000,1,0,0,1,3.6,0.1,500
b,0.5,0,8,100,1000,1,0,0,1,3.6,0.2,100
"""
PAPERS_LINKS = {"broadcast": False, "link_efficiency": 1, "merge_rate": 1e18, "aggregator_bandwidth": "1 Tbit/s"}


def costs(policy, **keys):
    keys = {"max_rounds": 2, "update_size": "2 GB"} | (PAPERS_LINKS if "sites_file" in keys else {}) | keys
    scenario = Scenario(samples_per_site=20, held_out_samples=50, **keys)
    world, federation = Job(scenario, policy, 0).inputs()
    run = simulate(
        world, Learner(federation.labels, lambda work: Outcome(0.1, 1.0, np.ones(len(work.sites)))), policy, 0
    )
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
        {"energy_kwh": 0.76 * 23.1 * 8 / 3600}
    )


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(("first", "later", "kwh"), [(0.1, 1, 0.231), (1, 0.1, 0.223)])
def test_a_round_is_billed_for_the_power_of_each_moment(file, first, later, kwh):
    """Rising: 4 s at 10 kW, 7.6 s at 100 and 2 s at 15. Falling: 4 s at 100 kW, 40 s at 10 and 2 s at 1.5."""
    trace = file(
        "trace.csv", f"time_s,site,value\n0,A,{first}\n" + "".join(f"{4 * n},A,{later}\n" for n in range(1, 13))
    )
    table = file("sites.csv", f"{HEADER}\nA,1,0,8,100,1000,1,0,0,1\n")
    assert costs(AllSites(), sites_file=table, power_trace=trace).energy_kwh[1] == pytest.approx(kwh, abs=5e-4)


def test_a_run_and_a_plan_charge_one_table_alike(file):
    table = file("sites.csv", "site,power,gpus,distance_km,bandwidth_gbps,carbon_g_per_kwh\nOslo,1,1000,0,400,400")
    hour = costs(AllSites(), sites_file=table, compute_time=3600, update_size="1 MB").loc[1]
    planned = plan(table, preset="7b", gpu_mtbf="none").totals
    assert hour.tolist() == pytest.approx([0.76 * 1386, 0.76 * 554.4])
    assert planned["energy_kwh"] / planned["time_s"] * 3600 == pytest.approx(hour.energy_kwh)


@pytest.mark.parametrize("protocol", ["synchronous", "deadline:share=0.5", "overlap", "buffered:size=1"])
def test_costs_are_the_sum_over_small_steps_of_each_sites_timeline(file, scripted, protocol):
    rng = np.random.default_rng(0)
    signals = {  # each with its own step and length
        "power": ("value", 7, rng.choice([0.2, 0.5, 1], (5, 2))),
        "price": ("price_usd_per_kwh", 5, rng.uniform(-1, 2, (9, 2))),
        "carbon": ("carbon_g_per_kwh", 11, rng.uniform(20, 600, (3, 2))),
    }
    for name, (header, step_s, values) in signals.items():
        rows = (f"{n * step_s},{site},{row[at]}" for n, row in enumerate(values) for at, site in enumerate("ab"))
        file(f"{name}.csv", "\n".join([f"time_s,site,{header}", *rows]))
    rows = "".join(f"{site},power.csv,price.csv,carbon.csv,100,0,{gbps}\n" for site, gbps in (("a", 8), ("b", 3)))
    table = file("sites.csv", "site,power_trace,price_file,carbon_file,gpus,distance_km,bandwidth_gbps\n" + rows)
    rounds = scripted(Scenario(sites_file=table, protocol=protocol), "all", [0.1] * 4).rounds

    times_s, busy, end_s = np.arange(0.0005, sum(past.seconds for past in rounds), 0.001), False, 0
    for past in rounds:
        now, end_s = (times_s >= end_s) & (times_s < end_s + past.seconds), end_s + past.seconds
        own = past.merged + past.dropped + past.flying
        for site, start_s, compute_s in zip(own.work.sites, own.start_s, own.compute_s, strict=True):
            busy = busy | np.outer(now & (times_s >= start_s) & (times_s < start_s + compute_s), np.arange(2) == site)
    power, price, carbon = (
        values[(times_s // step_s).astype(int) % len(values)] for _, step_s, values in signals.values()
    )
    kwh = 138.6 * power * np.where(busy, 0.76, 0.15) * 0.001 / 3600
    found = np.sum([(past.energy_kwh, past.cost_usd, past.carbon_kg) for past in rounds], axis=0)
    assert found == pytest.approx([kwh.sum(), (kwh * price).sum(), (kwh * carbon).sum() / 1e3], rel=1e-3)


def test_reserved_gpus_are_paid_for_whoever_trains(file):
    table = file(
        "sites.csv", f"{HEADER},gpu_price,reserved\na,1,0,8,100,1000,1,0,0,1,3.6,30\nb,1,0,8,50,1000,1,0,0,1,7.2,yes"
    )

    class First(AllSites):
        def select(self, view):
            return ["a"]

    assert costs(First(), sites_file=table).cost_usd[1] == pytest.approx((100 * 3.6 + 50 * 7.2) * 10 / 3600)


def test_a_policy_sees_price_and_carbon_and_forecasts_of_them(file):
    file(
        "price.csv",
        "time,region,Price (EUR/MWh)\n"
        + "".join(f"2023-01-01 0{n}:00,{grid},{-20 * n}\n" for n in (1, 2) for grid in "XY"),
    )
    header = "site,region,power,gpus,distance_km,bandwidth_gbps,price_file,carbon_g_per_kwh"
    scenario = Scenario(sites_file=file("sites.csv", f"{header}\na,Y,1,8,0,1,price.csv,50"), forecast_error=0.1)
    view = first_view(scenario)
    assert (view.price.tolist(), view.carbon.tolist(), view.tariffs.currency) == ([-0.02], [50], "EUR")
    assert view.cost([0])["cost_usd"] == pytest.approx(-0.02 * view.cost([0])["energy_kwh"])
    ahead = [first_view(scenario, seed).forecast(3600, "price").item() for seed in range(200)]
    assert (np.mean(ahead), np.std(ahead)) == pytest.approx((-0.04, 0.004), rel=0.15)
    assert (view.forecast(3599, "price").item(), view.forecast(3600, "carbon").item()) == (-0.02, 50)
    with pytest.raises(ValueError, match="read-only"):
        view.price[0] = 0
    with pytest.raises(InputError, match="no forecast of price"):
        first_view(Scenario()).forecast(1, "price")


def test_a_table_is_read_once_and_again_when_a_file_changes(file, monkeypatch):
    reads, read_sites = [], scenario_sites.read_sites
    monkeypatch.setattr(scenario_sites, "read_sites", lambda *a, **k: reads.append(1) or read_sites(*a, **k))
    scenario = Scenario(sites_file=file("sites.csv", "site,power_trace,distance_km,bandwidth_gbps\na,own.csv,0,1"))
    for count, share in enumerate((0.5, 0.7), start=1):
        file("own.csv", f"hour,value\n0,{share}\n1,1")
        assert [build_world(scenario, seed).power.at(0).item() for seed in range(3)] == [share] * 3
        assert len(reads) == count
