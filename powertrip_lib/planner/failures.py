"""What failures and checkpoints cost, as expected values (Young, 1974; Daly, 2006).

GPUs fail at random, each at the same rate. A failure loses the work since the last checkpoint, and then a restart.

A spare replaces the GPU at once.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

GPU_MTBF_S = 46_000 * 3600.0
"""584 faults of 400 servers in 348 days, at 8 GPUs a server, as in InfiniteHBD's trace (arXiv 2502.03885)."""
RESTART_S, CHECKPOINT_S, JOIN_S = 600.0, 10.0, 600.0
"""Our choices within published ranges.

Meta reports restarts of 5 to 20 min (arXiv 2410.21680, second-hand). For 405B, ByteCheckpoint stalls for 0.6 s and
saves in 51 (arXiv 2407.20143, second-hand). To join took from 6 min for 561M (arXiv 2602.22760) to 30 to 60 for 10B
over the internet (INTELLECT-1).
"""


class Losses(NamedTuple):
    """Shares of the time of computing. What is neither kept nor stalled is work that a failure undoes."""

    goodput: Any = 1.0  # work that is kept
    stalled: Any = 0.0  # in checkpoints and restarts, when the GPUs idle


@dataclass(frozen=True)
class Failures:
    """The rate of failures, and what is done about them."""

    gpu_mtbf_s: float | None = GPU_MTBF_S  # the mean time between failures of one GPU; None if they never fail
    restart_s: float = RESTART_S
    checkpoint_s: float = CHECKPOINT_S
    every_s: float | None = None  # the work between checkpoints; None takes the best

    def interval_s(self, gpus: Any) -> Any:
        """The work between two checkpoints of so many GPUs: as given, or else Daly's estimate of the best.

        >>> round(float(Failures(gpu_mtbf_s=1e8, checkpoint_s=2).interval_s(10_000)))  # about sqrt(2 · 2 · 10,000)
        199
        """
        if self.every_s is not None or not self.gpu_mtbf_s:
            return np.inf if self.every_s is None else self.every_s
        between_s = self.gpu_mtbf_s / np.maximum(gpus, 1e-9)
        ratio = np.minimum(self.checkpoint_s / (2 * between_s), 1)
        return 2 * between_s * np.sqrt(ratio) * (1 - np.sqrt(ratio) / 3) ** 2

    def losses(self, gpus: Any) -> Losses:
        """For GPUs that all stall when one fails.

        With a failure every M seconds, a stretch of work τ and its checkpoint c take `(M + restart) (e^((τ+c)/M) − 1)`.

        >>> round(float(Failures(gpu_mtbf_s=9e6, restart_s=100, checkpoint_s=0).losses(10_000).goodput), 9)
        0.9
        """
        work_s = np.maximum(self.interval_s(gpus), 1e-9)
        saving = self.checkpoint_s / work_s  # for each second of work that is kept
        if not self.gpu_mtbf_s:
            return Losses(1 / (1 + saving), saving / (1 + saving))
        between_s = self.gpu_mtbf_s / np.maximum(gpus, 1e-9)
        up = between_s / (between_s + self.restart_s)
        goodput = up * (work_s / between_s) / np.expm1(np.minimum((work_s + self.checkpoint_s) / between_s, 100))
        return Losses(goodput, 1 - up + goodput * saving)


NO_FAILURES = Failures(gpu_mtbf_s=None)
