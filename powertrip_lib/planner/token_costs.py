"""The extra tokens that a larger batch, more replicas and rarer, later or smaller updates need to reach the same loss.

The constants of `extra_loss`, and their checks against runs that they were not fitted to:

- 0.00357, −0.228 and 1.43 are fitted to the losses of DiLoCo with 2, 4 and 8 replicas over that with one, for seven
  sizes from 35M to 2.4B, at 30 steps (Charles et al., arXiv 2503.09799). Their own joint law has the same share at
  every size, which overstates it for large models. At 4B and 10B, 4 replicas lost 0.50% and 0.48%; the fit gives 0.70%
  and 0.57%. Two replicas lost 0.05% and nothing; it gives 0.26% and 0.21%.
- 0.36 is fitted to two runs of OpenDiLoCo (arXiv 2407.07852): 1.1B, 4 replicas, 125 and 500 steps. We know of no
  published law for the steps. In Streaming DiLoCo (arXiv 2501.18512), from 35M to 1B, two replicas lost 0.25% at 30
  steps and 0.93% at 100, and four 1.51% and 2.65%. The fit gives 0.52%, 0.80%, 1.41% and 2.17%. Their four replicas
  imply 0.46, so this is the weakest constant.

`overlap_loss` is fitted to two replicas of 35M to 1B; late updates that were applied as they are lost up to 13% there.
Its source and that of top-k (SparseLoCo) are second-hand. The cost of four bits is Decoupled DiLoCo's, at 2B.
"""

import math
from typing import Any

import numpy as np

FITTED_TOKENS = 3e11
"""The law of the critical batch comes from small models. This is where we take its evidence to end."""
FITTED_PARAMETERS, FITTED_REPLICAS, FITTED_STEPS = (35e6, 10e9), 8, 500
"""The runs behind `extra_loss` end here."""
FITTED_KEPT = 0.0078
"""And those behind `compression_loss`."""
TOKEN_EXPONENT = 0.0953 / 2
"""Loss falls as size^-0.0953 when parameters and tokens grow together (Charles et al.). We give the tokens half."""


def critical_batch(tokens: float) -> float:
    """The batch, in tokens, at which a job needs twice its tokens (Bergsma et al., arXiv 2505.13738).

    >>> round(critical_batch(15e12) / 1e6)
    118
    """
    return 2048 * 0.0471 * tokens**0.462


def batch_factor(batch: Any, tokens: float) -> Any:
    """How many times its tokens a job needs at this batch."""
    return 1 + batch / critical_batch(tokens)


def extra_loss(parameters: float, replicas: Any, steps: Any) -> Any:
    """The share by which DiLoCo's loss exceeds that of one replica, at equal tokens.

    Size and replicas are our fit to Charles et al. (arXiv 2503.09799), and steps to OpenDiLoCo (arXiv 2407.07852).
    Replicas that synchronise at every step are one model, and lose nothing.

    >>> round(100 * float(extra_loss(2.4e9, 8, 30)), 1)
    1.4
    """
    return 0.00357 * (parameters / 1e9) ** -0.228 * np.log2(replicas) ** 1.43 * ((steps / 30) ** 0.36 * (steps > 1))


def overlap_loss(parameters: float) -> float:
    """The share of loss that eager updates, a round late, add to DiLoCo's: our fit to Kale et al. (arXiv 2502.12996).

    It falls with size, and we take it to fall no further than the least that they measured.

    >>> round(100 * overlap_loss(35e6), 1), round(100 * overlap_loss(70e9), 1)
    (3.0, 0.4)
    """
    return max(0.0068 * (parameters / 1e9) ** -0.44, 0.004)


def compression_loss(bits: float, kept: float) -> float:
    """The share of loss that an update of so many bits a value adds, if that share of its values is `kept`.

    Four bits cost 0.09% (arXiv 2604.21428). Keeping 3.12% costs nothing, and 0.78% costs 1.1% (arXiv 2508.15706).

    >>> compression_loss(8, kept=1), round(100 * compression_loss(16, kept=0.0078), 1)
    (0.0, 1.1)
    """
    return 0.0009 * (bits < 8) + 0.011 * max(math.log(0.0312 / kept, 4), 0)


def loss_factor(share: Any) -> Any:
    """How many times its tokens a job needs to make up that share of loss."""
    return (1 + share) ** (1 / TOKEN_EXPONENT)
