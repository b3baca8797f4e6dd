from dataclasses import replace

import numpy as np
import pytest

from powertrip_lib import Scenario
from powertrip_lib.core.protocols.protocol import NO_FLIGHTS
from powertrip_lib.core.protocols.timed import Timed
from powertrip_lib.core.world.power import Power
from powertrip_lib.core.world.work import Work
from powertrip_lib.experiments.world_building import build_world


@pytest.fixture
def world(sites_file):
    """Three sites that send in 1 s, and take 1.6 s a step at full power. Their power changes every 8 s."""
    plain = build_world(Scenario(sites_file=sites_file(*[(name, 1, 0, 12) for name in "abc"])), 0)
    return lambda *levels: replace(plain, power=Power(np.array(levels, float), step_s=8))


def work(*steps):
    return Work(np.arange(3), np.array(steps), np.full(3, 20), np.full(3, 1 / 3))


def test_a_site_keeps_to_its_time_when_its_power_changes_and_counts_by_what_it_did(world):
    changing = world([1, 1, 0.5], [1, 0.2, 1], [1, 1, 1])
    step = Timed(after=21).step(changing, NO_FLIGHTS, work(10, 10, 5), 0)  # 16 s each, at first
    assert (step.merged.work.steps.tolist(), step.seconds) == ([10, 6, 7], pytest.approx(17))
    assert step.merged.work.weight.tolist() == pytest.approx([1 / 3, 0.6 / 3, 1.4 / 3])


def test_a_site_that_goes_dark_before_its_first_step_is_dropped_at_the_deadline(world):
    step = Timed(after=12).step(world([1, 1, 0.18], *[[1, 1, 0]] * 9), NO_FLIGHTS, work(5, 5, 1), 0)
    assert (step.seconds, step.dropped.work.sites.tolist(), step.merged.work.weight.tolist()) == (12, [2], [0.5, 0.5])


def test_in_waves_a_quick_site_waits_for_its_merge_and_a_slow_one_counts_for_less(world):
    steady, protocol, wanted = world([1, 1, 1]), Timed(after=99, first=2), work(1, 2, 3)
    first = protocol.step(steady, NO_FLIGHTS, wanted, 0)
    assert (first.seconds, first.merged.work.sites.tolist()) == (pytest.approx(4.2), [0, 1])
    assert first.flying.work.sites.tolist() == [2]
    second = protocol.step(steady, first.flying.a_round_later(), wanted, 4.2)
    assert (second.seconds, second.merged.work.sites.tolist()) == (pytest.approx(2.6), [2, 0])
    assert second.merged.work.weight.tolist() == pytest.approx([0.5 / 2**0.5, 0.5])


def test_a_round_of_two_merges_is_those_two_steps(world):
    steps = Timed(after=99, first=2, merges=2).steps_of_round(world([1, 1, 1]), NO_FLIGHTS, work(1, 2, 3), 0)
    whole = steps[0].then(steps[1])
    assert (len(steps), whole.seconds, whole.flying.work.sites.tolist()) == (2, pytest.approx(6.8), [1])
    assert (whole.merged.work.sites.tolist(), whole.merged.work.staleness.tolist()) == ([0, 1, 2, 0], [0, 0, 1, 0])


def test_a_round_ends_after_the_merge_at_which_a_site_has_lost_its_power(world):
    fading = world([1, 1, 1], *[[0, 1, 1]] * 9)
    steps = Timed(after=99, first=1, merges=9).steps_of_round(fading, NO_FLIGHTS, work(2, 5, 6), 0)
    assert [step.seconds for step in steps] == pytest.approx([4.2, 4.2])  # the second ends after the 8th second


def test_equal_sites_are_merged_in_waves_too_but_within_one_round(world):
    steps = Timed(after=99, first=1).steps_of_round(world([1, 1, 1]), NO_FLIGHTS, work(1, 1, 1), 0)
    assert [step.merged.work.sites.tolist() for step in steps] == [[0], [1], [2]]
    assert [step.seconds for step in steps] == pytest.approx([2.6, 0, 0])
