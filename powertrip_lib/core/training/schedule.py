"""The learning rate over a run: a linear warm-up, and a cosine decay to 5% (as in Charles et al., arXiv 2503.09799).

It counts the steps that are in the *global model*. A round adds the mean of its sites' steps, and a site goes on from
the count of the version that it starts from. So a slow site does not fall behind the schedule, and one that joins late
does not warm up again.
"""

import math

from powertrip_lib.core.training.recipe import Recipe

FINAL_SHARE = 0.05


def rate_at(recipe: Recipe, done: float) -> float:
    """The rate of the step that follows `done` steps."""
    share = min((done + 1) / recipe.warmup_steps, 1) if recipe.warmup_steps else 1
    if recipe.decay_steps:
        decayed = min(max(done - recipe.warmup_steps, 0) / recipe.decay_steps, 1)
        share *= FINAL_SHARE + (1 - FINAL_SHARE) * (1 + math.cos(math.pi * decayed)) / 2
    return recipe.learning_rate * share
