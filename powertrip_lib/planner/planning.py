"""A table of sites and a job in, a `Plan` out."""

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.units import amount
from powertrip_lib.cluster.gpus.gpu_catalogue import load_profile
from powertrip_lib.cluster.gpus.site_curve import site_curve
from powertrip_lib.planner import plan_report
from powertrip_lib.planner.pilot_fit import Fit, fit_pilots
from powertrip_lib.planner.pilot_table import read_pilots
from powertrip_lib.planner.plan_answer import MANY_SITES, Answer, Setting, is_all
from powertrip_lib.planner.planning_problem import Problem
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


def plan(sites_file: Path | str, **options: Any) -> Plan:
    """The fastest set of a table's sites for a job. The options are those of `powertrip plan`; None is not given.

    >>> from powertrip_lib.base.paths import PROJECT
    >>> best = plan(PROJECT / "traces" / "example_sites.csv", preset="70b")
    >>> best.per_site.set_index("site").reason["Madrid"]
    'GPUs cannot hold the training state'
    """
    for key in options.keys() - OPTIONS:
        raise unknown("option", key, OPTIONS)
    given = {key: value for key, value in options.items() if value is not None}
    setting = Setting(**{key: given.pop(key) for key in Setting.model_fields if key in given})
    fit = fit_pilots(*read_pilots(setting.pilots)) if setting.pilots else None
    job = _job(given, fit)
    about_sites = setting.model_dump(include={"network", "power_trace", "gpus_per_site", "gpu", "gpu_tflops"})
    table = read_sites(Path(sites_file).expanduser(), **about_sites)
    if job.parameters and not table.gpus:
        raise InputError(f"{sites_file} has no column for 'gpus', which a real job needs. Add it, or --gpus-per-site.")
    if job.max_usd and table.currency != "USD":
        note(f"The prices of {sites_file} are in {table.currency}, so max_usd is taken in {table.currency} too.")
    for key in setting.model_fields_set & {"hours", "first_hour"} if table.start_s is None else ():
        raise InputError(f"{key} has no effect without a power trace or a carbon file; leave it out.")
    if setting.first_hour * 3600 >= (span_s := table.shares.span_s):
        raise InputError(f"first_hour: the traces end after {span_s / 3600:g} hours; give an earlier one.")
    if "host_power_w" in setting.model_fields_set and not setting.gpu_curve:
        raise InputError("host_power_w has no effect without gpu_curve; leave it out.")

    curve = site_curve(load_profile(setting.gpu_curve), setting.host_power_w) if setting.gpu_curve else None
    links, shares = table.geography.links(setting.aggregator), table.shares.levels.mean(axis=0)
    problem = Problem(job, table, links, shares, table.tariffs.at(0), curve)
    if not np.any(problem.speed):
        raise InputError(f"No site of {sites_file} has any power to spare. Check its power column and its unit.")
    if not len(problem.usable):
        best = int(np.argmin(problem.least_used))
        raise InputError(f"No site of {sites_file} can run this job. {_why_not(problem, best)}")
    if setting.use is not None:
        problem = replace(problem, named=_named(problem, setting.use))
    if job.parameters:
        job.check_round((problem.needed[problem.usable] * job.min_tokens_per_gpu).min())
    if len(shares) >= MANY_SITES:
        LOG.info("Searching %s sites for the best set.", f"{len(problem.usable):,}")
    return Plan(*solve(problem), setting, fit)


def _named(problem: Problem, use: str | tuple[str, ...]) -> np.ndarray:
    """The sites of `use`. A name with a comma stands in quotes, unless it stands alone."""
    if is_all(use):
        return problem.usable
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
