"""The arena: any policies, over fixed scenarios, against the best static k in hindsight."""

import math
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.parameter_files import read_yaml
from powertrip_lib.base.paths import editable, project_file
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.policies.fixed_count import Static
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.workloads.data_loading import at_hand
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.hindsight import BUFFERS, REFERENCES, Setting, searches, walk
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.statistics import UNKNOWN, bound_of, diverged, interval, merit, only, outcomes
from powertrip_lib.experiments.sweep import Source, Sweep, labelled, training_source

CROSSINGS = {"first": 1, "held": 3}  # rounds in a row at or above the target
BASELINE, OVERALL, WORST = Static().label, "geometric mean", "worst case"


def fixed_scenarios(names: Iterable[str] = (), wide: bool = False, language: bool = False) -> dict[str, Scenario]:
    """The seven scenarios, those and four `wide` ones, the four of a `language` model, or those named.

    Where data is missing its download stands in, with a warning.
    """
    seven = read_yaml(editable("params") / "arena" / "scenarios.yaml")
    wider, gpts = (read_yaml(project_file(f"params/arena/{name}.yaml")) for name in ("wider", "language"))
    listed = seven | wider | gpts | seven  # a user's own copy comes first, and has the last word
    usual = [*(seven if wide or not language else ()), *(wider if wide else ()), *(gpts if language else ())]
    del listed["format_version"]
    scenarios = {}
    for name in list(names) or [name for name in listed if name in usual]:
        if name not in listed:
            raise unknown("scenario", name, listed)
        keys = dict(listed[name])
        if name not in seven and "sites_file" in keys:
            keys["sites_file"] = project_file(keys["sites_file"])
        data = "builtin_text" if keys.get("builtin_text") == "shakespeare" else "workload"
        found, notice = at_hand(keys[data])
        if notice:
            warnings.warn(notice, stacklevel=2)
        scenarios[f"{name} (on {found})" if notice else name] = Scenario(**keys).replace(**{data: found})
    return scenarios


def arena(
    policies: Iterable[Policy | str],
    scenarios: Mapping[str, Scenario] | None = None,
    seeds: Iterable[int] = range(10),
    *,
    against: Policy | str = BASELINE,
    tune_steps: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Race policies and the baseline that they are held `against`; a row for each crossing, scenario, policy and seed.

    A k or a deadline that is not given is tuned in hindsight for each scenario; `setting` says what came of it.
    With `tune_steps`, so are everyone's local steps. The entrants "best_steps", "best_fixed", "fedbuff" and
    "async_diloco" are the static policy with more of its settings tuned. `standings` turns the result into ratios.

    >>> tiny = {"tiny": Scenario(site_count=2, max_rounds=3, held_out_samples=50)}
    >>> arena(["all"], tiny, seeds=[0], jobs=1).policy.tolist()
    ['static', 'static', 'all', 'all']
    """
    source = training_source(Runner(jobs, scheduler))
    given = [policies] if isinstance(policies, str | Policy) else list(policies)
    entrants = [one if one in REFERENCES else as_policy(one) for one in (against, *given)]
    field = Sweep(
        Scenario(), {}, [Static() if isinstance(one, str) else one for one in entrants] if given else [], seeds
    )
    scenarios = scenarios or fixed_scenarios()
    for entrant in entrants:
        if not any(searches(entrant, scenario, tune_steps) for scenario in scenarios.values()):
            raise InputError(
                f"{entrant} can run in none of these scenarios. A buffer needs sites that compute apart, in a star,"
                " and async_diloco needs algorithm=diloco too."
            )
    tables = [
        _entry(source, name, scenario, entrant, field.seeds, tune_steps)
        for name, scenario in scenarios.items()
        for entrant in dict.fromkeys(entrants)
        if searches(entrant, scenario, tune_steps)
    ]
    return pd.concat(tables, ignore_index=True)


def _entry(
    source: Source, name: str, scenario: Scenario, entrant: Policy | str, seeds: list[int], tune_steps: bool
) -> pd.DataFrame:
    policy, label = (entrant, entrant.label) if isinstance(entrant, Policy) else (Static(), entrant)

    def jobs_at(setting: Setting, heat: Sequence[int]) -> list[Job]:
        changes = {key: value for key, value in setting.items() if key in Scenario.model_fields}
        tuned = policy.model_copy(update={key: setting[key] for key in setting.keys() - changes.keys()})
        if changes.get("protocol") in BUFFERS:  # their rounds are many and short
            changes["max_rounds"] = 3 * scenario.max_rounds
        return [Job(scenario.replace(hold_rounds=max(CROSSINGS.values()), **changes), tuned, seed) for seed in heat]

    def trials(settings: Sequence[Setting], heat: Sequence[int]) -> list[pd.DataFrame]:
        jobs = [jobs_at(setting, heat) for setting in settings]
        rounds = iter(source([job for own in jobs for job in own]))
        return [
            pd.concat([labelled(job, next(rounds)) for job in own], ignore_index=True).assign(
                policy=" ".join(f"{key}={value}".removesuffix(".0") for key, value in setting.items())
            )
            for setting, own in zip(settings, jobs, strict=True)
        ]

    print(f"{name}: {label}", file=sys.stderr)
    tried = [rounds for axes in searches(entrant, scenario, tune_steps) for rounds in walk(axes, trials, seeds)]
    rows = []
    for crossing, hold in CROSSINGS.items():
        best = min((outcomes(rounds.assign(hold_rounds=hold)) for rounds in tried), key=merit)
        head = {"crossing": crossing, "scenario": name, "policy": label, "setting": best.policy}
        rows.append(pd.DataFrame(head | dict(best.drop(columns="policy").items())))
    return pd.concat(rows)


def standings(results: pd.DataFrame, against: str = BASELINE) -> pd.DataFrame:
    """Each policy's time as a `ratio` to that of the entrant `against`, with a paired 95% interval. Below 1 is faster.

    A row for each scenario, one for the geometric mean over them, and the worst scenario's row again.
    `bound` says of the *saving*, as in `paired`, what the runs that missed make of it.
    A run that diverged leaves no ratio.

    >>> results = pd.DataFrame({"policy": ["static", "mine"], "time_s": [100, 80]})
    >>> standings(results.assign(crossing="first", scenario="a", seed=0, reached=True, setting="")).ratio.tolist()
    [0.8, 0.8, 0.8]
    """
    is_baseline = results.policy == only(results, against).policy.iloc[0]
    both = results[~is_baseline].merge(
        results[is_baseline], on=["crossing", "scenario", "seed"], suffixes=("", "_base")
    )
    if both.empty:
        raise InputError(f"Nothing raced against {against}. Name another policy, in a scenario where both can run.")
    rows = []
    for (crossing, policy), own in both.groupby(["crossing", "policy"], sort=False):
        by_scenario = [_ratio(name, part) for name, part in own.groupby("scenario", sort=False)]
        worst = max(by_scenario, key=lambda row: np.nan_to_num(row["ratio"], nan=np.inf)) | {"scenario": WORST}
        names = {"crossing": crossing, "policy": policy, "baseline": own.policy_base.iloc[0]}
        rows += [names | row for row in (*by_scenario, _ratio(OVERALL, own), worst)]
    return pd.DataFrame(rows)


def _ratio(scenario: str, runs: pd.DataFrame) -> dict[str, Any]:
    by_seed = np.log(runs.time_s / runs.time_s_base).groupby(runs.seed).mean()
    blew_up = diverged(runs).any()
    ratio, low, high = map(math.exp, UNKNOWN if blew_up else interval(by_seed))
    bound = "diverged" if blew_up else bound_of(runs.reached, runs.reached_base)
    row = {"scenario": scenario, "ratio": round(ratio, 10), "low": low, "high": high}
    return row | {"bound": bound, "missed": int((~runs.reached).sum())}
