"""What the planner found, and the tables that follow from it."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.policies.policy import Policy, View
from powertrip_lib.core.simulation import Run
from powertrip_lib.core.world.costs import MEASURES, MONEY, in_currency
from powertrip_lib.planner import plan_advice, plan_alternatives, plan_decision, plan_reasons
from powertrip_lib.planner.fastest_set import Found, fastest
from powertrip_lib.planner.pareto_sets import Candidates
from powertrip_lib.planner.pilot_fit import Fit
from powertrip_lib.planner.plan_assumptions import assumptions, proof
from powertrip_lib.planner.plan_setting import Setting
from powertrip_lib.planner.plan_warnings import warnings_of
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.token_law import round_by_round
from powertrip_lib.tables.notes import LOG

LISTED_SITES = 1000
"""Beside the plan itself, a set with more sites than this is counted and not listed."""
MANY_SITES = 200
"""From so many sites on, the planner logs its progress."""
TABLES = {
    "per_site": "each site's part",
    "comparison": "simpler choices",
    "trade_offs": "cheaper and cleaner plans",
    "frontier": "time against costs",
    "uncertainty": "the range of the time",
    "advice": "what would help",
    "sensitivity": "other critical_sites",
    "aggregators": "other places for the aggregator",
    "schedule": "the schedule",
}


def moment_text(start: datetime | None, seconds: float) -> str | None:
    """The date and time in UTC so long after a start; None without one, or past any calendar.

    >>> moment_text(datetime(2023, 5, 1), 90_000)
    '2023-05-02 01:00'
    """
    return f"{start + timedelta(seconds=round(seconds)):%Y-%m-%d %H:%M}" if start and seconds < 1e11 else None


class _Named(Policy):
    sites: list[str]

    def select(self, view: View) -> list[str]:
        return self.sites


@dataclass(frozen=True, repr=False)
class Answer:
    """The best set of sites for a job, and why. Each of its tables is a DataFrame."""

    problem: Problem
    found: Found
    setting: Setting
    fit: Fit | None
    start: datetime | None

    @cached_property
    def sites(self) -> list[str]:
        """The names of the chosen sites, in the table's order."""
        return self._names(self.found.sites)

    @cached_property
    def totals(self) -> dict[str, float]:
        """`k` and `round_s`, and the whole job's `rounds`, `time_s`, `days` and those of its costs that are known."""
        outcome = self.problem.outcome(self.found.sites)
        return outcome | {"days": outcome["time_s"] / 86_400}

    @property
    def end(self) -> datetime | None:
        """When the job is expected to end, if its start has a date."""
        seconds = self.totals["time_s"]
        return (
            self.start + timedelta(seconds=round(seconds)) if self.start and moment_text(self.start, seconds) else None
        )

    @cached_property
    def goodput(self) -> float:
        """Of the GPUs' time in computing and joining, the share whose work is kept. Synchronising is not in it."""
        return float(np.mean(self.problem.round(self.found.sites).pace.goodput))

    @property
    def round_s(self) -> float:
        """The time of one round."""
        return self.totals["round_s"]

    @cached_property
    def timing(self) -> dict[str, float]:
        """A round's `compute_s`, `sync_s` and `busy_share`, and how a real job goes through its tokens."""
        return self._round_timing()

    def _round_timing(self) -> dict[str, float]:
        problem, sites = self.problem, self.found.sites
        one, (_, compute_s, sync_s) = problem.round(sites), plan_advice.last_site(problem, sites)
        if problem.job.overlap:
            compute_s, sync_s = float(one.compute_s.max()), float(one.sending_s.max())
        found = {"compute_s": compute_s, "sync_s": sync_s, "busy_share": compute_s / one.round_s.item()}
        if problem.job.parameters:
            steps, batch = int(self.totals["local_steps"]), int(self.totals["batch_tokens"])
            gpus = float((one.pace.used * problem.active[sites]).sum())
            step = batch * (1 if problem.job.paced else len(sites))
            found |= {"local_steps": steps, "batch_tokens": batch, "tokens_per_gpu_step": step / gpus}
            found |= {"gpus": round(gpus), "gpu_hours": gpus * self.totals["time_s"] / 3600}
            found |= {"tokens": self.totals["rounds"] * steps * step}
        return found

    @cached_property
    def warnings(self) -> list[str]:
        """Where the plan leaves the evidence, or does other than one may expect."""
        return self._typical_warnings(self.setting.everyone)

    def _typical_warnings(self, everyone: bool) -> list[str]:
        return list(warnings_of(self.problem, self.found.sites, everyone))

    @cached_property
    def trade_offs(self) -> pd.DataFrame:
        """The plan beside the cheapest and the cleanest that take a little longer, or any time."""
        return self._named(self._trade_offs)

    @cached_property
    def uncertainty(self) -> pd.DataFrame:
        """The job's time with each uncertain input at its best and worst. The last row has them all together."""
        return plan_decision.steady_uncertainty(self.problem, self.found.sites)

    @cached_property
    def advice(self) -> pd.DataFrame:
        """A new plan for each limit that could be eased, the greatest saving first."""
        return self._named(plan_advice.advice(self.problem, self.found.sites))

    @cached_property
    def per_site(self) -> pd.DataFrame:
        """A row a site: its times and costs in a round, or the reason that it is left out."""
        table = plan_reasons.site_rows(self.problem, self.found.sites)
        table.attrs["overlap"] = self.problem.job.overlap
        return table

    @cached_property
    def limit(self) -> plan_advice.Limit:
        """The site that ends the round, and what would help."""
        return plan_advice.limit(self.problem, self.found.sites, self.advice, self.totals)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The plan beside the best single site, all sites and the paper's ranking."""
        return self._named(plan_alternatives.comparison(self.problem, self.found.sites))

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """The choice at half and double `critical_sites`."""
        return self._named(plan_alternatives.sensitivity(self.problem, self.found.sites))

    @cached_property
    def aggregators(self) -> pd.DataFrame:
        """The plan with the aggregator at each site, the best place first."""
        return self._named(plan_alternatives.aggregators(self.problem, self.found.sites))

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """The sets that no other beats in both time and a `measure`: energy, money or carbon."""
        sets = self._candidates
        table = self._named(sets.frontier(self._trade_offs) if sets else pd.DataFrame())
        table.attrs["plan"] = self.totals
        table.attrs["currency"] = self.problem.table.currency
        return table

    @cached_property
    def schedule(self) -> pd.DataFrame:
        """A row for each spell with the same sites. Its `time_s`, share `done` and costs add up to the job's."""
        row = {
            "start": moment_text(self.start, 0),
            "start_s": 0.0,
            "time_s": self.totals["time_s"],
            "k": self.totals["k"],
            "done": 1.0,
        }
        costs = {name: self.totals[name] for name in (*MEASURES, *MONEY) if name in self.totals}
        return self._named(pd.DataFrame([row | costs | {"sites": self.found.sites}]))

    @cached_property
    def calendar(self) -> pd.DataFrame:
        """If the job was played: each site's power, price and carbon over time, and whether it trains."""
        return pd.DataFrame()

    @cached_property
    def assumptions(self) -> list[str]:
        """What the numbers rest on. The last says how the sites were chosen."""
        return [*self._assumed(), proof(self.found.gap)]

    def _assumed(self) -> list[str]:
        return assumptions(self.problem, self.found.sites, self.fit)

    def round_by_round(self, policy: Policy | str | None = None) -> Run:
        """A real job through the simulator's own loop, with the token law for training. By default on these sites.

        That loop times each round on its own, and has no time to join and no batteries.
        """
        if not self.problem.job.paced:
            raise InputError("Only a real job with pooled work can be run round by round. Give its parameters.")
        chosen = as_policy(policy) if policy else _Named(sites=self.sites)
        peak = replace(self.problem, shares=self.problem.table.shares.levels.max(axis=0))
        return round_by_round(peak, chosen, self.found.sites)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table by name. One that does not apply is empty."""
        found = {}
        for step, (name, words) in enumerate(TABLES.items(), 1):
            if name not in vars(self) and len(self.problem.speed) >= MANY_SITES:
                LOG.info("Step %d of %d: %s.", step, len(TABLES), words)
            found[name] = getattr(self, name)
        return found

    def priced(self, table: pd.DataFrame) -> pd.DataFrame:
        """One of the tables, with its money under the name of the sites table's currency, such as `cost_eur`."""
        names = {name: in_currency(name, self.problem.table.currency) for name in ("cost_usd", *MONEY)}
        return table.rename(columns=names).replace({"measure": names})

    def to_json(self) -> str:
        """Everything, with null for what is not known."""
        job, totals, tables = self.problem.job, self.totals, self.tables()
        currency = self.problem.table.currency
        costs = dict.fromkeys((*MEASURES, *MONEY))
        costs |= {in_currency(name, currency): totals.get(name) for name in costs}
        values = {
            "sites": self.sites,
            **{name: totals[name] for name in ("round_s", "rounds", "time_s")},
            "days": totals["days"],
            "start": self.start and self.start.isoformat(),
            "end": self.end and self.end.isoformat(),
            "time_range_s": [one if one < math.inf else None for one in self.uncertainty[["low_s", "high_s"]].iloc[-1]],
            "goodput": self.goodput,
            **self.timing,
            **costs,
            "per_round": {name: cost and cost / totals["rounds"] for name, cost in costs.items()},
            "currency": currency,
            "work": job.work,
            "critical_sites": job.critical_sites,
            "sync": job.sync,
            "overlap": job.overlap,
            "minimise": self.setting.minimise,
            "proven": self.found.gap == 0,
            "gap": self.found.gap,
            "aggregator": self.problem.links.aggregator,
            "limit": self.limit._asdict(),
            "warnings": self.warnings,
            "assumptions": self.assumptions,
        }
        texts = {name: json.dumps(value, allow_nan=False) for name, value in values.items()}
        for name, table in tables.items():
            rows = self.priced(table).to_json(orient="records", lines=True, double_precision=12).split("\n")
            texts[name] = "[" + ",".join(f"\n  {row}" for row in rows if row) + "]"
        return "{\n" + ",\n".join(f' "{name}": {text}' for name, text in texts.items()) + "\n}"

    @cached_property
    def _candidates(self) -> Candidates | None:
        """The sets to weigh against the plan, if any cost is known."""
        problem, known = replace(self.problem, most_batch=math.inf), [self.found.sites]
        if not self.totals.keys() & set(MEASURES):
            return None
        if problem.job.budgets or problem.named is not None:
            known.append(fastest(problem, plan_alternatives.SIDE_EFFORT).sites)
        return Candidates(problem, known, effort=2 * plan_alternatives.SIDE_EFFORT)

    @cached_property
    def _trade_offs(self) -> pd.DataFrame:
        sets, plan = self._candidates, self.problem.outcome(self.found.sites) | {"sites": self.found.sites}
        return plan_decision.trade_offs(sets, plan, self.setting.within) if sets else pd.DataFrame()

    def _names(self, sites: Iterable[int]) -> list[str]:
        return [self.problem.table.names[site] for site in sites]

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        if table.empty:
            return table
        return table.assign(sites=[self._names(one) if len(one) <= LISTED_SITES else None for one in table.sites])
