"""From rounds to runs, to means over seeds, to paired comparisons. Intervals are Student's t at 95%.

A run that misses its target is never dropped. It counts with what it had used, so a mean that includes it is a
lower bound. A run that diverged stopped early and would never have arrived, so it earns no saving.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.core.simulation import arrival
from powertrip_lib.experiments.measures import as_measure, costs_among


class Interval(NamedTuple):
    """A mean and its 95% interval. One value alone has no interval: the ends are then NaN."""

    mean: float
    low: float
    high: float


UNKNOWN = Interval(math.nan, math.nan, math.nan)


def interval(values: ArrayLike) -> Interval:
    """The mean of one value a seed, with its interval.

    >>> [round(end, 2) for end in interval([1, 2, 3])]
    [2.0, -0.48, 4.48]
    """
    from scipy.special import stdtrit

    values = np.asarray(values, float)
    count, mean = len(values), float(values.mean())
    half = float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / math.sqrt(count)) if count > 1 else math.nan
    return Interval(mean, mean - half, mean + half)


def settings_of(table: pd.DataFrame) -> list[str]:
    """The columns that a grid varied, which are those before `policy`."""
    return list(table.columns[: list(table.columns).index("policy")])


def outcomes(runs: pd.DataFrame) -> pd.DataFrame:
    """One row a run, from one row a round. A table that is one row a run already comes back as it is.

    `time_s` is the time-to-accuracy if the run `reached` its target, and otherwise the time that it had used.
    `rounds`, `k` and `accuracy` are as of that moment, and so is `loss`, which is kept under a `target_loss`.
    `energy_kwh`, `cost_usd` and `carbon_kg`, where the rounds have them, are the totals up to that moment.

    >>> from powertrip_lib import Scenario, compare
    >>> outcomes(compare(Scenario(max_rounds=2), ["static:k=2"], seeds=[0]))[["rounds", "reached"]]
       rounds  reached
    0       2    False
    """
    if "time_s" in runs:
        return runs
    run = [*settings_of(runs), "policy", "seed"]
    accuracy, target, hold = (runs[name].to_numpy() for name in ("accuracy", "target", "hold_rounds"))
    if "target_loss" in runs:  # a loss arrives as its negative would
        limit = runs.target_loss.to_numpy(float, na_value=np.nan)
        accuracy, target = np.where(limit > 0, -runs.loss, accuracy), np.where(limit > 0, -limit, target)
    ends = {}  # the row in which each run arrived, or its last
    costs = costs_among(runs)
    so_far = runs[costs].to_numpy(float, copy=True)
    for rows in runs.groupby(run, sort=False, dropna=False).indices.values():
        so_far[rows] = so_far[rows].cumsum(axis=0)
        done = arrival(accuracy[rows], target[rows[0]], hold[rows[0]])
        ends[rows[(done or len(rows)) - 1]] = done is not None
    last = runs.iloc[sorted(ends)].assign(reached=[ends[row] for row in sorted(ends)])
    last = last.assign(**dict(zip(costs, so_far[sorted(ends)].T, strict=True)))
    last = last.assign(status=last.status.mask(last.reached, "reached"))
    last = last.rename(columns={"elapsed_s": "time_s", "round": "rounds"})
    scores = ["accuracy", "loss"] if "target_loss" in runs else ["accuracy"]
    return last[[*run, "status", "reached", "time_s", "rounds", "k", *scores, *costs]].reset_index(drop=True)


def summarise(runs: pd.DataFrame, by: str = "time") -> pd.DataFrame:
    """One row a policy and setting: how many `seeds` `reached` the target, and `mean_s` with its interval.

    `by` may also be "energy", "money" or "carbon", which give `mean_kwh`, `mean_usd` or `mean_kg`.

    >>> from powertrip_lib import Scenario, compare
    >>> summarise(compare(Scenario(max_rounds=2), ["static:k=2"], seeds=[0]))[["reached", "lower_bound"]]
       reached  lower_bound
    0        0         True
    """
    each, keys, measure = outcomes(runs), [*settings_of(runs), "policy"], as_measure(by, runs)
    measure.check(each)
    rows = []
    for values, group in each.groupby(keys, sort=False, dropna=False):
        mean, low, high = interval(group[measure.column])
        if by != "money":  # a price may be negative
            low = max(low, 0.0)
        rows.append(
            dict(zip(keys, values, strict=True))
            | {"seeds": len(group), "reached": int(group.reached.sum())}
            | {"diverged": int(diverged(group).sum()), "lower_bound": not group.reached.all()}
            | {measure.named("mean"): mean, measure.named("low"): low, measure.named("high"): high}
            | {"rounds": group.rounds.mean(), "k": group.k.mean(), "accuracy": group.accuracy.mean()}
            | ({"loss": group.loss.mean()} if "loss" in group else {})
        )
    return pd.DataFrame(rows)


def paired(runs: pd.DataFrame, baseline: str, by: str = "time") -> pd.DataFrame:
    """Every other policy against `baseline` (a label, or a name that only one label has), seed by seed.

    `saving` is 1 minus the geometric mean of the ratio of times: 0.25 is a quarter less time than the baseline.
    `difference_s` is the policy's time minus the baseline's. `bound` says what runs that missed make of the
    saving: it is "exact", "at least" (the baseline missed), "at most" (the policy missed) or "unknown" (both).
    If a run of the policy diverged, it is "diverged", and the saving and the difference are NaN.

    `by` may also be "energy", "money" or "carbon", and the difference is then in kWh, USD or kg. Where a run's total
    is zero or less, as under negative prices, a ratio means nothing: the saving is NaN, and the difference stands.

    >>> each = pd.DataFrame({"policy": ["a", "b"], "seed": 0, "reached": True, "time_s": [75.0, 100.0]})
    >>> paired(each, baseline="b")[["policy", "saving", "difference_s", "bound"]]
      policy  saving  difference_s  bound
    0      a    0.25         -25.0  exact
    """
    each, settings = outcomes(runs), settings_of(runs)
    rows = []
    for values, point in each.groupby(settings, sort=False, dropna=False) if settings else [((), each)]:
        base = only(point, baseline)
        for policy, own in point[point.policy != base.policy.iloc[0]].groupby("policy", sort=False):
            names = {"policy": policy, "baseline": base.policy.iloc[0]}
            rows.append(dict(zip(settings, values, strict=True)) | names | pair(own, base, by))
    return pd.DataFrame(rows)


def pair(own: pd.DataFrame, base: pd.DataFrame, by: str = "time") -> dict[str, object]:
    """One row of `paired`, from two tables of one run a seed."""
    measure = as_measure(by, own)
    measure.check(pd.concat([own, base]))
    both = own.merge(base, on="seed", suffixes=("", "_base"))
    if not len(both) == len(own) == len(base):
        raise InputError("A paired comparison needs one run of each policy for each of the same seeds.")
    used, base_used = both[measure.column], both[f"{measure.column}_base"]
    bound = bound_of(both.reached, both.reached_base)
    log_ratio, difference = UNKNOWN, interval(used - base_used)
    if diverged(own).any():
        bound, difference = "diverged", UNKNOWN
    elif min(used.min(), base_used.min()) > 0:
        log_ratio = interval(np.log(used / base_used))
    elif bound != "exact":  # a run that is paid to draw power would have gained by going on
        bound = "unknown"
    saving, saving_high, saving_low = (1 - math.exp(end) for end in log_ratio)
    row = {"seeds": len(both), "saving": saving, "saving_low": saving_low, "saving_high": saving_high, "bound": bound}
    names = map(measure.named, ("difference", "difference_low", "difference_high"))
    return row | dict(zip(names, difference, strict=True))


def diverged(each: pd.DataFrame) -> pd.Series:
    """Which rows of `outcomes` are runs that diverged."""
    return each.status == "diverged" if "status" in each else pd.Series(False, each.index)


def bound_of(reached: pd.Series, baseline_reached: pd.Series) -> str:
    """What runs that missed the target make of a saving; see `paired`."""
    return [["unknown", "at most"], ["at least", "exact"]][int(reached.all())][int(baseline_reached.all())]


def only(runs: pd.DataFrame, policy: str) -> pd.DataFrame:
    """The rows of one policy, given by its label or by a name that only one label has."""
    labels = list(runs.policy.unique())
    matching = [policy] if policy in labels else [label for label in labels if label.split(":")[0] == policy]
    if not matching:
        raise unknown("policy", policy, labels)
    if len(matching) > 1:
        raise InputError(f"{policy!r} could be any of {', '.join(matching)}; give the whole label.")
    return runs[runs.policy == matching[0]]


def merit(each: pd.DataFrame, by: str = "time") -> tuple[float, float, float]:
    """Less is better, as in Eq. 9: first the share of runs that missed, then of those that diverged, then the mean."""
    measure = as_measure(by, each)
    measure.check(each)
    if each.reached.any():
        mean = each[measure.column].mean()
    else:
        mean = each.loss.mean() if "loss" in each and each.loss.notna().any() else -each.accuracy.mean()
    return 1 - each.reached.mean(), diverged(each).mean(), mean


def best_first(runs: pd.DataFrame, by: str = "time") -> pd.DataFrame:
    """The rows of `summarise`, in order of `merit`."""
    each = outcomes(runs)
    merits = [merit(own, by) for _, own in each.groupby([*settings_of(each), "policy"], sort=False, dropna=False)]
    return summarise(each, by).iloc[sorted(range(len(merits)), key=merits.__getitem__)]


def best_k(runs: pd.DataFrame, by: str = "time") -> int:
    """k* (Eq. 9) among one scenario's static runs: the k that always arrives with the least mean time, or cost.

    If no k always arrives, it is the one that arrives most often; if none ever does, the one that comes closest.

    >>> each = pd.DataFrame({"policy": ["static:k=5", "static:k=9"], "reached": [False, True]})
    >>> best_k(each.assign(seed=0, time_s=[10.0, 50.0], k=[5, 9], accuracy=[0.5, 0.8]))
    9
    """
    each = outcomes(runs)
    static = each[each.policy.str.fullmatch(r"static:k=\d+")]
    if static.empty or static.duplicated(["policy", "seed"]).any():
        raise InputError("k* needs runs of Static(k=...) in one scenario.")
    label, _ = min(static.groupby("policy", sort=False), key=lambda labelled: merit(labelled[1], by))
    return int(label.removeprefix("static:k="))
