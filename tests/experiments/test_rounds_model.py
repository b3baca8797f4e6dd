import numpy as np
import pandas as pd
import pytest

from powertrip_lib import best_k, outcomes, summarise
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.experiments.rounds_model import RoundsModel
from powertrip_lib.paper.profile_folders import committed_folder
from powertrip_lib.widgets.estimate import Estimate


def test_the_fit_recovers_a_known_law_and_its_least_k():
    def run(k, rounds, top):
        table = pd.DataFrame({"policy": f"static:k={k}", "seed": 0, "k": k, "round": range(1, rounds + 1)})
        status = "reached" if top >= 0.8 else "not reached"
        table = table.assign(accuracy=top * (table["round"] / rounds), elapsed_s=table["round"], status=status)
        return table.assign(target=0.8, hold_rounds=1)

    runs = pd.concat([run(2, 99, 0.5), *(run(k, 10 + 200 // k, 0.8) for k in (5, 10, 40))], ignore_index=True)
    model = RoundsModel.fit(runs)
    assert (model.least_rounds, model.few, model.least_k, model.spread) == pytest.approx((10, 200, 5, 0), abs=1e-9)
    runs = pd.concat([run(k, 10 + 200 // k + k // 5, 0.8) for k in (5, 10, 40)], ignore_index=True)
    assert (RoundsModel.fit(runs, stale=True).many, RoundsModel.fit(runs).many) == pytest.approx((0.2, 0))


def test_the_fit_recovers_a_known_spread():
    k = np.repeat([20, 50, 100], 500)
    spread = 0.1 * (10 + 200 / k) / 12
    rounds = (10 + 200 / k) * np.random.default_rng(0).lognormal(-(spread**2) / 2, spread)
    model = RoundsModel.fit(pd.DataFrame({"k": k, "rounds": rounds, "reached": True, "time_s": 0}))
    assert model.log_spread([20, 100]) == pytest.approx([0.1 * 20 / 12, 0.1], rel=0.06)


@pytest.mark.slow
def test_the_estimate_matches_real_runs_that_it_was_not_fitted_to():
    runs = pd.read_csv(committed_folder("quick") / "fig08_valley.csv")
    real_s = summarise(runs).set_index("k").mean_s
    now, real_s = Estimate.of(Scenario()), real_s[real_s.index >= 20]
    assert (now.valley.time_s[real_s.index] / real_s - 1).abs().median() < 0.15
    each = outcomes(runs).query("k >= 20")
    at = now.valley.loc[each.k]
    assert each.time_s.between(at.low_s.to_numpy(), at.high_s.to_numpy()).mean() >= 0.8
    assert now.bottom.low <= best_k(runs) <= now.bottom.high
