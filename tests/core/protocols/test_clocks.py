"""Each protocol's clock against times worked out by hand."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from powertrip_lib import InputError, Scenario, run, run_costs
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.core.policies import POLICIES, as_policy
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.experiments.execution import Execution, Job
from powertrip_lib.experiments.run_store import Store
from powertrip_lib.experiments.world_building import build_world

# Computing and sending take 8 + 1 s, 10 + 12 s, and 32 + 2 s.
THREE = ("a", 1, 0, 12), ("b", 0.8, 0, 1), ("c", 0.25, 0, 6)
OTHERS = ["deadline:share=0.6", "overlap", "buffered:size=2"]


def names(run, part="merged"):
    return ["".join(run.site_names[site] for site in getattr(past, part).work.sites) for past in run.rounds]


@pytest.mark.parametrize(
    ("protocol", "seconds", "merged", "dropped"),
    [
        ("deadline:after=25s", [25, 25], ["ab", "ab"], ["c", "c"]),
        ("deadline:after=22s", [22], ["ab"], ["c"]),
        ("deadline:after=1h", [34], ["abc"], [""]),
        ("deadline:after=2s", [9], ["a"], ["bc"]),
        ("deadline:share=0.5", [22], ["ab"], ["c"]),
        ("deadline:first=2,after=15s", [15], ["a"], ["bc"]),
        ("overlap", [34, 32, 32], ["abc"] * 3, [""] * 3),
        # a arrives at 9, 18, 27, 36, 45; b at 22, 44; c at 34.
        ("buffered:size=2", [18, 9, 9, 9], ["aa", "ba", "ca", "ba"], [""] * 4),
    ],
)
def test_rounds_by_hand(scripted, sites_file, protocol, seconds, merged, dropped):
    result = scripted(Scenario(sites_file=sites_file(*THREE), protocol=protocol), "all", [0.1] * len(seconds))
    assert [past.seconds for past in result.rounds] == pytest.approx(seconds)
    assert (names(result), names(result, "dropped")) == (merged, dropped)


def test_overlap_is_bound_by_a_slow_link_and_is_one_round_stale(scripted, sites_file):
    result = scripted(Scenario(sites_file=sites_file(*THREE[:2]), protocol="overlap"), "all", [0.1] * 5)
    assert [past.seconds for past in result.rounds] == pytest.approx([22, 12, 12, 12, 12])
    assert result.timeline().groupby("round").staleness.max().tolist() == [0, 1, 1, 1, 1]


def test_weights(scripted, sites_file):
    def weights(protocol, number):
        scenario = Scenario(sites_file=sites_file(*THREE), protocol=protocol)
        return scripted(scenario, "all", [0.1] * number, samples=[10, 30, 60]).rounds[-1].merged.work.weight

    assert weights("deadline:after=25s", 1) == pytest.approx([0.25, 0.75])
    assert weights("buffered:size=2", 3) == pytest.approx([6 / 7 / 3**0.5, 1 / 7])  # c began two versions ago


@pytest.mark.parametrize("protocol", ["deadline:after=1000h", "deadline:share=1", "buffered:size=6"])
def test_the_limits_are_synchronous(tiny, protocol):
    def rounds(scenario):
        return [
            (r.seconds, r.accuracy, r.sites.tolist()) for r in run(scenario.replace(power="shifting"), "all").rounds
        ]

    assert rounds(tiny.replace(protocol=protocol)) == rounds(tiny)


@pytest.mark.parametrize("protocol", OTHERS)
def test_a_run_resumes_from_its_checkpoint_and_is_then_in_the_store(tiny, protocol, tmp_path, monkeypatch):
    job = Job(tiny.replace(protocol=protocol), as_policy("all"), 0)
    whole = Execution(job, "cpu", Store(tmp_path / "whole")).run()

    def stop(past, seen=[]):  # noqa: B006
        seen.append(past)
        if len(seen) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("powertrip_lib.experiments.execution.CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        Execution(job, "cpu", store := Store(tmp_path / "cut")).run(stop)
    for again in (Execution(job, "cpu", store).run(), Execution(job, "cpu", store).replay()):
        assert [past.loss for past in again.rounds] == [past.loss for past in whole.rounds]
    assert whole.rounds[-1].loss != run(tiny, "all").rounds[-1].loss


def test_two_updates_of_one_site_from_one_version_see_other_batches(tiny, sites_file):
    scenario = tiny.replace(sites_file=sites_file(*THREE), protocol="buffered:size=2", max_rounds=1)
    (first,) = run(scenario, "all").rounds
    assert first.sites.tolist() == [0, 0] and first.site_losses[0] != first.site_losses[1]


@pytest.mark.parametrize("protocol", OTHERS)
@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_runs_under_every_protocol(scripted, name, protocol):
    policy = name + ":k=5" * ("k" in POLICIES[name].model_fields)
    scenario = Scenario(site_count=12, power="shifting", shift_time=10, protocol=protocol)
    result = scripted(scenario, policy, [0.1, 0.2, 0.25, 0.25, 0.3, 0.3])
    assert len(result.rounds) == 6 and sum(past.seconds for past in result.rounds) > 8


def test_powertrip_grows_from_the_sites_that_it_asked(scripted):
    result = scripted(Scenario(protocol="deadline:first=2"), "powertrip", [0.1, 0.2, 0.3, 0.4])
    assert [len(past.selected) for past in result.rounds] == [5, 7, 9, 11]


@pytest.mark.filterwarnings("ignore:Round")
@settings(max_examples=25, deadline=None)
@given(st.sampled_from(OTHERS), st.integers(0, 1000))
def test_no_update_is_merged_before_it_arrives_and_no_site_does_two_things_at_once(protocol, seed):
    world = build_world(Scenario(site_count=6, power="shifting", shift_time=15, max_rounds=8, protocol=protocol), seed)
    world = replace(
        world, power=replace(world.power, levels=np.where(world.power.levels < 0.55, 0, world.power.levels))
    )
    result = simulate(
        world,
        Learner(np.ones((6, 1), int), lambda w: Outcome(0, 1, np.ones(len(w.sites)))),
        as_policy("random:k=4"),
        seed,
    )
    updates = result.timeline().query("not dropped")
    assert (updates.start_s + updates.compute_s + updates.delay_s <= updates.end_s + 1e-6).all()
    for _, own in updates.sort_values("start_s").groupby("site"):
        assert ((own.start_s + own.compute_s).to_numpy()[:-1] <= own.start_s.to_numpy()[1:] + 1e-6).all()


@pytest.fixture
def sunset(tmp_path, sites_file):
    """Two sites of one GPU; the solar one has power for 20 s, and then none for 980 s."""
    rows = (
        f"{time},{site},{int(site == 'wind' or time < 20)}" for time in range(0, 1000, 10) for site in ("sun", "wind")
    )
    (trace := tmp_path / "power.csv").write_text("time_s,site,power\n" + "\n".join(rows))
    return Scenario(sites_file=sites_file(("sun", 1, 0, 12), ("wind", 1, 0, 12)), power_trace=trace, gpus_per_site=1)


def test_a_stall_names_the_dark_site_and_a_deadline_goes_on_without_it(scripted, sunset):
    with pytest.warns(UserWarning, match="Round 3 .* waited for sun.* protocol=deadline"):
        assert scripted(sunset, "all", [0.1] * 3).rounds[2].seconds == pytest.approx(2 + 980 + 6 + 1)
    result = scripted(sunset.replace(protocol="deadline:after=12s"), "all", [0.1] * 4)
    assert [past.seconds for past in result.rounds] == pytest.approx([9, 9, 12, 9])
    assert names(result, "dropped") == ["", "", "sun", ""]


def test_start_hour_moves_the_trace(scripted, sunset):
    assert names(scripted(sunset.replace(start_hour=0.01), "all", [0.1])) == ["wind"]
    offsets = [build_world(sunset.replace(start_hour="spread"), seed).power.offset_s.max() for seed in range(10)]
    assert np.diff([*sorted(offsets), 1000]).max() < 150
    for scenario, hour in ((sunset, 1), (sunset, "noon"), (Scenario(), 1)):
        with pytest.raises(InputError, match="start_hour"):
            build_world(scenario.replace(start_hour=hour), 0)


def test_dropped_and_unfinished_work_is_charged(scripted, sites_file):
    def gpu_seconds(protocol, rounds):  # at rated power
        scenario = Scenario(sites_file=sites_file(*THREE), gpus_per_site=100, protocol=protocol)
        return run_costs(scenario, "all", scripted(scenario, "all", [0.1] * rounds)).energy_kwh.sum() * 3600 / 1.386

    held = 0.15 * (100 + 80 + 25)
    assert gpu_seconds("deadline:after=25s", 1) == pytest.approx(
        held * 25 + (0.76 - 0.15) * (100 * 8 + 80 * 10 + 25 * 25)
    )
    assert gpu_seconds("buffered:size=2", 1) == pytest.approx(
        held * 18 + (0.76 - 0.15) * (100 * 16 + 80 * 10 + 25 * 18)
    )


def test_the_expected_round_of_several_sets_at_once():
    compute_s, delay_s, sets = np.array([8.0, 10, 32]), np.array([1.0, 12, 2]), np.array([[1, 1, 1], [1, 1, 0]], bool)
    expected = {
        "deadline:after=25s": [25, 22],
        "overlap": [32, 12],
        "buffered:size=2": [2 / (1 / 9 + 1 / 22 + 1 / 34), 22],
    }
    for label, seconds in expected.items():
        assert as_protocol(label).expected_s(compute_s, delay_s, sets) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"protocol": "bufered"}, "Did you mean 'buffered'"),
        ({"protocol": "buffered:size=0"}, "size"),
        ({"protocol": "buffered", "work": "pooled"}, "compute together"),
    ],
)
def test_refusals(scripted, keys, message):
    with pytest.raises(InputError, match=message):
        scripted(Scenario(**keys), "all", [0.1])


def test_the_manuals_own_protocol(scripted, sites_file, tmp_path):
    page = (PROJECT / "docs" / "protocols.md").read_text(encoding="utf-8")
    (file := tmp_path / "late.py").write_text(re.search(r"```python\n(# late.py.*?)```", page, re.DOTALL)[1])
    scenario = Scenario(sites_file=sites_file(*THREE), protocol=f"{file}:LateIsFine:after=25")
    result = scripted(scenario, "all", [0.1] * 2)
    assert names(result) == ["ab", "cab"]
    assert result.rounds[1].merged.work.weight == pytest.approx([0.2, 0.4, 0.4])
