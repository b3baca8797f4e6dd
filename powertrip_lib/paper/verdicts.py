"""The rule that turns a claim and a measurement into a verdict."""

import math
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["holds", "holds in direction only", "inconclusive", "does not hold", "not tested"]
ABOUT = 0.2
RULE = f"""\
Each claim is put as an effect that the paper says is above zero, and ours is its mean over the seeds with a paired \
95% interval. It **holds** if the interval lies above zero and reaches the paper's figure, where there is one. It \
**holds in direction only** if the interval lies above zero but below that figure. It **does not hold** if the \
interval includes zero or less and lies below the paper's figure (below zero, where there is none). Otherwise it is \
**inconclusive**. A claim that two times are about equal holds if the interval lies within ±{ABOUT:.0%}, and does not \
hold if it lies wholly outside. Runs that missed their target count with the time they had used, and a verdict that \
their true times could overturn becomes inconclusive."""


@dataclass(frozen=True)
class Evidence:
    """An effect with its interval. `bound` is as in `paired`."""

    mean: float
    low: float
    high: float
    bound: str = "exact"


def verdict(found: Evidence | None, claimed: float | None, about_equal: bool = False) -> Verdict:
    """See `RULE`.

    >>> verdict(Evidence(0.1, 0.05, 0.15), claimed=0.44), verdict(Evidence(0.1, -0.05, 0.25), claimed=0.44)
    ('holds in direction only', 'does not hold')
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
    return "does not hold" if most < (claimed or 0) else "inconclusive"
