"""Options that are easy to accept and then ignore, or to find fault with only after the work."""

import pytest
from typer.testing import CliRunner

from powertrip_lib import InputError, compare, plots
from powertrip_lib.cli import application

SMALL = "--profile smoke --seed 0 --jobs 1"


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda command: CliRunner().invoke(application(), command.split(), catch_exceptions=False)


@pytest.mark.parametrize(
    "command",
    [
        f"run {SMALL} --save",
        f"sweep {SMALL} --out",
        "arena --scenario digits_8s --seed 0 --out",
        "reproduce --profile smoke --only 1 --out",
        "schedule --generate 5 --out",
        "plan sites.csv --preset 7b --out",
    ],
)
def test_a_place_that_cannot_be_written_is_refused_before_the_work(invoke, tmp_path, fresh_cache, command):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="taken is a file; give a folder"):
        invoke(f"{command} taken/below/out")
    assert not fresh_cache.exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"sweep {SMALL} --grid update_size=1GB,2GB --set update_size=3GB", "both by --grid and by --set"),
        (f"sweep {SMALL} --grid compression=none,int8 --set top_k_share=0.1", "top_k_share has no effect"),
        ("run --seed 0 --save model --scheduler unused", "leave out the scheduler"),
        ("reproduce --profile smoke --set target_loss=2 --dry-run", "need target_accuracy"),
        ("explore --set target_loss=2", "leave out target_loss"),
    ],
)
def test_what_would_have_no_effect_is_refused(invoke, monkeypatch, command, message):
    monkeypatch.setattr("powertrip_lib.experiments.runner.DaskWorkers", pytest.fail)
    with pytest.raises(InputError, match=message):
        invoke(command)


def test_a_key_may_have_its_effect_on_a_part_of_the_grid(invoke):
    both = invoke(f"sweep {SMALL} --grid compression=none,top_k --set top_k_share=0.2").stdout.splitlines()
    for row, settings in zip(both[1:], ("", "--set compression=top_k --set top_k_share=0.2"), strict=True):
        assert row.split()[1:] == invoke(f"sweep {SMALL} {settings}").stdout.splitlines()[1].split()


def test_results_under_a_target_loss_do_not_speak_of_time_to_accuracy(invoke, tiny):
    header, by_loss, by_accuracy = map(
        str.split, invoke(f"sweep {SMALL} --grid target_loss=2,null").stdout.splitlines()
    )
    assert ("time-to-target" in header, header[-1], by_accuracy[0]) == (True, "loss", "none")
    assert float(by_loss[-1]) <= 2
    for scenario, words in ((tiny, "Time-to-accuracy"), (tiny.replace(target_loss=2), "Time-to-target")):
        runs = compare(scenario, ["static:k=2", "static:k=3"], seeds=[0], jobs=1)
        assert plots.time_to_accuracy(runs).get_xlabel().startswith(words)
        assert plots.valley(runs).get_ylabel().startswith(words)
