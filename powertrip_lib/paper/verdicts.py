"""The rule that turns a claim and a measurement into a verdict."""

import math
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["holds", "holds in direction only", "inconclusive", "does not hold", "not tested"]
ABOUT, ENOUGH_SEEDS = 0.2, 10
RULE = f"""\
Each claim is put as an effect that the paper says is above zero, and ours is its mean over the seeds with a paired \
95% interval. It **holds** if the interval lies above zero and reaches the paper's figure, where there is one. It \
**holds in direction only** if the interval lies above zero but below that figure. It **does not hold** if the \
interval lies below zero, or if {ENOUGH_SEEDS} seeds or more show no effect and rule out even half of the paper's \
figure. Otherwise it is **inconclusive**. A claim that two times are about equal holds if the interval lies within \
±{ABOUT:.0%}, and does not hold if it lies wholly outside. Runs that missed their target count with the time they had \
used, and a verdict that their true times could overturn becomes inconclusive."""


@dataclass(frozen=True)
class Evidence:
    """An effect with its interval. `bound` is as in `paired`."""

    mean: float
    low: float
    high: float
    bound: str = "exact"
    seeds: int = 0  # none for what is calculated or read from traces


def verdict(found: Evidence | None, claimed: float | None, about_equal: bool = False) -> Verdict:
    """See `RULE`.

    >>> [verdict(Evidence(0.05, -0.05, 0.15, seeds=count), claimed=0.44) for count in (4, 40)]
    ['inconclusive', 'does not hold']
    """
    if found is None:
        return "not tested"
    if math.isnan(found.low):
        return "inconclusive"
    least = found.low if found.bound in ("exact", "at least") else -math.inf
    most = found.high if found.bound in ("exact", "at most") else math.inf
    if about_equal:
        within, outside = least >= -ABOUT and most <= ABOUT, least > ABOUT or most < -ABOUT
        return "holds" if within else "does not hold" if outside else "inconclusive"
    if least > 0:
        return "holds" if found.high >= (claimed or 0) else "holds in direction only"
    rules_out_half = found.seeds >= ENOUGH_SEEDS and most < (claimed or 0) / 2
    return "does not hold" if most < 0 or rules_out_half else "inconclusive"
