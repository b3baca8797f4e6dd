"""DiLoCo where updates are stale: delayed Nesterov, leads, and steps that fit each site's speed."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from powertrip_lib import Scenario, Workload, outcomes, run, sweep
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.training.outer_step import OuterStep
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.work import Work
from powertrip_lib.experiments import execution
from powertrip_lib.experiments.run_store import Store

EVERY_PROTOCOL = ["synchronous", "deadline", "overlap", "buffered:size=2"]


def moved(outer, updates, share):
    state, path = {"w": torch.zeros(1)}, []
    for update in updates:
        outer.apply(state, {"w": torch.tensor([float(update)])}, share)
        path.append(state["w"].item())
    return path


def test_delayed_nesterov_moves_by_each_update_and_by_the_momentum_once_a_round():
    """N = 2, so each update adds half of itself. The momentum is (4 + 8) / 2 = 6, and then 3 + (2 + 6) / 2 = 7."""
    assert moved(OuterStep(["w"], 1, 0.5), [4, 8, 2, 6], share=0.5) == [2, 2 + 4 + 3, 10, 10 + 3 + 3.5]
    assert moved(OuterStep(["w"], 1, 0.5), [6, 4], share=1) == [9, 16.5]


def test_what_a_merge_brings_beyond_a_round_begins_the_next():
    """Three merges of two thirds are two rounds: 2/3 · 3 + 1/3 · 6 = 4, and 1/3 · 6 + 2/3 · 9 = 8."""
    in_thirds = moved(OuterStep(["w"], 0.7, 0.9), [3, 6, 9], share=2 / 3)
    assert in_thirds[-1] == pytest.approx(moved(OuterStep(["w"], 0.7, 0.9), [4, 8], share=1)[-1])


@pytest.mark.parametrize("size", [1, 4])
def test_at_equal_speeds_delayed_nesterov_is_diloco(tiny, size):
    equal = tiny.replace(algorithm="diloco", outer_momentum=0.9, local_steps=3, power=0.5, colocated=True)
    waiting, not_waiting = (run(equal.replace(protocol=p), "all") for p in ("synchronous", f"buffered:size={size}"))
    for one, other in zip(waiting.rounds, not_waiting.rounds, strict=True):
        assert (other.seconds, other.loss) == pytest.approx((one.seconds, one.loss), rel=1e-4)


def test_a_buffer_is_its_share_of_a_round_and_steps_fit_each_sites_speed(sites_file):
    sites = sites_file(("a", 1, 0, 10), ("b", 0.52, 0, 10), ("c", 0.26, 0, 1), ("d", 0.01, 0, 0.1))
    scenario = Scenario(sites_file=sites, algorithm="diloco", local_steps=10, protocol="buffered:size=2", max_rounds=1)
    one = execution.Execution(execution.Job(scenario, as_policy("all"), 0), "cpu", Store())
    (first,) = one.run().rounds
    work = first.merged.work + first.flying.work
    assert dict(zip(work.sites.tolist(), work.steps.tolist(), strict=True)) == {0: 10, 1: 5, 2: 2, 3: 1}
    assert one._works[0].share == 0.5


TARGETS = [1.0, 3.0, 8.0]


def halfway(rule, rounds, rate=0.4):
    """One weight, which site i moves half of the way to its target. Gives the global model after each round."""
    rows = [([1.0], [target]) for target in TARGETS]
    model = nn.Linear(1, 1, bias=False).apply(lambda layer: nn.init.zeros_(layer.weight))
    workload = Workload(lambda: copy.deepcopy(model), rows, rows, loss=lambda out, y: (out - y) ** 2, target_loss=0.1)
    scenario = Scenario(workload=workload, learning_rate=0.25, outer_rate=rate, outer_momentum=0.9)
    trainer, ones = Trainer(Recipe.of(scenario, 0, "cpu"), deal_data(scenario, 3, 0)), np.ones(3, int)
    work = Work(np.arange(3), ones, ones, ones / 3, awaited=(0,), lead=rule)
    for number in range(1, rounds + 1):
        trainer.train(number, replace(work, staleness=int(number > 1)))
        yield trainer.model.weight.item()


def test_eager_updates_are_the_published_rule():
    """Each replica has its own weights and outer optimiser, fed the late mean with its own part made fresh."""

    def nesterov():
        weight = torch.zeros(1, requires_grad=True)
        return weight, torch.optim.SGD([weight], lr=0.4, momentum=0.9, nesterov=True)

    def step(weight, optimiser, gradient):
        weight.grad = torch.tensor([float(gradient)])
        optimiser.step()

    replicas, shared, before, expected = [nesterov() for _ in TARGETS], nesterov(), np.zeros(3), []
    for _ in range(6):
        now = (np.array([weight.item() for weight, _ in replicas]) - TARGETS) / 2
        for replica, fresh, stale in zip(replicas, now, before, strict=True):
            step(*replica, before.mean() + (fresh - stale) / 3)
        step(*shared, now.mean())
        before = now
        expected.append(shared[0].item())
    assert list(halfway("eager", 6)) == pytest.approx(expected, rel=1e-5)


def test_with_their_own_steps_as_leads_sites_lose_nothing_to_the_delay_on_a_parabola():
    weight, velocity, expected = 0.0, 0.0, []
    for _ in range(6):
        update = (np.mean(TARGETS) - weight) / 2
        velocity = 0.9 * velocity + update
        weight += 0.4 * (update + 0.9 * velocity)
        expected.append(weight)
    assert list(halfway("corrected", 6)) == pytest.approx(expected, rel=1e-5)
    assert list(halfway("", 6)) != pytest.approx(expected, rel=0.1)


def test_diloco_reaches_the_target_under_every_protocol_and_plain_stale_updates_do_not():
    scenario = Scenario(site_count=8, split="iid", algorithm="diloco", local_steps=10, max_rounds=15)
    grid = {"protocol": EVERY_PROTOCOL, "outer_momentum": [0.9]}
    assert outcomes(sweep(scenario, grid, ["all"], seeds=[0], jobs=1)).reached.all()
    plain = scenario.replace(stale_updates="plain", outer_rate=0.7, outer_momentum=0.9, keep_optimiser_state=False)
    assert not outcomes(sweep(plain, {"protocol": EVERY_PROTOCOL[2:]}, ["all"], seeds=[0], jobs=1)).reached.any()


@pytest.mark.parametrize(
    "more",
    [{"protocol": "overlap"}, {"protocol": "overlap", "stale_updates": "eager"}, {"protocol": "buffered:size=2"}],
)
def test_a_run_goes_on_from_its_checkpoint_to_the_bit(tiny, tmp_path, monkeypatch, more):
    scenario = tiny.replace(algorithm="diloco", local_steps=3, warmup_steps=4, decay_steps=9, max_rounds=6, **more)
    job = execution.Job(scenario.replace(stop_at_target=False), as_policy("all"), 0)
    whole = execution.Execution(job, "cpu", Store(tmp_path / "whole")).run()

    def stop(past):
        if past.loss == whole.rounds[3].loss:
            raise KeyboardInterrupt

    monkeypatch.setattr(execution, "CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        execution.Execution(job, "cpu", Store(tmp_path / "cut")).run(stop)
    again = execution.Execution(job, "cpu", Store(tmp_path / "cut"))
    assert [past.loss for past in again.run().rounds] == [past.loss for past in whole.rounds]
    assert again._resumed


def test_the_defaults_follow_the_protocol_and_leave_fedavg_alone():
    def defaults(**given):
        scenario = Scenario(**given)
        assert Scenario(**scenario.changes()).model_dump() == scenario.model_dump()
        assert scenario.changes() == given
        return scenario.outer_rate, scenario.outer_momentum, scenario.stale_updates, scenario.fit_steps

    assert [defaults(algorithm="diloco", protocol=protocol) for protocol in EVERY_PROTOCOL[1:]] == [
        (0.7, 0.9, "corrected", False),
        (0.4, 0.9, "corrected", False),
        (0.7, 0.5, "corrected", True),
    ]
    assert {defaults(protocol=protocol) for protocol in EVERY_PROTOCOL[1:]} == {(1, 0, "plain", False)}
    assert Scenario(algorithm="diloco").keep_optimiser_state
