import re

import pandas as pd
import pytest

from powertrip_lib import Scenario, first_view
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.experiments.parameters import load_parameters
from powertrip_lib.paper.seed_plan import seed_plan
from powertrip_lib.paper.world_fit import KINDS, SEEDS, _times_s

CALIBRATED = PROJECT / "figures" / "calibrated"


def test_the_calibrated_world_is_what_the_fit_gives_on_seeds_that_judge_nothing():
    """`test_committed.py` holds this table to a new fit of the recorded curves."""
    fits = pd.read_csv(CALIBRATED / "worlds_fit.csv").set_index("world")
    assert fits.loc["calibrated, fitted anew"].tolist() == pytest.approx(fits.loc["calibrated"].tolist(), rel=0.1)
    assert not {*SEEDS} & {*load_parameters("calibrated").seeds}


def test_no_seed_both_finds_k_star_and_judges_it():
    parts = vars(seed_plan(load_parameters("calibrated"))).values()
    judging, searching = ({seed for part in parts for seed in getattr(part, use)} for use in ("judge", "search"))
    assert (judging, searching) == (set(range(20, 60)), set(range(10, 20)))
    for name in ("fig09_policies", "fig12_traces", "fig13_update_size", "fig14_workloads"):
        assert set(pd.read_csv(CALIBRATED / f"{name}.csv").seed) <= judging
    assert set(pd.read_csv(CALIBRATED / "fig08_valley.csv").seed) == searching


@pytest.mark.parametrize("kind", KINDS)
def test_a_frozen_world_differs_from_its_kind_in_the_fitted_keys_alone(kind):
    fitted = pd.read_csv(CALIBRATED / "worlds_fit.csv").set_index("world").loc[kind].to_dict()
    file = None if kind == "calibrated" else PROJECT / "params" / "worlds" / f"{kind}.yaml"
    frozen = load_parameters("quick" if file else kind, file).scenario
    assert frozen.model_dump() == Scenario(workload="femnist", **KINDS[kind] | fitted).model_dump()


def test_the_fits_arithmetic_by_hand():
    """Every site has half its power and the same link, so only the centralised baseline differs."""
    scenario = Scenario(round_time="mean_power", power=0.5, bandwidth_fall=0, compute_time=10)
    compute_s, delay_s = _times_s(scenario, seed=0)
    assert compute_s.tolist() == pytest.approx([20, 20, 20, 40, *[20] * 8])
    assert delay_s[3] == 0
    assert delay_s[-1] == pytest.approx(1.2 + first_view(scenario).sites.distance_m.max() / 2e8)


def test_the_calibrated_world_keeps_what_the_paper_states_of_its_sites():
    view = first_view(load_parameters("calibrated").scenario)
    miles = view.sites.distance_m / 1609.344
    assert (len(miles), (miles <= 1000).sum(), view.scenario.update_size) == (100, 22, 1.5e9)
    assert (miles.min() >= 100, miles.max() <= 10_000, view.power.min() >= 0.1) == (True,) * 3


def test_each_sentence_of_the_paper_points_at_code_that_is_there():
    table = (PROJECT / "docs" / "paper.md").read_text(encoding="utf-8").partition("| The code |")[2].partition("###")[0]
    folder = PROJECT / "powertrip_lib" / "core" / "policies"
    code = "".join((folder / name).read_text(encoding="utf-8") for name in ("powertrip.py", "efficiency.py"))
    quoted = re.findall(r"`(.+)`", table)
    assert (len(quoted), [line for line in quoted if line not in code]) == (9, [])
