import json

import numpy as np
import pytest

from powertrip_lib import InputError, Policy, PowerTrip, Scenario, Static, run
from powertrip_lib.core.policies import POLICIES, as_policy
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.world.power import Power
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.core.world.world import World
from powertrip_lib.experiments.world_building import build_world

EVERY = [f"{name}:k=3" if "k" in policy.model_fields else name for name, policy in POLICIES.items()]


def test_time_to_accuracy_ends_with_the_first_round_at_the_target(scripted, sites_file):
    scenario = Scenario(sites_file=sites_file(("a", 0.5, 0, 12)))  # 8 / 0.5 + 1 s a round
    result = scripted(scenario, "all", [0.1, 0.79, 0.8, 0.9])
    assert (result.status, result.time_to_accuracy_s, len(result.rounds)) == ("reached", 51, 3)
    onward = scripted(scenario.replace(stop_at_target=False), "all", [0.1, 0.79, 0.8, 0.2])
    assert (onward.time_to_accuracy_s, len(onward.rounds)) == (51, 4)


def test_a_target_must_hold_for_rounds_in_a_row(scripted, sites_file):
    scenario = Scenario(sites_file=sites_file(("a", 0.5, 0, 12)), hold_rounds=3)  # 17 s a round
    accuracies = [0.8, 0.9, 0.7, 0.8, 0.8, 0.8, 0.9]
    stopped, onward = (scripted(scenario.replace(stop_at_target=stop), "all", accuracies) for stop in (True, False))
    assert (len(stopped.rounds), stopped.time_to_accuracy_s, onward.time_to_accuracy_s) == (6, 102, 102)


@pytest.mark.parametrize("policy", EVERY)
@pytest.mark.parametrize("work", ["per_site", "pooled"])
@pytest.mark.parametrize("count", [1, 5])
def test_one_site_and_identical_sites(scripted, sites_file, policy, work, count):
    scenario = Scenario(sites_file=sites_file(*[(f"s{i}", 0.25, 0, 12) for i in range(count)]), work=work)
    for past in scripted(scenario, policy, [0.1] * 8).rounds:
        five_steps_s = 32 if work == "per_site" else 640 / len(past.sites)
        steps = past.merged.work.steps.max() if policy == "tempo" else 5
        assert past.seconds == pytest.approx(five_steps_s * steps / 5 + (policy != "centralized"))


def test_k_above_the_number_of_sites_takes_them_all(scripted):
    assert len(scripted(Scenario(site_count=4), "static:k=99", [0.1]).rounds[0].sites) == 4


@pytest.mark.parametrize("policy", [name for name in EVERY if name != "centralized"])
def test_sites_without_power_or_data_sit_out(scripted, sites_file, policy):
    scenario = Scenario(sites_file=sites_file(("dark", 0, 1, 99), ("empty", 1, 1, 99), ("fine", 0.5, 900, 1)))
    result = scripted(scenario, policy, [0.1] * 3, samples=[9, 0, 9])
    assert [past.sites.tolist() for past in result.rounds] == [[2]] * 3


def test_no_power_anywhere_is_a_clear_error(scripted):
    with pytest.raises(InputError, match="No site ever has both power and data"):
        scripted(Scenario(power=0), "powertrip", [0.1])


def test_a_blackout_is_waited_out_and_policies_see_only_the_present():
    seen = []

    class Watching(Policy):
        def select(self, view):
            seen.append(view.power.tolist())
            assert view.power.base.shape == (1,)  # no way back to the whole trace
            return [0]

    plain = build_world(Scenario(site_count=1, colocated=True, max_rounds=2), 0)
    world = World(plain.scenario, plain.sites, Power(np.array([[0.0], [0.8], [0.5]]), 10), plain.traffic)
    result = simulate(world, Learner(np.array([[5]]), lambda work: Outcome(0, 1, np.ones(1))), Watching(), 0)
    # 10 s dark, 10 s at 0.8. Then 5 of the 8 s of work in 10 s, 10 s dark, and 3 s of work at 0.8.
    assert [past.seconds for past in result.rounds] == pytest.approx([20, 23.75])
    assert seen == [[0.8], [0.5]]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ([], "none"),
        (None, "none"),
        ([9], "selected 9"),
        ([-1], "selected -1"),
        (["x"], "selected x"),
        ([1, 1], "site-2 twice"),
        ([0.5], "0.5"),
    ],
)
def test_a_bad_selection_is_a_clear_error(scripted, selection, message):
    class Bad(Policy):
        def select(self, view):
            return selection

    with pytest.raises(InputError, match=f"round 1, Bad .*{message}"):
        scripted(Scenario(site_count=3), Bad(), [0.1])


@pytest.mark.parametrize("policy", EVERY)
def test_a_policys_state_survives_being_saved_as_json(scripted, policy):
    inner = as_policy(policy)

    class Reloaded(type(inner)):
        def select(self, view):
            view.memory.update(json.loads(json.dumps(view.memory)))
            return super().select(view)

    plain, reloaded = (scripted(Scenario(), one, [0.1] * 9) for one in (inner, Reloaded(**inner.model_dump())))
    assert [r.sites.tolist() for r in plain.rounds] == [r.sites.tolist() for r in reloaded.rounds]


def test_a_diverging_model_ends_its_run(tiny):
    result = run(tiny.replace(learning_rate=1e12), Static(k=2))
    assert (result.status, result.time_to_accuracy_s, len(result.rounds)) == ("diverged", None, 1)


def test_the_same_seed_gives_the_same_rounds_and_another_does_not(tiny, tmp_path, monkeypatch):
    def rounds(seed, store):
        monkeypatch.setenv("POWERTRIP_CACHE", str(tmp_path / store))
        return [(r.sites.tolist(), r.seconds, r.accuracy, r.loss) for r in run(tiny, PowerTrip(start=2), seed).rounds]

    assert rounds(1, "a") == rounds(1, "b") != rounds(2, "b")


@pytest.mark.slow
def test_powertrip_reaches_45_percent_on_femnist(real_data):
    real_data("femnist")
    assert run(Scenario(workload="femnist"), PowerTrip()).rounds[-1].accuracy >= 0.45
