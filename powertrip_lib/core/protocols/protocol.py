"""What a protocol is, and the work under way that it keeps track of."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.settings import Settings
from powertrip_lib.core.world.costs import Costs
from powertrip_lib.core.world.work import Work
from powertrip_lib.core.world.world import World

ROUNDING = 1e-9


@dataclass(frozen=True)
class Flights:
    """Work that has begun, one entry an update: its site computes from `start_s` on, and then sends.

    `a + b` joins two, and `flights[mask]` takes some:

    >>> len(NO_FLIGHTS + NO_FLIGHTS), NO_FLIGHTS.left_s(now_s=0).tolist()
    (0, [])
    """

    work: Work
    start_s: np.ndarray  # since the run began
    compute_s: np.ndarray
    delay_s: np.ndarray

    @classmethod
    def begin(cls, world: World, work: Work, start_s: float) -> "Flights":
        """Work that starts at one moment, timed by the world."""
        if not len(work.sites):
            return NO_FLIGHTS
        return cls(work, *np.broadcast_arrays(start_s, *world.times_s(work, start_s)))

    def postponed(self, world: World, start_s: np.ndarray | float) -> "Flights":
        """The same work from later on, at the power of that time. Sites that compute together start with the last."""
        start_s = np.broadcast_to(np.max(start_s, initial=0) if world.scenario.ends_together else start_s, len(self))
        compute_s = self.compute_s.astype(float)
        for moment_s in np.unique(start_s) if world.power.changes else ():
            compute_s[start_s == moment_s] = world.times_s(self.work[start_s == moment_s], moment_s)[0]
        return replace(self, start_s=start_s, compute_s=compute_s)

    def left_s(self, now_s: float) -> np.ndarray:
        """How long from now until each update is at the aggregator."""
        return self.start_s - now_s + self.compute_s + self.delay_s

    def a_round_later(self) -> "Flights":
        """The same, after the aggregator has stepped without them."""
        return replace(self, work=replace(self.work, staleness=self.work.staleness + 1))

    def __len__(self) -> int:
        return len(self.start_s)

    def __getitem__(self, which: Any) -> "Flights":
        return Flights(self.work[which], self.start_s[which], self.compute_s[which], self.delay_s[which])

    def __add__(self, other: "Flights") -> "Flights":
        if not (self and other):
            return self or other
        times = ("start_s", "compute_s", "delay_s")
        return Flights(self.work + other.work, *(np.append(getattr(self, t), getattr(other, t)) for t in times))


_NONE = np.zeros(0, np.int64)
NO_FLIGHTS = Flights(Work(_NONE, _NONE, _NONE, _NONE), _NONE, _NONE, _NONE)


class Step(NamedTuple):
    """One step of the aggregator: how long from now until it is taken, and what becomes of the work.

    >>> len(Step(12.5, merged=NO_FLIGHTS).dropped)
    0
    """

    seconds: float
    merged: Flights  # enters the average, by its work's weights
    flying: Flights = NO_FLIGHTS  # goes on into the next round
    dropped: Flights = NO_FLIGHTS

    def then(self, later: "Step") -> "Step":
        """This step and the next, taken as one."""
        return Step(
            self.seconds + later.seconds, self.merged + later.merged, later.flying, self.dropped + later.dropped
        )

    def costs(self, world: World, now_s: float) -> Costs:
        """What the sites cost from now until this step. Dropped work counts until then, and sends only if it ended."""
        every, end_s = self.merged + self.dropped + self.flying, now_s + self.seconds
        computed = self.dropped.start_s + self.dropped.compute_s <= end_s * (1 + ROUNDING)
        sent = np.append(self.merged.work.sites, self.dropped.work.sites[computed])
        return world.costs(every.work, np.array([every.start_s, every.start_s + every.compute_s]), (now_s, end_s), sent)


class Protocol(Settings):
    """Decides when a round ends and what is merged. Its fields are its options, and it has no other state.

    >>> class WaitForAll(Protocol):
    ...     def step(self, world, flying, work, now_s):
    ...         flights = Flights.begin(world, work, now_s)
    ...         return Step(flights.left_s(now_s).max(), merged=flights)
    """

    name: ClassVar[str] = ""
    key_kind: ClassVar[str] = "protocol option"

    def step(self, world: World, flying: Flights, work: Work, now_s: float) -> Step:
        """The next step, given the work still `flying` from earlier rounds and the `work` that the policy wants now.

        `work` is empty only while work is flying and no site that the policy wants has power.
        """
        raise InputError(f"{type(self).__name__} needs a step(self, world, flying, work, now_s) method.")

    def steps_of_round(self, world: World, flying: Flights, work: Work, now_s: float) -> list[Step]:
        """The steps of a whole round, after which the model is scored and the policy asked again. Usually one."""
        return [self.step(world, flying, work, now_s)]

    def site_s(self, compute_s: Any, delay_s: Any) -> Any:
        """How long each site needs for one update (Eq. 7)."""
        return compute_s + delay_s

    def expected_s(self, compute_s: Any, delay_s: Any, chosen: np.ndarray | bool = True) -> np.ndarray:
        """The usual length of a round among sites with these times: by default, the slowest one's (Eq. 4).

        Each row of `chosen` marks another set of the sites.

        >>> float(Protocol().expected_s(np.array([8.0, 16.0]), np.array([10.0, 1.0])))
        18.0
        """
        return np.where(chosen, self.site_s(compute_s, delay_s), 0).max(axis=-1, initial=0)
