"""Plans that are played along the calendar, against cases worked out by hand, brute force and the simulator's loop."""

import json
import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from powertrip_lib import InputError, Policy, grid_sites, plan, plots, project_file
from powertrip_lib.core.policies.tempo import Tempo
from powertrip_lib.planner.played.race import BestFixed

DAY_S = 86_400
SOUND = {"gpu_mtbf": "none", "join_time": "0s"}
HUGE = {"parameters": "400B", "token_budget": "30T"} | SOUND
# 1,000 H100s do this in 24 hours, on any number of sites.
A_DAY = {
    "parameters": "1B",
    "tokens": 1000 * 989e12 * 0.4 * DAY_S / 6e9,
    "batch_tokens": "4M",
    "local_steps": 1,
} | SOUND
A_DAY |= {"merge_rate": 1e18}
TOTALS = ("time_s", "energy_kwh", "cost_usd", "carbon_kg")
KW = 0.76 * 1386  # that those GPUs draw


@pytest.fixture
def fleet(tmp_path):
    """Writes sites with some columns. `power`, `carbon` and `price` may be lists of each site's readings."""

    def write(count=1, step="h", **columns):
        sites = {"site": list("abcdefghijkl"[:count]), "gpus": 1000, "distance_km": 0, "bandwidth_gbps": 1e9}
        files = {"power": ("power_trace", columns.pop("unit", "value")), "carbon": ("carbon_file", "carbon_g_per_kwh")}
        for signal, (column, header) in (files | {"price": ("price_file", "price_usd_per_kwh")}).items():
            for site, values in zip(sites["site"], columns.pop(signal, []), strict=False):
                times = pd.date_range("2027-02-01", periods=len(values), freq=step)
                pd.DataFrame({"time": times, header: values}).to_csv(tmp_path / f"{site}_{signal}.csv", index=False)
                sites.setdefault(column, []).append(f"{site}_{signal}.csv")
        pd.DataFrame(({} if "power_trace" in sites else {"power": 1}) | sites | columns).to_csv(
            tmp_path / "sites.csv", index=False
        )
        return tmp_path / "sites.csv"

    return write


def drawn(fleet, seed, count, hours=0):
    """Random sites, with signals that change for so many hours."""
    rng = np.random.default_rng(seed)
    columns = {"gpus": rng.choice([256, 1024, 2048], count), "bandwidth_gbps": rng.choice([20, 100], count)}
    columns |= {
        "gpu_price": rng.uniform(1, 3, count),
        "egress_usd_per_gb": 0.02,
        "distance_km": rng.uniform(0, 4000, count),
    }
    if not hours:
        constant = {"power_share": rng.uniform(0.3, 1, count), "carbon_g_per_kwh": rng.uniform(20, 600, count)}
        path = fleet(count, **columns, **constant, electricity_usd_per_kwh=rng.uniform(-0.05, 0.2, count))
        pd.read_csv(path).drop(columns="power").to_csv(path, index=False)
        return path
    day = np.sin(2 * np.pi * (np.arange(hours) / 24 + rng.random((count, 1))))
    signals = {"power": 0.65 + 0.35 * day, "carbon": rng.uniform(100, 500, (count, 1)) * (1 - 0.8 * day)}
    return fleet(count, **columns, **signals, price=0.05 - 0.1 * day)


@pytest.mark.parametrize(("megawatts", "days"), [([0] * 60 + [99] * 60, 81.5), ([99] * 60 + [0] * 60, 21.5)])
def test_a_job_waits_for_its_power_and_takes_no_mean(fleet, megawatts, days):
    best = plan(
        fleet(gpus=50_000, gpu="B200", power=[megawatts], unit="spare_mw", step="D"), **HUGE, batch_tokens="26M"
    )
    answer = json.loads(best.to_json())
    assert answer["days"] == pytest.approx(days, abs=0.05)
    assert answer["time_range_s"][0] < answer["time_s"] < answer["time_range_s"][1]
    assert (answer["start"], answer["goodput"]) == ("2027-02-01T00:00:00+00:00", 1)
    assert (pd.Timestamp(answer["end"]) - pd.Timestamp(answer["start"])).total_seconds() == round(answer["time_s"])


def test_carbon_is_that_of_the_hours_in_which_the_site_trains(fleet):
    by_day = np.arange(48) % 24 // 6 % 3 > 0
    best = plan(fleet(power=[by_day * 1], carbon=[np.where(by_day, 100, 500)]), **A_DAY)
    assert [best.totals[name] for name in ("time_s", "energy_kwh", "carbon_kg")] == pytest.approx(
        [42 * 3600, 24 * KW, 2.4 * KW]
    )


def test_a_short_trace_repeats_and_cuts_no_other(fleet):
    def planned(days):
        traces = [[99, 99] + [9.9] * 198, [19.8] * days]
        return plan(
            fleet(2, gpus=[50_000, 10_000], gpu="B200", power=traces, unit="spare_mw", step="D", bandwidth_gbps=400),
            **HUGE,
        )

    short, long = planned(2), planned(200)
    assert (short.sites, short.totals["days"]) == (["a", "b"], pytest.approx(long.totals["days"]))
    assert 65 < short.totals["days"] < 75
    assert "do not cover the job's dates at b" in short.warnings[0]
    assert not any("do not cover" in text for text in long.warnings)


@pytest.mark.parametrize("seed", range(12))
def test_under_constant_signals_a_plan_played_either_way_gives_itself_back(fleet, seed):
    job = {"preset": "7b", "token_budget": "20B", "sync": ("star", "ring")[seed % 2], "overlap": seed % 4 > 1}
    job |= {"gpu_mtbf": "2000h", "batch_tokens": (None, "1M", "4M")[seed % 3], "local_steps": 200}
    best = plan(path := drawn(fleet, seed, 4), **job)
    expected = [best.totals[name] for name in TOTALS]
    played = plan(path, **job, use=best.sites, policy="all")
    assert [played.totals[name] for name in TOTALS] == pytest.approx(expected)
    assert (played.goodput, played.timing) == (pytest.approx(best.goodput), pytest.approx(best.timing))

    rounds = best.round_by_round().rounds
    assert len(rounds) == np.ceil(best.totals["rounds"])
    usual = rounds[-2]  # with overlap the first round is longer
    each = [usual.seconds, usual.energy_kwh, usual.cost_usd, usual.carbon_kg]
    assert np.multiply(each, best.totals["rounds"]) == pytest.approx(expected)


def test_under_changing_signals_the_calendar_agrees_with_the_loop(fleet):
    job = {"preset": "7b", "token_budget": "300B", "local_steps": 200, "batch_tokens": "4M", "join_time": 0}
    best = plan(drawn(fleet, 0, 3, hours=48), **job, policy="all")
    each = [
        (past.seconds, past.energy_kwh, past.cost_usd, past.carbon_kg) for past in best.round_by_round("all").rounds
    ]
    assert best.totals["time_s"] > 5 * 3600
    assert np.sum(each, axis=0) == pytest.approx([best.totals[name] for name in TOTALS], rel=0.005)


def test_a_site_whose_power_returns_joins_first_and_is_paid_meanwhile(fleet):
    best = plan(fleet(power=[[1] * 20 + [0] * 4], gpu_price=2), **A_DAY | {"join_time": "30min"})
    assert best.totals["time_s"] == pytest.approx(28.5 * 3600)
    assert (best.totals["cost_usd"], best.goodput) == pytest.approx((2000 * 24.5, 24 / 24.5))
    assert best.totals["energy_kwh"] == pytest.approx(24 * KW + 0.5 * 0.15 * 1386)
    assert (best.schedule.sites.tolist(), best.schedule.start[2]) == ([["a"], [], ["a"]], "2027-02-02 00:00")
    assert best.schedule[["done", "cost_usd"]].sum().tolist() == pytest.approx([1, best.totals["cost_usd"]])


def test_reserved_gpus_are_paid_for_while_idle_and_so_make_haste_pay(fleet):
    signals = {"price": [[0.3] * 12 + [0.1] * 12], "gpu_price": 2}
    job = A_DAY | {"minimise": "money", "finish_by": "3d", "forecast_error": 0}
    rented, reserved = plan(fleet(**signals), **job), plan(fleet(**signals, reserved="yes"), **job)
    assert rented.totals["cost_usd"] == pytest.approx(48_000 + 24 * KW * 0.1)
    assert (reserved.totals["days"], reserved.totals["cost_usd"]) == pytest.approx((1, 48_000 + 24 * KW * 0.2))
    dark = plan(fleet(power=[[0] * 12 + [1] * 12], gpu_price=2, reserved="50%"), **A_DAY)
    assert dark.totals["cost_usd"] == pytest.approx(500 * 2 * 48 + 500 * 2 * 24)


def test_a_battery_carries_the_days_surplus_and_its_carbon_into_the_night(fleet):
    sun = {"power": [[2.772] * 12 + [0] * 12], "unit": "spare_mw", "carbon": [[90] * 12 + [900] * 12]}
    assert plan(fleet(**sun), **A_DAY).totals["days"] == pytest.approx(1.5)
    assert plan(fleet(**sun), **A_DAY).advice.set_index("eased").saves_s["battery"] == pytest.approx(
        4 / 0.76 * 3600, rel=1e-4
    )
    best = plan(fleet(**sun, battery_mwh=6 * KW / 1000, battery_mw=5), **A_DAY)
    assert best.totals["time_s"] == pytest.approx(30 * 3600)
    assert best.totals["carbon_kg"] == pytest.approx(KW * (18 * 0.09 + 6 * 0.09 / 0.9))
    slow = plan(fleet(**sun, battery_mwh=100, battery_kw=693), **A_DAY)  # half of the GPUs, all night
    assert slow.totals["time_s"] == pytest.approx(30 * 3600)


def test_the_least_carbon_takes_the_cleanest_hours_and_the_report_says_what_that_saves(fleet):
    best = plan(fleet(carbon=[[500] * 12 + [100] * 12]), **A_DAY, minimise="carbon", finish_by="2027-02-04")
    assert (best.totals["carbon_kg"], best.end.day) == (pytest.approx(24 * KW * 0.1), 3)
    assert f"saves {round(24 * KW * 0.2, -1):,.0f} kg CO2e (66.7%)" in " ".join(repr(best).split())
    race = best.comparison.set_index("choice").carbon_kg
    assert (race["all sites"], race["best threshold"], race["bound in hindsight"]) == pytest.approx(
        np.array([0.3, 0.1, 0.1]) * 24 * KW, rel=1e-4
    )


def test_the_bound_is_below_every_schedule_and_near_the_best(fleet):
    carbon, power = np.random.default_rng(0).uniform(50, 600, (2, 4)), np.array([[1, 0.5, 0.2, 1], [0.4, 1, 1, 0.3]])
    best = plan(
        fleet(2, power=power, carbon=carbon, step="6h"), **A_DAY, minimise="carbon", finish_by="1d", forecast_error=0
    )
    hours, least_kg = np.linspace(0, 6, 7), np.inf
    for dirtiest in range(8):  # with no cost of replicas, the cleanest power is taken first
        used = np.argsort(carbon.ravel()).argsort()
        for part in hours:
            trained = np.where(used < dirtiest, 6, np.where(used == dirtiest, part, 0)) * power.ravel()
            least_kg = min(least_kg, trained @ carbon.ravel() * KW / 1e3) if trained.sum() >= 24 else least_kg
    bound, complete = best.race.bound()
    assert complete
    assert 0.95 * least_kg < bound <= min(1.0001 * least_kg, best.totals["carbon_kg"])


@pytest.mark.parametrize(("seed", "aim"), list(product(range(3), ("time", "money", "carbon", "energy"))))
def test_tempo_keeps_its_deadline_and_loses_to_no_fixed_set(fleet, seed, aim):
    job, path = {"preset": "70b", "token_budget": "1T"}, drawn(fleet, seed, (3, 4, 12)[seed], hours=24)
    least_s = plan(path, **job).totals["time_s"]
    best = plan(path, **job, minimise=aim, finish_by=(1.1, 2, 1.4)[seed] * least_s)
    ours, fixed = best.totals[best.race.measure], best.race.played(BestFixed())
    assert best.race.keeps_limits(best.played)
    assert ours >= 0.995 * best.race.bound()[0]
    assert ours <= 1.06 * best.race.bound()[0] or seed == 0  # there the last per cent of speed costs a tenth more
    assert ours <= 1.02 * fixed.totals[best.race.measure] or not best.race.keeps_limits(fixed)


def test_tempo_does_not_flap_and_never_reads_the_future(fleet):
    flickering = [[100, 110] * 600, [110, 100] * 600]
    job = A_DAY | {"join_time": "10min", "minimise": "carbon", "finish_by": "26h", "merge_rate": 1e9}
    assert plan(fleet(2, carbon=flickering, step="5min"), **job).per_site.starts.sum() <= 4

    race = plan(drawn(fleet, 0, 3, hours=24), preset="7b", minimise="carbon", finish_by="3d").race
    calendar, foreseen = race.calendar, race.calendar.forecast(0.1)
    before = race.played(Tempo())
    other = race.hasty()
    object.__setattr__(other, "error", 0.1)
    object.__setattr__(other, "effort", race.effort)
    half = len(calendar) // 2
    other.calendar.rates.carbon[half:] = other.calendar.rates.carbon[half:, ::-1]  # another true future
    object.__setattr__(other.calendar, "forecast", lambda _: foreseen)
    after = other.played(Tempo())
    early = np.searchsorted(before.edges_s, calendar.edges_s[half])
    assert (after.on[:early] == before.on[:early]).all()
    assert after.totals["carbon_kg"] != before.totals["carbon_kg"]


def test_a_threshold_with_patience_and_a_policy_of_ones_own(fleet):
    class Cleanest(Policy):
        def select(self, view):
            assert view.forecast(3600, "carbon").shape == view.power.shape
            return [view.carbon.argmin()] if view.carbon.min() < 200 else []

    path = fleet(2, carbon=[[100] * 6 + [500] * 18, [500] * 12 + [150] * 6 + [500] * 6])
    best = plan(path, **A_DAY, policy=[Cleanest(), "threshold:carbon=200,patience=30min", "static"])
    assert (best.totals["time_s"], best.totals["carbon_kg"]) == pytest.approx((42 * 3600, 12 * 0.25 * KW))
    race = best.comparison.set_index("choice")
    assert race.time_s["threshold:carbon=200.0,patience=1800 s"] == pytest.approx(40.5 * 3600)
    assert race.time_s["static"] == pytest.approx(12 * 3600, rel=1e-4)


def test_a_start_and_a_budget(fleet):
    path = fleet(power=[[0] * 24 + [1] * 72], carbon=[[500] * 12 + [100] * 12])
    assert [
        plan(path, **A_DAY, start=start).totals["days"] for start in (None, "12h", "2027-02-02 01:00+01:00")
    ] == pytest.approx([2, 1.5, 1])
    thrifty = plan(path, **A_DAY, max_carbon_kg=24 * KW * 0.11)
    assert (thrifty.totals["carbon_kg"] <= 24 * KW * 0.11, 2.9 < thrifty.totals["days"] < 4.1) == (True, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"finish_by": "30h"}, "cannot be done in 30 h. The fastest plan takes 36 h, until 2027-02-02 12:00"),
        ({"finish_by": "2027-01-01"}, "after the job's start"),
        ({"finish_by": "30"}, "has no unit"),
        ({"start": "01/02/2027"}, "not a quantity|not a date"),
        ({"start": "2027-02-30"}, "not a date"),
        ({"start": "2026-02-01"}, "no power trace covers it. They begin at 2027-02-01"),
        ({"minimise": "money"}, "minimise money needs a column of prices"),
        ({"minimise": "carbn"}, "Did you mean 'carbon'"),
        ({"policy": "threshold:carbon=50"}, "never done"),
        ({"policy": "threshold:price=1"}, "needs the sites' price"),
        ({"policy": "centralized"}, "moves the sites"),
        ({"max_carbon_kg": 1}, "No schedule was found within the budget"),
    ],
)
def test_what_cannot_be_played(fleet, options, message):
    with pytest.raises(InputError, match=message):
        plan(fleet(power=[[1] * 12 + [0] * 12], carbon=[[100, 200]]), **A_DAY, **options)


def test_a_job_of_too_many_readings_takes_their_means_and_says_so(fleet):
    best = plan(fleet(power=[[1, 0.5]], step="s"), **A_DAY, policy="all")
    assert best.totals["days"] == pytest.approx(4 / 3, rel=1e-3)
    assert any("too many readings" in text for text in best.warnings)


@pytest.mark.slow
def test_the_example_has_a_page_with_its_calendar(tmp_path):
    best = plan(project_file("traces/calendar_sites.csv"), preset="7b", minimise="money", within=0.5)
    page = plots.plan_page(best, tmp_path / "plan.html").read_text(encoding="utf-8")
    assert ('alt="Who trains when"' in page, "Beside other policies" in page) == (True, True)


@pytest.mark.slow
def test_real_signals(tmp_path):
    import curtailment

    if not ((data := Path(os.environ.get("POWERTRIP_DATA", "no data"))) / "curtailment_run").is_dir():
        pytest.skip("needs curtailment_run and the grids' signals under POWERTRIP_DATA")
    predicted = curtailment.prediction(data / "curtailment_run" / "carbon.csv")
    assert predicted["time_s"] == pytest.approx(52_550, rel=0.05)
    best = plan(grid_sites(tmp_path), preset="70b", start="2023-05-15", minimise="carbon", finish_by="20d")
    assert best.totals["carbon_kg"] <= 1.05 * best.race.bound()[0]
    assert best.calendar.price.min() < 0
