"""What a plan says, against cases worked out by hand."""

import json

import numpy as np
import pytest

from powertrip_lib import InputError, Scenario, first_view, plan
from powertrip_lib.core.policies.view_table import sites_table
from powertrip_lib.planner.pilot_fit import fit_pilots
from powertrip_lib.planner.sites_template import EXAMPLE

BASIC = "site,power,distance_km,bandwidth_gbps\n"
JOB = {"update_size": "1 GB", "compute_time": "8 s", "critical_sites": 2}
IDEAL = {"link_efficiency": 1, "merge_rate": 1e18, "gpu_mtbf": "none"}
# Each ends after: a 8 + 1, b 10 + 1, weak 80 + 1, far 8 + 80.
FOUR = BASIC + "a,1,0,8\nb,0.8,0,8\nweak,0.1,0,8\nfar,1,0,0.1\noff,0,0,8\n"


@pytest.fixture
def file(tmp_path):
    def write(text, name="sites.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_each_site_left_out_has_its_reason(file):
    best = plan(file(FOUR), **JOB)
    assert (best.sites, best.round_s) == (["a", "b"], 11)
    assert best.per_site.reason.tolist() == ["", "", "too little power", "slow link", "no power"]
    assert best.per_site.longer_by[2] == pytest.approx(81 * (1 + 2 / 3) / 22 - 1)


def test_other_choices(file):
    time_s = plan(file(FOUR), **JOB).comparison.set_index("choice").time_s
    assert time_s.to_dict() == {"plan": 22, "best single site": 27, "all sites": 132, "the paper's ranking": 22}


def test_the_papers_ranking_can_lose(file):
    """It puts `far` first for its power, and so cannot leave it out. `far` ends after 48 s, the others after 18."""
    table = file(BASIC + "far,1,0,0.2\na,0.5,0,4\nb,0.5,0,4\nc,0.1,0,0.2\nd,0.1,0,0.1\n")
    time_s = plan(table, **JOB).comparison.set_index("choice").time_s
    assert (time_s["plan"], time_s["the paper's ranking"]) == pytest.approx((18 * 2, 48 * (1 + 2 / 3)))


def test_half_and_double_critical_sites(file):
    moved = plan(file(BASIC + "a,1,0,8\nb,0.8,0,8\n"), **JOB | {"critical_sites": 0.8}).sensitivity
    assert moved.critical_sites.tolist() == [0.4, 0.8, 1.6]
    assert moved.sites.tolist() == [["a"], ["a", "b"], ["a", "b"]]
    assert moved.plan_slower_by.tolist() == pytest.approx([11 * 1.2 / (9 * 1.4) - 1, 0, 0])


@pytest.mark.parametrize(
    ("row", "power_s", "bandwidth_s", "most"),
    [("a,0.25,0,8", 16, 0.5, "power"), ("a,0.8,0,0.1", 2, 40, "bandwidth"), ("a,1,0,8", 0, 0.5, "bandwidth")],
)
def test_what_would_help(file, row, power_s, bandwidth_s, most):
    limit = plan(file(BASIC + row), **JOB).limit
    assert (limit.double_power_saves_s, limit.double_bandwidth_saves_s) == pytest.approx((power_s, bandwidth_s))
    assert (limit.site, limit.helps_most) == ("a", most)


def test_twelve_sites_through_one_link_need_45_minutes_not_112_seconds(file):
    table = file(BASIC + "".join(f"s{number},1,0,10\n" for number in range(12)))
    best = plan(table, parameters="70B", tokens_per_round="100B", rounds=20, gpus_per_site=64, **IDEAL)
    compute_s = 6 * 70e9 * 100e9 / (12 * 64 * 989e12 * 0.4)
    assert len(best.sites) == 12
    assert best.per_site.delay_s.tolist() == pytest.approx([2 * 12 * 112] * 12)
    assert best.comparison.ring_round_s[0] == pytest.approx(compute_s + 2 * 11 / 12 * 112)
    assert json.loads(best.to_json())["days"] == pytest.approx(20 * (compute_s + 2688) / 86_400)
    assert best.limit.double_aggregator_link_saves_s == pytest.approx(1344)
    assert plan(table, update_size="140 GB", compute_time=1, critical_sites=1).round_s == pytest.approx(113)


def test_a_crowded_link_is_named(file):
    table = file("site,power,distance_km,bandwidth_gbps,gpus\n" + "".join(f"s{n},1,0,10,512\n" for n in range(12)))
    best = plan(table, preset="70b", rounds=1000, **IDEAL)
    # 4,147 s of work over k sites, and 224 s more for each of them: four is best.
    assert len(best.sites) == 4
    assert set(best.per_site.reason) == {"", "crowds the aggregator's link"}
    assert best.limit.helps_most == "the aggregator's link"
    work_s = 6 * 70e9 * 2e9 / (512 * 989e12 * 0.4)  # with twice the link, six are best
    assert best.limit.double_aggregator_link_saves_s == pytest.approx(work_s / 4 + 896 - (work_s / 6 + 672))


def test_a_site_needs_memory_for_the_training_state(file):
    table = file("site,spare_kw,gpus,rtt_ms,bandwidth_gbps\nfits,19.41,100,1,400\nshort,19.4,100,1,400\n")
    rows = plan(table, preset="70b").per_site  # 1,120 GB is 14 GPUs of 80 GB, at 1,386 W each
    assert rows.active_gpus.tolist() == [14, 13]
    assert rows.reason.tolist() == ["", "GPUs cannot hold the training state"]
    with pytest.raises(InputError, match="6,480 GB"):
        plan(table, preset="405b")


def test_energy_money_and_carbon(file):
    header = "site,power,distance_km,bandwidth_gbps,gpus,gpu_w,pue,gpu_price,electricity_usd_per_mwh,egress_usd_per_gb"
    table = file(f"{header},carbon_g_per_kwh\na,0.5,0,1,200,500,1.2,2,100,0.05,400\n")
    best = plan(
        table, update_size="225 GB", compute_time="0.5 h", work="pooled", rounds=10, link_efficiency=1, merge_rate=1e18
    )
    kwh = 10 * 108 * (0.76 + 0.15)  # 100 GPUs with hosts have 108 kW; they compute for an hour and send for one
    expected = {"energy_kwh": kwh, "carbon_kg": 0.4 * kwh, "gpu_usd": 4000, "electricity_usd": 0.1 * kwh}
    expected |= {"egress_usd": 10 * 2 * 225 * 0.05, "cost_usd": 4000 + 98.28 + 225, "time_s": 72_000}
    assert {name: best.totals[name] for name in expected} == pytest.approx(expected)


def test_the_best_place_for_the_aggregator_is_in_the_middle(file):
    table = file("site,power,lat,lon,bandwidth_gbps\nwest,1,0,-60,8\nmiddle,1,0,0,8\neast,1,0,60,8\n")
    places = plan(table, **JOB).aggregators
    assert places.aggregator[0] == "middle"
    assert places.round_s.tolist() == pytest.approx([9 + n * np.pi / 3 * 6371e3 / 2e8 for n in (1, 2, 2)])
    assert plan(table, **JOB, aggregator="Middle").round_s == places.round_s[0]
    assert plan(file(FOUR), **JOB).aggregators.empty


def test_pilots_give_critical_sites_and_the_jobs_length(file):
    pilots = file("Sites;Rounds\n2;600\n5;300\n10;200\n", "pilots.csv")
    best = plan(file(FOUR), update_size="1 GB", compute_time=8, pilots=pilots)
    assert (best.problem.job.critical_sites, best.totals["rounds"]) == pytest.approx((10, 600))
    assert any("fitted to 3 pilot runs" in text for text in best.assumptions)


def test_pilots_that_say_little():
    assert fit_pilots(np.array([2, 8]), np.array([100, 120])).critical_sites == 0
    with pytest.raises(InputError, match="two different"):
        fit_pilots(np.array([4, 4]), np.array([100, 120]))
    with pytest.raises(InputError, match="more sites"):
        fit_pilots(np.array([2, 4]), np.array([100, 50]))


@pytest.mark.parametrize("sync", ["star", "ring"])
@pytest.mark.parametrize("work", ["per_site", "pooled"])
def test_the_simulator_times_and_charges_the_plans_round_alike(work, sync):
    job = {"update_size": "30 GB", "compute_time": 160, "work": work, "sync": sync}
    job |= {"aggregator": "Ohio"}
    best = plan(EXAMPLE, **job, critical_sites=20)
    view = first_view(Scenario(sites_file=EXAMPLE, **job))
    rows = sites_table(view, best.found.sites)
    assert view.fleet.load(view.power).active[0] == best.per_site.active_gpus[0] == 690  # Virginia
    for measure, amount in view.cost(best.found.sites).items():
        assert amount == pytest.approx(best.totals[measure] / best.totals["rounds"])
    assert len(best.sites) > 1
    assert (rows.compute_s + rows.delay_s).max() == pytest.approx(best.round_s)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Describe the job"),
        ({"update_size": "1GB", "compute_time": 8}, "needs --critical-sites"),
        (JOB | {"update_size": "1.5"}, "has no unit"),
        (JOB | {"critical_sites": -1}, "critical_sites"),
        (JOB | {"critical_sites": float("nan")}, "critical_sites"),
        (JOB | {"work": "poled"}, "Did you mean 'pooled'"),
        (JOB | {"update_sise": 1}, "Did you mean 'update_size'"),
        (JOB | {"token_budget": "1T"}, "token_budget has no effect"),
        (JOB | {"forecast_error": 0.2}, "forecast_error has no effect"),
        (JOB | {"aggregator": "a"}, "aggregator has no effect"),
        (JOB | {"max_usd": 5}, "max_usd needs a column of prices"),
        ({"preset": "7b"}, "no column for 'gpus'"),
        ({"preset": "7b", "compute_time": 8}, "compute_time follows"),
        ({"preset": "77b"}, "Unknown preset"),
        ({"parameters": "7"}, "parameters"),
    ],
)
def test_bad_options(file, options, message):
    with pytest.raises(InputError, match=message):
        plan(file(FOUR), **options)


def test_no_power_anywhere(file):
    with pytest.raises(InputError, match="any power"):
        plan(file(BASIC + "a,0,0,8\n"), **JOB)


def test_names_stay_text_in_html(file):
    shown = plan(file(BASIC + "<b>a</b>,1,0,8\n"), **JOB)._repr_html_()
    assert "<b>" not in shown
    assert "&lt;b&gt;a" in shown


def test_sizes_of_lora_and_compressed_updates():
    from powertrip_lib.planner.training_job import Job

    lora = Job(preset="7b-lora")
    assert (lora.update_bytes, lora.state_bytes, lora.work_s(1000, tokens=1e7)) == (80e6, 14.64e9, pytest.approx(700))
    assert Job(preset="7b", compression="top_k").update_bytes == 7e9 * 0.01 * 8
    assert Job(update_size="1024 MB", compute_time=8, work="pooled", compression="int8").update_bytes == 260e6
    with pytest.raises(InputError, match="precision has no effect beside compression"):
        Job(preset="7b", compression="int8", precision="fp8")
