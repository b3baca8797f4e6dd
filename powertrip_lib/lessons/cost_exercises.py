"""Lesson 1: what a round costs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from powertrip_lib.core.protocols.synchronous import SYNCHRONOUS
from powertrip_lib.core.world.delay import delay_s
from powertrip_lib.core.world.fleet import active_gpus
from powertrip_lib.lessons.hints import Function, function_hint, hint

ROUNDS = [  # work, power, delay: the slowest site is the weakest, then the farthest, then neither
    (8.0, np.array([1.0, 0.25, 0.5]), np.array([12.0, 1.0, 3.0])),
    (3.0, np.array([0.9, 0.4]), np.array([30.0, 2.5])),
    (10.0, np.array([0.3, 1.0, 0.35, 0.8]), np.array([4.0, 20.0, 15.0, 2.0])),
]


def _transfer(answer: Any) -> str:
    right = delay_s(0, 10e9, 14e9)
    mistakes = [
        (right / 8, "That is eight times too fast: the update is in bytes, and the link is in bits a second."),
        (right / 2, "Each parameter takes two bytes."),
        (right / 16, "Each parameter takes two bytes, and each byte is eight bits."),
        (right / 64, "A byte is eight bits: multiply the bytes by 8, do not divide."),
        (right * 2, "Count the way to the aggregator only, at two bytes a parameter."),
        (1 / right, "That is upside down: divide the bits by the bits a second."),
        *((right * (2**30 / 1e9) ** side, "Giga is 10^9 here, not 2^30.") for side in (1, -1)),
        *(
            (right * 1000.0**side, "That is off by thousands: a billion and giga are both 10^9.")
            for side in (-3, -1, 1, 3)
        ),
    ]
    return hint(answer, right, mistakes, "Work out the update's size in bits, and divide by the bits a second.")


def _gpus(answer: Any) -> str:
    def rounded_or_not(count: float, text: str) -> list[tuple[float, str]]:
        return [(value, text) for value in (count, np.floor(count), np.ceil(count), round(count, 1), round(count, 2))]

    mistakes = [
        (650, "The last of those would go over the budget: round down."),
        *rounded_or_not(500e3 / 770, "A site cannot run part of a GPU: round down."),
        *rounded_or_not(500e3 / 700, "Cooling needs power too: each GPU costs 700 W times the PUE."),
        *rounded_or_not(500e3 / 700 * 1.1, "Cooling leaves power for fewer GPUs, not more: divide by the PUE."),
        *rounded_or_not(500e3 / 700 * 0.9, "Close: a PUE of 1.1 adds a tenth to each GPU, so divide by 1.1."),
        *rounded_or_not(500 / 770, "The spare power is in kW, and a GPU's in W. A kW is 1,000 W."),
        (1000, "That is how many it owns. How many can it power?"),
    ]
    return hint(
        answer, active_gpus(1000, 500e3, 700 * 1.1), mistakes, "Divide the spare watts by what one GPU costs.", 1e-6
    )


def _round(answer: Any) -> str:
    add_first = "The weakest site need not be the farthest: add first, then take the largest."
    mistakes: list[tuple[Function, str]] = [
        (lambda w, p, d: w / p + d, "That is each site's own time. The round is one number: when is everyone done?"),
        (lambda w, p, d: (w / p + d).mean(), "The aggregator waits for the last update, not for the average one."),
        (lambda w, p, d: (w / p + d).min(), "The aggregator waits for the last update, not for the first."),
        (lambda w, p, d: (w / p + d).sum(), "The sites work at the same time, so their times do not add up."),
        (lambda w, p, d: (w / p + d).argmax(), "That is which site is slowest (argmax). How long does it take (max)?"),
        (lambda w, p, d: (w / p).max() + d.max(), add_first),
        (lambda w, p, d: (w / p + d)[p.argmin()], "The weakest site is not always the slowest. Try every site."),
        (lambda w, p, d: (w / p + d)[d.argmax()], "The farthest site is not always the slowest. Try every site."),
        (lambda w, p, d: (w / p).max() + d.min(), "Each site has its own delay: add first, then take the largest."),
        (lambda w, p, d: (w * p + d).max(), "Less power makes a site slower: divide by it."),
        (lambda w, p, d: ((w + d) / p).max(), "Power slows the computing only, not the sending."),
        (lambda w, p, d: (w / (p + d)).max(), "Mind the brackets: divide by the power first, and then add the delay."),
        (lambda w, p, d: (w / p).max(), "A site must also send its update: add the delay."),
        (lambda w, p, d: (w + d).max(), "A weak site computes for longer: divide the work by the power."),
        (lambda w, p, d: np.maximum(w / p, d).max(), "A site sends only after it has computed: add the two times."),
        (lambda w, p, d: (8 / p + d).max(), "The work is not always 8 s: use work_s."),
    ]

    def right(work_s: float, power: np.ndarray, delay: np.ndarray) -> np.ndarray:
        return SYNCHRONOUS.expected_s(work_s / power, delay)

    return function_hint(answer, right, mistakes, "Each site needs work_s / power + delay_s.", ROUNDS)


CHECKS: dict[str, Callable[[Any], str]] = {"1.1": _transfer, "1.2": _gpus, "1.3": _round}
