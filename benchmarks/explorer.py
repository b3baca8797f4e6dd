"""The explorer's estimates against real runs that they were not fitted to.

With --record, first gather the runs that the estimates are fitted to, and write them to traces/.

The rounds with k sites are `a + b / k^p`, where p is 1, 2 or 3. `buffered` adds a term `c · k` for its staler updates.
A deadline has no runs of its own: with 80% of k sites merged, it takes the rounds of that many.

The best k can rise with the update size, as the ranking's weights change which sites are taken.

The band is an interval on the logarithm of the time, from the scatter of the recorded runs and of the fleets.

A round is timed at the sites' power in the first round. In one fleet its length jumps whenever a slow site joins, so
the valley uses the mean of many. The jumps of a user's own table are real and stay; if its power changes, the first
four samples are averaged.

The best k tried, and the estimate's flat bottom: digits 30, and 20 to 33; with 2 s of work 50, and 25 to 50; at 1
Gbit/s 50, and 22 to 50 and beyond; FEMNIST 20, and 13 to 23.
"""

import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from powertrip_lib import PowerTrip, Scenario, Static, best_k, outcomes, summarise
from powertrip_lib.base.files import write_csv
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.core.policies.policy import loss_progress
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.sweep import Sweep, training_source
from powertrip_lib.paper.run_records import key_of, read_records
from powertrip_lib.widgets.estimate import Estimate
from powertrip_lib.widgets.recorded_runs import RECORDED, RECORDINGS

KS = (10, 15, 20, 30, 50, 70, 100)
FITTED = {  # the numbers of sites, and the seeds
    "digits": (KS, range(200, 212)),
    "femnist": ((5, *KS), range(10)),
    "shakespeare": ((10, 20, 40), range(3)),
    "speech": ((10, 20, 40, 70), range(3)),
    "gpt": ((2, 4, 8, 16, 32, 64), range(200, 203)),
    "calibrated": ((25, 40, 55, 70, 100), range(10, 20)),
    "pooled": (KS, range(200, 212)),
    "overlap": ((20, 30, 50, 100), range(200, 205)),
    "buffered": ((20, 30, 50, 100), range(200, 205)),
}
COLUMNS = ["policy", "seed", "round", "k", "accuracy", "status", "elapsed_s", "target", "hold_rounds"]
CHECKED = {
    "digits": (Scenario(), (20, 30, 50), range(10)),
    "digits, 2 s of work": (Scenario(compute_time=2), (20, 30, 50), range(10)),
    "digits, 1 Gbit/s": (Scenario(bandwidth=1e9), (20, 30, 50), range(10)),
    "femnist": (Scenario(workload="femnist"), (15, 20, 30, 70), range(10, 20)),
}
COMMITTED = read_records(sorted((PROJECT / "figures").glob("*/records/*.csv.gz")))


def source(jobs: Sequence[Job]) -> list[pd.DataFrame]:
    """Runs behind the committed figures, and otherwise training."""
    lacking = [job for job in jobs if key_of(job) not in COMMITTED]
    known = COMMITTED | dict(zip(map(key_of, lacking), training_source(Runner())(lacking), strict=True))
    return [known[key_of(job)] for job in jobs]


def recording(name: str) -> pd.DataFrame:
    scenario, (ks, seeds) = RECORDINGS[name].scenario, FITTED[name]
    runs = [Sweep(scenario, {}, [Static(k=k) for k in ks], seeds).table(source)]
    if scenario.protocol == "synchronous":
        runs.append(Sweep(scenario, {}, [PowerTrip()], seeds[:5] if name == "pooled" else seeds).table(source))
    table = pd.concat(runs, ignore_index=True)
    if target := scenario.target_loss:
        losses = table.groupby(["policy", "seed"]).loss
        table["accuracy"] = losses.transform(lambda loss: loss_progress(loss.iloc[0], loss, target).round(6))
    return table[COLUMNS].round({"elapsed_s": 1}).assign(recording=name)


def errors(scenario: Scenario, ks: Sequence[int], seeds: Sequence[int]) -> dict[str, object]:
    """A run that missed its target counts as outside the band, and with the time that it had used."""
    runs, now = outcomes(Sweep(scenario, {}, [Static(k=k) for k in ks], seeds).table(source)), Estimate.of(scenario)
    real_s, at = summarise(runs).set_index("k").mean_s, now.valley.loc[runs.k]
    inside = runs.reached & runs.time_s.between(at.low_s.to_numpy(), at.high_s.to_numpy())
    return {
        "median error": round((now.valley.time_s[list(ks)] / real_s - 1).abs().median(), 3),
        "in the band": f"{inside.sum()} of {len(inside)}",
        "best k": best_k(runs),
        "flat bottom": f"{now.bottom.low} to {now.bottom.high}",
    }


def powertrip_error(name: str) -> float:
    """The estimate is fitted to static runs alone, so PowerTrip's recorded runs are a check on it."""
    one = RECORDINGS[name]
    real = outcomes(one.runs[one.runs.policy == PowerTrip().label])
    estimated_s = [Estimate.of(one.scenario, seed=seed).policies["powertrip"] for seed in real.seed]
    return round(float(np.mean(estimated_s) / real.time_s.mean() - 1), 2)


if __name__ == "__main__":
    if "--record" in sys.argv:
        write_csv(RECORDED, pd.concat(map(recording, FITTED)))
    print(pd.DataFrame({name: errors(*case) for name, case in CHECKED.items()}).T.to_string())
    print({name: powertrip_error(name) for name, one in RECORDINGS.items() if one.scenario.protocol == "synchronous"})
