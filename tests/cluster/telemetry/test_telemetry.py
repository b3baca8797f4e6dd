import csv
import json
import re
import shlex
import warnings
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from powertrip_lib import plan
from powertrip_lib.base.errors import InputError
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.cli import application
from powertrip_lib.cluster.telemetry.gpu_log import GpuLog
from powertrip_lib.cluster.telemetry.site_telemetry import Telemetry, read_telemetry
from powertrip_lib.sites.power_trace import read_power_trace

MIDNIGHT_S = 1_748_822_400  # 2025-06-02


def gpu(name, times_s, watts, **more):
    return GpuLog(name, pd.Series(watts, np.array(times_s, float), dtype=float), **more)


@pytest.fixture
def day(tmp_path):
    """Two GPUs, limited to 500 W, draw 100 W each for two hours and then 450 W each for two."""
    rows = [
        f"2025/06/02 {at // 3600:02}:{at // 60 % 60:02}:{at % 60:02}.000, {gpu}, "
        f"{100 if at <= 7200 else 450}.00 W, 500.00 W"
        for at in sorted([*range(0, 4 * 3600 + 1, 60), 7201])
        for gpu in (0, 1)
    ]
    path = tmp_path / "gpu.csv"
    path.write_text("\n".join(["timestamp, index, power.draw [W], power.limit [W]", *rows]), encoding="utf-8")
    return path


def run(*arguments):
    application()(["telemetry", *map(str, arguments)], standalone_mode=False)


def test_the_mean_is_over_time_not_over_readings():
    found = Telemetry([gpu("0", [0, 1, 2, 10], [400, 400, 100, 100])], "elapsed")
    assert (found.energy_j, found.mean_power_w) == (400 + 250 + 800, 145)


def test_a_pause_is_not_integrated_and_is_never_spare():
    found = Telemetry([gpu("0", [*range(11), *range(50, 61)], [100] * 11 + [300] * 11)], "elapsed")
    assert (found.energy_j, found.mean_power_w, found.duration_s) == (4000, 200, 60)
    assert found.power(10)["0"].fillna(-1).tolist() == [100, -1, -1, -1, -1, 300]
    with pytest.warns(UserWarning, match="4 of 6 steps"):
        assert found.spare_power("680 W", 10).power.tolist() == [0.75, *[0.25] * 5]


def test_a_counter_bridges_a_pause_unless_it_was_reset_in_it():
    def found(totals):
        return Telemetry([gpu("0", [], [], counters_j=(pd.Series(totals, [0.0, 1, 2, 102, 103]),))], "elapsed")

    assert found([0, 100, 200, 10_200, 10_300]).energy_j == 10_300
    assert (found([0, 100, 200, 50, 150]).energy_j, found([0, 100, 200, 50, 150]).mean_power_w) == (300, 100)


@given(
    readings=st.lists(st.tuples(st.floats(0.01, 9), st.floats(0, 900)), min_size=2, max_size=30),
    step_s=st.sampled_from([0.5, 1, 7, 60]),
)
def test_energy_adds_up_over_any_steps(readings, step_s):
    steps_s, watts = np.array(readings).T
    times_s = MIDNIGHT_S + steps_s.cumsum()
    found = Telemetry([gpu("0", times_s, watts)], "date")
    power = found.power(step_s)["0"].fillna(0)
    starts_s = np.array([time.timestamp() for time in power.index])
    inside_s = np.minimum(starts_s + step_s, times_s[-1]) - np.maximum(starts_s, times_s[0])
    assert found.energy_j == pytest.approx(np.trapezoid(watts, times_s))
    assert (power * inside_s).sum() == pytest.approx(found.energy_j, abs=0.05)


@given(st.lists(st.tuples(st.integers(0, 900), st.booleans()), min_size=1, max_size=30))
def test_a_counter_gives_its_rises_through_any_resets_and_flat_stretches(steps):
    totals = [10_000]
    for rise, reset in steps:
        totals.append(rise if reset and rise < totals[-1] else totals[-1] + rise)
    found = Telemetry([gpu("0", [], [], counters_j=(pd.Series(totals, dtype=float),))], "elapsed")
    assert (found.energy_j, found.duration_s) == pytest.approx((sum(rise for rise, _ in steps), len(steps)))


def test_spare_power_under_limits_hosts_and_a_budget(day):
    found = read_telemetry(day)
    assert found.spare_power(step="1h").power.tolist() == pytest.approx([0.8, 0.8, 0.1, 0.1], abs=1e-3)
    assert found.spare_power(None, "2h", "100 W").power.tolist() == pytest.approx([800 / 1200, 100 / 1200], abs=1e-3)
    with pytest.warns(UserWarning, match="1 of 2 steps the draw is over the budget"):
        assert found.spare_power("1 kW", "2h", "100 W").spare_kw.tolist() == pytest.approx([0.6, 0])


@pytest.mark.parametrize("in_kw", [False, True])
def test_the_planner_takes_the_trace(day, tmp_path, in_kw):
    trace, sites = tmp_path / "spare.csv", tmp_path / "sites.csv"
    run(day, "--spare", trace, "--site", "Oslo, Øst", "--step", "5min", *["--in-kw"] * in_kw)
    read = read_power_trace(trace, ["Oslo, Øst"], only_these=True)
    readings = read.readings["Oslo, Øst"]
    assert (read.in_watts, readings.index.tolist()) == (in_kw, list(range(MIDNIGHT_S, MIDNIGHT_S + 4 * 3600, 300)))
    assert readings.iloc[[0, -1]].tolist() == pytest.approx([1360, 170] if in_kw else [0.8, 0.1])
    rows = 'site,power,gpus,gpu_w,pue,distance_km,bandwidth_gbps\n"Oslo, Øst",1,10,100,1,10,10\nLima,0.5,10,100,1,10,10'
    sites.write_text(rows, encoding="utf-8")
    best = plan(sites, power_trace=trace, update_size="1 MB", compute_time="8s", critical_sites=0.01, rounds=1000)
    assert (best.schedule.sites.tolist(), best.schedule.time_s[0]) == ([["Oslo, Øst"], ["Lima"]], 7200)


def test_a_trace_of_elapsed_times_reads_back(tmp_path):
    (tmp_path / "log").write_text("100.50 W\n" * 5, encoding="utf-8")
    run(
        tmp_path / "log",
        "--gpus",
        1,
        "--interval",
        "1min",
        "--step",
        "2min",
        "--spare",
        tmp_path / "s",
        "--budget",
        "341.7W",
    )
    assert read_power_trace(tmp_path / "s", [], only_these=False).readings[""].to_dict() == {0: 0.5, 120: 0.5}


@pytest.mark.slow
def test_the_command_prints_json_and_writes_power(day, tmp_path, cli):
    done = cli("telemetry", day, "--json", "--step", "2h", "--power", tmp_path / "power.csv")
    found = json.loads(done.stdout)
    assert (found["gpus"], found["mean_power_w"], found["energy_kwh"]) == pytest.approx((2, 275, 2.2), rel=1e-4)
    assert (type(found["gpus"]), found["by_gpu"][0]["counter_j"]) == (int, None)
    assert found["power"][0] == {"time": "2025-06-02T00:00:00+00:00", "total_w": 200, "measured": 2}
    assert (tmp_path / "power.csv").read_text(encoding="utf-8").splitlines()[:2] == [
        "time,total_w,measured,gpu_0_w,gpu_1_w",
        "2025-06-02 00:00:00+00:00,200,2,100,100",
    ]
    missing = cli("telemetry", tmp_path / "none.csv")
    assert (missing.returncode, missing.stdout, missing.stderr.startswith("Error: Cannot read")) == (2, "", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--budget 1kW", "add --spare"),
        ("--spare gpu.csv", "the log itself"),
        ("--spare out.csv --power out.csv", "the other output"),
        ("--power .", "is a folder"),
        ("--spare out.csv --budget lots", "--budget: 'lots'"),
        ("--spare out.csv --budget 0kW", "The budget is 0 W"),
        ("--spare out.csv --host-power -5W", "--host-power"),
        ("--spare out.csv --step 1d", "needs two steps"),
        ("--spare out.csv --step 1.5s", "whole seconds"),
        ("--spare out.csv --columns timestamp,index,power.draw,other", "every GPU's power limit"),
        ("--power out.csv --step 1ms", "over the limit"),
    ],
)
def test_bad_options_write_nothing(day, monkeypatch, options, message):
    monkeypatch.chdir(day.parent)
    with pytest.raises(InputError, match=message):
        run("gpu.csv", *options.split())
    assert list(day.parent.iterdir()) == [day]


def test_the_manual_runs(day, monkeypatch, capsys):
    monkeypatch.chdir(day.parent)
    manual = (PROJECT / "docs" / "telemetry.md").read_text(encoding="utf-8")
    application()(["plan", "--template", "sites.csv"], standalone_mode=False)
    for command in re.findall(r"^powertrip ((?:telemetry gpu.csv|plan).*)", manual, re.MULTILINE):
        application()(shlex.split(command, comments=True), standalone_mode=False)
    for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(block, {})
    assert "2 GPUs, 275 W each on average, 2.2 kWh in 4 h." in capsys.readouterr().out
    assert (day.parent / "spare.csv").exists()


@pytest.mark.parametrize(
    ("name", "header", "gpu_at", "power_at", "gpus"),
    [("8gpu_units", 1, 1, 4, 8), ("nounits", 1, None, 5, 1), ("noheader", 0, None, 6, 1)],
)
def test_real_logs_against_a_plain_sum(real_data, tmp_path, name, header, gpu_at, power_at, gpus):
    path, readings = real_data("telemetry") / f"nvidia_smi_{name}.csv", defaultdict(list)
    lines = path.read_text(encoding="utf-8").splitlines()[header:]
    for row in csv.reader(lines):
        readings[gpu_at and row[gpu_at]].append((pd.Timestamp(row[0]).timestamp(), float(row[power_at].strip(" W"))))
    joules = sum((t1 - t0) * (w0 + w1) / 2 for own in readings.values() for (t0, w0), (t1, w1) in pairwise(own))
    seconds = sum(own[-1][0] - own[0][0] for own in readings.values())
    (tmp_path / "bare.csv").write_text(re.sub(" (W|%|MiB|MHz)", "", "\n".join(lines)), encoding="utf-8")
    with warnings.catch_warnings(action="error"):
        whole = read_telemetry(path)
    with pytest.warns(UserWarning, match=f"took column {power_at + 1}"):
        bare = read_telemetry(tmp_path / "bare.csv")
    for found in (whole, bare):
        assert (found.gpus, found.energy_j, found.mean_power_w) == pytest.approx((gpus, joules, joules / seconds), 1e-5)


def test_real_snapshots_and_kepler(real_data):
    folder = real_data("telemetry")
    wide = read_telemetry(folder / "nvidia_smi_all_fields_na.csv").by_gpu
    assert wide[["gpu", "mean_power_w", "limit_w"]].to_numpy().tolist() == [["0", 627.4, 700]]
    dcgm = read_telemetry(folder / "dcgm_exporter_metrics.prom")
    assert (dcgm.gpus, dcgm.mean_power_w, dcgm.by_gpu.counter_j.item()) == pytest.approx((1, 35.686, 5.5519e6), 1e-5)
    result = json.loads((path := folder / "kepler_query_range.json").read_bytes())["data"]["result"]
    joules = sum(float(one["values"][-1][1]) - float(one["values"][0][1]) for one in result)
    kepler = read_telemetry(path)
    assert (kepler.gpus, kepler.energy_j, kepler.mean_power_w) == pytest.approx((5, joules, joules / 5 / 87))
