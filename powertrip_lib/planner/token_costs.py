"""The extra tokens that a larger batch, more replicas and rarer synchronisation need to reach the same loss.

`docs/planning-model.md` says what each constant was fitted to.
"""

from typing import Any

import numpy as np

FITTED_TOKENS = 3e11
"""The law of the critical batch comes from small models. This is where we take its evidence to end."""
FITTED_PARAMETERS, FITTED_REPLICAS, FITTED_STEPS = (35e6, 10e9), 8, 500
"""The runs behind `replica_factor` end here."""
_LOSS_EXPONENT = 0.0953  # loss ∝ size^-0.0953 as parameters and tokens grow together (Charles et al.)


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


def replica_factor(parameters: float, replicas: Any, steps: Any) -> Any:
    """How many times its tokens a job needs to make up that loss, if half of scaling's gain comes from the tokens."""
    return (1 + extra_loss(parameters, replicas, steps)) ** (2 / _LOSS_EXPONENT)
