"""The tuner on tables small enough to work out by hand, and `powertrip tune` as a user runs it."""

import json
import re
import shlex
from itertools import product

import numpy as np
import papermill
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from powertrip_lib import InputError
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.cli import application
from powertrip_lib.cluster.gpus.gpu_catalogue import load_profile, profile_names
from powertrip_lib.cluster.tuning.tuner import tune

# Time is 1 + (100 / cap)^4 and the draw is the cap, so a step's energy is least at 100 × 3^(1/4) = 131.6 W.
STEPS = "cap,step_time,power\n" + "".join(f"{cap},{1 + (100 / cap) ** 4},{cap}\n" for cap in (100, 150, 200, 250))


@pytest.fixture
def write(tmp_path):
    def written(text, name="mine.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return written


def invoke(*arguments):
    return CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_best_cap_by_calculus(write):
    tuning = tune(write(STEPS), "1.3 MW", host_power_w=0)
    assert (tuning.best.cap_w, tuning.best.gpus, tuning.best.unmeasured) == (130, 10_000, "ideal scaling")
    assert tuning.best.throughput == pytest.approx(10_000 / (1 + 1.3**-4))
    assert tuning.choices.gpus["uncapped"] == 5200
    assert tuning.commands[-1] == "sudo nvidia-smi --power-limit=130"


def test_the_host_and_cooling_count(write):
    best = tune(write(STEPS), "100 kW", goal="efficiency", pue=1.25, host_power_w=200).best
    cap = min(range(100, 251, 5), key=lambda cap: (cap + 200) * (1 + (100 / cap) ** 4))
    assert (best.cap_w, best.gpus) == (cap, 80_000 // (cap + 200))
    assert best.power_w == pytest.approx(best.gpus * (cap + 200) * 1.25)


def test_with_power_to_spare_the_gpus_that_are_owned_run_uncapped(write):
    tuning = tune(write(STEPS), "1 MW", max_gpus=3, host_power_w=200)
    assert (tuning.best.cap_w, tuning.best.gpus) == (250, 3)
    assert any("holds 740 such jobs" in text for text in tuning.assumptions)


def test_a_hard_limit_counts_the_cap(write):
    table = write("cap,time,power\n200,1,150\n")
    soft, hard = tune(table, 600, host_power_w=0, count_cap=False), tune(table, 600, host_power_w=0)
    assert (soft.best.gpus, hard.best.gpus) == (4, 3)
    assert ["could draw 800 W" in " ".join(one.assumptions) for one in (soft, hard)] == [True, False]


def test_precision_and_accumulation_come_from_measurements(write):
    table = write(
        "cap,batch,accumulation,precision,time,power\n200,8,1,FP32,1,190\n200,8,1,bf16,0.5,180\n200,8,16,bf16,4,180\n"
    )
    best = tune(table, 400).best
    assert (best.precision, best.accumulation, best.throughput, best.unmeasured) == ("bf16", 16, pytest.approx(32), "")
    assert tune(table, 400, max_accumulation=4).best.throughput == pytest.approx(16)
    assert tune(table, 400, precision="fp32").best.throughput == pytest.approx(8)
    with pytest.raises(InputError, match="no measurements in fp16; it has bf16, fp32"):
        tune(table, 400, precision="fp16")


def test_the_most_throughput_is_not_the_least_time(write):
    table = write("cap,batch_size,time_per_epoch,power\n200,16,100,200\n200,64,50,200\n")
    target = write("batch_size,epochs\n16,2\n16,4\n64,9\n", "epochs.csv")
    choices = tune(table, 200, host_power_w=0, target=target).choices
    assert choices.loc["time", ["batch", "time_s", "energy_j"]].tolist() == pytest.approx([16, 300, 60_000])
    assert choices.loc["throughput", ["batch", "time_s"]].tolist() == pytest.approx([64, 450])
    fixed = tune(table, 200, host_power_w=0, target=target, global_batch=32).best
    assert (fixed.accumulation, fixed.unmeasured, fixed.time_s) == (2, "accumulation", pytest.approx(100 * 27**0.5))


def test_measured_numbers_of_gpus_are_the_only_ones_tried(write):
    table = write("cap,gpus,batch_per_gpu,time,energy\n200,1,8,1,200\n200,4,8,2,1600\n")
    choices = tune(table, "1 MW", host_power_w=0, batch=8).choices
    assert choices.loc["time", ["gpus", "throughput", "power_w"]].tolist() == pytest.approx([4, 16, 800])
    assert choices.gpus["efficiency"] == 1


def test_caps_and_frequencies_compete(write):
    tuning = tune(write("cap,frequency,time,power\n200,,1,200\n,900,1.1,100\n"), 200, host_power_w=0)
    assert (tuning.best.gpus, tuning.commands[-1]) == (2, "sudo nvidia-smi --lock-gpu-clocks=900,900")


def test_more_gpus_than_were_measured_only_on_request():
    job = {"budget": "1 MW", "target": "none"}
    within, beyond = tune("resnet50-v100", **job).best, tune("resnet50-v100", extrapolate=True, **job).best
    assert (within.gpus, "extrapolated" in within.unmeasured) == (64, False)
    assert (beyond.gpus > 64, "extrapolated" in beyond.unmeasured) == (True, True)


def test_against_brute_force():
    profile, found = load_profile("bert-squad-v100"), []
    for one, cap, gpus, passes in product(profile.variants, range(100, 251, 5), range(1, 8), (1, 2, 3)):
        epochs = profile.target.at(np.array([one.batch * gpus * passes]), "")[0]
        power_w = gpus * (one.curve.power_w(cap) + 200)
        if power_w <= 2000 and not np.isnan(epochs):
            compute_s = one.curve.time_s(cap) * one.batch / 87_599
            step_s = profile.scaling.with_sync_s(compute_s, gpus, -(-gpus // 4), passes)
            time_s = epochs * 87_599 / (one.batch * gpus * passes) * step_s
            found.append((time_s, time_s * power_w))
    frontier = (
        tune("bert-squad-v100", 2000, max_accumulation=3, host_power_w=200).frontier[["time_s", "energy_j"]].to_numpy()
    )
    found = np.array(found)
    assert [frontier[0, 0], frontier[-1, 1]] == pytest.approx(found.min(axis=0))
    assert (frontier[:, np.newaxis] <= found * (1 + 1e-8)).all(axis=2).any(axis=0).all()
    assert np.isclose(frontier[:, np.newaxis], found).all(axis=2).any(axis=1).all()


@pytest.mark.slow
@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from(profile_names()), st.floats(4e3, 1e8), st.integers(0, 200))
def test_the_budget_holds_and_more_of_it_never_hurts(name, budget_w, host_w):
    tuning, larger = (tune(name, times * budget_w, host_power_w=host_w) for times in (1, 2))
    choices, frontier = tuning.choices, tuning.frontier
    assert max(choices.power_w.max(), frontier.power_w.max()) <= budget_w * (1 + 1e-9)
    assert larger.best.time_s <= tuning.best.time_s * (1 + 1e-8) <= choices.time_s.min() * (1 + 1e-7)
    assert frontier.time_s.is_monotonic_increasing
    assert frontier.energy_j.is_monotonic_decreasing
    assert frontier.energy_j.iloc[-1] == pytest.approx(choices.energy_j["energy"])


def test_a_table_as_a_spreadsheet_saves_it(write, tmp_path):
    text = "My runs\n\nPower limit (W);Step time (ms);Average power (kW)\n100;2000,0;0,1\n200;1062,5;0,2\n"
    (tmp_path / "saved.csv").write_text(text, encoding="utf-16", newline="\r\n")
    saved, clean = tune(tmp_path / "saved.csv", 5000), tune(write("cap,time,power\n100,2,100\n200,1.0625,200\n"), 5000)
    assert saved.best[["cap_w", "gpus", "time_s"]].tolist() == pytest.approx(
        clean.best[["cap_w", "gpus", "time_s"]].tolist()
    )


def test_parts_of_a_step_add_up_and_one_job_is_picked(write):
    table = write("model,stage,frequency,time,energy\na,0,900,1,100\na,1,900,3,900\nb,0,900,9,900\n")
    best = tune(table, 250, host_power_w=0, job="A").best
    assert (best.time_s, best.power_w) == pytest.approx((4, 250))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("cap,time\n100,1\n", {}, "no column for 'average power'"),
        ("cap,time,power\n100,0,90\n", {}, "row 2, column time: '0' cannot be used"),
        ("cap,time,power\n100,1,90\n150,1,[N/A]\n", {}, "row 3, column power"),
        ("cap,time,power\n250000,1,90\n", {}, "check the unit"),
        ("cap,frequency,time,power\n100,900,1,90\n200,1000,1,90\n", {}, "varies both"),
        ("model,cap,time,power\na,100,1,90\nb,100,1,90\n", {}, "holds 2 jobs.*--job: a; b"),
        ("gpus,cap,time,power\n1,100,1,90\n2,100,1,90\n", {}, "compare only by 'batch size'"),
        ("stage,frequency,time,energy\n0,900,1,90\n1,900,1,90\n0,990,1,90\n", {}, "missing at 990"),
        ("cap,time,power,precision\n100,1,90,int3\n", {}, "give one of fp32"),
        ("cap,batch,time_per_epoch,power\n100,8,1,90\n", {"scaling": "bert"}, "--epoch-samples"),
        (STEPS, {"budget": "274 W"}, "needs 275 W at the lowest setting"),
        (STEPS, {"budget": "5 kWh"}, "not one of the units"),
        (STEPS, {"goal": "speed"}, "goal: Unknown value"),
        (STEPS, {"precision": "bf16"}, "states no precision"),
        (STEPS, {"global_batch": 8}, "needs a batch size"),
        (STEPS, {"job": "a"}, "job has no effect"),
        (STEPS, {"extrapolate": True}, "extrapolate has no effect"),
        (STEPS, {"metric": 0.5}, "metric has no effect"),
        (STEPS, {"max_gpu": 1}, "Did you mean 'max_gpus'"),
    ],
)
def test_bad_input_names_the_remedy(write, text, options, message):
    with pytest.raises(InputError, match=message):
        tune(write(text), **{"budget": "5 kW"} | options)


def test_the_published_tables_read_as_a_users_own(real_data):
    folder = real_data("gpu_profiles")
    known = {"target": folder / "zeus" / "summary_train.csv", "metric": 0.65, "scaling": folder / "pollux" / "imagenet"}
    own = tune(folder / "zeus" / "summary_power_a40.csv", 5000, job="imagenet", epoch_samples=1_281_167, **known)
    assert own.choices.time_s.tolist() == pytest.approx(tune("resnet50-a40", 5000).choices.time_s.tolist(), rel=1e-3)


@pytest.mark.slow
def test_the_command_prints_json_or_exits_2(cli, write):
    done = cli(
        "tune", write(STEPS.replace("power", "power,note", 1)), "--budget", "1.3MW", "--host-power-w", 0, "--json"
    )
    answer = json.loads(done.stdout)
    assert (answer["best"]["cap_w"], answer["best"]["epochs"], answer["budget_w"]) == (130, None, 1.3e6)
    assert done.stderr.endswith("; columns not used: note.\n")
    done = cli("tune", "resnet50-a41", "--budget", "5kW")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: Unknown GPU profile 'resnet50-a41'. Did you mean 'resnet50-a40'?\n"


def test_the_report_says_what_was_not_measured():
    shown = " ".join(invoke("tune", "gpt3-175b-a100-frequency", "--budget", "20MW").split())
    for words in (
        "locked at 1155 MHz",
        "--lock-gpu-clocks=1155,1155",
        "scale perfectly",
        "Accumulation was not measured",
    ):
        assert words in shown
    assert len(invoke("tune", "--list").splitlines()) == 1 + len(profile_names())


def test_the_manuals_examples_run(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    page = (PROJECT / "docs" / "tuning.md").read_text(encoding="utf-8")
    write(re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    lines = re.findall(r"^powertrip ((?:tune|plan) [^#\n]*)", page, re.MULTILINE)
    assert len(lines) >= 6
    assert all(invoke(*shlex.split(line)) for line in lines)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})


@pytest.mark.slow
def test_the_notebook_runs_without_data(tmp_path, monkeypatch):
    monkeypatch.setenv("POWERTRIP_DATA", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that the kernel draws into the notebook
    notebook = PROJECT / "notebooks" / "inside_a_site.ipynb"
    done = papermill.execute_notebook(notebook, None, {"host_power_w": 150}, progress_bar=False, cwd=tmp_path)
    outputs = [output.get("data", {}) for cell in done.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in data for data in outputs) == 7
    assert "At half power and 150 W of host" in outputs[-1]["text/markdown"]


@pytest.mark.parametrize("name", ["resnet50-a40", "bert-squad-v100"])
@pytest.mark.parametrize("budget_w", [900, 5000, 7777])
def test_no_choice_could_draw_more_than_the_budget(name, budget_w, invoke):
    answer = json.loads(invoke("tune", name, "--budget", budget_w, "--pue=1.2", "--host-power-w=150", "--json").stdout)
    ways = [*answer["choices"].values(), *answer["frontier"]]
    assert max(way["gpus"] * (way["cap_w"] + 150) * 1.2 for way in ways) <= budget_w


def test_a_host_takes_the_fleets_share_of_the_highest_cap(write):
    assert tune(write(STEPS), "5 kW").limits.host_power_w == 0.7 * 250
