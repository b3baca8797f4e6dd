"""Time against energy, money and carbon: the sets that no other beats, and the best within limits.

This is a knapsack problem. Up to `EXACT_SITES` every set is tried. Beyond, the candidates are the cheapest
sites among the quickest, and the best of them are then improved a site at a time.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.seeds import stream
from powertrip_lib.core.world.costs import MEASURES, totalled
from powertrip_lib.planner.fastest_set import EFFORT, Found, fastest, spread
from powertrip_lib.planner.job_pace import Pace
from powertrip_lib.planner.planning_problem import Outcomes, Problem, SetRound
from powertrip_lib.planner.training_job import BUDGETS

EXACT_SITES = 16
FEW_SITES = 13  # whose every set is tried sooner than a real job's search ends
STARTS = 4
_NEEDS = {"energy_kwh": "a column gpus", "cost_usd": "a column of prices", "carbon_kg": "gpus and a carbon column"}
_KEYS = {measure: key for key, measure in BUDGETS.items()}
_STEP_EFFORT, _MOVE_EFFORT = 60_000, 30  # of a step of a walk, and of each move besides its sites


class NoPlan(InputError):
    """No set can run the job within its limits."""


def check_known(problem: Problem, asked: dict[str, str]) -> None:
    """Refuse a budget, or another option that has `asked` for a measure, if the table does not give that measure."""
    asked = asked | {measure: _KEYS[measure] for measure in problem.job.budgets}
    if asked and (lacking := sorted(asked.keys() - problem.outcome(problem.usable[:1]).keys())):
        raise InputError(f"{asked[lacking[0]]} needs {_NEEDS[lacking[0]]} in the table; see docs/sites-table.md.")


def choose(
    problem: Problem, exact_sites: int = EXACT_SITES, effort: int = EFFORT, known: np.ndarray | None = None
) -> Found:
    """The set that the user named, or else the fastest within the job's budgets. It is no slower than one `known`."""
    budgets = problem.job.budgets
    check_known(problem, {})
    if problem.named is not None:
        return _priced(problem, problem.named)
    exact = len(problem.usable) <= exact_sites
    few, hasty = exact and problem.job.paced and len(problem.usable) <= FEW_SITES, effort < EFFORT
    free = fastest(problem, 0 if few else effort // 6 if hasty and budgets else effort, known)
    if within(problem, free.sites) and not (free.gap and (exact or budgets or not hasty)):
        return free
    sets = Candidates(problem, [free.sites, *([] if known is None else [known])], exact_sites, effort)
    sites = sets.best("time_s", budgets)
    if not within(problem, sites):
        least = ", ".join(f"{_KEYS[name]} {_rounded_up(sets.table[name].min())}" for name in budgets)
        alone = "Each budget alone" if len(budgets) > 1 else "It"
        raise NoPlan(f"No set of sites was found within the budget. {alone} can be met from about: {least}.")
    bound_s = problem.job_s(free.sites) / (1 + (free.gap or 0))  # which holds with or without the budgets
    return Found(sites, 0.0 if exact else max(problem.job_s(sites) / bound_s - 1, 0))


class Candidates:
    """Many sets and their outcomes: all sets of a few sites, or else `known` ones and likely ones."""

    def __init__(
        self, problem: Problem, known: Sequence[np.ndarray], exact_sites: int = EXACT_SITES, effort: int = EFFORT
    ) -> None:
        self.problem, self.effort, usable = problem, effort, problem.usable
        self.exact = len(usable) <= exact_sites
        self._groups = (
            [(usable, every_set(len(usable)))]
            if self.exact
            else [*_likely(problem, known, 12 if effort >= EFFORT // 10 else 5)]
        )
        parts = [problem.outcomes(sites, chosen) for sites, chosen in self._groups]
        self.table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._starts = np.cumsum([0, *(len(chosen) for _, chosen in self._groups)])

    def sites(self, row: int) -> np.ndarray:
        """The set of a row of the table."""
        group = np.searchsorted(self._starts, row, side="right") - 1
        sites, chosen = self._groups[group]
        row -= self._starts[group]
        return np.sort(np.broadcast_to(sites, chosen.shape)[row][chosen[row]])

    def best(self, measure: str, limits: dict[str, float]) -> np.ndarray:
        """The set with the least of a measure within limits on others; if there is none, the least over them."""
        ranked = _ranked(self.table, measure, limits)
        if self.exact:
            return self.sites(ranked[0])
        # Start from the best of several sizes, and from the better ones that are least over the limits.
        better = ranked[self.table[measure][ranked] < self.table[measure][ranked[0]]]
        starts = [part[np.sort(np.unique(self.table["k"][part], return_index=True)[1])] for part in (ranked, better)]
        rows = np.concatenate([part[: STARTS if self.effort >= EFFORT else 1] for part in starts])
        pool = self.problem.usable
        if len(pool) > 100:
            pool = np.unique(np.concatenate([self.sites(row) for row in (*ranked[:40], *better[:40])]))
        ends = [self._walk(self.sites(row), pool, measure, limits, self.effort // len(rows)) for row in rows]
        outcomes = pd.DataFrame(map(self.problem.outcome, ends))
        return np.sort(ends[_ranked({name: outcomes[name].to_numpy() for name in self.table}, measure, limits)[0]])

    @cached_property
    def measures(self) -> list[str]:
        """The costs that are known."""
        return [measure for measure in MEASURES if measure in self.table]

    def frontier(self, more: pd.DataFrame | None = None) -> pd.DataFrame:
        """For each known `measure`, those of these and `more` sets that no other beats in both it and time."""
        table, count = pd.DataFrame(self.table), len(self.table["k"])
        further = [] if more is None or more.empty else list(more.sites)
        table = pd.concat([table, more[table.columns]], ignore_index=True) if more is not None and further else table
        parts = []
        for measure in self.measures:
            rising = table.sort_values(["time_s", measure, "k"])
            least_so_far = rising[measure].cummin().shift(fill_value=np.inf)
            part = rising[rising[measure] + 1e-9 * abs(rising[measure]) < least_so_far]
            sets = [self.sites(row) if row < count else further[row - count] for row in part.index]
            parts.append(part.assign(measure=measure, sites=sets))
        return pd.concat(parts, ignore_index=True)[["measure", *table.columns, "sites"]] if parts else pd.DataFrame()

    def _walk(
        self, now: np.ndarray, pool: np.ndarray, measure: str, limits: dict[str, float], effort: int
    ) -> np.ndarray:
        """Add, drop or swap one site while that helps. Of too many such moves, each step tries a sample."""
        rng, failures = stream(0, "plan"), 0
        for _ in range(max(effort // _STEP_EFFORT, 1)):
            k, others = len(now), np.setdiff1d(pool, now)
            count, most = (k + 1) * (len(others) + 1), max(_STEP_EFFORT // (k + _MOVE_EFFORT), 16)
            moves = np.arange(count) if count <= most else np.append(0, rng.integers(count, size=most))
            added, dropped = np.divmod(moves, k + 1)  # 0 is none, so the first move stays
            if count > most:
                added[::8], dropped[4::8] = 0, 0
            sites = np.column_stack([np.tile(now, (len(moves), 1)), np.append(now[0], others)[added]])
            chosen = np.column_stack([np.arange(1, k + 1) != dropped[:, np.newaxis], added > 0])
            sites, chosen = sites[chosen.any(axis=1)], chosen[chosen.any(axis=1)]
            best = _ranked(self.problem.outcomes(sites, chosen), measure, limits)[0]
            now, failures = sites[best][chosen[best]], 0 if best else failures + 1
            if failures > 2 * (count > most):
                break
        return now


def _priced(problem: Problem, sites: np.ndarray) -> Found:
    outcome = problem.outcome(sites)
    if np.isinf(outcome["time_s"]):
        job, site = problem.job, sites[problem.least_used[sites].argmax()]
        raise NoPlan(
            f"The batch is too small for these sites: at {job.min_tokens_per_gpu:g} tokens a GPU, "
            f"{problem.table.names[site]}'s part feeds fewer than the {problem.needed[site]:,.0f} GPUs that hold the "
            f"model. Give batch_tokens of {_rounded_up(problem.pacer.holding_batch)} or more, or leave that site out."
        )
    if not within(problem, sites):
        needs = ", ".join(f"{_KEYS[name]} {_rounded_up(outcome[name])}" for name in problem.job.budgets)
        raise NoPlan(f"The sites that you named are over the budget. They need about: {needs}.")
    return Found(sites, None)


def within(problem: Problem, sites: np.ndarray) -> bool:
    """Whether a set keeps the job's budgets."""
    outcome = problem.outcome(sites) if problem.job.budgets else {}
    return all(outcome[measure] <= most * (1 + 1e-12) for measure, most in problem.job.budgets.items())


def _rounded_up(value: float) -> str:
    return f"{float(f'{value * 1.0005:.4g}'):.12g}"


def every_set(count: int) -> np.ndarray:
    """A row for each set of so many sites but the empty one, as a mask."""
    return (np.arange(1, 2**count)[:, np.newaxis] >> np.arange(count)) % 2 == 1


def _likely(problem: Problem, known: Sequence[np.ndarray], pools: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Groups of sets, as `Problem.outcomes` takes them, from so many `pools` of the quickest sites."""
    usable, job = problem.usable, problem.job
    yield from ((sites, np.full((1, len(sites)), True)) for sites in known)
    alone = problem.alone()
    measures, order = [measure for measure in MEASURES if measure in alone], np.argsort(alone["time_s"], kind="stable")
    for measure in measures:  # the sites that, alone, cost less than every faster one
        _, cheaper = np.unique(np.minimum.accumulate(alone[measure][order]), return_index=True)
        singles = usable[order[cheaper[spread(len(cheaper), 20) - 1]], np.newaxis]
        yield singles, np.full(singles.shape, True)

    # What each site would cost for its part of the work, in a round like that of the first known set.
    speed, like, pooled = problem.speed[usable], problem.round(known[0]), job.work == "pooled"
    busy_s = like.compute_s[0] if pooled else problem.own_compute_s(usable)
    its_part = SetRound(np.array(2), busy_s, like.sending_s, np.maximum(like.round_s[0], busy_s), Pace(busy_s, 1))
    costs = totalled(problem.round_costs(usable, its_part))
    quickest = np.argsort(job.clock.site_s(0 if pooled else busy_s, problem.delays_s(usable, len(known[0]))))
    scores = [-speed]
    for measure in measures:
        scores.append(price := costs[measure] / (speed if pooled else 1))
        if pooled:  # large sites that are cheap enough, as every further site costs tokens or delay
            scores += [speed * (price - enough) for enough in np.quantile(price, [0.1, 0.5])]
    for score in scores:
        for count in spread(len(usable), pools)[1:]:
            pool = quickest[:count]
            cheapest = usable[pool[np.argsort(score[pool], kind="stable")[: max(4 * len(known[0]), 32)]]]
            yield cheapest, np.arange(len(cheapest)) < spread(len(cheapest), 16)[:, np.newaxis]


def _ranked(outcomes: Outcomes, measure: str, limits: dict[str, float]) -> np.ndarray:
    """Rows by how far they are over the limits, then by the measure but for rounding, then by time and money."""
    over = [np.maximum(outcomes[name] / most - 1 - 1e-12, 0) for name, most in limits.items()]
    aim, time = (np.arcsinh(1e12 * outcomes[name]).round(10) for name in (measure, "time_s"))  # money may be below 0
    return np.lexsort((outcomes.get("cost_usd", time), time, aim, sum(over, np.zeros(len(outcomes["k"])))))
