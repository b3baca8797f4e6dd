"""Schedules that look at the present alone: an operator's threshold, and any policy of the simulator."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.settings import NonNegative, SecondsOrZero
from powertrip_lib.core.policies.policy import Policy, Round, View
from powertrip_lib.core.simulation import selection
from powertrip_lib.core.world.costs import Rates
from powertrip_lib.core.world.world import World
from powertrip_lib.planner.played.job_calendar import Calendar, flow
from powertrip_lib.planner.played.playing import Schedule
from powertrip_lib.planner.token_law import outcome_at

_STEPS_AT_ONCE = 48


class Threshold(Policy):
    """A site trains while its signals are below these levels, and stops once one has been above for `patience`.

    `carbon` is in g/kWh, and `price` is that of a kWh. With neither, a plan takes the best level in hindsight.
    """

    name: ClassVar[str] = "threshold"
    carbon: NonNegative | None = None
    price: Annotated[float, Field(ge=-1e6, le=1e6)] | None = None
    patience: SecondsOrZero = 0.0

    def schedule(self, calendar: Calendar) -> Schedule:
        """Who is on, from each change of a signal and from each end of patience."""
        below = np.full(calendar.shares.shape, True)
        for name, level in (("carbon", self.carbon), ("price", self.price)):
            if level is not None and getattr(calendar.rates, name) is None:
                raise InputError(f"{self.label} needs the sites' {name}; see docs/sites-table.md.")
            below &= level is None or getattr(calendar.rates, name) < level
        until_s = np.maximum.accumulate(np.where(below, calendar.edges_s[1:, np.newaxis] + self.patience, 0), axis=0)
        starts_s = np.union1d(calendar.edges_s[:-1], np.minimum(until_s, calendar.edges_s[-2]))
        return Schedule(starts_s, starts_s[:, np.newaxis] < until_s[calendar.step_at(starts_s)])


def by_policy(policy: Policy, world: World, calendar: Calendar, forecast: Calendar) -> Schedule:
    """Ask a policy for its sites in each step. To it a step is one round, and it may leave every site out."""
    on, speed = np.zeros(calendar.shares.shape, bool), calendar.whole.speed * calendar.able
    labels = calendar.pool[:, np.newaxis].astype(int)
    history: list[Round] = []
    memory: dict[str, Any] = {}
    done, known, progress = 0.0, range(0), np.zeros(0)  # the present set's progress in some steps
    for step in np.flatnonzero(calendar.able.any(axis=1)).tolist():

        def foresee(ahead_s: float, name: str, step: int = step) -> np.ndarray:
            later = calendar.step_at(calendar.edges_s[step] + max(ahead_s, 0))
            source = calendar if later == step else forecast
            return (source.whole.speed * source.able if name == "power" else getattr(source.rates, name))[later].copy()

        rates = Rates(*(None if values is None else values[step].copy() for values in vars(calendar.rates).values()))
        view = View(
            world.scenario,
            0,
            world.sites,
            world.traffic,
            power=speed[step].copy(),
            samples=labels[:, 0],
            labels=labels,
            history=tuple(history),
            memory=memory,
            fleet=world.fleet,
            tariffs=world.tariffs.held(rates),
            _forecast=foresee,
        )
        on[step, selection(policy, view, may_idle=True)] = True
        if step not in known or (on[step] != on[step - 1]).any():
            known = range(step, min(step + _STEPS_AT_ONCE, len(calendar)))
            progress = flow(calendar.at(slice(known.start, known.stop)), on[step], costs=False).progress
        if (sites := np.flatnonzero(on[step] & calendar.able[step])).size:
            joins = step > 0 and not (on[step - 1] & calendar.able[step - 1])[sites].all()
            joining_s = calendar.problem.job.join_time * joins  # counted for all, so that it is asked to the very end
            done += progress[step - known.start] * (calendar.seconds[step] - joining_s)
            outcome = vars(outcome_at(min(done, 1), len(sites)))
            history.append(Round(sites, float(calendar.seconds[step]), **outcome))
        if done >= 1:
            return Schedule(calendar.edges_s[: step + 1], on[: step + 1])
    return Schedule(calendar.edges_s[:-1], on)
