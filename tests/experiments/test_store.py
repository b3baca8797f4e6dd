import json
import shutil
import warnings
from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from powertrip_lib import Policy, PowerTrip, Static, Tempo
from powertrip_lib.base.files import digest
from powertrip_lib.core.training import recipe
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.experiments import execution as job_module
from powertrip_lib.experiments.execution import Execution, Job
from powertrip_lib.experiments.run_store import Store
from powertrip_lib.experiments.runner import Runner


@pytest.fixture
def trained(monkeypatch):
    """The numbers of the rounds that were really trained."""
    numbers, real = [], Trainer.train
    monkeypatch.setattr(Trainer, "train", lambda self, n, work: numbers.append(n) or real(self, n, work))
    return numbers


@pytest.fixture
def rounds(tmp_path, tiny):
    def of(policy=None, store="a", seed=0, **changes):
        job = Job(tiny.replace(**changes), policy or Static(k=3), seed)
        (run,) = Runner(1, store=Store(tmp_path / store)).runs([job])
        return [
            (r.sites.tolist(), r.seconds, r.accuracy, r.loss, r.site_losses.tolist(), r.weighed) for r in run.rounds
        ]

    return of


def test_rounds_stored_with_no_noise_scale_are_trained_again_only_for_a_policy_that_reads_it(rounds, trained, tmp_path):
    class Listening(Policy):
        def select(self, view):
            view.weighed.extend({"noise": past.noise_scale} for past in view.history)
            return Static(k=3).select(view)

    fresh, plain = rounds(Listening()), rounds()
    assert all(row["noise"] > 0 for row in fresh[-1][-1])
    (path,) = (tmp_path / "a").rglob("*.json")
    entry = json.loads(path.read_bytes())
    rows = [{key: value for key, value in row.items() if key != "agreement"} for row in entry["rounds"]]
    path.unlink()
    path.with_name("0.json").write_text(
        json.dumps(entry | {"rounds": rows, "checksum": digest(rows)}), encoding="utf-8"
    )
    trained.clear()
    assert (rounds(), trained) == (plain, [])
    assert (rounds(Listening()), rounds(Listening()), trained) == (fresh, fresh, [1, 2, 3, 4])


def test_a_round_of_several_merges_is_scored_once_and_stored_whole(rounds, trained, monkeypatch):
    scores, real = [], Trainer.evaluate
    monkeypatch.setattr(Trainer, "evaluate", lambda self: scores.append(len(trained)) or real(self))
    first = rounds(Tempo(waves=30), site_count=40, max_rounds=2)
    assert (len(scores), scores[-1], len(trained) > 3) == (2, len(trained), True)
    assert all(len(sites) == len(site_losses) and loss > 0 for sites, _, _, loss, site_losses, _ in first)
    trained.clear()
    assert (rounds(Tempo(waves=30), site_count=40, max_rounds=2), trained) == (first, [])


def test_nothing_is_trained_twice(rounds, trained):
    first = rounds()
    assert (rounds(), rounds(max_rounds=2), trained) == (first, first[:2], [1, 2, 3, 4])


@pytest.mark.parametrize("change", [{"bandwidth": "1 Gbit/s"}, {"compute_time": "2 s"}, {"update_size": "1.51 GB"}])
def test_a_retimed_run_equals_a_retrained_one(rounds, trained, change):
    before = rounds()
    retimed = rounds(**change)
    assert len(trained) == 4
    assert before != retimed == rounds(store="b", **change)


def test_an_update_size_that_moves_the_sites_is_trained_anew(rounds, trained):
    small, large = rounds(update_size="1 MB"), rounds(update_size="900 GB")
    assert (small[0][0] != large[0][0], len(trained)) == (True, 8)
    assert large == rounds(store="b", update_size="900 GB")


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"learning_rate": 0.01},
        {"seed": 1},
        {"dirichlet_alpha": 5},
        {"held_out_samples": 90},
        {"batch_size": 5},
        {"local_steps": 2},
    ],
)
def test_whatever_decides_training_is_in_the_key(rounds, trained, change):
    assert rounds(Static(k=6)) != rounds(Static(k=6), **change)
    assert len(trained) == 8


def test_the_device_and_the_training_version_are_in_the_key(tiny, tmp_path, monkeypatch):
    def key(device):
        with pytest.raises(job_module.Untrained) as lacking:
            Execution(Job(tiny, Static(k=2), 0), device, Store(tmp_path)).replay()
        return lacking.value.key

    keys = {key("cpu"), key("cuda")}
    monkeypatch.setattr(recipe, "TRAINING_VERSION", 99)
    assert len(keys | {key("cpu")}) == 3


def test_every_field_of_a_recipe_is_in_the_key(tiny):
    usual = recipe.Recipe.of(tiny, 0, "cpu")
    # The language model's tests have the adapter, the work holds the real batch size, and step_keys is for messages.
    for name in {field.name for field in fields(usual)} - {"adapter", "batch_size", "step_keys"}:
        other = (lambda: torch.nn.Linear(1, 1)) if name == "own_model" else "other"
        assert replace(usual, **{name: other}).identity() != usual.identity(), name


@pytest.mark.parametrize("change", [{"weight": np.array([0.9, 0.1])}, {"merged": True}, {"sites": np.array([0, 5])}])
def test_how_a_policy_organises_the_work_is_in_the_key(rounds, trained, change):
    class Organised(Static):
        def organise(self, work, view):
            return replace(work, **change)

    assert rounds(Static(k=2), max_rounds=1) != rounds(Organised(k=2), max_rounds=1)
    assert len(trained) == 2


def test_a_run_that_forks_from_a_stored_one_equals_a_fresh_one(rounds):
    rounds()
    growing = PowerTrip(start=3, window=1, patience=1, stall=1)
    assert rounds(growing) == rounds(growing, store="b")


@pytest.mark.parametrize("damage", [False, True])
def test_an_interrupted_run_resumes_with_its_policys_state(rounds, trained, monkeypatch, tmp_path, damage):
    policy = PowerTrip(start=1, window=1, patience=2, stall=1)  # its counters decide when it grows
    expected = rounds(policy, store="b", max_rounds=7)
    monkeypatch.setattr(job_module, "CHECKPOINT_EVERY_S", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        real = Trainer.train

        def interrupted(self, number, work):
            if number == 5:
                raise KeyboardInterrupt
            return real(self, number, work)

        patch.setattr(Trainer, "train", interrupted)
        rounds(policy, max_rounds=7)
    trained.clear()
    (checkpoint,) = (tmp_path / "a").rglob("*.npz")
    if damage:
        checkpoint.write_bytes(checkpoint.read_bytes()[:999])
        with pytest.warns(UserWarning, match="damaged"):
            assert rounds(policy, max_rounds=7) == expected
    else:
        assert (rounds(policy, max_rounds=7), trained) == (expected, [5, 6, 7])
    assert not list((tmp_path / "a").rglob("*.npz"))


@pytest.mark.parametrize(
    "damage", [lambda t: t[:50], lambda t: "", lambda t: "[]", lambda t: t.replace('"accuracy": 0.', '"accuracy": 0.9')]
)
def test_a_damaged_entry_is_recomputed_with_a_warning(rounds, tmp_path, damage):
    expected = rounds()
    (entry,) = (tmp_path / "a").rglob("*.json")
    entry.write_text(damage(entry.read_text()))
    with pytest.warns(UserWarning, match="damaged"):
        assert rounds() == expected
    assert json.loads(entry.read_text())["format_version"] == 1


def test_stores_merge_by_copying(rounds, trained, tmp_path):
    expected = rounds(seed=0), rounds(seed=1, store="b")
    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    assert ((rounds(seed=0), rounds(seed=1)), len(trained)) == (expected, 8)


def test_no_damaged_byte_of_a_checkpoint_crashes_or_gives_other_weights(tmp_path):
    store, weights = Store(tmp_path), {"a": np.arange(3.0), "b": np.ones(2)}
    store.put_checkpoint({"first": Outcome(0.5, 1.0, np.ones(1))}, {}, weights)
    (path,) = tmp_path.rglob("*.npz")
    whole, discarded = path.read_bytes(), 0
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        with warnings.catch_warnings(record=True, action="always") as said:
            done, found = store.last_checkpoint(["first", "second"])
        np.testing.assert_equal((done, found), (0, {}) if said else (1, weights))
        discarded += not path.exists()
    assert discarded > len(whole) / 2
