"""FedZero (Wiesner et al., e-Energy 2024), for sites that each have their own power.

Its solver shares one domain's power among several clients. With one site a domain, the shortest round admits just the
k quickest, so its weighting by utility has nothing left to decide. We add each site's delay to its time, which FedZero
does not model, and give every site its steps before the round.
"""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from powertrip_lib.base.settings import NonNegative, Seconds
from powertrip_lib.core.policies.fixed_count import FixedCount
from powertrip_lib.core.policies.policy import View
from powertrip_lib.core.protocols.deadline import Deadline
from powertrip_lib.core.protocols.protocol import Protocol
from powertrip_lib.core.protocols.synchronous import Synchronous
from powertrip_lib.core.world.work import Work, local_steps, work_s

LOOKS = 8  # moments of the coming round at which the forecast is asked


class FedZero(FixedCount):
    """The shortest round in which k sites can do their steps on forecast power; quicker ones do more.

    Sites that have just trained are blocked, and released with a chance that falls with how far they are ahead.

    Args:
        most: a site does at most this many times the scenario's local steps.
        fairness: the exponent of that chance; at 0 no site is ever blocked.
        longest: a round ends by then, and drops the sites that are short. If fewer than k are quick enough, it
            takes those, where the original waits. If none is, it ends when planned. A scenario that names
            a protocol other than `synchronous` keeps it.

    >>> FedZero(k=10, fairness=0).label
    'fedzero:k=10,fairness=0.0'
    """

    name: ClassVar[str] = "fedzero"
    most: Annotated[float, Field(ge=1, le=100)] = 5.0
    fairness: NonNegative = 1.0
    longest: Seconds = 3600

    def select(self, view: View) -> np.ndarray:
        in_time = view.ready & (view.own_s <= self.longest)
        able = in_time if in_time.any() else view.ready
        free = np.flatnonzero(able & ~self._blocked(view))
        free = free if len(free) >= (self.k or len(view.sites)) else np.flatnonzero(able)
        k, least = min(self.k or len(free), len(free)), local_steps(view.scenario, view.samples)
        horizon_s = np.sort(view.own_s[free])[k - 1]
        power = np.mean([view.forecast(ahead_s) for ahead_s in np.linspace(0, horizon_s, LOOKS)], axis=0)[free]
        step_s, delay_s = work_s(view.scenario, 1, view.scenario.batch_size) / power, view.delay_s[free]
        round_s = np.sort(least[free] * step_s + delay_s)[k - 1]
        round_s = min(round_s, self.longest) if in_time.any() else round_s
        steps = np.minimum(np.floor((round_s - delay_s) / step_s + 1e-9), np.floor(self.most * least[free]))
        chosen = np.argsort(steps < least[free], kind="stable")[:k]
        view.memory["steps"] = dict(
            zip(map(str, free[chosen]), np.maximum(steps, least[free])[chosen].astype(int).tolist(), strict=True)
        )
        view.memory["until_s"] = self.longest if in_time.any() else float(round_s)
        return free[chosen]

    def organise(self, work: Work, view: View) -> Work:
        if view.scenario.ends_together:  # then no site is quicker than another
            return work
        return replace(work, steps=np.array([view.memory["steps"][str(site)] for site in work.sites]), short=0)

    def protocol_for(self, work: Work, view: View) -> Protocol:
        if not isinstance(view.protocol, Synchronous) or view.scenario.sync == "ring":
            return view.protocol
        return Deadline(after=view.memory["until_s"])

    def _blocked(self, view: View) -> np.ndarray:
        blocked, taken = np.zeros(len(view.sites), bool), np.zeros(len(view.sites))
        blocked[view.memory.get("blocked", [])] = True
        for past in view.history:
            taken[past.selected] += 1
        blocked[view.history[-1].selected if view.history else []] = True
        blocked &= view.rng.random(len(taken)) >= np.maximum(taken - taken.mean(), 1) ** -self.fairness
        view.memory["blocked"] = np.flatnonzero(blocked).tolist()
        return blocked
