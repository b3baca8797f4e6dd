"""A table of sites and a job in, a `Plan` out."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from powertrip_lib.cluster.catalogue import load_profile
from powertrip_lib.cluster.site_curve import HOST_POWER_W, HostPower, SiteCurve
from powertrip_lib.errors import InputError, unknown
from powertrip_lib.planner import alternatives, reasons, report
from powertrip_lib.planner.assumptions import assumptions
from powertrip_lib.planner.costs import MEASURES, MONEY
from powertrip_lib.planner.frontier import choose, frontier
from powertrip_lib.planner.job import Job
from powertrip_lib.planner.pilots import Fit, fit_pilots
from powertrip_lib.planner.problem import Problem
from powertrip_lib.planner.search import Found, fastest
from powertrip_lib.readers.pilots import read_pilots
from powertrip_lib.readers.sites_table import read_sites
from powertrip_lib.settings import Count, Positive, Settings, Whole

LISTED_SITES = 1000
"""Beside the plan itself, a set with more sites than this is counted and not listed."""


class Setting(Settings):
    """The options of a plan that are not about its job."""

    aggregator: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    network: Path | None = None
    power_trace: Path | None = None
    gpus_per_site: Annotated[Count, Field(le=10**7)] | None = None
    gpu: str | None = None
    gpu_tflops: Annotated[Positive, Field(ge=1, le=1e6)] | None = None
    gpu_curve: str | Path | None = None
    host_power_w: HostPower = HOST_POWER_W
    pilots: Path | None = None
    first_hour: Annotated[Whole, Field(le=10**6)] = 0
    hours: Annotated[Whole, Field(le=24 * 366)] = 24


@dataclass(frozen=True, repr=False)
class Plan:
    """The best set of sites for a job, and why. It prints as a report; each of its tables is a DataFrame."""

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
    def per_site(self) -> pd.DataFrame:
        """A row a site: its times and costs in a round, or the reason that it is left out."""
        return reasons.site_rows(self.problem, self.found.sites)

    @cached_property
    def limit(self) -> reasons.Limit:
        """The site that ends the round, and what would help."""
        return reasons.limit(self.problem, self.found.sites)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """The plan beside the best single site, all sites and the paper's ranking."""
        return self._named(alternatives.comparison(self.problem, self.found.sites))

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """The choice at half and double `critical_sites`."""
        return self._named(alternatives.sensitivity(self.problem, self.found.sites))

    @cached_property
    def aggregators(self) -> pd.DataFrame:
        """The plan with the aggregator at each site, the best place first."""
        return self._named(alternatives.aggregators(self.problem))

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """The sets that no other beats in both time and a `measure`: energy, money or carbon."""
        free = [fastest(self.problem).sites] if self.problem.job.budgets else []
        return self._named(frontier(self.problem, [self.found.sites, *free]))

    @cached_property
    def hourly(self) -> pd.DataFrame:
        """With traces, the best set for each hour, and its rounds and costs in that hour."""
        return self._named(alternatives.hourly(self.problem, self.setting.first_hour, self.setting.hours))

    @cached_property
    def assumptions(self) -> list[str]:
        """What the numbers rest on."""
        return assumptions(self.problem, self.found.gap, self.fit)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table by name. One that does not apply is empty."""
        names = ("per_site", "comparison", "sensitivity", "aggregators", "frontier", "hourly")
        return {name: getattr(self, name) for name in names}

    def to_json(self) -> str:
        """Everything, with null for what is not known."""
        job, totals = self.problem.job, self.totals
        costs = {name: totals.get(name) for name in (*MEASURES, *MONEY)}
        values = {
            "sites": self.sites,
            **{name: totals[name] for name in ("round_s", "rounds", "time_s")},
            "days": totals["time_s"] / 86_400,
            **costs,
            "per_round": {name: cost and cost / totals["rounds"] for name, cost in costs.items()},
            "work": job.work,
            "critical_sites": job.critical_sites,
            "gap": self.found.gap,
            "aggregator": self.problem.links.aggregator,
            "limit": self.limit._asdict(),
            "assumptions": self.assumptions,
        }
        texts = {name: json.dumps(value, allow_nan=False) for name, value in values.items()}
        for name, table in self.tables().items():
            rows = table.to_json(orient="records", lines=True, double_precision=12).split("\n")
            texts[name] = "[" + ",".join(f"\n  {row}" for row in rows if row) + "]"
        return "{\n" + ",\n".join(f' "{name}": {text}' for name, text in texts.items()) + "\n}"

    def __repr__(self) -> str:
        return report.as_text(self)

    def _repr_html_(self) -> str:
        return report.as_html(self)

    def _named(self, table: pd.DataFrame) -> pd.DataFrame:
        names = self.problem.table.names
        if table.empty:
            return table
        return table.assign(
            sites=[[names[n] for n in one] if len(one) <= LISTED_SITES else None for one in table.sites]
        )


def plan(sites_file: Path | str, **options: Any) -> Plan:
    """The fastest set of a table's sites for a job. The options are those of `powertrip plan`; None is not given.

    >>> from powertrip_lib.paths import PROJECT
    >>> best = plan(PROJECT / "traces" / "example_sites.csv", preset="70b")
    >>> best.per_site.set_index("site").reason["Madrid"]
    'GPUs cannot hold the training state'
    """
    known = [*Setting.model_fields, *Job.model_fields, "preset"]
    for key in options.keys() - known:
        raise unknown("option", key, known)
    given = {key: value for key, value in options.items() if value is not None}
    setting = Setting(**{key: given.pop(key) for key in Setting.model_fields if key in given})
    fit = fit_pilots(*read_pilots(setting.pilots)) if setting.pilots else None
    job = _job(given, fit)
    about_sites = setting.model_dump(include={"network", "power_trace", "gpus_per_site", "gpu", "gpu_tflops"})
    table = read_sites(Path(sites_file).expanduser(), **about_sites)
    if job.parameters and not table.gpus:
        raise InputError(f"{sites_file} has no column for 'gpus', which a real job needs. Add it, or --gpus-per-site.")
    for key in setting.model_fields_set & {"hours", "first_hour"} if table.start_s is None else ():
        raise InputError(f"{key} has no effect without a power trace or a carbon file; leave it out.")
    if setting.first_hour * 3600 >= (span_s := len(table.shares.levels) * table.shares.step_s):
        raise InputError(f"first_hour: the traces end after {span_s / 3600:g} hours; give an earlier one.")
    if "host_power_w" in setting.model_fields_set and not setting.gpu_curve:
        raise InputError("host_power_w has no effect without gpu_curve; leave it out.")

    curve = SiteCurve.of(load_profile(setting.gpu_curve), setting.host_power_w) if setting.gpu_curve else None
    links, shares = table.geography.links(setting.aggregator), table.shares.levels.mean(axis=0)
    problem = Problem(job, table, links, shares, curve=curve)
    if not np.any(problem.speed):
        raise InputError(f"No site of {sites_file} has any power to spare. Check its power column and its unit.")
    if not len(problem.usable):
        state = f"{job.state_bytes / 1e9:,.0f} GB"
        raise InputError(f"No site of {sites_file} has the active GPUs to hold the training state, {state}. Add some.")
    return Plan(problem, choose(problem), setting, fit)


def _job(given: dict[str, Any], fit: Fit | None) -> Job:
    if not fit:
        return Job(**given)
    if "critical_sites" in given:
        raise InputError("critical_sites is what pilots would fit; give one of the two.")
    job = Job(**given, critical_sites=fit.critical_sites)
    if job.work != "per_site":
        raise InputError("pilots has no effect with pooled work; add --work per_site, or leave it out.")
    return job if job.rounds or job.parameters else job.model_copy(update={"rounds": fit.rounds})
