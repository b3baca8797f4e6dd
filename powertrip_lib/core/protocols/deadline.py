"""Stop waiting at some point (Bonawitz et al., 2019)."""

import math
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from powertrip_lib.base.settings import Count, Seconds, Share
from powertrip_lib.core.protocols.protocol import ROUNDING, Flights, Protocol, Step
from powertrip_lib.core.world.work import Work
from powertrip_lib.core.world.world import World

USUAL_SHARE = 0.8


class Deadline(Protocol):
    """Merge what has arrived `after` a time, or once the `first` so many or a `share` has, whichever is soonest.

    The rest is dropped. With nothing in by then, the round waits for the first update. Given none of the three, it
    ends once 80% are in.

    >>> float(Deadline(after="30 s").expected_s(np.array([8.0, 80.0]), 2.0))
    30.0
    >>> float(Deadline().expected_s(np.arange(1.0, 11.0), 0.0))
    8.0
    """

    name: ClassVar[str] = "deadline"
    after: Seconds | None = None
    share: Annotated[Share, Field(gt=0)] | None = None
    first: Count | None = None

    def step(self, world: World, flying: Flights, work: Work, now_s: float) -> Step:
        flights = flying + Flights.begin(world, work, now_s)
        left_s = flights.left_s(now_s)
        seconds = float(self._end_s(left_s))
        if (arrived := left_s <= seconds * (1 + ROUNDING)).all():
            return Step(seconds, flights)
        merged = flights[arrived]
        weight = merged.work.weight * flights.work.weight.sum() / (merged.work.weight.sum() or 1)
        return Step(seconds, replace(merged, work=replace(merged.work, weight=weight)), dropped=flights[~arrived])

    def expected_s(self, compute_s: Any, delay_s: Any, chosen: np.ndarray | bool = True) -> np.ndarray:
        return self._end_s(np.where(chosen, self.site_s(compute_s, delay_s), np.nan))

    def enough(self, asked: Any) -> Any:
        """How many updates, of so many, end the round at once."""
        share = self.share or (1 if self.after or self.first else USUAL_SHARE)
        return np.minimum(np.ceil(share * asked - ROUNDING), self.first or math.inf).astype(int)

    def _end_s(self, site_s: np.ndarray) -> np.ndarray:
        rising_s, count = np.sort(site_s), self.enough(np.count_nonzero(~np.isnan(site_s), axis=-1, keepdims=True))
        enough_s = np.take_along_axis(rising_s, count - 1, axis=-1)[..., 0]
        return np.maximum(np.minimum(enough_s, self.after or math.inf), rising_s[..., 0])
