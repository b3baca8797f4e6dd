import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from powertrip_lib import InputError, Scenario
from powertrip_lib.base.parameter_files import STUDY_KEYS, profiles, read_profile
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.experiments.parameters import Parameters, load_parameters


def load(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
    return load_parameters(file=tmp_path / "s.yaml", **options)


def test_shipped_files_load():
    assert [load_parameters(name).profile for name in profiles()] == ["calibrated", "full", "paper", "quick", "smoke"]
    assert len(load_parameters().seeds) >= 3
    assert all(load_parameters(file=path).policies for path in (PROJECT / "params" / "scenarios").glob("*.yaml"))


def test_set_beats_the_file_which_beats_the_profile(tmp_path):
    found = load(tmp_path, "profile: smoke\nmax_rounds: 3\nupdate_size: 1 GB", changes={"max_rounds": 8})
    assert (found.scenario.site_count, found.scenario.update_size, found.scenario.max_rounds) == (12, 1e9, 8)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    found = load(tmp_path, "# é\r\nLearning_Rate:\t1e-3\r\nmax_rounds: 010\r\nupdate_size: 2\xa0GB\r\n", encoding)
    assert found.scenario == Scenario(learning_rate=0.001, max_rounds=10, update_size=2e9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_rounds: 1\nmax_rounds: 2\n", "s.yaml, line 2: max_rounds is given twice"),
        ("seed: 1", "s.yaml: Unknown parameter 'seed'. Did you mean 'seeds'"),
        ("compute_time: 1:30", "compute_time: '1:30' is not a quantity"),
        ("- a\n- b", "should hold lines"),
        ("a: [", "s.yaml"),
        ("alpha: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("alpha: &a 1\nbeta: *a\n", "alias"),
        ("format_version: 2", "Upgrade"),
        ("policies: [statik]", "Did you mean 'static'"),
        ("seeds: []", "seeds"),
        pytest.param("#" * 1_000_001, "over the limit of 1 MB", id="huge"),
    ],
)
def test_bad_files_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_sites_file_is_found_beside_the_scenario_and_replaces_the_profiles_count(tmp_path):
    assert load(tmp_path, "sites_file: mine.csv", profile="smoke").scenario.sites_file == tmp_path / "mine.csv"


def test_every_key_is_documented():
    page = (PROJECT / "docs" / "parameters.md").read_text(encoding="utf-8")
    assert [key for key in [*Scenario.model_fields, *STUDY_KEYS] if f"`{key}`" not in page] == []


def test_a_profile_gives_the_same_scenario_with_or_without_its_study():
    assert set(Parameters.model_fields) - {"scenario"} == STUDY_KEYS
    for name in profiles():
        assert Scenario.from_profile(name) == load_parameters(name).scenario


def test_a_key_without_effect_is_refused_though_it_repeats_the_profile():
    with pytest.raises(InputError, match="site_count has no effect beside sites_file"):
        load_parameters("smoke", changes={"site_count": 12, "sites_file": "a.csv"})
    assert load_parameters("smoke", changes=read_profile("smoke") | {"sites_file": "a.csv"}).scenario.sites_file


def test_yaml_that_is_nested_deeply_or_has_a_word_processors_quotes(tmp_path):
    with pytest.raises(InputError, match="nested over 20 levels"):
        load(tmp_path, "seeds: " + "[" * 5000)
    assert load(tmp_path, "update_size: “2 GB”\n").scenario.update_size == 2e9


# Weights, rates and a loss: no work or memory grows with them.
UNLIMITED = {"learning_rate", "outer_rate", "target_loss", "alpha", "beta", "signal_speed_m_per_s"}
TEXT = {"profile", "scheduler", "aggregator", "sections"}
NEEDED = [
    {},
    {"work": "pooled"},
    {"workload": "llm"},
    {"power": "shifting"},
    {"gpu_curve": "a"},
    {"split": "dirichlet"},
]


@pytest.mark.parametrize("key", sorted((Scenario.model_fields.keys() | STUDY_KEYS) - UNLIMITED - TEXT))
@settings(max_examples=2, derandomize=True, database=None, deadline=None)
@given(huge=st.integers(10**20, 10**400))
def test_every_count_and_size_has_a_limit(key, huge):
    for others in NEEDED:  # under one of which the key has an effect
        with pytest.raises(InputError, match=key):
            Parameters(**{key: huge}) if key in STUDY_KEYS else Scenario(**others | {key: huge})


@pytest.mark.parametrize(
    "changes",
    [
        {"local_steps": 10**9},
        {"batch_size": 10**9},
        {"local_epochs": 1e15},
        {"local_steps": 10**5, "batch_size": 10**6},
    ],
)
def test_work_that_would_not_end_is_refused(changes):
    with pytest.raises(InputError, match=r"(less than or equal to|limit of) 1[0,]+"):
        Scenario(**changes)


@pytest.mark.parametrize("text", ["", " \n\n", "# update_size: 2 GB\n", "---\n", "{}", "null"])
def test_an_empty_file_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"s\.yaml is empty"):
        load(tmp_path, text)
