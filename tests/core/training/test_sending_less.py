import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from powertrip_lib import InputError, Scenario, Workload, compare, first_view, outcomes, run
from powertrip_lib.core.policies import POLICIES, as_policy
from powertrip_lib.core.policies.rankings import weights
from powertrip_lib.core.training.compression import Codec
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.update_size import compressed_bytes, update_bytes
from powertrip_lib.core.world.work import Work
from powertrip_lib.experiments import execution
from powertrip_lib.experiments.run_store import Store

METHODS = ["none", "fp16", "int8", "top_k"]
WORK = Work(np.array([0, 2, 5]), np.full(3, 3), np.full(3, 7), np.array([0.5, 0.3, 0.2]))
POINTS = [([float(n % 2), n / 40, 1.0], n % 2) for n in range(80)]
WITH_BUFFERS = Workload(
    lambda: nn.Sequential(nn.Linear(3, 9), nn.BatchNorm1d(9), nn.Linear(9, 2).requires_grad_(False)),
    POINTS[:60],
    POINTS[60:],
    target_accuracy=1,
)


def trainer(scenario, **changes):
    scenario = scenario.replace(**changes)
    return Trainer(Recipe.of(scenario, 0, "cpu"), deal_data(scenario, scenario.site_count, 0))


def after(one, rounds=2):
    for number in range(1, rounds + 1):
        one.train(number, WORK)
    return flat(one)


def flat(one):
    return np.concatenate([value.ravel() for value in one.weights().values()])


def codec(count, method, share=0.25, feedback=True):
    return Codec({"w": torch.zeros(count)}, ["w"], method, share, feedback)


def received(one, values, site=0):
    raw = one.to_bytes(one.compress({"w": torch.tensor([values], dtype=torch.float32)}, [site]))
    return one.expand(one.from_bytes(raw))["w"][0].tolist()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("workload", ["digits", WITH_BUFFERS], ids=["digits", "buffers"])
def test_the_bytes_charged_are_the_serialised_updates(tiny, workload, method):
    scenario = tiny.replace(workload=workload, compression=method, update_size="auto")
    raw, _ = trainer(scenario).site_update(1, 2, steps=2, batch=5)
    assert len(raw) == update_bytes(scenario) == first_view(scenario).traffic.update_bytes


def test_frozen_parameters_are_not_sent_and_buffers_go_whole(tiny):
    scenario = tiny.replace(workload=WITH_BUFFERS, update_size="auto", compression="fp16")
    assert update_bytes(scenario) == 2 * (27 + 9 + 9 + 9) + 4 * (9 + 9 + 1)


def test_an_emulated_size_shrinks_in_proportion_and_the_ranking_follows():
    assert update_bytes(Scenario(compression="int8")) == pytest.approx(1.5e9 * (5386 + 4 * 22) / (4 * 5386))
    assert update_bytes(Scenario(compression="top_k", top_k_share=0.1)) == pytest.approx(1.5e9 * 8 * 539 / (4 * 5386))
    assert weights(Scenario(update_size="2 GB", compression="fp16")) == (0.6, 0.4)


@given(st.integers(1, 700), st.sampled_from(METHODS), st.floats(0.001, 1), st.integers(0, 99))
def test_any_update_has_its_stated_size_and_error(count, method, share, seed):
    values, one = np.random.default_rng(seed).normal(size=count).astype(np.float32), codec(count, method, share)
    assert len(one.to_bytes(one.compress({"w": torch.tensor(values)[None]}, [1]))) == compressed_bytes(
        count, method, share
    )
    most = {"none": 0, "fp16": 2**-11, "int8": 1 / 253, "top_k": 1}[method] * abs(values).max()
    assert abs(received(one, values.tolist()) - values).max() <= most


def test_worked_examples():
    assert received(codec(2, "fp16"), [2049, 0.5]) == [2048, 0.5]
    assert received(codec(3, "int8"), [254, -100.9, 0.9]) == [254, -100, 0]
    assert received(codec(300, "int8"), [0] * 256 + [1.27] * 44) == pytest.approx([0] * 256 + [1.27] * 44)
    assert received(codec(4, "top_k"), [1, -5, 3, 2]) == [0, -5, 0, 0]


def test_error_feedback_sends_later_what_each_site_held_back():
    with_it, without = codec(4, "top_k"), codec(4, "top_k", feedback=False)
    assert [received(with_it, [1, -5, 3, 2]) for _ in range(2)] == [[0, -5, 0, 0], [0, 0, 6, 0]]
    assert received(with_it, [1, -5, 3, 2], site=1) == [0, -5, 0, 0]
    assert [received(without, [1, -5, 3, 2]) for _ in range(2)] == [[0, -5, 0, 0]] * 2


@pytest.mark.parametrize("method", METHODS)
def test_compression_does_not_hide_a_nan(method):
    assert np.isnan(received(codec(4, method), [1, np.nan, 3, 2])).any()


def test_bytes_that_are_no_update_are_refused():
    with pytest.raises(ValueError, match="7 bytes, not 8"):
        codec(4, "top_k").from_bytes(bytes(7))
    with pytest.raises(ValueError, match="outside"):
        codec(4, "top_k").from_bytes(np.int32(4).tobytes() + bytes(4))


def test_training_moves_only_what_was_sent(tiny):
    one = trainer(tiny, compression="top_k", top_k_share=0.002)
    before = flat(one)
    assert 11 <= np.count_nonzero(after(one, rounds=1) - before) <= 3 * 11


def test_an_outer_rate_of_one_without_momentum_is_fedavg(tiny):
    inner = {"optimiser": "adamw", "learning_rate": 0.01, "keep_optimiser_state": True}
    diloco = trainer(tiny, algorithm="diloco", outer_rate=1, outer_momentum=0, **inner)
    assert (after(diloco) == after(trainer(tiny, **inner))).all()


def test_buffers_take_the_plain_mean_under_any_outer_step(tiny):
    fedavg, longer = (trainer(tiny, workload=WITH_BUFFERS, **outer) for outer in ({}, {"outer_rate": 3}))
    assert (after(fedavg, 1) != after(longer, 1)).any()
    assert fedavg.model[1].running_var.tolist() == longer.model[1].running_var.tolist() != [1] * 9


def test_diloco_is_torchs_nesterov_on_the_mean_update(tiny):
    diloco, fedavg = trainer(tiny, algorithm="diloco"), trainer(tiny, optimiser="adamw", keep_optimiser_state=True)
    model = copy.deepcopy(fedavg.model)
    outer = torch.optim.SGD(model.parameters(), lr=0.7, momentum=0.9, nesterov=True)
    for number in (1, 2, 3):
        fedavg.model.load_state_dict(model.state_dict())
        fedavg.train(number, WORK)
        for own, averaged in zip(model.parameters(), fedavg.model.parameters(), strict=True):
            own.grad = (own - averaged).detach()
        outer.step()
    expected = nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
    assert np.median(abs(after(diloco, 3) - expected)) < 1e-7
    assert flat(diloco) == pytest.approx(expected, abs=2e-3)  # Adam magnifies rounding where a gradient is near 0


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_combines_with_diloco_and_compression(tiny, name):
    scenario = tiny.replace(algorithm="diloco", local_steps=3, compression="top_k", max_rounds=2, near_share=0.5)
    policy = as_policy(f"{name}:k=2" if "k" in POLICIES[name].model_fields else name)
    assert [np.isfinite(past.loss) for past in run(scenario, policy).rounds] == [True, True]


def test_a_resumed_run_keeps_its_momentum_error_feedback_and_optimisers(tiny, tmp_path, monkeypatch):
    tiny = tiny.replace(optimiser="adamw", keep_optimiser_state=True)
    asked = execution.Job(
        tiny.replace(algorithm="diloco", local_steps=3, compression="top_k"), as_policy("random:k=3"), 0
    )
    whole = execution.Execution(asked, "cpu", Store(tmp_path / "whole")).run()
    monkeypatch.setattr(execution, "CHECKPOINT_EVERY_S", 0)
    left = iter([None])
    with pytest.raises(StopIteration):
        execution.Execution(asked, "cpu", Store(tmp_path)).run(lambda _: next(left))
    resumed = execution.Execution(asked, "cpu", Store(tmp_path))
    assert [past.loss for past in resumed.run().rounds] == [past.loss for past in whole.rounds]
    assert resumed._resumed


@pytest.mark.slow
@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
@pytest.mark.parametrize("parts", [2, 3, 50])
def test_accumulation_is_the_plain_step_in_smaller_batches(tiny, optimiser, parts):
    one, widths = trainer(tiny, optimiser=optimiser, accumulation=parts), set()
    one.local.template.model.register_forward_pre_hook(lambda _, x: widths.add(len(x[0])))
    expected = after(trainer(tiny, optimiser=optimiser))
    assert after(one) == pytest.approx(expected, abs=1e-6 if optimiser == "sgd" else 1e-4)
    assert widths == {2: {3, 4}, 3: {2, 3}, 50: {1}}[parts]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("precision", "kind"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_mixed_precision_computes_in_16_bits_and_stays_near_the_plain_step(tiny, precision, kind, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU, and there is none")
    plain, kinds = trainer(tiny), set()
    one = Trainer(replace(plain.recipe, precision=precision, device=device), deal_data(tiny, 6, 0))
    one.local.template.model.register_forward_hook(lambda *call: kinds.add(call[2].dtype))
    start = flat(plain)
    step, exact = after(one, 1) - start, after(plain, 1) - start
    assert (kinds, step.dtype) == ({kind}, np.float32)
    assert 0 < np.linalg.norm(step - exact) < 0.1 * np.linalg.norm(exact)


def test_a_loss_can_be_the_target(tiny):
    losses = [past.loss for past in run(tiny, "all").rounds]
    scenario = tiny.replace(target_loss=(losses[1] + losses[2]) / 2)
    result = run(scenario, "all")
    assert (result.status, len(result.rounds)) == ("reached", 3)
    each = outcomes(compare(scenario.replace(stop_at_target=False), ["all"], [0]))
    assert (each.rounds[0], each.time_s[0]) == (3, pytest.approx(result.time_to_accuracy_s))
    assert run(tiny.replace(target_loss=0.01), "frontier").status == "not reached"
    with pytest.raises(InputError, match="target_accuracy has no effect beside target_loss"):
        Scenario(target_loss=1, target_accuracy=0.5)


@pytest.mark.parametrize(
    "given", [{"algorithm": "diloco"}, {"optimiser": "adamw", "learning_rate": 0.05}, {"update_size": "auto"}]
)
def test_a_scenarios_changes_give_it_back(given):
    assert Scenario(**given).changes() == given


def test_a_stored_run_still_saves_its_model(tiny, tmp_path):
    result = run(tiny, "static:k=2")
    run(tiny, "static:k=2", save=tmp_path)
    one = trainer(tiny)
    with np.load(tmp_path / "weights.npz") as saved:
        one.restore(dict(saved))
    assert one.evaluate()[1].item() == pytest.approx(result.rounds[-1].loss)


def test_a_gpus_energy_is_kept_with_its_run(tiny, tmp_path, monkeypatch):
    from contextlib import nullcontext

    from powertrip_lib.cluster.telemetry.nvml import Energy

    monkeypatch.setattr(execution, "gpu_energy", lambda _: nullcontext(Energy(12.5)))
    asked = execution.Job(tiny, as_policy("static:k=2"), 0)
    execution.Execution(asked, "cpu", Store(tmp_path)).run()
    again = execution.Execution(asked, "cpu", Store(tmp_path))
    assert again.replay().gpu_energy_j is None
    again = execution.Execution(asked, "cpu", Store(tmp_path))
    again.recipe = replace(again.recipe, device="cuda")
    assert again.replay().gpu_energy_j == 12.5
