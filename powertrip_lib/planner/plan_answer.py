"""What the planner found, and the tables that follow from it."""

import json
import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import Field

from powertrip_lib.base.settings import Count, Positive, Settings, Share, Whole
from powertrip_lib.cluster.gpus.site_curve import HostPower
from powertrip_lib.core.world.costs import MEASURES, MONEY, in_currency
from powertrip_lib.planner import plan_advice, plan_alternatives, plan_decision, plan_reasons
from powertrip_lib.planner.fastest_set import Found, fastest
from powertrip_lib.planner.pareto_sets import Candidates
from powertrip_lib.planner.pilot_fit import Fit
from powertrip_lib.planner.plan_assumptions import assumptions
from powertrip_lib.planner.plan_warnings import warnings_of
from powertrip_lib.planner.planning_problem import Problem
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
    "hourly": "each hour",
}


class Setting(Settings):
    """The options of a plan that are not about its job."""

    use: Annotated[str, Field(coerce_numbers_to_str=True)] | tuple[str, ...] | None = None
    within: Share = 0.05
    aggregator: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    network: Path | None = None
    power_trace: Path | None = None
    gpus_per_site: Annotated[Count, Field(le=10**7)] | None = None
    gpu: str | None = None
    gpu_tflops: Annotated[Positive, Field(ge=1, le=1e6)] | None = None
    gpu_curve: str | Path | None = None
    host_power_w: HostPower | None = None
    pilots: Path | None = None
    first_hour: Annotated[Whole, Field(le=10**6)] = 0
    hours: Annotated[Whole, Field(le=24 * 366)] = 24


def is_all(use: object) -> bool:
    """Whether `use` asks for every site."""
    return isinstance(use, str) and use.strip().lower() == "all"


@dataclass(frozen=True, repr=False)
class Answer:
    """The best set of sites for a job, and why. Each of its tables is a DataFrame."""

    problem: Problem
    found: Found
    setting: Setting
    fit: Fit | None

    @cached_property
    def sites(self) -> list[str]:
        """The names of the chosen sites, in the table's order."""
        return [self.problem.table.names[site] for site in self.found.sites]

    @cached_property
    def totals(self) -> dict[str, float]:
        """`k` and `round_s`, and the whole job's `rounds`, `time_s` and those of its costs that are known."""
        return self.problem.outcome(self.found.sites)

    @property
    def round_s(self) -> float:
        """The time of one round."""
        return self.totals["round_s"]

    @cached_property
    def timing(self) -> dict[str, float]:
        """A round's `compute_s`, `sync_s` and `busy_share`, and how a real job goes through its tokens."""
        problem, sites = self.problem, self.found.sites
        one, (_, compute_s, sync_s) = problem.round(sites), plan_advice.last_site(problem, sites)
        if problem.job.overlap:
            compute_s, sync_s = float(one.compute_s.max()), float(one.sending_s.max())
        found = {"compute_s": compute_s, "sync_s": sync_s, "busy_share": compute_s / self.round_s}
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
        return list(warnings_of(self.problem, self.found.sites, everyone=is_all(self.setting.use)))

    @cached_property
    def trade_offs(self) -> pd.DataFrame:
        """The plan beside the cheapest and the cleanest that take a little longer, or any time."""
        return self._named(self._trade_offs)

    @cached_property
    def uncertainty(self) -> pd.DataFrame:
        """The job's time with each uncertain input at its best and worst. The last row has them all together."""
        return plan_decision.uncertainty(self.problem, self.found.sites)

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
        return plan_advice.limit(self.problem, self.found.sites, self.advice)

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
    def hourly(self) -> pd.DataFrame:
        """With traces, the best set for each hour, and its rounds and costs in that hour."""
        return self._named(plan_alternatives.hourly(self.problem, self.setting.first_hour, self.setting.hours))

    @cached_property
    def assumptions(self) -> list[str]:
        """What the numbers rest on."""
        return assumptions(self.problem, self.found.gap, self.fit)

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
            "days": totals["time_s"] / 86_400,
            "time_range_s": self.uncertainty[["low_s", "high_s"]].iloc[-1].tolist(),
            **self.timing,
            **costs,
            "per_round": {name: cost and cost / totals["rounds"] for name, cost in costs.items()},
            "currency": currency,
            "work": job.work,
            "critical_sites": job.critical_sites,
            "sync": job.sync,
            "overlap": job.overlap,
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
        sets, plan = self._candidates, self.totals | {"sites": self.found.sites}
        return plan_decision.trade_offs(sets, plan, self.setting.within) if sets else pd.DataFrame()

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        names = self.problem.table.names
        if table.empty:
            return table
        return table.assign(
            sites=[[names[n] for n in one] if len(one) <= LISTED_SITES else None for one in table.sites]
        )
