import math

import pandas as pd
import pytest

from powertrip_lib import InputError, Scenario, Static, arena, best_k, compare, outcomes, standings
from powertrip_lib.experiments import arena as arena_module
from powertrip_lib.experiments.arena import fixed_scenarios
from powertrip_lib.experiments.hindsight import Axis, walk


def made_up(outcome, asked=None):
    """Trials whose (time, arrival) is a function of the setting and the seed."""

    def trials(settings, seeds):
        tables = []
        for setting in settings:
            (asked if asked is not None else []).extend((*setting.values(), seed) for seed in seeds)
            times_s, arrivals = zip(*(outcome(seed=seed, **setting) for seed in seeds), strict=True)
            row = {"policy": str(setting), "seed": seeds, "round": 1, "k": 1, "status": "", "target": 0.5}
            tables.append(pd.DataFrame(row | {"accuracy": list(map(float, arrivals)), "elapsed_s": times_s}))
        return tables

    return trials


def test_the_walk_finds_the_bottom_and_passes_over_settings_that_miss():
    asked = []
    trials = made_up(lambda a, b, seed: (1 + (a - 1) ** 2 + (b - 7) ** 2, a >= 2), asked)
    best, *_ = walk([Axis("a", range(9), 5), Axis("b", range(9), 3)], trials, range(10))
    assert (set(best.policy), best.seed.tolist()) == ({"{'a': 2, 'b': 7}"}, list(range(10)))
    assert len(set(asked)) == len(asked) < 100  # of 810


def test_the_walk_goes_on_past_a_stretch_of_misses():
    tried = walk([Axis("k", range(13), 1)], made_up(lambda k, seed: (k, k >= 7)), [0])
    assert sorted(pd.concat(tried).elapsed_s) == list(range(10))


def test_misses_lead_the_walk_towards_the_target_and_not_towards_short_rounds():
    def trials(settings, seeds):
        rows = [
            {"policy": str(one), "seed": seeds, "round": 1, "k": 1, "status": "", "target": 0.5} for one in settings
        ]
        sums = [sum(one.values()) for one in settings]
        return [
            pd.DataFrame(row | {"accuracy": [1, total / 20], "elapsed_s": 1 + total})
            for row, total in zip(rows, sums, strict=True)
        ]

    best, *_ = walk([Axis("local_steps", range(7), 2), Axis("k", range(7), 2)], trials, [0, 1])
    assert best.elapsed_s.tolist() == [11, 11]


def test_a_setting_that_starts_a_little_behind_can_still_win_and_one_far_behind_is_given_up():
    first_two, later = {0: 120, 1: 100, 2: 130}, {0: 80, 1: 100, 2: 50}
    trials = made_up(lambda a, b, seed: ((first_two if seed < 2 else later)[a], True))
    tried = walk([Axis("a", range(3), 1), Axis("b", [0])], trials, range(10))
    assert [rounds.elapsed_s.sum() for rounds in tried] == [880]


def test_one_setting_alone_is_tried_on_every_seed():
    trials = made_up(lambda a, seed: ({0: 100, 1: 500 * (seed == 0) + 1}[a], True))
    assert [rounds.elapsed_s.sum() for rounds in walk([Axis("a", range(2))], trials, range(10))] == [510, 1000]


def test_standings_by_hand():
    times = {("a", "static"): [100, 200], ("a", "mine"): [50, 100], ("b", "static"): [10, 10], ("b", "mine"): [10, 40]}
    rows = [(*key, seed, time_s) for key, own in times.items() for seed, time_s in enumerate(own)]
    results = pd.DataFrame(rows, columns=["scenario", "policy", "seed", "time_s"]).assign(crossing="first")
    table = standings(results.assign(reached=results.time_s != 40)).set_index("scenario")
    assert table.ratio.to_dict() == {"a": 0.5, "b": 2, "geometric mean": 1, "worst case": 2}
    assert (table.bound.tolist(), table.missed.tolist()) == (["exact", *["at most"] * 3], [0, 1, 1, 1])
    turned = standings(results.assign(reached=True), against="mine").set_index("scenario")
    assert (turned.ratio["a"], set(turned.policy)) == (2, {"static"})
    assert table.high["geometric mean"] == pytest.approx(math.sqrt(2) ** 12.7062, rel=1e-4)


@pytest.mark.slow
def test_the_baseline_is_the_best_static_k_and_a_held_crossing_takes_longer(tiny):
    scenario = tiny.replace(target_accuracy=0.3, max_rounds=15)
    results = (
        arena(["fedcs"], {"tiny": scenario}, seeds=[0, 1], jobs=1)
        .set_index(["policy", "crossing", "seed"])
        .sort_index()
    )
    static = compare(scenario, [Static(k=k) for k in (2, 3, 5, 7)], seeds=[0, 1], jobs=1)
    best = outcomes(static[static.policy == f"static:k={best_k(static)}"])
    assert results.time_s["static", "first"].tolist() == pytest.approx(best.time_s.tolist())
    assert (results.rounds["fedcs", "held"] >= (results.rounds["fedcs", "first"] + 2).clip(upper=15)).all()
    assert results.setting["fedcs"].str.startswith("deadline=").all()


def test_a_crossing_that_does_not_hold_does_not_count(scripted, tiny):
    result = scripted(tiny.replace(hold_rounds=3), "all", [0.8, 0.8, 0.79, 0.8, 0.8, 0.8, 0.9])
    assert (len(result.rounds), result.time_to_accuracy_s) == (6, pytest.approx(6 * result.rounds[0].seconds))


def test_emnist_stands_in_for_missing_femnist_under_another_name(mirror):
    with pytest.warns(UserWarning, match="in place of FEMNIST"):
        scenarios = fixed_scenarios()
    assert (len(scenarios), scenarios["iid (on emnist)"].workload, mirror.asked) == (7, "emnist", [])


def test_the_language_scenarios_are_apart_from_the_others(mirror):
    with pytest.warns(UserWarning, match="in place of Shakespeare"):
        scenarios = fixed_scenarios(language=True)
    assert {(one.workload, one.builtin_text) for one in scenarios.values()} == {("gpt", "shakespeare_gutenberg")}
    assert (len(scenarios), mirror.asked) == (4, [])
    assert scenarios["gpt_table_large (on shakespeare_gutenberg)"].sites_file.is_file()


def test_the_references_tune_k_steps_and_protocol_together(monkeypatch):
    """Made-up times, least at 10 sites and 3 steps, and cut by some protocols."""

    def rounds(job):
        scenario, k = job.scenario, job.policy.k
        factor = {"deadline:share=0.8": 0.25, "buffered:size=3": 0.5}.get(scenario.protocol, 1)
        factor *= 0.125 if scenario.protocol == "overlap" and scenario.algorithm == "diloco" else 1
        time_s = (1 + abs(k - 10)) * (1 + abs(scenario.local_steps - 3)) * factor
        return pd.DataFrame([{"round": 1, "k": k, "status": "", "accuracy": 1.0, "seconds": time_s}])

    monkeypatch.setattr(arena_module, "training_source", lambda _: lambda jobs: list(map(rounds, jobs)))
    worlds = {
        "apart": Scenario(),
        "together": Scenario(round_time="mean_power"),
        "diloco": Scenario(algorithm="diloco"),
    }
    entrants = ["best_fixed", "fedbuff", "async_diloco"]
    results = arena(entrants, worlds, seeds=[0], against="best_steps", jobs=1).query("crossing == 'first'")
    assert set(results.setting.str[:18]) == {"local_steps=3 k=10"}
    assert results.assign(rest=results.setting.str[19:])[["scenario", "policy", "rest", "time_s"]].values.tolist() == [
        ["apart", "best_steps", "", 1],
        ["apart", "best_fixed", "protocol=deadline:share=0.8", 0.25],
        ["apart", "fedbuff", "protocol=buffered:size=3", 0.5],
        ["together", "best_steps", "", 1],
        ["together", "best_fixed", "protocol=deadline:share=0.8", 0.25],
        ["diloco", "best_steps", "", 1],
        ["diloco", "best_fixed", "protocol=overlap", 0.125],
        ["diloco", "fedbuff", "protocol=buffered:size=3 stale_updates=plain", 0.5],
        ["diloco", "async_diloco", "protocol=buffered:size=3", 0.5],
    ]


def test_an_entrant_that_can_run_nowhere_is_refused_before_any_training(monkeypatch):
    monkeypatch.setattr(arena_module, "training_source", lambda _: pytest.fail)
    with pytest.raises(InputError, match="async_diloco can run in none"):
        arena(["tempo", "async_diloco"], {"plain": Scenario()})
    with pytest.raises(InputError, match="fedbuff can run in none"):
        arena(["tempo"], {"ring": Scenario(sync="ring")}, against="fedbuff")


def test_a_baseline_with_no_rival_is_told_so(invoke):
    small = ["--scenario", "digits_2s", "--seed", 0, "--set", "max_rounds=1", "--jobs", 1]
    ended = invoke("arena", "--against", "static:k=2", "--policy", "static:k=2", *small)
    assert (ended.returncode, "Nothing raced against static:k=2" in ended.stderr) == (2, True)
