"""Tempo on a calendar: give progress a price, and in each step take the set that is worth most at that price.

For the least time, progress is all that counts. For the least of a cost by a deadline, its price is the lowest at
which the forecast says that the rest of the job gets done in time. The price is found anew in every step, from the
work that is really left. A site is started or stopped only if that pays for its time to join, so nothing flaps.

The same price, with the true future and no time to join, gives a bound that no schedule beats (Lagrange's dual).

A start or stop must pay within a day. When the forecast less three standard deviations would miss the deadline, tempo
goes at full speed.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from powertrip_lib.core.world.costs import Rates, totalled
from powertrip_lib.planner.played.job_calendar import FORECAST_S, Calendar, flow
from powertrip_lib.planner.played.playing import Schedule
from powertrip_lib.planner.played.set_menu import Menu

AHEAD_S, AHEAD_STEPS = 24 * 3600, 24
"""A change of sites must pay within this time, and within so many steps."""
MARGIN = 0.005
"""The share of its foreseen progress that a schedule does not count on."""
SHORTFALLS = np.array([0, 0, 0.5, 0.5, 1, 1, 1.5, 2])
SPARE_STEPS = 2
"""It aims to be done so many steps early, so that the last ones need no rush."""
SINGLE_CHANGES = 4


@dataclass(frozen=True)
class Prices:
    """What a menu's best choices add up to, step by step, at each of many prices of the whole job's progress."""

    menu: Menu
    measure: str

    @cached_property
    def grid(self) -> np.ndarray:
        """Rising prices, from that of the best bargain to one at which speed is nearly all that counts."""
        runs = self.menu.progress > 0
        each = self.menu.costs[self.measure][runs] / self.menu.progress[runs]
        scale = max(np.median(each) - each.min(), abs(np.median(each)) / 10, 1e-12)
        return each.min() + scale * np.append(0, np.geomspace(0.01, 100, 63))

    def worth(self, price: float) -> np.ndarray:
        """[steps, choices]: the progress at this price, less its cost."""
        return price * self.menu.progress - self.menu.costs[self.measure]

    @cached_property
    def so_far(self) -> tuple[np.ndarray, np.ndarray]:
        """[steps + 1, prices] each: the best choices' progress less its joining, and their worth, before each step."""
        steps, sums = np.arange(len(self.menu.progress)), np.zeros((2, len(self.menu.progress) + 1, len(self.grid)))
        for column, price in enumerate(self.grid):
            worth = self.worth(price)
            best = worth.argmax(axis=1)
            kept = self.menu.progress[steps, best] * (1 - self.menu.joining(best))
            sums[:, 1:, column] = np.cumsum([kept, worth[steps, best]], axis=1)
        return sums[0], sums[1]

    def least(self, edges_s: np.ndarray, usd_per_s: float) -> tuple[int, float]:
        """The steps in which to do the job if each second until its end costs that, and a bound on its whole cost."""
        from scipy.optimize import minimize_scalar  # slow to import

        worth = self.so_far[1]
        bounds = (self.grid - worth).max(axis=1)[1:] + usd_per_s * edges_s[: len(worth) - 1]
        enough = np.cumsum(self.menu.progress.max(axis=1)) >= 1
        if usd_per_s and enough.any():
            return int(np.argmin(np.where(enough, bounds, np.inf))) + 1, float(bounds[enough].min())
        at = int(np.argmax(self.grid - worth[-1]))
        between = self.grid[max(at - 1, 0)], self.grid[min(at + 1, len(self.grid) - 1)]
        dual = minimize_scalar(lambda price: self.worth(price).max(axis=1).sum() - price, bounds=between)
        return len(bounds), max(float(bounds[-1]), -dual.fun)


@dataclass(frozen=True)
class LookAhead:
    """Of `calendar` and `menu` it reads only the present step. All that is later comes from the `forecast`."""

    calendar: Calendar
    menu: Menu
    forecast: Calendar
    prices: Prices | None  # of the forecast's menu until the deadline; None minimises time
    error: float  # of the forecast
    thorough: bool = True  # whether to weigh single changes too

    def schedule(self) -> Schedule:
        """Step by step until the job should be done, and from then on the fastest sets."""
        calendar, menu = self.calendar, self.menu
        on, left = menu.fastest.copy(), 1.0
        for step in range(len(on)):
            price = self._price(step, left)
            worth = menu.progress[step]
            if price is not None and self.prices:
                worth = price * worth - menu.costs[self.prices.measure][step]
            best, now = worth.argmax(), on[step - 1] & calendar.able[step]
            if step == 0 or (menu.on[best, step] == now).all():
                on[step], done = menu.on[best, step], menu.progress[step, best]
            else:
                on[step], done = self._change(step, now, menu.on[best, step], price)
            left -= done
            if left < 0:
                on[step + 1 : step + 2] = on[step]  # in case a little is left after all
                break
        return Schedule(calendar.edges_s[: len(on)], on)

    def _price(self, step: int, left: float) -> float | None:
        """The price of progress now; None if there is no time to lose."""
        if not self.prices or step >= len(self.prices.menu.progress) or left >= self._sure[step + 1]:
            return None
        done, last = self.prices.so_far[0], max(self._last - SPARE_STEPS, step + 1)
        # More may be left than is thought, and the last of it may be dear. So this is the mean of some such prices.
        maybe_left = left + SHORTFALLS * (MARGIN * left + self._joining_all)
        return float(np.interp(maybe_left, np.maximum.accumulate(done[last] - done[step]), self.prices.grid).mean())

    @cached_property
    def _joining_all(self) -> float:
        """The most progress that is lost if every site has to join at once."""
        assert self.prices
        return (self.prices.menu.progress.max(axis=1) * self.prices.menu.join_steps).max()

    @cached_property
    def _last(self) -> int:
        """The step by which it means to be done. Reserved GPUs may make that sooner than the deadline."""
        assert self.prices
        usd_per_s = self.calendar.problem.table.tariffs.reserved_usd_per_s * (self.prices.measure == "cost_usd")
        return self.prices.least(self.calendar.edges_s, usd_per_s)[0] if usd_per_s else len(self.prices.menu.progress)

    @cached_property
    def _sure(self) -> np.ndarray:
        """The progress that can be counted on from each step until the deadline, at full speed.

        It is the forecast, less the joining that this takes and less three standard deviations of its error.
        """
        assert self.prices
        menu, calendar = self.prices.menu, self.calendar
        most, best = menu.progress.max(axis=1), menu.progress.argmax(axis=1)
        speeds = menu.fastest * menu.speed
        parts = most[:, np.newaxis] * speeds / np.maximum(speeds.sum(axis=1, keepdims=True), 1e-12)  # of each site
        uncertain = self.error * parts * np.isfinite(calendar.problem.table.spare.step_s)
        variances = (uncertain**2).sum(axis=1) * np.maximum(FORECAST_S / calendar.seconds[: len(most)], 1)

        def ahead(amounts: np.ndarray) -> np.ndarray:
            return np.append(np.cumsum(amounts[::-1])[::-1], 0)

        return ahead(most * (1 - MARGIN - menu.joining(best))) - 3 * np.sqrt(ahead(variances)) - self._joining_all

    def _change(self, step: int, now: np.ndarray, best: np.ndarray, price: float | None) -> tuple[np.ndarray, float]:
        """Stay, move to this step's best set, or change one site towards it: what gains most beyond its joining."""
        calendar, speed = self.calendar, self.calendar.whole.speed[step]
        differing = np.flatnonzero(now != best)
        singles = differing[np.argsort(-speed[differing])][: SINGLE_CHANGES * (self.thorough and len(differing) > 1)]
        sets = np.array([now, best, *(now ^ (np.arange(len(now)) == site) for site in singles)])

        end = min(
            calendar.step_at(calendar.edges_s[step] + AHEAD_S) + 1, step + AHEAD_STEPS // (1 if self.thorough else 2)
        )
        steps = np.arange(step, end)
        rows = np.tile(np.where(steps == step, steps, len(calendar) + steps), len(sets))
        ahead = flow(self._both.at(rows), np.repeat(sets, len(steps), axis=0), costs=price is not None)
        progress = ahead.progress.reshape(len(sets), -1)
        worth = progress
        if price is not None and self.prices:
            costs = totalled({name: cost.sum(axis=1) for name, cost in ahead.costs.items()})
            worth = price * progress - costs[self.prices.measure].reshape(len(sets), -1)

        # A site that stops will have to join again. Joining costs the progress that the site would have made.
        either = np.maximum((sets | now) @ speed, 1e-12)
        lost = calendar.problem.job.join_time * np.maximum(progress[:, 0], progress[0, 0]) / either
        gains = np.cumsum((worth - worth[0]) * calendar.seconds[steps], axis=1).max(axis=1)
        net = gains - abs(1 if price is None else price) * lost * ((sets ^ now) @ speed)
        urgent = price is None and not progress[0, 0]
        choice = 1 if urgent else int(np.argmax(np.where(worth[:, 0] >= worth[0, 0], net, 0)))
        joined = lost[choice] * ((sets[choice] & ~now) @ speed) * either[choice] / max(sets[choice] @ speed, 1e-12)
        return sets[choice], progress[choice, 0] * calendar.seconds[step] - joined

    @cached_property
    def _both(self) -> Calendar:
        """The true steps, and after them the foreseen ones."""
        true, foreseen = self.calendar, self.forecast
        pairs = zip(vars(true.rates).values(), vars(foreseen.rates).values(), strict=True)
        rates = Rates(*(None if one is None else np.vstack([one, other]) for one, other in pairs))
        return replace(true, shares=np.vstack([true.shares, foreseen.shares]), rates=rates)
