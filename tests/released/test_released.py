"""What each release promised and wrote still holds. Each has a folder, named for its commit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from powertrip_lib.core.protocols.protocol import NO_FLIGHTS
from powertrip_lib.experiments.parameters import Parameters
from tests.released.surface import surface

HERE = Path(__file__).parent
CHANGED = {
    **{
        f"powertrip_lib.Scenario({key})": "follows" for key in ("target_loss", "context_tokens", "keep_optimiser_state")
    },
    "powertrip_lib.Workload": ["model", "train", "held_out"],
    "key broadcast": None,
    "key host_power_w": None,
    "powertrip_lib.Scenario(broadcast)": "None",
    "powertrip_lib.Scenario(host_power_w)": "None",
    "powertrip_lib.sweep(site_counts)": "None",
    "powertrip plan --hours": "gone",
    "powertrip_lib.plan().hourly": "gone",
    "powertrip plan --first-hour": "gone",
    "powertrip_lib.gpu_curves(hosts_w)": "None",
    "powertrip_lib.read_telemetry().spare_power()(host_power)": "None",
    **{f"powertrip_lib.Tempo{key}": "gone" for key in ("(most)", ".most", "(pressure)", ".pressure")},
    "powertrip_lib.Tempo(waves)": "8",
    "powertrip tune --count-cap": {"default": True, "repeats": False},
}
"""Promises that were broken on purpose, with what each is now ("gone" if so). Each has its step in CHANGELOG.md."""
# A store's keys hold torch's version, so this process is told that it has the one that the store was made with.
UNDER_RELEASED_TORCH = """
import importlib.metadata, json, sys
real = importlib.metadata.version
importlib.metadata.version = lambda name: sys.argv[1] if name == "torch" else real(name)
from typer.testing import CliRunner
from powertrip_lib.cli import application
printed = [CliRunner().invoke(application(), words, catch_exceptions=False).stdout for words in json.loads(sys.argv[2])]
print(json.dumps([list(map(json.loads, printed)), "powertrip_lib.core.training.trainer" in sys.modules]))
"""


@pytest.fixture(params=["f9d5f3d", "9e43ac0"])
def release(request):
    return HERE / request.param


def read(path):
    return json.loads(path.read_bytes())


def run_on(release, store, cases):
    """What each case prints with this store, and whether the trainer was so much as imported."""
    arguments = json.dumps([case["arguments"] for case in cases])
    command = [sys.executable, "-c", UNDER_RELEASED_TORCH, read(release / "runs.json")["torch"], arguments]
    return json.loads(subprocess.check_output(command, cwd=release, env=os.environ | {"POWERTRIP_CACHE": str(store)}))


def keys_in(value, where=""):
    """The path of every key in a JSON value. The items of a list share one path."""
    if isinstance(value, list):
        return {path for item in value for path in keys_in(item, where)}
    if isinstance(value, dict):
        return {path for key in value for path in (f"{where}.{key}", *keys_in(value[key], f"{where}.{key}"))}
    return set()


def assert_holds(found, released, where="", **tolerance):
    """The same JSON value, but that an object may have gained keys."""
    if isinstance(released, dict):
        for key in released:
            assert_holds(found[key], released[key], f"{where}.{key}", **tolerance)
    elif isinstance(released, list):
        for at, pair in enumerate(zip(found, released, strict=True)):
            assert_holds(*pair, f"{where}[{at}]", **tolerance)
    elif isinstance(released, float):
        assert found == pytest.approx(released, **tolerance or {"rel": 1e-9}), where
    else:
        assert found == released, where


def assert_same_table(path, released):
    table = pd.read_csv(released)
    pd.testing.assert_frame_equal(pd.read_csv(path)[table.columns], table, obj=path.name)


def test_no_name_argument_flag_or_key_is_gone_or_has_another_default(release):
    now = surface(Parameters().model_dump(mode="json", exclude={"scenario"}))
    promised = {key: CHANGED.get(key, kept) for key, kept in read(release / "promises.json").items()}
    promised = {key: kept for key, kept in promised.items() if "(_" not in key}  # a private argument
    promised |= {key: repr(NO_FLIGHTS) for key, kept in promised.items() if str(kept).startswith("Flights(")}
    assert {key: now.get(key, "gone") for key in promised} == promised


def test_a_scenario_file_and_its_stored_runs_give_the_same_numbers_with_no_training(release, tmp_path):
    store = shutil.copytree(release / "store", tmp_path / "store")
    whole = {name: case for name, case in read(release / "runs.json")["cases"].items() if name != "interrupted"}
    for case in whole.values():  # the upgrade step of CHANGELOG.md
        case["arguments"] += ["--set=keep_optimiser_state=false"] * any("diloco" in word for word in case["arguments"])
    answers, trained = run_on(release, store, whole.values())
    for (name, case), answer in zip(whole.items(), answers, strict=True):
        assert_holds(answer, case["printed"], name)
    assert not trained


@pytest.mark.slow
def test_a_run_goes_on_from_its_checkpoint(release, tmp_path):
    """The checkpoint is after round 2 of 4. Spoilt weights in it show in round 3, so it is really read."""
    case = read(release / "runs.json")["cases"]["interrupted"]
    store, spoilt = (shutil.copytree(release / "interrupted", tmp_path / name) for name in ("store", "spoilt"))
    (answer,), trained = run_on(release, store, [case])
    assert trained
    assert_holds(answer, case["printed"], rel=1e-3, abs=0.011)  # processors round differently

    (checkpoint,) = spoilt.rglob("*.npz")
    with np.load(checkpoint) as stored:
        arrays = {name: array * np.nan if name.startswith("weights/") else array for name, array in stored.items()}
    np.savez(checkpoint, **arrays)
    ((run,),), _ = run_on(release, spoilt, [case])
    assert (run["status"], len(run["rounds"])) == ("diverged", 3)


@pytest.mark.slow
def test_a_figures_folder_is_drawn_again_from_its_records(release, invoke, tmp_path, fresh_cache):
    released = release / "figures"
    values = read(released / "manifest.json")["notebooks"]["5_2_trade_off"]["parameters"]
    of_smoke = "seeds site_count samples_per_site held_out_samples target_accuracy max_rounds site_counts"
    settings = [f"--set={key}={values[key]}" for key in f"{of_smoke} curve_site_counts curve_rounds".split()]
    out = tmp_path / "out"
    done = invoke("reproduce", "--profile=smoke", "--only=5.2", f"--set=records={released}", f"--out={out}", *settings)
    assert done.returncode == 0, done.stderr
    tables = list(released.glob("*.csv"))
    assert len(tables) == 5
    for table in tables:
        assert_same_table(out / table.name, table)
    assert not (fresh_cache / "runs").exists()


def test_a_finished_federation_is_read_from_its_folder(release, invoke, tmp_path):
    out = shutil.copytree(release / "federation", tmp_path / "federation")
    (out / "weights.npz").touch()  # which says that the run has ended
    case = read(release / "federate.json")
    assert_holds(json.loads(invoke(*case["arguments"], "--out", out).stdout), case["printed"])
    for name in ("rounds.csv", "sites.csv"):
        assert_same_table(out / name, release / "federation" / name)
    assert not (out / "logs").exists()


@pytest.mark.parametrize("name", ["real_job", "ring", "papers_job"])
def test_a_plan_still_gives_every_key_of_its_json(name, invoke):
    """Its numbers are a model's, and change as that improves."""
    case = read(HERE / "9e43ac0" / "plans.json")[name]
    now = json.loads(invoke(*case["arguments"], cwd=HERE / "9e43ac0").stdout)
    assert keys_in(case["printed"]) - keys_in(now) <= {".hourly"}  # see CHANGELOG.md
