"""Lesson 4: not waiting for the slowest site."""

from collections.abc import Callable
from typing import Any

import numpy as np

from powertrip_lib.core.protocols.deadline import Deadline
from powertrip_lib.core.protocols.overlap import Overlap
from powertrip_lib.lessons.hints import Function, choice_hint, function_hint

DEADLINES = [  # each site's time, and the deadline: some are late, none is, and all are
    (np.array([20.0, 33.0, 19.0]), 25.0),
    (np.array([12.0, 9.0, 17.0, 11.0]), 30.0),
    (np.array([50.0, 41.0, 70.0]), 15.0),
]
OVERLAPS = [  # computing and sending: the one sets the time, and then the other
    (np.array([8.0, 32.0, 16.0]), np.array([12.0, 1.0, 3.0])),
    (np.array([9.0, 14.0, 10.0, 11.0]), np.array([21.0, 13.0, 2.0, 5.0])),
    (np.array([20.0, 25.0, 6.0]), np.array([18.0, 2.0, 9.0])),  # the site with the largest sum is not the slowest
]


def _deadline(answer: Any) -> str:
    def last_in_time(site_s: np.ndarray, deadline_s: float) -> float:
        return site_s[site_s <= deadline_s].max(initial=site_s.min())

    all_late = "If no site is on time, there is nothing to merge yet: wait for the first."
    none_late = "If every site is done before the deadline, the round can end early."
    mistakes: list[tuple[Function, str]] = [
        (lambda s, d: d, none_late),
        (lambda s, d: max(d, s.min()), none_late),
        (lambda s, d: min(s.max(), d), all_late),
        (lambda s, d: s.max(), "That waits for everyone. Stop at the deadline."),
        (lambda s, d: max(s.max(), d), "That is the later of the two. The round ends at the sooner."),
        (last_in_time, "The aggregator cannot know that no more will come in time. It waits until the deadline."),
        (lambda s, d: np.minimum(s, d), "That is a time for each site. The round is one number."),
    ]

    def right(site_s: np.ndarray, deadline_s: float) -> np.ndarray:
        return Deadline(after=deadline_s).expected_s(site_s, 0)

    try:
        return function_hint(
            answer, right, mistakes, "There are three cases: some late, none late, all late.", DEADLINES
        )
    except ValueError as error:
        if "zero-size" not in str(error) and "empty" not in str(error):
            raise
        return f"Your function takes the largest or least of no sites at all. {all_late}"


def _overlap(answer: Any) -> str:
    mistakes: list[tuple[Function, str]] = [
        (lambda c, d: (c + d).max(), "That is lesson 1's round. Now a site computes and sends at the same time."),
        (lambda c, d: c.max() + d.max(), "A site now computes and sends at the same time, so the times do not add up."),
        (np.maximum, "That is each site's own time. The round still waits for the slowest."),
        (
            lambda c, d: np.maximum(c, d)[(c + d).argmax()],
            "With overlap, the largest sum need not be the slowest site.",
        ),
        (lambda c, d: c.max(), "Sending is not free. If it takes longer than computing, it sets the pace."),
        (lambda c, d: d.max(), "Computing is not free. If it takes longer than sending, it sets the pace."),
        (lambda c, d: np.minimum(c, d).max(), "Both must be finished, so a site needs the longer of its two times."),
        (lambda c, d: np.maximum(c, d).mean(), "The round still waits for the slowest site, not for the average one."),
    ]
    return function_hint(
        answer, Overlap().expected_s, mistakes, "Each site needs the longer of its two times.", OVERLAPS
    )


def _whose_data(answer: Any) -> str:
    hints = {
        "a": "The rounds do get shorter. But what do the updates that are merged know of sevens?",
        "b": "",
        "c": "A dropped update is thrown away, not kept for later. And this site is late in every round.",
    }
    return choice_hint(answer, hints)


CHECKS: dict[str, Callable[[Any], str]] = {"4.1": _deadline, "4.2": _whose_data, "4.3": _overlap}
