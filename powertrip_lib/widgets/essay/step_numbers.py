"""What the essay's last two steps show: rounds under each protocol, and plans played through days and nights."""

from functools import cache
from typing import Any

import numpy as np

from powertrip_lib.base.paths import project_file
from powertrip_lib.core.policies.fixed_count import Static
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.world.work import Outcome
from powertrip_lib.experiments.world_building import build_world
from powertrip_lib.planner.planning import plan
from powertrip_lib.tables.notes import LOG
from powertrip_lib.widgets.recorded_runs import PROTOCOLS

TIMELINE_SITES, TIMELINE_ROUNDS = 20, 12
AIMS: dict[str, tuple[str, dict[str, Any]]] = {
    "all": ("Use every site", {"policy": "all"}),
    "time": ("End soonest", {}),
    "carbon": ("Emit least, in 14 days", {"minimise": "carbon", "finish_by": "14d"}),
}


@cache
def step_numbers() -> dict[str, Any]:
    """More of the scripts' `NUMBERS`."""
    return {
        "timelines": {label: _timeline(label) for label in PROTOCOLS},
        "plans": {aim: _played(**options) | {"title": title} for aim, (title, options) in AIMS.items()},
    }


def _timeline(protocol: str) -> Any:
    """The first rounds of the default scenario. A fixed set's times do not depend on the training."""
    world = build_world(Scenario(protocol=protocol, max_rounds=TIMELINE_ROUNDS), 0)
    labels, policy = np.ones((len(world.sites), 1), int), Static(k=TIMELINE_SITES)
    run = simulate(world, Learner(labels, lambda work: Outcome(0.0, 1.0, np.zeros(len(work.sites)))), policy, 0)
    return run.timeline().round(2).to_dict("records")


def _played(**options: Any) -> dict[str, Any]:
    LOG.disabled = True  # these files are not the user's, so how they were read is no news
    try:
        best: Any = plan(project_file("traces/calendar_sites.csv"), preset="70b", **options)
    finally:
        LOG.disabled = False
    rows = best.calendar.assign(day=best.calendar.end_s / 86_400).astype({"trains": int}).round(3)
    lanes = {site: own[["day", "power", "carbon", "trains"]].to_dict("list") for site, own in rows.groupby("site")}
    return {"days": best.totals["days"], "carbon_kg": best.totals["carbon_kg"], "lanes": lanes}
