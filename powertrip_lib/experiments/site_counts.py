"""Which numbers of sites to try in the search for k*, the best fixed number (Eq. 9)."""

from collections.abc import Collection

from powertrip_lib.core.scenario import Scenario
from powertrip_lib.experiments.world_building import build_world

SMALL_FLEET = 20  # up to this many sites, every k is tried
CLOSE = 1.2  # two k within this ratio take much the same time
_STEPS = (1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 40, 50, 70, 100, 150, 200, 300, 500, 700, 1000, 2000, 5000, 10_000)


def fleet_size(scenario: Scenario) -> int:
    """How many sites there are to choose from."""
    if scenario.sites_file or scenario.power == "wind_and_solar":
        return len(build_world(scenario, 0).sites)
    return scenario.site_count


def whole_range(fleet: int) -> list[int]:
    """From one site to all.

    >>> whole_range(4), whole_range(36)
    ([1, 2, 3, 4], [1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 36])
    """
    return list(range(1, fleet + 1)) if fleet <= SMALL_FLEET else ladder(fleet)


def beyond(best: int, tried: Collection[int], fleet: int) -> list[int]:
    """If the best k so far is at an edge of those tried, the next two past that edge. One may be worse by chance.

    >>> beyond(10, [10, 20, 30], fleet=100), beyond(20, [10, 20, 30], fleet=100), beyond(30, [10, 30], fleet=45)
    ([5, 7], [], [40, 45])
    """
    fewer = [k for k in ladder(fleet) if k < min(best, fleet)][-2:] if best == min(tried) else []
    more = [k for k in ladder(fleet) if k > best][:2] if best == max(tried) else []
    return fewer + more


def between(best: int, tried: Collection[int]) -> list[int]:
    """The middle of each gap beside the best k so far, until its neighbours are close.

    >>> between(10, [7, 10, 15]), between(10, [9, 10, 12])
    ([8, 12], [])
    """
    below = max((k for k in tried if k < best), default=best)
    above = min((k for k in tried if k > best), default=best)
    return [(low + high) // 2 for low, high in ((below, best), (best, above)) if high > max(low + 1, CLOSE * low)]


def ladder(fleet: int) -> list[int]:
    """From one site to all, in steps that grow."""
    return [*(k for k in _STEPS if k < fleet), fleet]
