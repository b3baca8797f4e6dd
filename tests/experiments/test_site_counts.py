"""The search for k*, on made-up times with one valley."""

import json
import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from powertrip_lib import Fastest, Scenario, Static
from powertrip_lib.experiments.hindsight import axes_of, walk
from powertrip_lib.experiments.sweep import Sweep, Unavailable, labelled


def valley(bottom, known=None):
    """A source whose runs take least time at `bottom` sites, and least energy at one."""

    def source(jobs):
        if known and any(job.policy.k not in known for job in jobs):
            raise Unavailable
        ks = [min(job.policy.k, job.scenario.site_count) for job in jobs]
        row = {"round": 1, "accuracy": 1.0, "loss": 0.1, "status": "reached"}
        return [pd.DataFrame([row | {"k": k, "seconds": k / bottom + bottom / k, "energy_kwh": k}]) for k in ks]

    return source


def k_star(fleet, source, site_counts=None, by="time"):
    (found,) = Sweep(Scenario(site_count=fleet), {}, ["static"], [0], site_counts).search(source, by).values()
    return found


@given(st.integers(1, 20) | st.integers(21, 3000), st.floats(0.001, 1))
def test_the_bottom_is_found_in_a_fleet_of_any_size(fleet, share):
    bottom = math.ceil(share * fleet)
    assert k_star(fleet, valley(bottom)) == (bottom if fleet <= 20 else pytest.approx(bottom, rel=0.2))


@pytest.mark.parametrize(("fleet", "bottom"), [(16, 2), (100, 1), (100, 20), (1000, 500), (130, 130)])
def test_a_list_is_left_behind_while_the_best_is_at_its_edge(fleet, bottom):
    assert k_star(fleet, valley(bottom), [10, 20, 30, 50, 70, 100]) == bottom


def test_records_of_a_search_that_ended_at_an_edge_still_give_its_k():
    plan = Sweep(Scenario(), {}, ["static"], [0], [10, 20])
    assert plan.search(valley(2, known=[10, 20])) == plan.cut_short == {Scenario(): 10}


def test_k_star_may_come_from_other_seeds_and_another_ranking():
    def source(jobs):
        bottoms = {("fastest", 7): 20, ("static", 7): 30, ("fastest", 0): 50}
        return [valley(bottoms[job.policy.name, job.seed])([job])[0] for job in jobs]

    plan = Sweep(Scenario(), {}, [Fastest()], [0], [10, 20, 30, 50, 70]).searching([7], Fastest())
    assert plan.table(source)[["policy", "seed"]].values.tolist() == [["fastest:k=20", 0]]


def test_k_star_is_the_best_in_the_measure_that_is_compared():
    assert [k_star(16, valley(6), by=by) for by in ("time", "energy")] == [6, 1]


@pytest.mark.parametrize(("fleet", "bottom"), [(6, 1), (16, 13), (100, 1), (1000, 700)])
def test_the_arena_finds_it_too(fleet, bottom):
    scenario, times = Scenario(site_count=fleet), {}

    def rounds_at(setting):
        (job,) = Sweep(scenario, {}, [Static(**setting)], [0]).jobs()
        (rounds,) = valley(bottom)([job])
        times[setting["k"]] = rounds.seconds.item()
        return labelled(job, rounds)

    walk(axes_of(Static(), scenario, tune_steps=False), lambda settings, _: list(map(rounds_at, settings)), [0])
    assert min(times, key=times.get) == bottom


@pytest.mark.slow
def test_the_command_does_not_keep_a_profiles_list_for_a_small_fleet(invoke, fresh_cache):
    small = ["site_count=4", "split=iid", "held_out_samples=100", "target_accuracy=0.5", "max_rounds=12"]
    asked = ["run", "--seed=0", "--jobs=1", "--json", *(f"--set={one}" for one in small), "--policy=static"]
    chosen, *fixed = json.loads(invoke(*asked, *(f"--policy=static:k={k}" for k in (1, 2, 3, 4))).stdout)
    best = min(fixed, key=lambda run: run["time_to_accuracy_s"] or math.inf)
    assert (chosen["resolved_policy"], chosen["reached"]) == (best["policy"], True)
