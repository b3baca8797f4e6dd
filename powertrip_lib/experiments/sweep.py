"""A grid of settings, policies and seeds into one tidy table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, Self

import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.policies.fixed_count import FixedCount, Static
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.scenario import Scenario, plain_value
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.world.costs import MEASURES, in_currency
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.measures import as_measure, known_costs
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.site_counts import between, beyond, fleet_size, whole_range
from powertrip_lib.experiments.statistics import best_k

MAX_RUNS = 100_000
Grid = Mapping[str, Sequence[Any]]
Source = Callable[[Sequence[Job]], list[pd.DataFrame]]
"""Gives each job's `rounds_table`."""


class Unavailable(InputError):
    """A source that does not train lacks a run."""


class Sweep:
    """Every combination of a grid's values, with every policy and seed.

    A policy of k sites that is given no k takes k*, the best k for the static policy (Eq. 9). It is sought over the
    fleet's whole range, or else among `site_counts`, and past their edge if the best is there.
    """

    def __init__(
        self,
        scenario: Scenario,
        grid: Grid,
        policies: Iterable[Policy | str],
        seeds: Iterable[int],
        site_counts: Sequence[int] | None = None,
    ) -> None:
        self.keys, self.site_counts = list(grid), site_counts
        self.policies = list(dict.fromkeys(map(as_policy, _listed("policies", policies))))
        if len({policy.label for policy in self.policies}) < len(self.policies):
            raise InputError("Two different policies have the same label; give them different names.")
        self.seeds = list(dict.fromkeys(map(_seed, _listed("seeds", seeds))))
        values = [_listed(key, grid[key]) for key in grid]
        if (count := prod(map(len, [*values, self.policies, self.seeds]))) > MAX_RUNS:
            raise InputError(f"That is {count:,} runs; the limit is {MAX_RUNS:,}. Split the sweep.")
        points = (dict(zip(grid, point, strict=True)) for point in product(*values))
        self.scenarios = list(dict.fromkeys(scenario.replace(**point) for point in points))
        self._search_seeds: Sequence[int] = self.seeds
        self._searched: FixedCount = Static()
        self.cut_short: dict[Scenario, int] = {}  # each k* that `search` left at an edge, as its source had no more

    def searching(self, seeds: Sequence[int], policy: FixedCount | None = None) -> Self:
        """This sweep, with k* sought on other seeds than its own, and perhaps for another policy than static."""
        self._search_seeds, self._searched = seeds, policy or Static()
        return self

    def search_jobs(self) -> list[Job]:
        """The static runs with which the search for k* begins, if some policy needs it."""
        scenarios = self.scenarios if any(map(_needs_k, self.policies)) else []
        return [job for scenario in scenarios for job in self._tries(scenario, self.first_counts(scenario))]

    def first_counts(self, scenario: Scenario) -> Sequence[int]:
        """The numbers of sites with which the search for k* begins."""
        return self.site_counts or whole_range(fleet_size(scenario))

    def jobs(self, k_of: Mapping[Scenario, int] | None = None) -> list[Job]:
        """The sweep's own runs, given each scenario's k*. Without `k_of`, those that need none."""
        return [
            Job(
                scenario,
                policy.model_copy(update={"k": k_of[scenario]}) if k_of and _needs_k(policy) else policy,
                seed,
            )
            for scenario, policy, seed in product(self.scenarios, self.policies, self.seeds)
            if k_of or not _needs_k(policy)
        ]

    def search(self, source: Source, by: str = "time") -> dict[Scenario, int]:
        """Each scenario's k*; empty if no policy needs it."""
        as_measure(by)  # so that a wrong one is an error before any training
        jobs = self.search_jobs()
        found: dict[Scenario, dict[Job, pd.DataFrame]] = {}
        for job, rounds in zip(jobs, source(jobs), strict=True):
            found.setdefault(job.scenario, {})[job] = rounds
        return {scenario: self._closed_in(scenario, runs, source, by) for scenario, runs in found.items()}

    def _closed_in(self, scenario: Scenario, runs: dict[Job, pd.DataFrame], source: Source, by: str) -> int:
        """k*, from the first runs and as many more as it takes. Records hold a search as far as it once went."""
        tried, fleet = list(self.first_counts(scenario)), fleet_size(scenario)
        while True:
            best = best_k(pd.concat(_as_static(job, rounds) for job, rounds in runs.items()), by)
            counts = beyond(best, tried, fleet) if self.site_counts else between(best, tried)
            if not counts:
                return best
            jobs = self._tries(scenario, counts)
            try:
                runs |= zip(jobs, source(jobs), strict=True)
            except Unavailable:
                self.cut_short[scenario] = best
                return best
            tried += counts

    def _tries(self, scenario: Scenario, counts: Iterable[int]) -> list[Job]:
        policies = [self._searched.model_copy(update={"k": k}) for k in counts]
        return [Job(scenario, policy, seed) for policy, seed in product(policies, self._search_seeds)]

    def table(self, source: Source, jobs: Sequence[Job] | None = None, by: str = "time") -> pd.DataFrame:
        """One row a round, of all the runs or of `jobs`."""
        jobs = list(dict.fromkeys(self.jobs(self.search(source, by)) if jobs is None else jobs))
        tables = [labelled(job, rounds, self.keys) for job, rounds in zip(jobs, source(jobs), strict=True)]
        return pd.concat(tables, ignore_index=True)


def rounds_table(run: Run) -> pd.DataFrame:
    """A run's rounds: `round`, `k`, `seconds`, `accuracy`, `loss`, how the run ended, and the costs that are known."""
    rows = [(n, len(r.sites), r.seconds, r.accuracy, r.loss) for n, r in enumerate(run.rounds, start=1)]
    table = pd.DataFrame(rows, columns=["round", "k", "seconds", "accuracy", "loss"]).assign(status=run.status)
    costs = {in_currency(name, run.currency): [getattr(past, name) for past in run.rounds] for name in MEASURES}
    return known_costs(table.assign(**costs))


def training_source(runner: Runner) -> Source:
    """Rounds from the run store and from training."""
    return lambda jobs: [rounds_table(run) for run in runner.runs(jobs)]


def sweep(
    scenario: Scenario,
    grid: Grid,
    policies: Iterable[Policy | str],
    seeds: Iterable[int] = (0, 1, 2),
    *,
    site_counts: Sequence[int] | None = None,
    by: str = "time",
    jobs: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Run every policy and seed at every point of a grid of scenario keys; one row a round.

    Args:
        grid: values to try for some keys. Each key becomes a column, in SI.
        site_counts: where to start the search for k*, for policies that are given no k. By default it is everywhere.
        by: what k* is best in: "time", "energy", "money" or "carbon".
        jobs: processes to use on a CPU; by default one for each core that this process is allowed.
        scheduler: the address of a Dask scheduler to train on instead.

    >>> runs = sweep(Scenario(max_rounds=1), {"compute_time": ["2 s", "8 s"]}, ["static:k=2"], seeds=[0])
    >>> runs.compute_time.tolist()
    [2.0, 8.0]
    """
    plan = Sweep(scenario, grid, policies, seeds, site_counts)
    return plan.table(training_source(Runner(jobs, scheduler)), by=by)


def compare(
    scenario: Scenario, policies: Iterable[Policy | str], seeds: Iterable[int] = (0, 1, 2), **options: Any
) -> pd.DataFrame:
    """Run policies on the same sites and data for each seed: a `sweep`, with its options, and no grid.

    >>> compare(Scenario(max_rounds=2), ["static:k=2"], seeds=[0])[["policy", "round", "k", "status"]]
           policy  round  k       status
    0  static:k=2      1  2  not reached
    1  static:k=2      2  2  not reached
    """
    return sweep(scenario, {}, policies, seeds, **options)


def run(scenario: Scenario, policy: Policy | str, seed: int = 0, *, save: Path | str | None = None) -> Run:
    """One run in full, with each round's sites and what the policy weighed.

    `save` is a folder for the trained model: an adapter that `peft` loads, or else `weights.npz`.

    >>> run(Scenario(max_rounds=2), "powertrip:start=3,window=1").weighed().k.tolist()
    [2, 3, 4]
    """
    plan, runner = Sweep(scenario, {}, [policy], [seed]), Runner()
    (job,) = plan.jobs(plan.search(training_source(runner)))
    return runner.runs([job])[0] if save is None else runner.run_and_save(job, Path(save))


def labelled(job: Job, rounds: pd.DataFrame, keys: Sequence[str] = ()) -> pd.DataFrame:
    """A `rounds_table` with the job's policy, seed, target and `keys`: the form that statistics and plots take."""
    settings = {key: getattr(job.scenario, key) for key in keys}
    return pd.DataFrame(
        {key: plain_value(value) for key, value in settings.items()}
        | {"policy": job.policy.label, "seed": job.seed}
        | {name: column.to_numpy() for name, column in rounds.items()}
        | {"elapsed_s": rounds.seconds.to_numpy().cumsum(), "target": job.scenario.target_accuracy}
        | {"hold_rounds": job.scenario.hold_rounds}
        | ({"target_loss": job.scenario.target_loss} if job.scenario.target_loss else {})
    )


def _as_static(job: Job, rounds: pd.DataFrame) -> pd.DataFrame:
    """A run of any policy of k sites, under the label by which `best_k` knows that k."""
    assert isinstance(job.policy, FixedCount)
    return labelled(job, rounds).assign(policy=Static(k=job.policy.k).label)


def _needs_k(policy: Policy) -> bool:
    return isinstance(policy, FixedCount) and policy.k is None


def _listed(name: str, values: Any) -> list[Any]:
    is_one = isinstance(values, str | Policy) or not isinstance(values, Iterable)
    if not (listed := [values] if is_one else list(values)):
        raise InputError(f"{name}: give at least one value.")
    return listed


def _seed(given: Any) -> int:
    if not str(given).isdecimal():
        raise InputError(f"seeds: {given!r} should be a whole number, 0 or more.")
    return int(given)
