"""Results in words, for the terminal, captions and notebooks."""

import math
from collections.abc import Container, Sequence

import pandas as pd

from powertrip_lib.base.units import DURATION, RATE, SIZE
from powertrip_lib.core.scenario import TRACE_SOURCES, Scenario
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.core.world.work import REFERENCE_SAMPLES, work_s
from powertrip_lib.experiments.measures import MEASURES, Measure, as_measure
from powertrip_lib.experiments.statistics import settings_of, summarise
from powertrip_lib.sites.google_power import traces
from powertrip_lib.sites.wind_and_solar import farms

_FOURFOLD = -3  # as a saving
_MEASURES = {"update_size": SIZE, "balance_size": SIZE, "bandwidth": RATE, "aggregator_bandwidth": RATE} | {
    "compute_time": DURATION,
    "shift_time": DURATION,
}


def setting_text(key: str, value: object) -> str:
    """A scenario key's value as people write it.

    >>> setting_text("update_size", 2e9)
    '2 GB'
    """
    if pd.isna(value):
        return "none"
    return _MEASURES[key].format(value) if key in _MEASURES and isinstance(value, float) else str(value)


def describe(scenario: Scenario, seeds: Sequence[int], power: str | None = None, varied: bool = False) -> str:
    """The data, target, charges, seeds and any stand-in behind a result.

    `power` describes known traces. `varied` says that the result may be of variations on the scenario.

    >>> print(*describe(Scenario(), [0, 1, 2]).split("; "), sep="\\n")
    MNIST digits, Dirichlet 0.1, small model, target 80%
    1.5 GB updates and 8 s of compute a round
    3 seeds, 95% intervals
    real training, simulated clock.
    """
    split = f"Dirichlet {scenario.dirichlet_alpha:g}" if scenario.split == "dirichlet" else f"split: {scenario.split}"
    if scenario.power in TRACE_SOURCES:
        power = power or traces(str(scenario.power)).description
    elif scenario.power == "wind_and_solar":
        power = power or farms().description
    data, model = scenario.spec.title, "" if scenario.spec.network == "own" else f"{scenario.model} model, "
    if scenario.corpus:
        data, model = str(scenario.corpus), f"{scenario.adapter or f'{scenario.model} GPT from scratch'}, "
    target = f"loss {scenario.target_loss:g}" if scenario.target_loss else f"{100 * scenario.target_accuracy:g}%"
    parts = [
        f"{data}, {split}, {model}target {target}",
        _charged(scenario) + (", unless varied" if varied else ""),
        f"{len(seeds)} seeds, 95% intervals" if len(seeds) > 1 else "1 seed",
        "real training, simulated clock",
        "" if scenario.protocol == "synchronous" else f"protocol {scenario.protocol}",
        power,
    ]
    return "; ".join(filter(None, parts)) + "."


def _charged(scenario: Scenario) -> str:
    """The bytes that the clock charges for, and the compute time at one site with full power."""
    if scenario.local_epochs:
        compute = f"{DURATION.format(scenario.compute_time)} of compute for {REFERENCE_SAMPLES[scenario.work]} samples"
    else:
        batch = scenario.global_batch if scenario.work == "pooled" else scenario.batch_size
        round_s = float(work_s(scenario, scenario.local_steps, batch))
        compute = f"{DURATION.format(_rounded(round_s))} of compute a round"
    return f"{SIZE.format(_rounded(update_bytes(scenario)))} updates and {compute}"


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def readable_summary(runs: pd.DataFrame, by: str = "time") -> pd.DataFrame:
    """`summarise` as text, to show to a person. A cost that it is `by` stands beside the time."""
    measure = as_measure(by, runs)
    costs = [] if by == "time" else [_mean_text(row, measure) for row in summarise(runs, by).to_dict("records")]
    table = _readable_times(runs)
    if costs:
        table.insert(list(table).index("rounds"), f"{by} to the target", costs)
    return table


def _readable_times(runs: pd.DataFrame) -> pd.DataFrame:
    has_accuracy = runs.accuracy.notna().all()
    return pd.DataFrame(
        {key: setting_text(key, row[key]) for key in settings_of(runs)}
        | {
            "policy": row["policy"],
            "reached": f"{row['reached']} of {row['seeds']}" + f", {row['diverged']} diverged" * bool(row["diverged"]),
            time_name(row): _mean_text(row, MEASURES["time"]),
            "rounds": f"{row['rounds']:.1f}",
            "last k": f"{row['k']:.0f}",
        }
        | ({"accuracy": f"{row['accuracy']:.1%}"} if has_accuracy else {})
        | ({"loss": f"{row['loss']:.3f}"} if "loss" in row else {})
        for row in summarise(runs).to_dict("records")
    )


def time_name(each: Container[str]) -> str:
    """What the times of `outcomes` or `summarise` are times to."""
    return "time-to-target" if "loss" in each else "time-to-accuracy"


def _mean_text(row: dict, measure: Measure) -> str:
    mean, high = row[measure.named("mean")], row[measure.named("high")]
    if row["diverged"]:
        return "diverged"
    if row["lower_bound"]:
        return f"{'over' if mean >= 0 else 'so far'} {measure.number(mean)} {measure.unit}"
    spread = "" if math.isnan(high) else f" ± {measure.number(high - mean)}"
    return f"{measure.number(mean)}{spread} {measure.unit}"


def less_or_more(saving: float) -> str:
    """A saving as words to put before "time".

    >>> less_or_more(-0.03), less_or_more(-11)
    ('3% more', '12 times the')
    """
    if saving < _FOURFOLD:
        return f"{1 - saving:,.0f} times the"
    return f"{abs(saving):.0%} {'more' if round(saving, 2) < 0 else 'less'}"


def interval_text(low: float, high: float) -> str:
    """The ends of a saving's interval. An end that is too far off to mean anything is put in words.

    >>> interval_text(-0.03, 0.25), interval_text(-24258.95, 0.99), interval_text(-40, -20)
    ('3% more to 25% less', 'many times more to 99% less', 'many times more at both ends')
    """
    if high < _FOURFOLD:
        return "many times more at both ends"
    return f"{'many times more' if low < _FOURFOLD else less_or_more(low)} to {less_or_more(high)}"


def saving_text(row: pd.Series) -> str:
    """A row of `paired` as a phrase.

    >>> saving_text(pd.Series({"saving": 0.12, "saving_low": -0.03, "saving_high": 0.25, "bound": "exact"}))
    '12% less time (95% interval: 3% more to 25% less, so these seeds cannot tell the two apart)'
    """
    if row.bound == "diverged":
        return "no saving, as it diverged"
    ends = interval_text(row.saving_low, row.saving_high)
    alike = ", so these seeds cannot tell the two apart" * bool(row.saving_low < 0 < row.saving_high)
    notes = [] if math.isnan(row.saving_low) else [f"95% interval: {ends}{alike}"]
    notes += [] if row.bound == "exact" else ["some runs missed the target and count with the time they had used"]
    return f"{less_or_more(row.saving)} time" + f" ({'; '.join(notes)})" * bool(notes)


BASELINES = {
    "static": "the best static k in hindsight",
    "best_steps": "the best fixed sites and steps in hindsight",
    "best_fixed": "the best fixed sites, steps and protocol in hindsight",
}


def readable_standings(standings: pd.DataFrame, crossing: str) -> pd.DataFrame:
    """The arena's `standings` as text, a row a scenario and a column a policy."""

    def cell(row: pd.Series) -> str:
        if row.bound == "diverged":
            return "diverged"
        ends = "" if math.isnan(row.low) else f" ({row.low:.2f} to {row.high:.2f})"
        sign = {"exact": "", "at most": "over ", "at least": "under ", "unknown": "? "}[row.bound]
        return f"{sign}{row.ratio:.2f}{ends}" + f", {row.missed} not reached" * bool(row.missed)

    own = standings[standings.crossing == crossing]
    cells = own.assign(text=own.apply(cell, axis=1))
    table = cells.pivot_table("text", "scenario", "policy", aggfunc="first", sort=False)
    return table.fillna("cannot run").rename_axis(columns=None).reset_index()
