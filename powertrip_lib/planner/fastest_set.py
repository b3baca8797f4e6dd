"""The fastest set of sites.

In the paper's model a site's delay does not depend on the others. Whichever site is the slowest, all the
faster ones then only help, so the best set is a prefix of one order and one sort finds it exactly.

Otherwise a set also pays for its number of senders, in delay; for its number of sites, in tokens; and for its
slowest kind of GPU, in the batch. For any box of ranges of these, the prices at the low ends and room for the
high ends give a time that no set in the box can beat. Splitting the boxes that might still win (branch and
bound) ends at the exact best, or at a proven gap. This holds under any clock whose round grows with both the
computing and the sending, as those with and without overlap do. A bound counts the failures of as few GPUs as could
give its speed, so a gap may remain among several kinds of GPU.

A gap also remains if the search reaches its limit of effort, and may with a ring of `per_site` work, a batch that
barely feeds the sites, or failures under `deadline`.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from powertrip_lib.planner.planning_problem import Problem

EFFORT = 6_000_000
"""The search stops, and reports its gap, after looking at about this many sites."""
_BOX_EFFORT = 3000  # what a box costs besides, in sites
_ROUNDING = 1e-12
Box = tuple[tuple[int, int], ...]
"""The least and the most of: senders, sites beside the aggregator, and the rank of the slowest kind of GPU."""


class Found(NamedTuple):
    """A set, and the most by which its time can exceed the best one's, as a share; None if nothing is proven."""

    sites: np.ndarray
    gap: float | None


def fastest(problem: Problem, effort: int = EFFORT, known: np.ndarray | None = None) -> Found:
    """The set with the least time for the whole job. Some site must be usable. A `known` good set saves effort."""
    best = min([best_single(problem), *([] if known is None else [known])], key=problem.job_s)
    best_s, usable = problem.job_s(best), problem.usable
    kinds, senders = np.unique(problem.slowness[usable]), int(problem.remote[usable].sum())
    beside = len(usable) - senders
    whole = ((0, senders), (0 if problem.job.paced else beside, beside), (0, len(kinds) - 1))
    boxes: list[tuple[float, Box]] = [(0.0, whole)]
    loose_s = math.inf  # the least bound that no set was seen to reach
    for _ in range(max(effort // (len(usable) + _BOX_EFFORT), 1)):
        if not boxes or boxes[0][0] >= best_s * (1 - _ROUNDING):
            break
        _, box = heapq.heappop(boxes)
        bound_s, sites = _bound(problem, box, kinds, best_s)
        if bound_s >= best_s * (1 - _ROUNDING):
            continue
        if (time_s := problem.job_s(sites)) < best_s * (1 - _ROUNDING):
            best, best_s = sites, time_s
        for half in (halves := _halves(box, kinds)):
            heapq.heappush(boxes, (bound_s, half))
        loose_s = loose_s if halves else min(loose_s, bound_s)
    gap = best_s / min(loose_s, boxes[0][0] if boxes else math.inf) - 1
    return Found(np.sort(best), gap if gap > 1e-9 else 0.0)


def best_single(problem: Problem) -> np.ndarray:
    """The set of one site that is fastest. Sites with more GPUs than a batch feeds are all as fast: the cheapest."""
    times_s = problem.alone(costs=False)["time_s"]
    tied = problem.usable[times_s <= times_s.min() * (1 + _ROUNDING)]
    usd = problem.outcomes(tied[:, np.newaxis]).get("cost_usd") if problem.job.paced and len(tied) > 1 else None
    return tied[[0 if usd is None else usd.argmin()]]


def spread(count: int, most: int) -> np.ndarray:
    """The numbers from 1 to `count`, or at most `most` of them in even ratios.

    >>> spread(3, 4).tolist(), spread(1000, 4).tolist()
    ([1, 2, 3], [1, 10, 100, 1000])
    """
    return np.arange(1, count + 1) if count <= most else np.unique(np.geomspace(1, count, most).round().astype(int))


def _halves(box: Box, kinds: np.ndarray) -> list[Box]:
    """The box cut across its loosest range, which is that with the greatest ratio of its ends."""
    ratios = [(most + 1) / (least + 1) for least, most in box[:2]] + [kinds[box[2][1]] / kinds[box[2][0]]]
    least, most = box[at := int(np.argmax(ratios))]
    if least == most:
        return []
    middle = (least + most) // 2 if at == 2 else min(math.isqrt((least + 1) * most), most - 1)
    return [(*box[:at], half, *box[at + 1 :]) for half in ((least, middle), (middle + 1, most))]


def _bound(problem: Problem, box: Box, kinds: np.ndarray, beat_s: float) -> tuple[float, np.ndarray]:
    """The best set that the box has room for, and its time at the box's lowest prices. Single sites may beat it."""
    (fewest, most), (fewest_beside, most_beside), (quickest, slowest) = box
    job, site_s = problem.job, problem.job.clock.site_s
    sites = problem.usable[problem.slowness[problem.usable] <= kinds[slowest]]
    sites = sites if most_beside else sites[problem.remote[sites]]
    pooled, least_k = job.work == "pooled", max(fewest + fewest_beside, 2)
    done_s = site_s(0 if pooled else problem.own_compute_s(sites), problem.delays_s(sites, fewest))
    soon = np.flatnonzero(done_s * (0 if job.paced else job.base_rounds) <= beat_s)  # any other site loses by itself
    order = soon[np.argsort(done_s[soon])]
    sites, done_s = sites[order], done_s[order]
    remote, speed = problem.remote[sites], problem.speed[sites]
    if pooled:
        total = _top_sums(speed * remote, most) + _top_sums(speed * ~remote, most_beside)
        ends = np.flatnonzero(np.diff(total, prepend=0) > 0)  # any other prefix only waits longer

        def times_s(first: np.ndarray, last: np.ndarray) -> np.ndarray:
            """No prefix from each first to its last is faster than this."""
            sync_s, most_speed = done_s[first, np.newaxis], total[last, np.newaxis]
            exposed = most_speed * kinds[0] / (max(most + most_beside, 1) if job.protocol == "deadline" else 1)
            pace = problem.pooled(most_speed, kinds[quickest], sync_s, least_k, exposed, bound=True)
            return (pace.rounds * site_s(pace.compute_s, sync_s))[:, 0]

        if len(ends) > 400:  # pass over whole stretches that cannot win
            stretch = np.arange(len(ends)) // math.isqrt(len(ends))
            cuts = np.flatnonzero(np.diff(stretch, prepend=-1))
            first, last = ends[cuts], ends[np.append(cuts[1:], len(ends)) - 1]
            ends = ends[(times_s(first, last) <= times_s(last, last).min() * (1 + _ROUNDING))[stretch]]
        bounds_s = times_s(ends, ends)
    else:
        ends = np.flatnonzero(~remote | (np.cumsum(remote) <= most))
        bounds_s = done_s[ends] * problem.each(sites[:0], np.arange(1, len(ends) + 1)).rounds
    if not len(ends):
        return math.inf, sites[:0]
    sites = sites[: ends[bounds_s.argmin()] + 1]
    if pooled:
        sites = sites[np.argsort(-problem.speed[sites], kind="stable")]
    remote = problem.remote[sites]
    return float(bounds_s.min()), np.concatenate([sites[~remote][:most_beside], sites[remote][:most]])


def _top_sums(values: np.ndarray, count: int) -> np.ndarray:
    """For each prefix of the values, the sum of its `count` largest.

    >>> _top_sums(np.array([1.0, 4.0, 2.0, 3.0]), 2).tolist()
    [1.0, 5.0, 6.0, 7.0]
    """
    kept, gains, start = np.sort(values[:count]).tolist(), np.zeros(len(values)), count
    gains[:count] = values[:count]
    while 0 < start < len(values):  # in stretches that double, as ever fewer values are large enough to enter
        large = start + np.flatnonzero(values[start : 2 * start] > kept[0])
        gains[large] = values[large] - [heapq.heappushpop(kept, value) for value in values[large].tolist()]
        start *= 2
    return np.cumsum(gains)
