"""With real Flower processes on loopback. The tests wait for events, and time nothing."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from powertrip_lib import Scenario, run, summarise
from powertrip_lib.base.files import write_text
from powertrip_lib.core.policies import as_policy
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.parameters import load_federation
from powertrip_lib.flower import process_reaper
from powertrip_lib.flower.emulation import watch
from powertrip_lib.flower.federation_record import Progress
from powertrip_lib.flower.loopback_fleet import Fleet
from powertrip_lib.flower.scale_model import ScaleModel

SMALL = {"samples_per_site": 100, "held_out_samples": 200, "compute_time": 0.1, "stop_at_target": False}
FIXED = """
from powertrip_lib import Policy

class Fixed(Policy):
    def select(self, view):
        return [["site-1", "site-3"], ["site-2", "site-3"]][len(view.history) % 2]
"""


def rounds_in(out):
    return Progress.read(out).rounds if (out / "federation.json").exists() else []


def left_behind(tag):
    return [p for p in psutil.process_iter(["environ", "status"]) if (p.info["environ"] or {}).get("TEST_TAG") == tag]


def assert_same_weights(one, other):
    with np.load(one / "weights.npz") as first, np.load(other / "weights.npz") as second:
        assert list(first) == list(second)
        for name in first:
            np.testing.assert_allclose(first[name], second[name], atol=1e-5)


def kill_site(fleet, site):
    for name in (f"supernode-{site}", f"clientapp-{site}"):
        fleet.processes.kill(name)


def prepared(scenario, policy, out, **more):
    model = ScaleModel(Job(scenario, as_policy(policy), 0))
    Progress.begin(model.deployed, out)[0].write(out)
    return model.world, model.run_config | {"policy": policy, "out": str(out)} | more


@pytest.mark.slow
def test_a_fixed_selection_gives_the_simulators_weights_across_a_ctrl_c(tmp_path, cli, until):
    (folder := tmp_path / "caf\u00e9 d'\u00e9t\u00e9").mkdir()
    (folder / "mine.py").write_text(FIXED)
    changes, out = (
        SMALL | {"site_count": 3, "update_size": "1 MB", "near_share": 1, "max_rounds": 4},
        folder / "federation",
    )
    arguments = ["federate", "--policy", "mine.py:Fixed", *(f"--set={key}={value}" for key, value in changes.items())]
    command, tagged = (
        [Path(sys.executable).with_name("powertrip"), *arguments],
        os.environ | {"TEST_TAG": str(tmp_path)},
    )
    with subprocess.Popen(command, cwd=folder, env=tagged, stderr=subprocess.PIPE, text=True) as first:
        until(lambda: rounds_in(out) or first.poll() is not None)
        assert len(left_behind(str(tmp_path))) > 8
        assert "Another federation" in cli(*arguments, cwd=folder).stderr
        first.send_signal(signal.SIGINT)
        assert "Traceback" not in first.communicate()[1]
    assert (first.returncode, left_behind(str(tmp_path))) == (130, [])
    before = rounds_in(out)

    done = cli(*arguments, "--json", cwd=folder, env=tagged)
    assert (done.returncode, left_behind(str(tmp_path))) == (0, []), done.stderr
    (real,) = json.loads(done.stdout)
    assert (real["rounds"][0]["seconds"], len(real["rounds"]), real["faults"]) == (before[0]["seconds"], 4, [])
    run(load_federation(changes=changes).scenario, f"{folder / 'mine.py'}:Fixed", save=tmp_path)
    assert_same_weights(out, tmp_path)
    rounds = pd.read_csv(out / "rounds.csv")
    assert summarise(rounds).rounds[0] == 4
    assert (rounds.seconds > rounds.modelled_s).all()  # so the padding, the links and the slowing are really there


def test_a_killed_parent_leaves_no_process(tmp_path, until):
    code = (
        "import sys, time; from pathlib import Path; from powertrip_lib.flower.flower_processes import Processes;"
        "own = Processes(Path(sys.argv[1]));"
        "own.start('one', 'python', '-c', 'import time; time.sleep(999)');"
        "print(own.mark, flush=True); time.sleep(999)"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stdout=subprocess.PIPE, text=True) as parent:
        mark = parent.stdout.readline().strip()
        assert len(process_reaper.marked(mark)) == 1
        parent.kill()
    until(lambda: not process_reaper.marked(mark), 60)


@pytest.fixture
def faulty_app(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTS", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    return "faulty_app"


def kill_server_app(fleet):
    for process in process_reaper.marked(fleet.processes.mark):
        with suppress(psutil.NoSuchProcess):
            if any(word.endswith("flwr-serverapp") for word in process.cmdline()):
                process.kill()


def kill_aggregator(fleet):
    kill_server_app(fleet)
    fleet.processes.kill("run")


@pytest.mark.slow
def test_a_killed_aggregator_is_noticed_before_flower_does_and_named(tmp_path):
    scenario, out = Scenario(site_count=1, update_size="1 MB", max_rounds=999, **SMALL), tmp_path / "out"
    world, config = prepared(scenario, "all", out, **{"min-sites": 1})
    with Fleet(world, tmp_path / "logs") as fleet:
        fleet.start_run(config)
        fleet.start_site(0)
        with pytest.raises(OSError, match=r"^The aggregator was killed, most often for lack of memory.\n.*resumes.$"):
            watch(fleet, out, lambda progress: progress.rounds and kill_server_app(fleet))


@pytest.mark.slow
def test_a_throttled_site_is_dropped_a_restarted_aggregator_remembers_and_a_deadline_holds(
    tmp_path, sites_file, faulty_app, until
):
    """One test, as starting the sites is most of its cost."""
    table = sites_file(("near", 1, 100, 8), ("middle", 1, 2000, 6), ("far", 1, 9000, 1.5))
    scenario, out = Scenario(sites_file=table, update_size="1 MB", max_rounds=99, **SMALL), tmp_path / "out"
    world, config = prepared(scenario, "static:k=2", out, **{"min-sites": 3})
    with Fleet(world, tmp_path / "logs", faulty_app) as fleet:
        fleet.start_run(config)
        for site in range(3):
            fleet.start_site(site)
        until(lambda: rounds_in(out))
        fleet.links[0].bandwidth_bps /= 14
        until(lambda: rounds_in(out)[-1]["sites"] == ["far", "middle"])
        before = Progress.read(out)
        assert before.rounds[0]["sites"] == ["middle", "near"]
        assert next(site for site in before.sites if site["site"] == "far")["round_trip_s"] >= 0.09

        fleet.links[0].bandwidth_bps *= 14
        kill_aggregator(fleet)
        kept = rounds_in(out)
        fleet.start_run(config)
        until(lambda: len(rounds_in(out)) > len(kept))
        assert rounds_in(out)[: len(before.rounds)] == before.rounds
        assert float((tmp_path / "far.ttl").read_text()) == 24 * 3600

        kill_aggregator(fleet)
        write_text(tmp_path / "far", "late")
        out, more = tmp_path / "deadline", {"min-sites": 3, "timing": "{grace: 1 h}", "timeout": "72 h"}
        fleet.start_run(prepared(scenario.replace(protocol="deadline:after=5s"), "all", out, **more)[1])
        until(lambda: rounds_in(out))
        first = rounds_in(out)[0]
        assert ("far" in first["dropped"], "far" in first["sites"], first["seconds"] >= 5) == (True, False, True)
        until(lambda: (tmp_path / "far.taken").exists())
        (tmp_path / "far.taken").unlink()
        until(lambda: any("far" in past["sites"] + past["dropped"] for past in rounds_in(out)[1:]))
    assert (Progress.read(out).faults, float((tmp_path / "far.ttl").read_text())) == ([], 72 * 3600)


@pytest.mark.slow
def test_training_survives_every_fault_and_reports_it(tmp_path, faulty_app):
    scenario, out = (
        Scenario(site_count=5, near_share=1, power=1, update_size="1 MB", max_rounds=5, **SMALL),
        tmp_path / "out",
    )
    world, config = prepared(scenario, "all", out, timing="{grace: 15 s}", **{"min-sites": 4})
    for site, fault in {"site-1": "nan", "site-2": "power", "site-3": "hang", "site-4": ""}.items():
        write_text(tmp_path / site, fault)
    write_text(tmp_path / "site-5", "shape")
    steps = [
        (lambda progress: (tmp_path / "site-3.taken").exists(), lambda: fleet.start_site(4)),
        (lambda progress: progress.rounds, lambda: (write_text(tmp_path / "site-4", "hang"), fleet.set_power(1, 1))),
        (lambda progress: not (tmp_path / "site-4").exists(), lambda: kill_site(fleet, 3)),
    ]
    with Fleet(world, tmp_path / "logs", faulty_app) as fleet:
        fleet.start_run(config)
        for site in range(4):
            fleet.start_site(site)
        progress = watch(fleet, out, lambda now: steps and steps[0][0](now) and steps.pop(0)[1]())
    found = {(fault["site"], fault["kind"]) for fault in progress.faults}
    assert found >= {("site-1", "not finite"), ("site-2", "lost power"), ("site-3", "no reply"), ("site-4", "no reply")}
    assert found >= {("site-5", "joined late"), ("site-5", "wrong shape")}
    trained = [past["sites"] for past in progress.rounds]
    assert (trained[0], trained[-1][:2]) == (["site-4"], ["site-1", "site-2"])

    (tmp_path / "same.py").write_text(
        "from powertrip_lib import Policy\nclass Same(Policy):\n"
        f"    def select(self, view): return {trained}[len(view.history)]"
    )
    run(scenario, f"{tmp_path / 'same.py'}:Same", save=tmp_path)
    assert_same_weights(out, tmp_path)
