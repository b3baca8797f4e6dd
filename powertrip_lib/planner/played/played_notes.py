"""What a played plan rests on, and where it may surprise, in sentences."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from powertrip_lib.base.units import duration, listed
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.policies.tempo import Tempo
from powertrip_lib.planner.played.batteries import EFFICIENCY
from powertrip_lib.planner.played.job_calendar import FORECAST_S
from powertrip_lib.planner.played.playing import Played
from powertrip_lib.planner.played.race import Race


def warnings_of(race: Race, played: Played, policies: Sequence[Policy], some_left_out: bool) -> Iterator[str]:
    """The gravest first."""
    table = race.problem.table
    if race.deadline_s and played.time_s > race.deadline_s * (1 + 1e-9):
        yield f"Under {policies[0].label} the job misses its deadline by {duration(played.time_s - race.deadline_s)}."
    signals = {"power": table.spare, "price": table.tariffs.price, "carbon": table.tariffs.carbon}
    for name, signal in signals.items():
        if signal and (short := ~signal.covers(0, played.time_s) & race.pool).any():
            names = listed([table.names[site] for site in np.flatnonzero(short)])
            yield f"The readings of {name} do not cover the job's dates at {names}, so they are repeated."
    if played.calendar.averaged:
        step = duration(played.seconds.max())
        yield f"The job spans too many readings to play each. Power, price and carbon are means over {step}."
    if some_left_out:
        out = listed([table.names[site] for site in np.flatnonzero(played.training_s == 0)])
        yield f"You asked for all sites, but these have no power or cannot hold the model: {out}."
    for policy in policies:
        if type(policy) is not Tempo and type(policy).organise is not Policy.organise:
            yield f"In a plan, {policy.label} only selects the sites. Their batch and steps are the planner's."


def assumptions(race: Race, policy: Policy, start: datetime | None) -> Iterator[str]:
    """How the job was played. The last sentence says by which policy."""
    table, job = race.problem.table, race.problem.job
    yield (
        "The job is played through each change of power, price and carbon, with the batch and steps that are fastest "
        f"for each moment's sites. {'Dates are in UTC. ' * bool(start)}A round is described at its typical moment."
    )
    yield (
        f"A site that starts, or whose power returns, idles for {duration(job.join_time)} (join_time) while the others "
        "go on. Those that train at the start have joined already. A site follows its power with no delay."
    )
    if table.batteries:
        yield (
            f"A battery starts empty, takes the power that its site's GPUs cannot, and gives {EFFICIENCY:.0%} of it "
            "back as soon as they are short. Its losses count in money and carbon, but not in energy."
        )
    if type(policy) is Tempo:
        yield (
            f"The sites are chosen by tempo, which knows the present, and the future with an error of {race.error:.0%} "
            f"(forecast_error) that lasts for {duration(FORECAST_S)}."
        )
    else:
        yield f"The sites are chosen by the policy {policy.label}."
