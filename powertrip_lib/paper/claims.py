"""The paper's claims, each with the measurement that tests it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.base.units import SIZE
from powertrip_lib.core.policies.centralized import Centralized
from powertrip_lib.core.policies.fixed_count import HighestPower, Random, Static
from powertrip_lib.core.policies.powertrip import PowerTrip
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.world.delay import delay_s
from powertrip_lib.experiments.learning_curves import accuracies, asked_k
from powertrip_lib.experiments.statistics import best_first, best_k, interval, only, outcomes, pair
from powertrip_lib.experiments.sweep import Sweep
from powertrip_lib.paper import paper_sweeps
from powertrip_lib.paper.background_data import TASKS
from powertrip_lib.paper.reported import BY_NETWORK, HOURS, ON_TRACES, PAPER_K
from powertrip_lib.paper.study import Study
from powertrip_lib.paper.verdicts import Evidence

OURS, LITERAL, AT_PAPER_K = PowerTrip().label, PowerTrip(gain="literal").label, f"static:k={PAPER_K}"
QUARTER, HALF, MERGED = Centralized(power=0.25), Centralized(power=0.5), Centralized(power=0.25, merged=True)


@dataclass(frozen=True)
class Claim:
    """`claimed` is the paper's size of the effect, if it gives one. `found` is None if it cannot be tested."""

    figure: str
    text: str
    found: Evidence | None
    claimed: float | None = None
    unit: str = "saving"  # or points, or sites
    about_equal: bool = False
    calibrated: bool = False  # decided by compute_time, which the paper does not give
    headline: str = ""  # its words in the short table, if it stands there
    ours: bool = False  # a question that we add


def claims(study: Study) -> Iterator[Claim]:
    """Every claim, in the paper's order. Runs come from the store where the other notebooks have made them."""
    for part in (_background, _no_delay, _valley, _race, _traces, _update_sizes, _other_data):
        yield from part(study)


def _background(study: Study) -> Iterator[Claim]:
    yield Claim("1", "AI takes over 30% of datacenter power by 2030 (a forecast)", None)
    transfer_s = float(delay_s(0, 10e9, 140e9))
    yield Claim(
        "Eq. 3", "140 GB over 10 Gbit/s takes about two minutes", _exact(1 - transfer_s / 120), about_equal=True
    )
    cells = study.recorded("cells")
    ends = 1 - np.array([cells["mean"].min() / 0.49, cells["mean"].max() / 0.74])
    found = Evidence(ends.mean(), ends.min(), ends.max()) if (cells.kind == "production").all() else None
    text = "Cells use 49 to 74% of their power (needs the official traces of production power)"
    yield Claim("2, 3", text, found, about_equal=True)


def _no_delay(study: Study) -> Iterator[Claim]:
    runs = _runs(study, paper_sweeps.no_delay(study.parameters, study.seed_plan))
    ks, table, each = study.parameters.curve_site_counts, accuracies(runs), outcomes(runs)
    few, middle, many = ks[0], ks[len(ks) // 2], ks[-1]
    final = table.xs(runs["round"].max(), axis=1, level="round")
    yield Claim(
        "6, 7a",
        f"With no delay, {many} sites end more accurate than {few}",
        _mean(final[many] - final[few]),
        unit="points",
    )
    yield Claim(
        "7b, 7c",
        f"With no delay, {many} sites arrive sooner than {few}",
        _saving(each, f"static:k={many}", f"static:k={few}"),
    )
    slowing = (final[middle] - final[few]) / (middle - few) - (final[many] - final[middle]) / (many - middle)
    text = f"Returns diminish: ten more sites add more accuracy below {middle} sites than above"
    yield Claim("7", text, _mean(10 * slowing), unit="points")
    gap, third = table[many] - table[few], max(runs["round"].max() // 3, 1)
    growth = gap.iloc[:, -third:].mean(axis=1) - gap.iloc[:, :third].mean(axis=1)
    text = f"The lead of {many} sites over {few} is small at first: less in the first {third} rounds than in the last"
    yield Claim("11", text, _mean(growth), unit="points")


def _valley(study: Study) -> Iterator[Claim]:
    each = outcomes(_runs(study, paper_sweeps.valley(study.parameters, study.seed_plan)))
    for side, k in (("few", asked_k(each).min()), ("many", asked_k(each).max())):
        text = f"A valley: too {side} sites cost time (k* = {best_k(each)} against k = {k})"
        yield Claim("8", text, _saving(each, f"static:k={best_k(each)}", f"static:k={k}"))


def _race(study: Study) -> Iterator[Claim]:
    runs = _runs(study, *paper_sweeps.race(study.parameters, study.seed_plan))
    each = outcomes(runs)
    yield from _against_static(each)
    yield from _against_fairer_rivals(study, each)
    yield from _against_other_baselines(each)
    k = only(runs, OURS).groupby("seed").k
    text = "PowerTrip starts small and grows: its last k is above its first"
    yield Claim("10", text, _mean(k.last() - k.first()), unit="sites")


def _against_static(each: pd.DataFrame) -> Iterator[Claim]:
    best, claimed = _at_k_star(each), BY_NETWORK["cnn"]
    text, short = (
        f"The best k is {PAPER_K}: it takes as long as {best}",
        f"The best fixed number of sites is about as quick as {PAPER_K}",
    )
    yield Claim("8", text, _saving(each, best, AT_PAPER_K), about_equal=True, headline=short)
    for policy, name in ((OURS, "PowerTrip"), (LITERAL, "Algorithm 1 read literally")):
        text, short = f"{name} beats the best static k ({best})", f"{name} beats the best fixed number"
        yield Claim("9", text, _saving(each, policy, best), claimed, headline=short)
        yield Claim(
            "9", f"{name} beats static at the paper's k = {PAPER_K}", _saving(each, policy, AT_PAPER_K), claimed
        )


def _against_fairer_rivals(study: Study, race: pd.DataFrame) -> Iterator[Claim]:
    """The best fixed set under any ranking, and two baselines at the k with which the calibrated world was fitted."""
    if not (fixed := study.best_fixed(paper_sweeps.RANKINGS)):
        return
    own, short = only(race, OURS), "PowerTrip beats the best fixed set under any ranking"
    found = _paired(own, outcomes(study.compare(fixed[:1])))
    yield Claim("9", f"{short} ({fixed[0]})", found, headline=short, ours=True)
    for rival in (HighestPower(k=PAPER_K), Random(k=PAPER_K)):
        found = _paired(own, outcomes(study.compare([rival], seeds=study.seed_plan.few)))
        text = f"PowerTrip beats {rival.name.replace('_', ' ')} at k = {PAPER_K}"
        yield Claim("9", text, found, 1 - HOURS["powertrip"] / HOURS[rival.name])


def _against_other_baselines(each: pd.DataFrame) -> Iterator[Claim]:
    for name in ("highest_power", "random", "fixed_radius"):
        setting = only(each, name).policy.iloc[0].partition(":")[2]
        text = f"PowerTrip beats {name.replace('_', ' ')}" + f" ({setting})" * bool(setting)
        yield Claim("9", text, _saving(each, OURS, name), 1 - HOURS["powertrip"] / HOURS[name])
    text, short = "PowerTrip beats centralised at 25% power", "PowerTrip beats one datacenter at 25% power"
    yield Claim("9", text, _saving(each, OURS, QUARTER.label), 0.5, calibrated=True, headline=short)
    yield Claim("9", f"{text} on merged data", _saving(each, OURS, MERGED.label), 0.5, calibrated=True)
    text = "PowerTrip takes as long as centralised at 50% power"
    yield Claim("9", text, _saving(each, OURS, HALF.label), about_equal=True, calibrated=True)
    order = {_at_k_star(each): "static", "highest_power": "highest power", QUARTER.label: "centralised at 25%"}
    order |= {"random": "random", "fixed_radius": "fixed radius"}
    steps = {(faster, slower): _saving(each, faster, slower) for faster, slower in pairwise(order)}
    faster, slower = min(steps, key=lambda step: steps[step].mean)
    text = (
        f"The baselines' order is {', '.join(order.values())}; its weakest step: {order[faster]} beats {order[slower]}"
    )
    yield Claim("9", text, steps[faster, slower], calibrated=True)


def _traces(study: Study) -> Iterator[Claim]:
    each = outcomes(_runs(study, *paper_sweeps.on_traces(study.parameters, study.seed_plan)))
    on = "On generated traces" if study.parameters.trace_power == "generated" else "On Google's traces"
    best, claimed = _at_k_star(each), ON_TRACES["static"]
    text, short = f"{on}, PowerTrip beats the best static k ({best})", f"{on} it beats the best fixed number"
    yield Claim("12", text, _saving(each, OURS, best), claimed, headline=short)
    yield Claim("12", f"{on}, PowerTrip beats static at k = {PAPER_K}", _saving(each, OURS, AT_PAPER_K), claimed)
    text = f"{on}, PowerTrip beats centralised at 25% power"
    yield Claim("12", text, _saving(each, OURS, QUARTER.label), ON_TRACES["centralized"], calibrated=True)


def _update_sizes(study: Study) -> Iterator[Claim]:
    each = outcomes(_runs(study, *paper_sweeps.update_sizes(study.parameters, study.seed_plan)))
    at = {size: runs.drop(columns="update_size") for size, runs in each.groupby("update_size")}
    for size, runs in at.items():
        rivals = best_first(runs[runs.policy != OURS]).policy.tolist()
        text = f"At {SIZE.format(size)}, PowerTrip beats the best of the {len(rivals)} baselines ({rivals[0]})"
        yield Claim("13", text, _saving(runs, OURS, rivals[0]), calibrated=rivals[0] == QUARTER.label)
    found = _saving(at[2e9], OURS, "static") if 2e9 in at else None
    short = "With 2 GB updates it beats the best fixed number"
    yield Claim("13", "At 2 GB, PowerTrip beats the best static k", found, 0.233, headline=short)
    found = _paired(only(at[1.5e9], OURS), only(at[1e9], OURS)) if {1e9, 1.5e9} <= at.keys() else None
    yield Claim("13", "PowerTrip arrives sooner at 1.5 GB than at 1 GB", found, 1 - 0.65 / 0.94)


def _other_data(study: Study) -> Iterator[Claim]:
    given, own = study.parameters, str(study.scenario.workload)
    networks = {
        name: (study.scenario if name == own else Scenario(workload=name)).spec.network
        for name in study.recorded("guesses").workload
    }
    for network in ("kwt", "lstm"):
        found, on = None, f"On {TASKS[network]}"
        for name in [name for name in networks if networks[name] == network][:1]:
            if name in given.other_workloads:
                runs = _runs(study, paper_sweeps.other_data(given, study.seed_plan, name))
            else:
                runs = study.compare([OURS, Static()])
            found = _saving(outcomes(runs), OURS, "static")
        short = f"{on} it beats the best fixed number"
        yield Claim("14", f"{on}, PowerTrip beats the best static k", found, BY_NETWORK[network], headline=short)


def _runs(study: Study, *sweeps: Sweep) -> pd.DataFrame:
    """The sweeps' rounds in one table, each run once."""
    return pd.concat(study._carry_out(*sweeps)).drop_duplicates(ignore_index=True)


def _at_k_star(race: pd.DataFrame) -> str:
    """A race lists static at k* before static at the paper's k."""
    return next(label for label in race.policy if label.startswith("static:"))


def _saving(each: pd.DataFrame, policy: str, baseline: str) -> Evidence:
    own, base = only(each, policy), only(each, baseline)
    return _exact(0.0) if own.policy.iloc[0] == base.policy.iloc[0] else _paired(own, base)


def _paired(own: pd.DataFrame, base: pd.DataFrame) -> Evidence:
    """On the seeds that both ran."""
    row: dict[str, Any] = pair(own[own.seed.isin(base.seed)], base[base.seed.isin(own.seed)])
    return Evidence(row["saving"], row["saving_low"], row["saving_high"], row["bound"], row["seeds"])


def _mean(values: Any) -> Evidence:
    return Evidence(*interval(values), seeds=len(values))


def _exact(value: float) -> Evidence:
    return Evidence(value, value, value)
