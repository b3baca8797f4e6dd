"""`powertrip run`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import pandas as pd
from typer import Option

from powertrip_lib.base.errors import InputError
from powertrip_lib.cli import shared_options
from powertrip_lib.cli.terminal_output import check_folder, print_table, run_as_json
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.world.costs import MEASURES
from powertrip_lib.experiments.result_wording import describe, readable_summary
from powertrip_lib.experiments.round_costs import run_costs
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.sweep import Sweep, rounds_table, training_source
from powertrip_lib.planner.plan_report import readable


def run(
    file: shared_options.ScenarioFile = None,
    profile: shared_options.Profile = None,
    policy: shared_options.Policies = None,
    seed: shared_options.Seeds = None,
    settings: shared_options.Changes = None,
    by: shared_options.By = "time",
    jobs: shared_options.Jobs = None,
    scheduler: shared_options.Scheduler = None,
    save: Annotated[Path | None, Option(metavar="DIR", help="Write the trained model of one run here.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print every round of every run.")] = False,
) -> None:
    """Train with some policies and compare their time-to-accuracy."""
    flags = {"policies": policy, "seeds": seed, "jobs": jobs, "scheduler": scheduler}
    given = shared_options.run_parameters(file, profile, settings, **flags)
    plan = Sweep(given.scenario, {}, given.policies, given.seeds, given.chosen_site_counts())
    if save and len(plan.policies) * len(plan.seeds) > 1:
        raise InputError("--save keeps the model of one run; give one --policy and one --seed.")
    if save and given.scheduler:
        raise InputError("--save trains on this computer, which needs the weights; leave out the scheduler.")
    check_folder("--save", save)
    runner = Runner(given.jobs, given.scheduler)
    todo = plan.jobs(plan.search(training_source(runner), by))
    runs = [runner.run_and_save(todo[0], save)] if save else runner.runs(todo)
    if save:
        print(f"The model is in {save}.", file=sys.stderr)
    costs = [run_costs(job.scenario, job.policy, run).sum() for job, run in zip(todo, runs, strict=True)]
    if as_json:
        asked = {as_policy(label): label for label in given.policies}
        labels = [asked[policy] for policy in plan.policies for _ in plan.seeds]
        spent = [dict.fromkeys(MEASURES) | cost.filter(regex="^(energy|cost|carbon)_").to_dict() for cost in costs]
        print(json.dumps([run_as_json(*one) for one in zip(labels, runs, spent, strict=True)], indent=1))
    else:
        run_of = dict(zip(todo, runs, strict=True))
        table = plan.table(lambda jobs: [rounds_table(run_of[job]) for job in jobs], todo)
        print_table(readable_summary(table, by), describe(given.scenario, given.seeds))
        if measured := [run.gpu_energy_j for run in runs if run.gpu_energy_j is not None]:
            print(f"The GPU used {sum(measured) / 3600:.3g} Wh to train {len(measured)} of these runs.")
        if len(costs[0]):
            means = (
                pd.DataFrame(costs).groupby(pd.Index([run.policy for run in runs], name="policy"), sort=False).mean()
            )
            print("\nMean cost of a run, through its last round:")
            print_table(readable(means).reset_index())
