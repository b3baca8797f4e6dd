"""The greedy choice, against the rule as it is stated and against brute force."""

import runpy
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from powertrip_lib.base.paths import PROJECT
from powertrip_lib.cluster.gpus.frequency_curve import frequency_curve
from powertrip_lib.cluster.scheduler.cluster_hardware import Cluster, Room
from powertrip_lib.cluster.scheduler.gpu_allocation import admit, climb, deal, ranked_steps
from powertrip_lib.cluster.scheduler.job_models import shipped_models
from powertrip_lib.cluster.scheduler.job_modes import Modes
from powertrip_lib.cluster.scheduler.job_progress import Job
from powertrip_lib.cluster.scheduler.schedulers import Elastic, PowerFlow

CLUSTER = Cluster(nodes=4, gpus_per_node=4, host_power_w=200)
KINDS = [
    Modes(one.scaling, batch, frequency_curve(), CLUSTER)
    for one in shipped_models().values()
    for batch in one.batch_sizes
]


def fits(modes, budget_w):
    gpus = sum(mode.gpus for mode in modes)
    on = -(-gpus // 4) * 4
    return gpus <= 16 and 200 * on + 60 * (on - gpus) + sum(mode.watts for mode in modes) <= budget_w


def one_step_at_a_time(kinds, budget_w):
    modes = [min(kind.of_size(1), key=lambda mode: mode.step_s * (mode.watts + 200)) for kind in kinds]
    while True:
        offers = []
        for at, now in enumerate(modes):
            for gpus, level in ((now.gpus, now.level + 1), (2 * now.gpus, now.level)):
                if level < 13 and gpus <= 16 and (new := now.among.of_size(gpus)[level]).step_s < now.step_s:
                    old_j, new_j = (mode.step_s * (mode.watts + 200 * mode.gpus) for mode in (now, new))
                    if fits(changed := [*modes[:at], new, *modes[at + 1 :]], budget_w):
                        gain = (1 - new.step_s / now.step_s) / max(new_j / old_j - 1, 1e-300)
                        offers.append((gain, changed))
        if not offers:
            return modes
        modes = max(offers, key=lambda offer: offer[0])[1]


@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=4, unique=True), st.floats(2100, 11_000))
def test_the_choice_is_that_of_the_stated_rule(kinds, budget_w):
    """Jobs' gains from one frequency to the next are equal on one GPU, so ties are compared by their sum."""
    room, rule = Room(CLUSTER, budget_w), PowerFlow()
    jobs = admit([Job(0, 0, 1, rule.start(kind, 8)) for kind in kinds], room)
    chosen, stated = climb([job.start for job in jobs], ranked_steps(rule), room), one_step_at_a_time(kinds, budget_w)
    assert {mode.among: mode.gpus for mode in chosen} == {mode.among: mode.gpus for mode in stated}
    assert sum(mode.level for mode in chosen) == sum(mode.level for mode in stated)


def test_the_choice_is_near_that_of_brute_force():
    misses = runpy.run_path(str(PROJECT / "benchmarks" / "scheduling.py"))["greedy_misses"](60)
    in_power, in_energy = misses.to_numpy().T
    assert misses.min().min() >= 1 - 1e-9
    assert in_power.mean() < 1.12
    assert in_energy.mean() < 1.03


@given(st.integers(0, 8), st.floats(0, 900), st.integers(1, 20), st.floats(0, 11_000))
def test_room_takes_as_many_as_fit(gpus, more_w, most, budget_w):
    watts = 100 * gpus + more_w
    at_once, singly = Room(CLUSTER, budget_w), Room(CLUSTER, budget_w)
    assert at_once.take(gpus, watts, most) == sum(singly.take(gpus, watts) for _ in range(most))


def test_jobs_keep_their_size_when_they_can():
    kind = KINDS[0]
    start, wide, faster = kind.of_size(1)[0], kind.of_size(4)[0], kind.of_size(4)[5]
    new, old = Job(0, 0, 1, start), Job(1, 0, 1, start, mode=wide)
    assert deal([new, old], Counter([start, faster])) == {new: start, old: faster}


def test_a_job_is_not_grown_past_its_fastest_size_or_what_was_measured():
    large, bert = Cluster(nodes=32, host_power_w=200), shipped_models()["bert"].scaling
    kind = Modes(bert, 64, frequency_curve(), large)
    (mode,) = climb([Elastic().start(kind, 1)], ranked_steps(Elastic()), Room(large, 1e9))
    assert mode.step_s == pytest.approx(min(kind.of_size(2**power)[-1].step_s for power in range(7)))
    assert (mode.gpus < kind.most_gpus == 64, Modes(bert, 4, frequency_curve(), large).most_gpus) == (True, 4)
