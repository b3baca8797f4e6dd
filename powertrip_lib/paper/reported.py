"""The values that the paper reports, for the fit, the scorecard and the figures."""

import math

import numpy as np
import pandas as pd

from powertrip_lib.base.errors import unknown
from powertrip_lib.core.policies.powertrip import PowerTrip

PAPER_K = 70
HOURS = {"powertrip": 0.65, "static": 1.16, "highest_power": 1.27, "centralized": 1.33, "random": 1.49}
HOURS |= {"fixed_radius": 2.9}
"""Fig. 9. All but PowerTrip's, with the place of Fig. 8's valley, are what a world is fitted to."""
HOURS_BY_SIZE = {1e9: {"powertrip": 0.94}, 1.5e9: HOURS, 2e9: {"powertrip": 1.02, "static": 1.33, "centralized": 1.33}}
BASELINES = (*(f"{name}:k={PAPER_K}" for name in ("static", "highest_power", "random")), "centralized:power=0.25")
BASELINES += ("fixed_radius",)
ON_TRACES = {"static": 0.24, "centralized": 0.27}  # PowerTrip's savings in Fig. 12
BY_NETWORK = {"cnn": 0.44, "kwt": 0.32, "lstm": 0.19}  # and against the best static k in Fig. 14


def beside_paper(figure: int, table: pd.DataFrame, hours: bool = True) -> pd.DataFrame:
    """A table of runs with what the paper's Fig. 8, 9, 10, 12, 13 or 14 says of each, in columns that the plots show.

    `paper_saving` is the share of a policy's time that PowerTrip saves. `paper_s` is the paper's own time, which means
    something only on its task: leave it out with `hours=False`.

    >>> beside_paper(9, pd.DataFrame({"policy": ["random:k=70", "oort:k=70"]})).paper_s.tolist()
    [5364.0, nan]
    """
    names = table.policy.map(_name)
    if figure in (8, 10):
        return table.assign(paper_k=PAPER_K)
    if figure == 12:
        return table.assign(paper_saving=names.map(ON_TRACES))
    if figure == 14:
        return table.assign(paper_saving=table.network.map(BY_NETWORK).where(names == "static"))
    if figure not in (9, 13):
        raise unknown("figure with values", str(figure), ["8", "9", "10", "12", "13", "14"])
    reported = [HOURS_BY_SIZE.get(size, {}) for size in table.update_size] if figure == 13 else [HOURS] * len(table)
    own_h = np.array([one.get(name, math.nan) for one, name in zip(reported, names, strict=True)])
    powertrip_h = np.array([one.get("powertrip", math.nan) for one in reported])
    table = table.assign(paper_saving=np.where(names == "powertrip", math.nan, 1 - powertrip_h / own_h))
    return table.assign(paper_s=3600 * own_h) if hours else table


def _name(label: str) -> str:
    """The paper's name for a policy; none for a variant that it does not have."""
    name = label.partition(":")[0]
    own = {"powertrip": PowerTrip().label, "centralized": "centralized:power=0.25", "fixed_radius": name}
    return name if own.get(name, label) == label else ""
