import math
from dataclasses import replace

import numpy as np
import pytest

from powertrip_lib import PowerTrip, PowerTripGreedy, Scenario, first_view
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.policies.efficiency import projected_gain, trend
from powertrip_lib.core.policies.policy import Round
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.experiments.world_building import build_world

RISING = [0.05 * n for n in range(1, 13)]


@pytest.fixture
def cliff(sites_file):
    """Four sites with a delay of 1 s and then six with 12 s, all at half power."""
    return Scenario(sites_file=sites_file(*[(f"s{i}", 0.5, 0, 12 if i < 4 else 1) for i in range(10)]))


def ks(run):
    return [len(past.sites) for past in run.rounds]


def history(*rounds):
    past = [Round(np.arange(k), 1.0, accuracy, 1.0, np.ones(k)) for k, accuracy in rounds]
    return replace(first_view(Scenario()), history=past)


def test_one_decision_by_hand(scripted, cliff):
    weighed = scripted(cliff, PowerTrip(gain="literal", start=3, window=2), [0.1, 0.2]).weighed()
    gain = [0.1 * math.log(1 + k) / math.log(4) for k in range(1, 6)]
    assert weighed.k.tolist() == [1, 2, 3, 4, 5]
    assert weighed.round_s.tolist() == [17, 17, 17, 17, 28]
    assert weighed.efficiency.tolist() == pytest.approx(np.divide(gain, [17, 17, 17, 17, 28]))
    assert weighed[weighed.chosen].k.tolist() == [4]


@pytest.mark.parametrize(("work", "seconds"), [("per_site", 8 / 0.6 + 1), ("pooled", 160 / 1.2 + 1)])
def test_the_estimate_uses_mean_power_or_pooled_power(scripted, sites_file, work, seconds):
    scenario = Scenario(sites_file=sites_file(("a", 1, 0, 12), ("b", 0.2, 0, 12)), work=work)
    assert scripted(scenario, PowerTrip(), [0.1, 0.2]).weighed().round_s.iloc[-1] == pytest.approx(seconds)


def test_it_grows_by_a_window_at_most_and_stops_at_the_cliff(scripted, cliff):
    assert ks(scripted(cliff, PowerTrip(gain="literal", start=1, window=1), RISING[:6])) == [1, 2, 3, 4, 4, 4]


def test_it_waits_its_patience_before_shrinking(scripted, cliff):
    policy = PowerTrip(gain="literal", start=5, window=1, patience=2)
    assert ks(scripted(cliff, policy, RISING[:6])) == [5, 5, 5, 4, 4, 4]


def test_a_stall_lifts_k_for_good_but_not_under_the_literal_reading(scripted, cliff):
    stuck = [0.3, 0.3, 0.304, 0.2, 0.4, 0.5, 0.6, 0.7, 0.75]
    lifted = scripted(cliff, PowerTrip(gain="stall", start=4, window=1), stuck)
    assert ks(lifted) == [4, 4, 4, 4, 5, 6, 7, 8, 9]  # past the cliff, more sites are free
    assert lifted.weighed().query("round == 6 and not allowed").k.tolist() == [4]
    assert ks(scripted(cliff, PowerTrip(gain="literal", start=4, window=1), stuck)) == [4] * 9


def test_greedy_stops_at_the_first_site_that_does_not_pay_and_never_shrinks(scripted, sites_file, cliff):
    # The third site's delay costs more than it brings, but eight more come free behind it.
    dip = Scenario(sites_file=cliff.sites_file)
    assert ks(scripted(dip, PowerTripGreedy(start=5, window=2), RISING[:4])) == [5, 7, 9, 10]
    sites_file(*[(f"s{i}", 0.5, 0, 12 if i < 2 else 1) for i in range(10)])
    assert ks(scripted(dip, PowerTripGreedy(start=1, window=9), RISING[:3])) == [1, 2, 2]
    assert ks(scripted(dip, PowerTrip(gain="stall", start=1, window=9), RISING[:3])) == [1, 10, 10]


def test_the_measured_reading_holds_while_it_gains_grows_when_it_slows_and_shrinks_again(scripted, cliff):
    # Four sites take 17 s and five 28 s, so the fifth must promise 28/17 of the last gain: 1.11 times the trend does so
    # only once the last gain is under 0.68 of the trend.
    policy = PowerTrip(gain="measured", start=4, window=1, patience=1)
    assert ks(scripted(cliff, policy, RISING[:5])) == [4] * 5
    slowing = scripted(cliff, policy, [0.1, 0.2, 0.21, 0.31, 0.46, 0.66, 0.7])
    assert ks(slowing) == [4, 4, 4, 5, 5, 4, 4]
    fifth = slowing.weighed().query("round == 4 and k == 5")
    assert fifth.efficiency.item() == pytest.approx(0.07 * math.log(6) / math.log(5) / 28)


def test_the_trend_is_the_mean_of_three_gains_and_stays_positive():
    assert trend(history((1, 0.1), (1, 0.2), (1, 0.25), (1, 0.3), (1, 0.32))) == pytest.approx(0.04)
    assert trend(history((1, 0.5), (1, 0.4), (1, 0.3), (1, 0.2))) > 0


def test_the_ratio_reading():
    assert projected_gain("ratio", np.array([1, 4, 8]), history((4, 0.1))) == pytest.approx([0, 0.1, 0.16931], abs=1e-5)


def test_the_fitted_reading_recovers_a_known_law():
    rounds = [(3, 0.1)]
    for k in (4, 6, 6, 9, 12):
        rounds.append((k, rounds[-1][1] + 0.05 * math.log(1 + k) - 0.2 * rounds[-1][1]))
    expected = 0.05 * math.log(21) - 0.2 * rounds[-1][1]
    assert projected_gain("fitted", np.array([20]), history(*rounds)) == pytest.approx([expected])


@pytest.mark.parametrize("policy", ["powertrip", "powertrip:gain=stall", "powertrip:gain=measured", "frontier"])
def test_a_policy_follows_the_loss_if_that_is_the_target(policy):
    shares = [0, 0.2, 0.3, 0.35, 0.351, 0.351, 0.351, 0.351, 0.5, 0.6]

    def sites(target, outcomes):
        world, left = build_world(Scenario(site_count=30, max_rounds=len(shares), **target), 0), iter(outcomes)
        labels = np.eye(3, dtype=int)[np.arange(30) % 3]
        run = simulate(
            world, Learner(labels, lambda work: Outcome(*next(left), np.ones(len(work.sites)))), as_policy(policy), 0
        )
        return [past.selected.tolist() for past in run.rounds]

    by_loss = sites({"target_loss": 2}, [(0.0, 3 - share) for share in shares])
    assert by_loss == sites({"target_accuracy": 1}, [(share, 9.0) for share in shares])
    assert by_loss != sites({"target_loss": 2}, [(share, 3.0) for share in shares])
