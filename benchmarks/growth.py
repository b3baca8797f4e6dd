"""How choosing, training and memory grow with the number of sites. Each size runs in a process of its own."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from powertrip_lib import Scenario
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.simulation import Learner, simulate
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import SiteData
from powertrip_lib.core.world.work import Outcome, Work
from powertrip_lib.experiments.world_building import build_world

POLICIES = ("powertrip", "frontier", "oort:k=100", "fedcs")
PER_SITE, CHOOSING_ROUNDS, TRAINING_ROUNDS = 20, 20, 3


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(count: int) -> dict[str, float]:
    from powertrip_lib.core.training.trainer import Trainer

    rng, rows = np.random.default_rng(0), np.arange(count * PER_SITE)
    x = rng.integers(256, size=(len(rows), 1, 28, 28), dtype=np.uint8)
    y = (rows // PER_SITE + rng.integers(3, size=len(rows))) % 10  # three labels a site
    data = SiteData(x, y, rows, np.arange(count + 1) * PER_SITE, rows[:1000], "")
    scenario, found = Scenario(site_count=count, power="shifting", max_rounds=CHOOSING_ROUNDS), {}

    world = build_world(scenario, 0)
    for label in POLICIES:  # the whole round loop but for training, with accuracy stuck so that the sets widen
        start = time.process_time()
        simulate(
            world, Learner(data.labels, lambda work: Outcome(0.5, 1, rng.random(len(work.sites)))), as_policy(label), 0
        )
        found[f"{label}, ms a round"] = 1000 * (time.process_time() - start) / CHOOSING_ROUNDS

    trainer = Trainer(Recipe.of(scenario, 0, "cpu"), data)
    everyone = Work(np.arange(count), np.full(count, 1), np.full(count, 20), np.full(count, 1 / count))
    for number in range(1, TRAINING_ROUNDS + 1):
        start = time.process_time()
        trainer.train(number, everyone)
        found["one step at every site, s"] = time.process_time() - start
        found[f"peak MB after round {number}"] = peak_mb()
    return found


if __name__ == "__main__":
    counts = (100, 1000, 10_000)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        print(pd.DataFrame(dict(zip(counts, pool.map(measure, counts), strict=True))).round(2).to_string())
