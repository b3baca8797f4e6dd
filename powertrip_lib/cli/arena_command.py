"""`powertrip arena`."""

from typing import Annotated

from typer import Option

from powertrip_lib.base.files import write_csv
from powertrip_lib.base.parameter_files import parse_settings
from powertrip_lib.cli import shared_options
from powertrip_lib.cli.terminal_output import check_folder, print_table
from powertrip_lib.core.policies import as_policy
from powertrip_lib.experiments import arena as racing
from powertrip_lib.experiments.hindsight import REFERENCES
from powertrip_lib.experiments.result_wording import BASELINES, readable_standings

FIELD = ("frontier", "powertrip", "fastest", "fedcs", "oort:explore=0.05,preferred=0.2,penalty=10")
"""Oort has the settings that served it best on the tuning seeds."""
LANGUAGE_FIELD = ("tempo", "all")


def arena(
    policy: shared_options.Policies = None,
    scenario: Annotated[list[str] | None, Option(help="Only this one. Repeat for more.")] = None,
    wide: Annotated[
        bool, Option("--wide", help="Add text, Google's traces, wind and sun, and the paper's world.")
    ] = False,
    language: Annotated[bool, Option("--language", help="Race in the four scenarios that pre-train a GPT.")] = False,
    against: Annotated[str, Option(help="The baseline: a policy, best_steps or best_fixed.")] = racing.BASELINE,
    seed: Annotated[list[int] | None, Option(help="Repeat for more. Default: 0 to 9. Tune on 100 and up.")] = None,
    settings: shared_options.Changes = None,
    tune_steps: Annotated[bool, Option("--tune-steps", help="Tune everyone's local steps in hindsight too.")] = False,
    out: shared_options.CsvFile = None,
    jobs: shared_options.Jobs = None,
    scheduler: shared_options.Scheduler = None,
) -> None:
    """Race policies over seven fixed scenarios, against the best static k in hindsight."""
    check_folder("--out", out and out.parent)
    changes = parse_settings(settings or [])
    fixed = racing.fixed_scenarios(scenario or (), wide, language)
    results = racing.arena(
        policy or (LANGUAGE_FIELD if language else FIELD),
        {name: one.replace(**changes) for name, one in fixed.items()},
        seed or range(10),
        against=against,
        tune_steps=tune_steps,
        jobs=jobs,
        scheduler=scheduler,
    )
    if out:
        write_csv(out, results)
    baseline = against if against in REFERENCES else as_policy(against).label
    standings = racing.standings(results, baseline)
    for crossing, title in (("first", "First crossing of the target"), ("held", "\nTarget held for three rounds")):
        print(title)
        print_table(readable_standings(standings, crossing))
    print(f"\nTime as a ratio to {BASELINES.get(baseline, baseline)} (paired 95% interval). Below 1 is faster.")
    if (standings.bound != "exact").any():
        print("Some runs missed the target: the policy's (over), the baseline's (under), or both (?).")
