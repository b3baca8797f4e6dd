"""Policies against the best static k, and against the paper's 70, in several worlds."""

from collections.abc import Mapping

import pandas as pd

from powertrip_lib.experiments.statistics import best_k, outcomes, paired
from powertrip_lib.paper.reported import BY_NETWORK, PAPER_K
from powertrip_lib.paper.verdicts import Evidence, verdict


def judge_worlds(runs: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Rows of `paired` from each world's runs, `against` "the best k" and "70 sites", with a `verdict` on Fig. 9's 44%.

    The best k is that among a world's static runs. A world with no run of 70 sites has no rows against them.

    >>> each = pd.DataFrame({"policy": ["a", "a", "static:k=70", "static:k=70"], "seed": [0, 1, 0, 1], "reached": True})
    >>> judge_worlds({"mine": each.assign(time_s=[50, 51, 100, 100])}).verdict.tolist()
    ['holds', 'holds']
    """
    tables = []
    for world, each in zip(runs, map(outcomes, runs.values()), strict=True):
        for against, k in (("the best k", best_k(each)), (f"{PAPER_K} sites", PAPER_K)):
            if f"static:k={k}" not in each.policy.values:
                continue
            pairs = paired(each, f"static:k={k}").assign(against=against)
            pairs.insert(0, "world", world)
            tables.append(pairs[~pairs.policy.str.startswith("static:")])
    table = pd.concat(tables, ignore_index=True)
    found = table[["saving", "saving_low", "saving_high", "bound", "seeds"]].itertuples(index=False)
    return table.assign(verdict=[verdict(Evidence(*row), BY_NETWORK["cnn"]) for row in found])
