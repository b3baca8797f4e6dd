import numpy as np
import pytest

from powertrip_lib import InputError, Scenario, Tempo, plan, project_file, run
from powertrip_lib.base.parameter_files import read_parameters
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.experiments.world_building import build_world

SKEWED = np.tile(np.eye(4, dtype=int) * 40, (3, 1))  # twelve sites, each with one of four labels
EXAMPLE = project_file("traces/example_sites.csv")


@pytest.fixture
def alike(sites_file):
    """Sites that take 1.6 s for a step, and 12 s over their Gbit/s to send."""
    return lambda count, gbit_per_s=12: sites_file(*[(f"s{i}", 1, 0, gbit_per_s) for i in range(count)])


def test_each_site_fills_the_turn_and_a_far_one_is_left_out(scripted, sites_file):
    scenario = Scenario(sites_file=sites_file(("a", 1, 0, 12), ("b", 0.7, 0, 12), ("far", 1, 0, 0.01)))
    first = scripted(scenario, Tempo(), [0.1]).rounds[0]
    (a, b), ends_s = first.merged.work.steps, first.merged.left_s(0)
    assert (first.sites.tolist(), a > b > 1) == ([0, 1], True)
    assert ends_s.tolist() == pytest.approx([1.6 * a + 1, 1.6 / 0.7 * b + 1])
    assert first.seconds - ends_s.min() < 1.6 / 0.7  # nobody could have taken another step
    assert first.merged.work.weight.tolist() == pytest.approx([a / (a + b), b / (a + b)])


@pytest.mark.parametrize("gbit_per_s", [12, 1.2, 0.012])
def test_the_steps_are_the_best_by_its_law(scripted, alike, gbit_per_s):
    steps = scripted(Scenario(sites_file=alike(2, gbit_per_s)), Tempo(), [0.1]).rounds[0].merged.work.steps[0]
    best = max(range(1, 999), key=lambda s: s / (1 + s / 100) / (1.6 * s + 12 / gbit_per_s))
    assert abs(steps - best) <= 1


def test_more_noise_brings_in_more_sites(scripted):
    def sites(agreement, policy="tempo"):
        rounds = scripted(Scenario(algorithm="diloco"), policy, [0.1, 0.2], agreement=agreement).rounds
        return len(rounds[1].sites), rounds[1].weighed[0]["noise_scale"]

    counts, scales = zip(*map(sites, (0.5, 0.1, -0.01)), strict=True)
    assert (counts[0] < counts[1] < counts[2], scales) == (True, pytest.approx([1, 9, 60]))
    assert sites(0.5, "tempo:window=0") == sites(-0.01, "tempo:window=0") == sites(np.nan)


def test_a_corpus_with_large_updates_gets_several_sites_and_long_turns(scripted):
    scenario = Scenario(workload="gpt", algorithm="diloco", sites_file=EXAMPLE, update_size="140 GB")
    for past in scripted(scenario, Tempo(), [0.1, 0.2], agreement=0.3).rounds:
        assert (3 <= len(past.sites) <= 8, past.merged.work.steps.min() > 20, len(past.flying)) == (True, True, 0)


def test_the_weights_make_up_for_a_label_that_few_quick_sites_have(scripted, sites_file):
    rows = [(f"s{i}", 1, 0, 12 if i < 4 else 0.01) for i in range(6)]
    labels = [[10, 0]] * 3 + [[0, 10]] * 3
    work = scripted(Scenario(sites_file=sites_file(*rows)), Tempo(waves=0), [0.1], labels).rounds[0].merged.work
    assert (work.sites.tolist(), work.weight.tolist()) == ([0, 1, 2, 3], pytest.approx([1 / 6] * 3 + [1 / 2]))


def test_a_slow_site_joins_once_accuracy_needs_its_label(scripted, sites_file):
    rows = [(f"s{i}", 1 if i < 3 else 0.05, 0, 12) for i in range(4)]
    rounds = scripted(Scenario(sites_file=sites_file(*rows)), Tempo(waves=0), [0.5, 0.6, 0.7], SKEWED[:4]).rounds
    assert [3 in past.sites for past in rounds] == [False, False, True]  # without it, accuracy stays under 0.75


def test_there_are_waves_until_the_rounds_run_short_but_none_under_momentum(scripted, sites_file):
    scenario = Scenario(sites_file=sites_file(*[(f"s{i}", 1 - i / 99, 0, 12) for i in range(12)]))
    rounds = scripted(scenario, Tempo(), [0.1] * 40, SKEWED).rounds
    assert (len(rounds[0].sites), len(rounds[0].flying), len(rounds[-1].sites), len(rounds[-1].flying)) == (4, 8, 12, 0)
    assert len(scripted(scenario.replace(algorithm="diloco"), Tempo(), [0.1] * 9, SKEWED).rounds[0].sites) == 12


@pytest.mark.parametrize("best", [2.0, -2.0])
def test_waves_multiply_while_the_loss_falls_and_thin_out_while_it_swings(scripted, alike, best):
    def waves(above):
        losses = [best] + [best + abs(best) * above] * 39
        result = scripted(Scenario(sites_file=alike(24)), Tempo(), [0.1] * 40, np.tile(SKEWED, (2, 1)), losses=losses)
        return result.weighed().waves[[0, 13]].tolist()

    assert waves(0) == pytest.approx([1 + 8 / np.e, 9])
    assert waves(0.1) == pytest.approx([1 + 8 / np.e, 1 + 8 / np.e**2])


def test_a_round_grows_from_a_third_of_a_turn_to_a_whole_one_as_rounds_run_out(scripted, sites_file):
    scenario = Scenario(sites_file=sites_file(*[(f"s{i}", 1 - i / 999, 0, 12) for i in range(18)]))
    rounds = scripted(scenario, Tempo(), [0.1] * 100, np.tile(SKEWED[:6], (3, 1))).rounds
    assert (len(rounds[20].sites), len(rounds[55].sites)) == (6, 16)  # of 18 sites in 9 waves: 3 waves, then 8


def test_a_protocol_that_the_scenario_names_is_kept(scripted):
    result = scripted(Scenario(site_count=12, protocol="deadline:first=1"), Tempo(), [0.1], SKEWED)
    assert (len(result.rounds[0].sites), len(result.rounds[0].dropped) > 0) == (1, True)


def test_a_site_that_goes_dark_does_not_hold_up_a_round(scripted, sites_file, tmp_path):
    rows = [f"{t},a,1\n{t},b,{int(not 1 <= t < 300)}\n" for t in range(320)]
    (trace := tmp_path / "power.csv").write_text("time_s,site,power\n" + "".join(rows), encoding="utf-8")
    scenario = Scenario(sites_file=sites_file(("a", 1, 0, 12), ("b", 1, 0, 12)), power_trace=trace)
    first, second = scripted(scenario, Tempo(), [0.1, 0.2]).rounds
    assert (first.dropped.work.sites.tolist(), first.seconds < 60, second.sites.tolist()) == ([1], True, [0])


WORLDS = [{"work": "pooled"}, {"round_time": "mean_power"}, {"power": "shifting", "shift_time": 3}, {"sync": "ring"}]
WORLDS += [{}, {"protocol": "overlap"}, {"protocol": "buffered:size=3"}, {"algorithm": "diloco"}, {"colocated": True}]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("changes", WORLDS)
def test_it_keeps_the_batch_and_never_scales_a_merges_average_up(seed, changes):
    scenario, rng = Scenario(site_count=12, max_rounds=8, **changes), np.random.default_rng(seed)
    labels, agreement, merges = rng.integers(0, 9, (12, 4)) ** 2, rng.uniform(-0.1, 1), []

    def learn(work):
        merges.append(work)
        return Outcome(0.1, 1.0, np.ones(len(work.sites)), agreement)

    simulate(build_world(scenario, seed), Learner(labels, learn), Tempo(), seed)
    assert sum(work.scored for work in merges) == 8
    for work in merges:
        assert 0 < work.weight.sum() <= 1 + 1e-9
        assert work.batch.sum() == (400 if scenario.work == "pooled" else 20 * len(work.sites))


def test_sites_that_compute_together_take_fewer_steps_the_more_their_labels_differ(scripted, alike):
    scenario = Scenario(sites_file=alike(12, 3), round_time="mean_power")
    labels = np.ones((12, 12), int), np.eye(12, dtype=int) * 40
    steps = [scripted(scenario, Tempo(), [0.1], own).rounds[0].merged.work.steps[0] for own in labels]
    assert steps == [16, 2]  # sqrt(4 s / (drift · 1.6 s)), with a drift of 0.01, and of 0.01 + 0.1375 · sqrt(12)


@pytest.mark.parametrize(("aim", "left_out"), [("carbon", "dirty"), ("money", "dear"), ("energy", "hot")])
def test_it_leaves_out_the_costly_site_only_if_the_slowdown_allows(scripted, tmp_path, aim, left_out):
    lines = ["site,gpus,power,distance_km,bandwidth_gbps,carbon_g_per_kwh,gpu_usd_per_hour,pue"]
    odd = {"dirty": "900,2,1.1", "dear": "50,20,1.1", "hot": "50,2,2.9"}
    lines += [f"{name},1000,1,0,100,{odd.get(name, '50,2,1.1')}" for name in (*odd, "a", "b", "c")]
    (table := tmp_path / "sites.csv").write_text("\n".join(lines), encoding="utf-8")

    def unused(within):
        scenario = Scenario(sites_file=table, algorithm="diloco", aggregator_bandwidth="1e6 Gbit/s")
        result = scripted(scenario, Tempo(minimise=aim, within=within), [0.1])
        return set(result.site_names) - {result.site_names[site] for site in result.rounds[0].sites}

    # With a critical number of 3.5 · 1.9, five sites take (1 + 6.65 / 5) / (1 + 6.65 / 6) = 1.105 times as long as six.
    assert (unused(0.09), unused(0.12)) == (set(), {left_out})


def test_an_aim_that_is_not_known_or_a_slowdown_with_no_aim_is_refused(scripted):
    with pytest.raises(InputError, match="cannot minimise carbon"):
        scripted(Scenario(), "tempo:minimise=carbon", [0.1])
    with pytest.raises(InputError, match="within has no effect"):
        Tempo(within=0.2)


def test_its_aim_means_the_same_to_a_plan():
    by_policy = plan(EXAMPLE, preset="7b", policy="tempo:minimise=carbon,within=0.3").totals
    assert by_policy == plan(EXAMPLE, preset="7b", minimise="carbon", within=0.3).totals
    assert by_policy["carbon_kg"] < plan(EXAMPLE, preset="7b").totals["carbon_kg"]
    with pytest.raises(InputError, match="one aim"):
        plan(EXAMPLE, preset="7b", policy="tempo:minimise=carbon", minimise="money")
    with pytest.raises(InputError, match="waves is for real training"):
        plan(EXAMPLE, preset="7b", policy="tempo:waves=0")


def test_a_scenario_file_with_an_older_tempos_options_opens(tmp_path):
    text = 'policies: ["tempo:most=5", "tempo:pressure=0,noise=2", "frontier:pressure=0"]'
    (path := tmp_path / "old.yaml").write_text(text, encoding="utf-8")
    with pytest.warns(UserWarning, match="is read as"):
        assert read_parameters(path)["policies"] == ["tempo", "tempo:noise=2", "frontier:pressure=0"]


@pytest.mark.slow
def test_it_trains_a_language_model_sooner_than_all_sites_do():
    scenario = Scenario(workload="gpt", algorithm="diloco", site_count=8, target_loss=2.1)
    assert run(scenario, "tempo").time_to_accuracy_s < 0.6 * run(scenario, "all").time_to_accuracy_s
