"""Schedules worked out by hand, and what must hold in every schedule."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from powertrip_lib import InputError
from powertrip_lib.cluster.gpus.gpu_curve import Curve
from powertrip_lib.cluster.gpus.step_time import Placement
from powertrip_lib.cluster.scheduler import ClusterStudy, cluster_study
from powertrip_lib.cluster.scheduler.job_models import Model
from powertrip_lib.cluster.scheduler.power_budget import Budget
from powertrip_lib.cluster.scheduler.schedulers import NAMES

HOUR = 3600


@pytest.fixture
def toy(monkeypatch):
    """Jobs that scale perfectly inside a node, on GPUs that draw 300 W at full speed and 125 W at half."""
    curve = Curve("frequency", least=500, most=1000, floor=0, knee=1000, a=0, b=1, n=1, c=100, d=0, e=200)
    monkeypatch.setattr(cluster_study, "frequency_curve", lambda _: curve)
    scaling = Placement(0, 1 / 64, 0, 0, 1, 0, 0, 0, overlap=1, batches=(1, 64), gpus=64, nodes=16, node_gpus=4)

    def make(*jobs, **options):
        table = pd.DataFrame(jobs, columns=["submit_s", "duration_s", "gpus"]).assign(model="toy", batch_size=64)
        options = {"nodes": 1, "gpus_per_node": 2, "host_power_w": 50, "idle_w": 20} | options
        return ClusterStudy(table, models={"toy": Model(scaling, (64,))}, **options)

    return make


def ends(run):
    return run.jobs.end_s.tolist()


def test_fifo_waits_fills_gaps_and_counts_every_watt(toy):
    run = toy((0, 100, 1), (10, 50, 2), (20, 30, 1), (500, 10, 1)).run("fifo")
    assert ends(run) == pytest.approx([100, 150, 50, 510])
    one, both = 2 * 50 + 20 + 300, 2 * 50 + 600
    assert run.summary["energy_kwh"] * 3.6e6 == pytest.approx(80 * one + 80 * both)
    assert run.summary["mean_completion_s"] == pytest.approx((100 + 140 + 30 + 10) / 4)


def test_a_node_that_stays_on_draws_while_it_is_empty(toy):
    jobs = (0, 100, 2), (500, 100, 2)
    off, on = (toy(*jobs, power_off=off).run("fifo").summary["energy_kwh"] for off in (True, False))
    assert (on - off) * 3.6e6 == pytest.approx(400 * 2 * (50 + 20))


def test_las_preempts_a_job_that_has_had_a_gpu_hour_and_it_pays_to_resume(toy):
    jobs = toy((0, 2 * HOUR, 2), (100, 60, 2))
    assert ends(jobs.run("las")) == pytest.approx([2 * HOUR + 60 + 30, HOUR / 2 + 60])
    assert ends(jobs.run("fifo")) == pytest.approx([2 * HOUR, 2 * HOUR + 60])


def test_an_elastic_job_grows_shrinks_and_pays_each_time(toy):
    run = toy((0, 1000, 1), (100, 130, 1)).run("elastic")
    # 200 s of work on two GPUs, a restart, 100 s on one, a restart, and the last 700 s on two.
    assert (ends(run), run.jobs.restarts.tolist()) == (pytest.approx([230 + 30 + 350, 230]), [2, 0])


def test_a_migration_empties_a_node_at_the_cost_of_a_restart(toy):
    jobs = (0, 1000, 1), (0, 100, 1), (0, 1000, 1)
    moved, stayed = (toy(*jobs, nodes=2, placement=kind).run("fifo") for kind in ("buddy", "packed"))
    assert (sorted(ends(moved)), sorted(ends(stayed))) == ([100, 1000, 1030], [100, 1000, 1000])
    assert (moved.summary["migrations"], moved.timeline.nodes_on[1], stayed.timeline.nodes_on[1]) == (1, 1, 2)


def test_a_job_that_is_split_over_nodes_waits_for_the_network(toy):
    run = toy((0, 1000, 1), (1, 100, 2), nodes=2, placement="first_fit").run("fifo")
    assert ends(run)[1] == pytest.approx(1 + 200 * (0.5 + 1))
    assert run.jobs.gpu_kwh[1] * 3.6e6 == pytest.approx(2 * 200 * (0.5 * 300 + 1 * 100))


def test_powerflow_starts_at_the_least_energy_and_spends_the_budget_on_speed(toy):
    # The energy (150 + 200 x³) / x is least at x = 0.72, and the nearest level is 17/24.
    one = {"gpus_per_node": 1}
    assert ends(toy((0, 170, 1), **one).run("powerflow", thrift=1)) == pytest.approx([240])
    assert ends(toy((0, 170, 1), **one).run("fifo+cap")) == pytest.approx([240])
    assert ends(toy((0, 170, 1), **one).run("powerflow")) == pytest.approx([170])
    assert ends(toy((0, 170, 1), **one).run("fifo", thrift=1)) == pytest.approx([340])
    # 290 W allow x = 21/24, which draws 284 W, and not 22/24, which draws 304 W.
    assert ends(toy((0, 210, 1), budget="290 W", **one).run("powerflow")) == pytest.approx([240])


def test_a_budget_follows_its_trace_and_repeats(toy, tmp_path):
    (trace := tmp_path / "power.csv").write_text("time_h,site,spare_kw\n0,a,1\n1,a,0\n0,b,0\n1,b,0\n")
    run = toy((0, 1.5 * HOUR, 2), power_trace=trace, site="A").run("fifo")
    assert (ends(run), run.timeline.power_w.tolist()) == ([2.5 * HOUR + 30], [700, 0, 700, 0])
    with pytest.raises(InputError, match=r"job '0' needs 0\.70 kW, but the budget is 0\.00"):
        toy((0, 10, 2), power_trace=trace, site="b").run("fifo")
    with pytest.raises(InputError, match="several sites"):
        toy((0, 10, 2), power_trace=trace)


def test_a_fine_trace_is_held_at_its_lowest_so_that_restarts_can_end():
    assert Budget((9, 5, 8, 7, 6), step_s=150).held_for(300) == Budget((5, 7, 6), step_s=300)


def test_a_job_of_three_gpus_gets_four_and_one_too_large_is_refused(toy):
    assert ends(toy((0, 400, 3), gpus_per_node=4).run("fifo")) == pytest.approx([300])
    with pytest.raises(InputError, match="needs 4 GPUs of 2"):
        toy((0, 400, 3)).run("las")


JOBS = st.lists(
    st.tuples(st.integers(0, 3 * HOUR), st.floats(1, 3 * HOUR), st.sampled_from([1, 1, 2, 3, 4, 8])),
    min_size=1,
    max_size=12,
)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=40)
@given(
    jobs=JOBS,
    shares=st.lists(st.floats(0, 1), max_size=3),
    top=st.floats(0.5, 1),
    thrift=st.floats(0, 1),
    placement=st.sampled_from(["buddy", "packed", "first_fit"]),
    power_off=st.booleans(),
    restart=st.sampled_from([0, 30, 400]),
)
def test_what_holds_in_every_schedule(name, jobs, shares, top, thrift, placement, power_off, restart):
    """Power and work are added up again here, from the GPUs that each job holds after each event."""
    table = pd.DataFrame(jobs, columns=["submit_s", "duration_s", "gpus"])
    case = ClusterStudy(table, nodes=4, gpus_per_node=4, placement=placement, power_off=power_off, restart=restart)
    case = case.following([*shares, top], step_s=1000)
    try:
        simulation = case.simulation(name, thrift)
    except cluster_study.DoesNotFitError:
        reject()
    seen, steps = [], {job: job.steps_left for job in simulation.jobs}

    def watch(now):
        places = now.placer.places
        modes = {job: mode.over(len(places[job])) for job, mode in now.running.items()}
        gpus = [(node, bit) for job in modes for node, mask in places[job] for bit in range(4) if mask >> bit & 1]
        assert len(set(gpus)) == len(gpus) == sum(mode.gpus for mode in modes.values())
        assert all(mode.gpus.bit_count() == 1 and job.submit_s <= now.now_s for job, mode in modes.items())
        on = 4 * (len({node for node, _ in gpus}) if power_off else 4)
        watts = case.cluster.host_power_w * on + 60 * (on - len(gpus)) + sum(mode.watts for mode in modes.values())
        seen.append((now.now_s, watts, modes, dict(places)))

    simulation.run(watch)
    run = case.run(name, thrift)
    assert (run.jobs.end_s > run.jobs.submit_s).all()
    joules, gpu_joules, done, ready_s, last = 0, dict.fromkeys(steps, 0), dict.fromkeys(steps, 0), {}, {}
    for (start_s, watts, modes, places), (end_s, *_) in pairwise(seen):
        allowed = [
            case.budget.watts[step % len(case.budget.watts)]
            for step in range(int(start_s // 1000), int(np.ceil(end_s / 1000)))
        ]
        assert not modes or watts <= min(allowed, default=np.inf) + 1e-5
        joules += watts * (end_s - start_s)
        for job, mode in modes.items():
            if places[job] != last.get(job):
                ready_s[job] = start_s + restart * (job in ready_s)
            gpu_joules[job] += mode.watts * (end_s - start_s)
            done[job] += max(end_s - max(start_s, ready_s[job]), 0) / mode.step_s
        last = places
    assert run.summary["energy_kwh"] * 3.6e6 == pytest.approx(joules)
    assert (run.jobs.gpu_kwh * 3.6e6).tolist() == pytest.approx(list(gpu_joules.values()))
    assert list(done.values()) == pytest.approx(list(steps.values()))
