"""A table of sites and a job in, a `Plan` out."""

import csv
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.units import amount, duration
from powertrip_lib.cluster.gpus.gpu_catalogue import load_profile
from powertrip_lib.cluster.gpus.site_curve import site_curve
from powertrip_lib.planner import plan_report
from powertrip_lib.planner.pareto_sets import NoPlan
from powertrip_lib.planner.pilot_fit import Fit, fit_pilots
from powertrip_lib.planner.pilot_table import read_pilots
from powertrip_lib.planner.plan_answer import MANY_SITES, Answer
from powertrip_lib.planner.plan_setting import Setting
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.played.calendar_choice import played_plan
from powertrip_lib.planner.played.played_answer import PlayedAnswer
from powertrip_lib.planner.played.race import with_tempos_aim
from powertrip_lib.planner.smaller_batches import solve
from powertrip_lib.planner.training_job import Job
from powertrip_lib.sites.sites_table import read_sites
from powertrip_lib.tables.notes import LOG, note

OPTIONS = (*Setting.model_fields, *Job.model_fields, "preset")


class Plan(Answer):
    """An `Answer` that prints as a report."""

    def __repr__(self) -> str:
        return plan_report.as_text(self)

    def _repr_html_(self) -> str:
        return plan_report.as_html(self)


class PlayedPlan(PlayedAnswer, Plan):
    """The same, of a job that was played along the calendar."""


def plan(sites_file: Path | str, **options: Any) -> Plan:
    """Which of a table's sites should train a job, and when. The options are those of `powertrip plan`.

    >>> from powertrip_lib.base.paths import PROJECT
    >>> best = plan(PROJECT / "traces" / "example_sites.csv", preset="70b")
    >>> best.per_site.set_index("site").reason["Madrid"]
    'GPUs cannot hold the training state'
    """
    for key in options.keys() - OPTIONS:
        raise unknown("option", key, OPTIONS)
    given = {key: value for key, value in options.items() if value is not None and not (key == "policy" and not value)}
    setting = with_tempos_aim(Setting(**{key: given.pop(key) for key in Setting.model_fields if key in given}))
    fit = fit_pilots(*read_pilots(setting.pilots)) if setting.pilots else None
    job = _job(given, fit)
    about_sites = setting.model_dump(include={"network", "power_trace", "gpus_per_site", "gpu", "gpu_tflops"})
    table = read_sites(Path(sites_file).expanduser(), **about_sites)
    if job.parameters and not table.gpus:
        raise InputError(f"{sites_file} has no column for 'gpus', which a real job needs. Add it, or --gpus-per-site.")
    if job.max_usd and table.currency != "USD":
        note(f"The prices of {sites_file} are in {table.currency}, so max_usd is taken in {table.currency} too.")
    start, later_s = setting.began(table.start_s)
    table = table.later(later_s)
    own_traces = np.isfinite(table.spare.step_s)
    if table.spare.changes and not (own_traces & table.spare.covers(0, 1)).any():
        raise InputError(f"start: no power trace covers it. They begin at {_beginning(table.start_s)}.")
    changes = any(signal.changes for signal in table.signals)
    is_played = changes or bool(setting.policy) or setting.minimise != "time"
    if not changes and "forecast_error" in setting.model_fields_set:
        raise InputError("forecast_error has no effect while power, price and carbon are constant; leave it out.")
    if "host_power_w" in setting.model_fields_set and not setting.gpu_curve:
        raise InputError("host_power_w has no effect without gpu_curve; leave it out.")

    curve = site_curve(load_profile(setting.gpu_curve), setting.host_power_w) if setting.gpu_curve else None
    links, shares = table.geography.links(setting.aggregator), table.shares.levels.max(axis=0)
    problem = Problem(job, table, links, shares, table.tariffs.at(0), curve)
    if not np.any(problem.speed):
        raise InputError(f"No site of {sites_file} has any power to spare. Check its power column and its unit.")
    if not len(problem.usable):
        nearest = int(np.argmin(problem.least_used))
        raise InputError(f"No site of {sites_file} can run this job. {_why_not(problem, nearest)}")
    if setting.use is not None:
        problem = replace(problem, named=problem.usable if setting.everyone else _named(problem, setting.use))
    if job.parameters:
        job.check_round((problem.needed[problem.usable] * job.min_tokens_per_gpu).min())
    if len(shares) >= MANY_SITES:
        LOG.info("Searching %s sites for the best set.", f"{len(problem.usable):,}")
    if is_played:
        return PlayedPlan(setting=setting, fit=fit, start=start, **played_plan(problem, setting, start))
    best = Plan(*solve(problem), setting, fit, start)
    if best.totals["time_s"] > (deadline_s := setting.deadline_s(start) or np.inf):
        soonest = duration(best.totals["time_s"])
        raise NoPlan(f"The job cannot be done in {duration(deadline_s)}. The fastest plan takes {soonest}.")
    return best


def _beginning(start_s: int | None) -> str:
    return f"{datetime.fromtimestamp(start_s, UTC):%Y-%m-%d %H:%M} UTC" if start_s else "0 s"


def _named(problem: Problem, use: str | tuple[str, ...]) -> np.ndarray:
    """The sites of `use`. A name with a comma stands in quotes, unless it stands alone."""
    names = problem.table.names
    if isinstance(use, str):
        use = (use,) if use in names else tuple(*csv.reader([" ".join(use.splitlines())], skipinitialspace=True))
    number_of = {name.lower(): n for n, name in enumerate(names)} | {name: n for n, name in enumerate(names)}
    sites = []
    for name in filter(None, map(str.strip, use)):
        if (site := number_of.get(name, number_of.get(name.lower()))) is None:
            raise InputError(f"use: {unknown('site', name, names[:100])}")
        sites.append(site)
    if not sites:
        raise InputError("use: give all, or the names of some sites with commas between them.")
    for site in np.setdiff1d(sites, problem.usable):
        raise InputError(f"use: {names[site]} cannot take part. {_why_not(problem, site)}")
    return np.unique(sites)


def _why_not(problem: Problem, site: int) -> str:
    """The limit that a site meets."""
    job, name, needed = problem.job, problem.table.names[site], problem.needed[site]
    if not problem.speed[site]:
        return "It has no power to spare."
    state = f"Each site must hold the training state in memory, {job.state_bytes / 1e9:,.0f} GB, "
    state += f"which at {name} takes {needed:,.0f} GPUs"
    if problem.active[site] < needed:
        return f"{state}. It has power for {problem.active[site]:,.0f}. Add GPUs or power, or train a smaller model."
    batch, least = job.batch or job.round_tokens or 0, job.min_tokens_per_gpu
    return (
        f"{state}. A batch of {amount(batch)} tokens gives each {batch / needed:.3g}, and a GPU needs {least:g} "
        f"(min_tokens_per_gpu). Give batch_tokens of {needed * least:.0f} or more."
    )


def _job(given: dict[str, Any], fit: Fit | None) -> Job:
    if not fit:
        return Job(**given)
    if "critical_sites" in given:
        raise InputError("critical_sites is what pilots would fit; give one of the two.")
    job = Job(**given, critical_sites=fit.critical_sites)
    if job.work != "per_site":
        raise InputError("pilots has no effect with pooled work; add --work per_site, or leave it out.")
    return job if job.rounds or job.parameters else job.model_copy(update={"rounds": fit.rounds})
