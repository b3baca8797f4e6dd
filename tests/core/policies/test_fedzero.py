import numpy as np
import pytest

from powertrip_lib import Policy, Scenario
from powertrip_lib.experiments.world_building import build_world


def test_the_shortest_round_for_k_sites_and_more_steps_at_the_quicker(scripted, sites_file):
    table = sites_file(("a", 1, 0, 12), ("b", 0.25, 0, 6), ("c", 0.1, 0, 12), ("d", 0.5, 0, 1))  # 9, 34, 81 and 28 s
    (first,) = scripted(Scenario(sites_file=table), "fedzero:k=3", [0.1]).rounds
    assert (first.sites.tolist(), first.seconds) == ([0, 1, 3], pytest.approx(34))
    assert first.merged.work.steps.tolist() == [20, 5, 6]  # 33 s at 1.6 s a step, and 22 s at 3.2 s


def test_a_round_ends_within_the_hour_and_drops_a_site_that_went_dark(scripted, sites_file, tmp_path):
    (tmp_path / "power.csv").write_text("time_s,b\n0,1\n" + "".join(f"{5 * n},0\n" for n in range(1, 2000)))
    table = sites_file(("a", 1, 0, 12), ("b", 1, 0, 12))
    (first,) = scripted(Scenario(sites_file=table, power_trace=tmp_path / "power.csv"), "fedzero:k=2", [0.1]).rounds
    assert (first.sites.tolist(), first.seconds) == ([0], 3600)


def test_fairness_spreads_the_work(scripted):
    def sites_used(fairness):
        rounds = scripted(Scenario(site_count=20), f"fedzero:k=3,fairness={fairness}", [0.1] * 20).rounds
        return len(set(np.concatenate([past.sites for past in rounds])))

    assert sites_used(0) == 3 and sites_used(1) > 6


def test_a_forecast_has_its_stated_error_and_asking_again_does_not_lessen_it(scripted):
    seen = []

    class Asks(Policy):
        def select(self, view):
            seen.extend([view.power, view.forecast(59), view.forecast(60), view.forecast(100)])
            return [0]

    scenario = Scenario(site_count=2000, power="shifting", forecast_error=0.02)
    scripted(scenario, Asks(), [0.1])
    assert (seen[0] == seen[1]).all() and (seen[2] == seen[3]).all()
    assert np.std(seen[2] - build_world(scenario, 0).power.at(60)) == pytest.approx(0.02, rel=0.06)
