"""The batch and the local steps at which a set of sites ends a real job soonest.

The default of 512 for `min_tokens_per_gpu` is our judgement: Llama 3.1 405B reached 43% of peak speed with about 2,000
tokens a GPU and 41% with 1,000, and we know of no figure below that.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from powertrip_lib.planner.token_costs import critical_batch
from powertrip_lib.planner.training_job import FEW_ROUNDS, Job

STEPS = np.array([1.0, 2, 5, 10, 20, 30, 50, 100, 200, 300, 500])
"""The local steps that the planner chooses among."""
MONOTONE_GOODPUT = 0.61
"""While goodput is over e^-1/2, failures cost less than further GPUs bring, at any batch up to the critical one."""
_DIVISORS = np.unique(np.outer(10.0 ** np.arange(13), [1, 1.25, 1.6, 2, 2.5, 3, 4, 5, 6, 8]).round())


class Pace(NamedTuple):
    """How each of some sets goes through the job. A field is a number, or has a row for each set."""

    compute_s: Any  # of a round, with the time that failures and checkpoints are expected to add
    rounds: Any
    used: Any = 1.0  # the share of the GPUs that the batch can feed
    local_steps: Any = np.nan
    batch_tokens: Any = np.nan
    token_factor: Any = 1.0  # the tokens needed, over the job's budget
    goodput: Any = 1.0  # this and the next: see `failures.Losses`
    stalled: Any = 0.0
    fits: Any = True  # whether the GPUs in use hold the model at every site


@dataclass(frozen=True)
class Pacer:
    """Chooses what a real job with pooled work leaves open."""

    job: Job
    token_s: float  # one token's work at speed 1
    holding_batch: float  # the least batch that feeds enough GPUs to hold the model
    token_cost: float = 1.0  # scales the fitted costs, to see how much rests on them
    most_batch: float = np.inf  # a limit that a budget has set
    stretches: bool = False  # whether the batch may pass the critical one to hold the model at all of a set's sites
    least_goodput: float = 0.0  # for a bound: see `MONOTONE_GOODPUT`

    @cached_property
    def steps(self) -> np.ndarray:
        """The local steps to try."""
        job = self.job
        if job.steps:
            return np.array([job.steps], float)
        if job.round_tokens:  # those that divide it into batches that can run
            return _DIVISORS[: max(np.count_nonzero(job.round_tokens / _DIVISORS >= self.holding_batch), 1)]
        most = job.length / FEW_ROUNDS / (job.batch or self.holding_batch)
        return STEPS[: max(np.count_nonzero(most >= STEPS), 1)]

    def best(self, speed: Any, full_batch: Any, sync_s: Any, k: Any, exposed: Any, least_used: Any = 0) -> Pace:
        """The fastest pace of each set. The arguments are columns, and `full_batch` just feeds all of a set's GPUs.

        A failure stalls the `exposed` GPUs, as far as they are in use. Down to `MONOTONE_GOODPUT`, the job never gets
        longer with more speed of the same GPUs, nor shorter with more of any other argument.
        The search's proof rests on that.
        """
        job, steps, token_s = self.job, self.steps, self.token_s / speed
        given = job.batch or (job.round_tokens and job.round_tokens / steps)
        critical = critical_batch(job.length)
        most = np.maximum(np.minimum(critical, job.length / FEW_ROUNDS / steps), self.holding_batch)
        if self.stretches:
            most = np.maximum(most, full_batch * least_used)
        most = np.minimum(most, self.most_batch) if given is None else given
        used = np.minimum(most / full_batch, 1)
        goodput, stalled = job.failures.losses(used * exposed)
        goodput = np.maximum(goodput, self.least_goodput)
        if given is None and not job.tokens:
            # A larger batch hides more of the synchronisation, and needs more tokens. These balance the two.
            even = sync_s * goodput / (token_s * steps)
            batch = np.minimum(np.maximum(even if job.overlap else np.sqrt(even * critical), full_batch), most)
        else:
            batch = most
        factor = job.token_factor(batch, k, steps) ** self.token_cost
        compute_s = token_s * steps * batch / used / goodput
        rounds = job.rounds or job.length * (1 if job.tokens else factor) / (steps * batch)
        fits = used >= least_used * (1 - 1e-9)
        # Of equal times, that with the fewest tokens, and then the fewest steps.
        time_s = rounds * job.clock.site_s(compute_s, sync_s) * (1 + 1e-10 * factor + 1e-14 * np.log(steps))
        time_s = np.where(fits, time_s, np.inf)
        at = np.arange(len(time_s))[:, np.newaxis], time_s.argmin(axis=1, keepdims=True)
        fields = (compute_s, rounds, used, steps, batch, factor, goodput, stalled, fits)
        return Pace(*(np.broadcast_to(field, time_s.shape)[at] for field in fields))
