"""Who does how much training in a round. The clock charges for this, and training does exactly this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from powertrip_lib.core.scenario import Scenario

REFERENCE_SAMPLES = {"per_site": 5 * 20, "pooled": 5 * 400}
"""`compute_time` is what this many samples take on one site at full power."""


@dataclass(frozen=True)
class Work:
    """One round's training, one entry a site, in the order of the sites' numbers."""

    sites: np.ndarray
    steps: np.ndarray
    batch: np.ndarray
    weight: np.ndarray  # of the site's update in the average (Eq. 2)
    merged: bool = False  # one model takes each step on all the sites' batches together
    staleness: np.ndarray | int = 0  # the version of the model that it starts from, counted back from the newest
    awaited: tuple[int, ...] = ()  # the versions, counted alike, that work still under way has started from
    short: np.ndarray | int = 0  # the samples that its last batch lacks, as at the end of an epoch
    turn: np.ndarray | int = 0  # how many updates its site has made from that version before; each has other batches
    used: float = 1.0  # the share of the sites' running GPUs that the batch feeds; the others are off
    stalled: float = 0.0  # the share of the computing in which they idle, for checkpoints and restarts
    share: float = 1.0  # of a whole round's updates that these are, for delayed Nesterov
    lead: str = ""  # the rule, if any, by which a site starts its next update ahead of the global model
    scored: bool = True  # whether the model is then scored. Of several merges in one round, only the last is

    @property
    def samples(self) -> np.ndarray:
        """How many samples each site trains on."""
        return self.steps * self.batch - self.short

    def __getitem__(self, which: Any) -> "Work":
        """Some of the entries."""
        return replace(self, **{name: values[which] for name, values in self._entries().items()})

    def __add__(self, other: "Work") -> "Work":
        """These entries, and then the other's."""
        more = other._entries()
        both: dict[str, Any] = {name: np.append(values, more[name]) for name, values in self._entries().items()}
        return replace(other, **both)

    def _entries(self) -> dict[str, Any]:
        names = ("sites", "steps", "batch", "weight", "staleness", "short", "turn")
        return {name: np.broadcast_to(getattr(self, name), len(self.sites)) for name in names}


@dataclass(frozen=True)
class Outcome:
    """What training says of a round's work. A policy sees it in a `Round`."""

    accuracy: float
    loss: float
    site_losses: np.ndarray
    agreement: float | None = math.nan  # None if the round was stored without it

    @classmethod
    def of_merges(cls, merges: Sequence["Outcome"]) -> "Outcome":
        """One round's, from those of its merges: the last score, every site's loss, and the mean agreement."""
        if len(merges) == 1:
            return merges[0]
        known = [merge.agreement for merge in merges if merge.agreement is not None and not math.isnan(merge.agreement)]
        site_losses = np.concatenate([merge.site_losses for merge in merges])
        return replace(merges[-1], site_losses=site_losses, agreement=fmean(known) if known else math.nan)


def assign(scenario: Scenario, sites: np.ndarray, power: np.ndarray, samples: np.ndarray) -> Work:
    """The work of the selected sites, given every site's power now and its number of samples."""
    sites = np.sort(sites)
    if scenario.work == "pooled":
        batch = apportion(scenario.global_batch, power[sites])
        weight = batch
    else:
        batch = np.full(len(sites), scenario.batch_size)
        weight = samples[sites]
    steps, short = local_steps(scenario, samples[sites]), last_batch_lacks(scenario, samples[sites])
    if scenario.fit_steps:
        steps = fitted_steps(steps, power[sites])
    return Work(sites, steps, batch, weight / weight.sum(), short=short)


def local_steps(scenario: Scenario, samples: np.ndarray) -> np.ndarray:
    """Steps a round for sites with these numbers of samples."""
    if scenario.local_epochs:
        return -(-_in_epochs(scenario.local_epochs, samples) // scenario.batch_size)
    return np.full(len(samples), scenario.local_steps)


def fitted_steps(steps: np.ndarray, speed: np.ndarray) -> np.ndarray:
    """Dynamic local updates (Liu et al., arXiv 2401.09135): what each site does while the quickest takes all its steps.

    >>> fitted_steps(np.full(3, 20), np.array([0.8, 0.3, 0.01])).tolist()
    [20, 7, 1]
    """
    return np.maximum(steps * speed / (speed.max(initial=0) or 1) + 1e-9, 1).astype(np.int64)


def last_batch_lacks(scenario: Scenario, samples: np.ndarray) -> np.ndarray | int:
    """Epochs end when every sample has been seen so many times, which may be in the middle of a batch.

    >>> last_batch_lacks(Scenario(local_epochs=1), np.array([21, 40])).tolist()
    [19, 0]
    """
    return -_in_epochs(scenario.local_epochs, samples) % scenario.batch_size if scenario.local_epochs else 0


def _in_epochs(epochs: float, samples: np.ndarray) -> np.ndarray:
    return np.ceil(epochs * samples * (1 - 1e-12)).astype(np.int64)  # 1.1 · 100 is a little over 110


def work_s(scenario: Scenario, steps: ArrayLike, batch: ArrayLike, short: ArrayLike = 0) -> np.ndarray:
    """Seconds that steps of a batch take at full power, if the last batch is `short` of some samples."""
    whole = scenario.compute_time * np.asarray(steps) * np.asarray(batch)
    return (whole - scenario.compute_time * np.asarray(short)) / REFERENCE_SAMPLES[scenario.work]


def usual_work_s(scenario: Scenario, samples: np.ndarray) -> np.ndarray:
    """The same for a round at sites with these numbers of samples, unless work is pooled."""
    return work_s(scenario, local_steps(scenario, samples), scenario.batch_size, last_batch_lacks(scenario, samples))


def apportion(total: int, shares: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to `shares` that add up to `total`, by largest remainder.

    >>> apportion(10, np.array([0.5, 0.25, 0.1])).tolist()
    [6, 3, 1]
    """
    exact = total * shares / shares.sum()
    whole = np.floor(exact).astype(np.int64)
    whole[np.argsort(whole - exact, kind="stable")[: total - whole.sum()]] += 1
    return whole
