"""A played job as tables, and the batteries that its advice tries."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd

from powertrip_lib.core.world.costs import totalled
from powertrip_lib.planner.plan_answer import moment_text
from powertrip_lib.planner.planning_problem import Problem
from powertrip_lib.planner.played.playing import Played
from powertrip_lib.sites.sites_table import Batteries

SHOWN_SITES = 30
BATTERY_HOURS = 4


def spells(played: Played, start: datetime | None) -> pd.DataFrame:
    """A row for each spell with the same sites on. Its `time_s`, its share `done` and its costs add up to the job's."""
    on, seconds = played.on, played.seconds
    first = np.flatnonzero(np.append(True, (on[1:] != on[:-1]).any(axis=1)))
    time_s, starts_s = np.add.reduceat(seconds, first), played.edges_s[first]
    costs = {name: np.add.reduceat(cost.sum(axis=1), first) for name, cost in played.costs.items()}
    return pd.DataFrame(
        {"start": [moment_text(start, one) for one in starts_s.tolist()], "start_s": starts_s, "time_s": time_s}
        | {"k": on[first].sum(axis=1), "done": np.add.reduceat(played.flow.progress * seconds, first)}
        | totalled(costs, played.problem.table.tariffs.reserved_usd_per_s * time_s)
        | {"sites": [np.flatnonzero(row) for row in on[first]]}
    )


def by_site(played: Played, start: datetime | None) -> pd.DataFrame:
    """A row for each of the busiest sites in each piece of time: its signals, and whether it `trains` or `joins`."""
    table, rates = played.problem.table, played.problem.rates
    sites = np.sort(np.argsort(-played.training_s, kind="stable")[:SHOWN_SITES])
    values = {"trains": played.flow.training, "joins": played.joining, "power": played.problem.shares}
    values |= {name: signal for name, signal in vars(rates).items() if signal is not None}
    rows = pd.DataFrame(
        {"site": np.repeat([table.names[site] for site in sites], len(played.seconds))}
        | {"start_s": np.tile(played.edges_s[:-1], len(sites)), "end_s": np.tile(played.edges_s[1:], len(sites))}
        | {name: each[:, sites].T.ravel() for name, each in values.items()}
    )
    rows.attrs = {"start": start and moment_text(start, 0), "currency": table.currency, "sites": len(table.names)}
    return rows


def batteries(problem: Problem) -> Iterator[tuple[str, str, Problem]]:
    """As `plan_advice.changes`: the problem with more batteries, if its power changes."""
    table = problem.table
    if table.gpus and table.spare.changes:
        full_w = table.gpus.count * table.gpus.needed_w
        held_wh, watts = table.batteries or (0, 0)
        more = Batteries(held_wh + BATTERY_HOURS * full_w, np.where(held_wh, watts, 0) + full_w)
        words = f"a battery for {BATTERY_HOURS} h of full power at every site"
        yield "battery", words, replace(problem, table=replace(table, batteries=more))
