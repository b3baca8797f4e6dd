import math

import pandas as pd
import pytest

from powertrip_lib import InputError, best_k, outcomes, paired, summarise
from powertrip_lib.experiments import learning_curves


def rounds(policy, seed, accuracies, seconds=10):
    status = "reached" if max(accuracies) >= 0.8 else "not reached"
    table = pd.DataFrame({"policy": policy, "seed": seed, "round": range(1, len(accuracies) + 1), "k": 3})
    return table.assign(
        accuracy=accuracies, elapsed_s=seconds * table["round"], target=0.8, hold_rounds=1, status=status
    )


def runs_of(**times):
    """A negative time is a run that missed."""
    rows = [(name, seed, t > 0, abs(t)) for name, own in times.items() for seed, t in enumerate(own)]
    table = pd.DataFrame(rows, columns=["policy", "seed", "reached", "time_s"])
    return table.assign(policy=table.policy.str.replace("k", "static:k="), status="", rounds=1, k=1, accuracy=0.5)


def test_a_run_counts_until_its_first_crossing_and_a_miss_is_kept():
    each = outcomes(pd.concat([rounds("a", 0, [0.1, 0.8, 0.7, 0.9]), rounds("a", 1, [0.1, 0.2, 0.3])]))
    assert (each.time_s.tolist(), each.reached.tolist()) == ([20, 30], [True, False])
    row = summarise(each).iloc[0]
    assert (row.mean_s, row.seeds, row.reached, row.lower_bound) == (25, 2, 1, True)


def test_the_interval_is_students():
    row = summarise(runs_of(a=[100, 110, 120, 130])).iloc[0]
    assert row.high_s - 115 == 115 - row.low_s == pytest.approx(3.1824 * math.sqrt(500 / 3) / 2, rel=1e-4)


def test_pairing_cancels_what_the_seeds_share():
    row = paired(runs_of(a=[75, 750, 7500], b=[100, 1000, 10_000]).iloc[::-1], "b").iloc[0]
    assert (row.saving_low, row.saving_high, row.difference_s) == pytest.approx((0.25, 0.25, -925))
    row = paired(runs_of(a=[50, 200], b=[100, 100]), "b").iloc[0]
    assert (row.saving, row.saving_high) == pytest.approx((0, 1 - 2**-12.7062), abs=1e-6)


def test_misses_bound_a_saving_from_the_right_side():
    each = runs_of(a=[1, 2], b=[3, -4], c=[-5, 6])
    assert paired(each, "b").bound.tolist() == ["at least", "unknown"]
    assert paired(each, "a").bound.tolist() == ["at most", "at most"]
    with pytest.raises(InputError, match="same seeds"):
        paired(each.iloc[1:], "b")


def test_a_k_that_misses_on_any_seed_loses():
    assert best_k(runs_of(k5=[10, -20], k10=[90, 90], k20=[100, 70], k30=[60, 200])) == 20


def test_curves_pair_by_seed():
    accuracy = {
        (2, 0): [0.1, 0.2, 0.5, 0.8],
        (2, 1): [0.3, 0.4, 0.7, 0.9],
        (8, 0): [0.2, 0.8, 0.8, 0.8],
        (8, 1): [0.4, 0.9, 0.9, 0.9],
    }
    runs = pd.concat([rounds(f"static:k={k}", seed, own) for (k, seed), own in accuracy.items()], ignore_index=True)
    gaps = learning_curves.accuracy_by_round(runs, gap=True).query("k == 8").reset_index()
    assert (gaps["mean"].tolist(), gaps.low[0]) == (pytest.approx([0.1, 0.55, 0.25, 0]), pytest.approx(0.1))
    assert learning_curves.accuracy_by_round(runs)["mean"].tolist()[:2] == pytest.approx([0.2, 0.3])


def costed_rounds():
    """Policy a arrives in round 2 and goes on; b arrives in round 3."""
    rows = {"policy": list("aaabbb"), "seed": 0, "round": [1, 2, 3] * 2, "k": 1, "status": "reached", "target": 0.5}
    rows |= {"accuracy": [0.1, 0.6, 0.7, 0.1, 0.2, 0.6], "elapsed_s": [1.0, 2, 3] * 2, "hold_rounds": 1}
    first = pd.DataFrame(rows | {"energy_kwh": [1.0, 2, 99, 2, 2, 2], "cost_usd": [1.0, -3, 99, 1, 1, 1]})
    return pd.concat([first, first.assign(seed=1, energy_kwh=2 * first.energy_kwh)])


def test_costs_are_totals_up_to_the_target_and_are_compared_as_time_is():
    runs = costed_rounds()
    assert outcomes(runs)[["energy_kwh", "cost_usd"]].values.tolist() == [[3, -2], [6, 3], [6, -2], [12, 3]]
    summary = summarise(runs, by="energy").iloc[0]
    assert (summary.mean_kwh, summary.low_kwh, summary.high_kwh) == pytest.approx((4.5, 0, 4.5 + 1.5 * 12.7062), 1e-4)
    row = paired(runs, "b", by="energy").iloc[0]
    assert (row.saving, row.saving_low, row.difference_kwh) == pytest.approx((0.5, 0.5, -4.5))


def test_money_below_zero_has_a_difference_and_no_ratio():
    assert summarise(costed_rounds(), by="money").low_usd.tolist() == [-2, 3]
    row = paired(costed_rounds(), "b", by="money").iloc[0]
    assert (row.difference_usd, pd.isna(row.saving), row.bound) == (-5, True, "exact")


@pytest.mark.parametrize(("by", "message"), [("carbon", "not known.*sites_file"), ("enrgy", "Did you mean 'energy'")])
def test_a_measure_that_the_runs_lack_is_refused(by, message):
    with pytest.raises(InputError, match=message):
        summarise(costed_rounds(), by=by)


def test_a_policy_that_diverged_early_saves_nothing_and_is_not_the_best_k():
    each = pd.DataFrame({"policy": ["static:k=2"] * 2 + ["static:k=9"] * 2, "seed": [0, 1] * 2, "accuracy": 0.5})
    each = each.assign(time_s=[90, 1, 90, 500], reached=[True, False] * 2)
    each["status"] = ["reached", "diverged", "reached", "not reached"]
    row = paired(each, "static:k=9").iloc[0]
    assert (row.bound, row[["saving", "saving_low", "difference_s"]].isna().all()) == ("diverged", True)
    assert best_k(each) == 9
