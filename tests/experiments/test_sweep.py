import os
import random
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from torch import nn

from powertrip_lib import InputError, Policy, Scenario, Static, Workload, best_k, compare, summarise, sweep
from powertrip_lib.experiments import dask_workers
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.sweep import Sweep, training_source

BIN = Path(sys.executable).parent
SWEEP = ["sweep", "--profile", "smoke", "--grid", "learning_rate=0.03,0.06", "--set", "seeds=[0,1,2]"]
SWEEP += ["--set", "target_accuracy=1", "--set", "max_rounds=15", "--policy", "powertrip", "--policy", "random:k=6"]


def in_store(folder):
    return os.environ | {"POWERTRIP_CACHE": str(folder)}


def wait_for_a_run(folder, process):
    deadline = time.monotonic() + 300
    while not list(folder.glob("runs/*/*.json")):
        assert time.monotonic() < deadline
        assert process.poll() is None
        time.sleep(0.02)


@pytest.fixture(scope="module")
def serial_table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    command = [BIN / "powertrip", *SWEEP, "--jobs", "1", "--out", folder / "t.csv"]
    subprocess.run(command, env=in_store(folder), check=True, capture_output=True)
    return (folder / "t.csv").read_text()


def test_a_grid_trains_once_what_differs_only_in_its_clock(tiny, fresh_cache):
    runner = Runner(jobs=1)
    plan = Sweep(tiny, {"compute_time": ["2 s", "8 s"], "broadcast": [False, True]}, [Static(k=2)], [0, 1])
    runs = plan.table(training_source(runner))
    assert (runner.trained, len(runs), list(runs)[:4]) == (2, 32, ["compute_time", "broadcast", "policy", "seed"])
    assert len(summarise(runs)) == 4


def test_policies_without_a_k_take_k_star(tiny):
    options = {"seeds": [0, 1], "jobs": 1}
    scenario = tiny.replace(target_accuracy=0.3, max_rounds=12)
    k = best_k(compare(scenario, [Static(k=k) for k in (1, 3, 6)], **options))
    runs = compare(scenario, ["static", "random", "random:k=2"], site_counts=(1, 3, 6), **options)
    assert runs.policy.unique().tolist() == [f"static:k={k}", f"random:k={k}", "random:k=2"]


@pytest.mark.slow
def test_a_policy_from_a_notebook_cell_runs_in_worker_processes(tiny, fresh_cache):
    class Named(Policy):
        def select(self, view):
            return ["site-2", "site-5"]

    assert compare(tiny, [Named()], seeds=[0, 1], jobs=2).k.tolist() == [2] * 8


@pytest.mark.parametrize(
    ("grid", "seeds", "message"),
    [
        ({"alpah": [1]}, [0], "Did you mean 'alpha'"),
        ({"alpha": []}, [0], "at least one"),
        ({}, [-1], "whole"),
        ({"alpha": [0] * 999}, range(999), "limit"),
    ],
)
def test_a_bad_sweep_is_refused(tiny, grid, seeds, message):
    with pytest.raises(InputError, match=message):
        sweep(tiny, grid, ["all"], seeds)


@pytest.mark.slow
def test_a_killed_sweep_leaves_no_worker_keeps_its_runs_and_resumes_to_the_same_table(cli, tmp_path, serial_table):
    command = [BIN / "powertrip", *SWEEP, "--jobs", "2"]
    with subprocess.Popen(command, env=in_store(tmp_path), stderr=subprocess.PIPE, text=True) as process:
        wait_for_a_run(tmp_path, process)
        process.kill()
        errors = process.communicate(timeout=120)[1]  # the pipe closes only once the workers are gone too
    kept = len(list(tmp_path.glob("runs/*/*.json")))
    assert (process.returncode, 0 < kept < 12, "Traceback" in errors) == (-9, True, False)
    assert f"12 runs, {kept} of them in the store" in cli(*SWEEP, "--dry-run", env=in_store(tmp_path)).stdout
    resumed = cli(*SWEEP, "--jobs", "2", "--out", tmp_path / "t.csv", env=in_store(tmp_path))
    assert f"Trained {12 - kept} runs" in resumed.stderr
    assert (tmp_path / "t.csv").read_text() == serial_table


@pytest.mark.slow
def test_shards_share_a_store_at_once_and_add_up_to_the_whole(cli, tmp_path, serial_table):
    command = [BIN / "powertrip", *SWEEP, "--jobs", "1", "--shard"]
    shards = [subprocess.Popen([*command, share], env=in_store(tmp_path)) for share in ("1/2", "2/2", "2/2")]
    assert [shard.wait(300) for shard in shards] == [0, 0, 0]
    assert "Trained 0 runs" in cli(*SWEEP, "--out", tmp_path / "t.csv", env=in_store(tmp_path)).stderr
    assert (tmp_path / "t.csv").read_text() == serial_table


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler on loopback, and two workers of two threads with folders of their own and no data."""
    pytest.importorskip("distributed", reason="needs the dask extra")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    commands = [["scheduler", "--port", str(port)], *[["worker", address, "--nthreads", "2", "--no-nanny"]] * 2]
    processes = []
    for number, command in enumerate(commands):
        (home := tmp_path / f"node{number}").mkdir()
        env = in_store(home) | {"POWERTRIP_DATA": str(home), "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
        processes.append(
            subprocess.Popen([BIN / "dask", *command, *local], env=env, cwd=home, stderr=subprocess.DEVNULL)
        )
    try:
        from distributed import Client

        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_dask_gives_the_same_table_though_a_worker_is_killed(cluster, tmp_path, serial_table):
    address, workers = cluster
    command = [BIN / "powertrip", *SWEEP, "--scheduler", address, "--out", tmp_path / "t.csv"]
    with subprocess.Popen(command, env=in_store(tmp_path)) as process:
        wait_for_a_run(tmp_path, process)
        workers[0].kill()
        assert len(list(tmp_path.glob("runs/*/*.json"))) < 12
        assert process.wait(300) == 0
    assert (tmp_path / "t.csv").read_text() == serial_table
    assert (len(list(tmp_path.glob("runs/*/*.json"))), list(tmp_path.glob("node*/prepared"))) == (12, [])
    assert pd.read_csv(tmp_path / "t.csv").seed.nunique() == 3


@pytest.mark.slow
def test_a_run_that_kills_every_dask_worker_is_told_in_two_lines(cluster, tiny, fresh_cache, monkeypatch):
    monkeypatch.setattr(dask_workers, "_Task", lambda *_: partial(os._exit, 1))
    with pytest.raises(OSError, match=r"was killed.*\n.*--memory-limit.*resumes.$"):
        compare(tiny, ["all"], [0], scheduler=cluster[0])


@pytest.mark.slow
def test_dask_workers_threads_give_what_one_process_does_and_older_code_is_refused(cluster, tmp_path, monkeypatch):
    def network():
        width = int(Path("width" + os.extsep + "txt").read_text())
        model = nn.Sequential(nn.Linear(2, width), nn.Dropout(0.5), nn.Linear(width, 2))
        model.register_forward_hook(lambda _, __, logits: logits * (1 + random.random() * model.training))
        return model

    def losses(store, **where):
        monkeypatch.setenv("POWERTRIP_CACHE", str(tmp_path / store))
        return compare(scenario, ["all"], range(6), **where).loss.tolist()

    monkeypatch.chdir(tmp_path)
    for folder in (tmp_path, *tmp_path.glob("node*")):
        (folder / "width.txt").write_text("4")
    points = [([n % 2, n / 40], n % 2) for n in range(40)]
    workload = Workload(network, points[:30], points[30:], target_accuracy=1)
    scenario = Scenario(workload=workload, site_count=2, max_rounds=10, stop_at_target=False, device="cpu")
    assert losses("a", scheduler=cluster[0]) == losses("b", jobs=1)
    (tmp_path / "width.txt").write_text("5")
    with pytest.raises(InputError, match=r"differs from this computer in: .*what your code computes"):
        losses("a", scheduler=cluster[0])


def test_rounds_carry_their_costs_in_the_tables_currency_and_runs_are_compared_by_them(tiny, tmp_path, invoke):
    """One site, whose GPUs cost 8 · 3 = 24 euros an hour."""
    (table := tmp_path / "sites.csv").write_text(
        "site,power,gpus,distance_km,bandwidth_gbps,gpu_eur_per_hour\na,1,8,0,10,3"
    )
    changes = {"sites_file": table, "samples_per_site": 30, "held_out_samples": 100, "max_rounds": 2}
    runs = compare(Scenario(**changes), ["all"], [0, 1], jobs=1)
    assert [name for name in runs if name.startswith(("energy", "cost", "carbon"))] == ["energy_kwh", "cost_eur"]
    assert runs.cost_eur.tolist() == pytest.approx((24 * runs.seconds / 3600).tolist())
    euros = 24 * runs.seconds.sum() / 2 / 3600
    assert summarise(runs, by="money").mean_eur.item() == pytest.approx(euros)
    settings = [f"--set={key}={value}" for key, value in changes.items()]
    for command in ("run", "sweep"):
        asked = [command, "--policy=all", "--seed=0", "--jobs=1", *settings]
        assert f"over {euros:.3g} EUR" in invoke(*asked, "--by=money").stdout
        assert "by=carbon: that is not known" in invoke(*asked, "--by=carbon").stderr
    assert "energy_kwh" not in compare(tiny, ["all"], [0], jobs=1)
