"""The planner against a real run on three sites that followed clean power (Wiesner et al., arXiv 2602.22760).

python benchmarks/curtailment.py [--json]

It needs `curtailment_run/carbon.csv` under POWERTRIP_DATA. The speed of a GPU and the length of a round are fitted to
the authors' two plain runs, and nothing to the run that is predicted.
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from powertrip_lib import plan
from powertrip_lib.base.downloads import find
from powertrip_lib.planner.played.played_answer import PlayedAnswer

SITES = ("California", "Texas", "South Australia")
PARAMETERS, STEPS, BATCH, GPUS, TFLOPS = 561e6, 23_400, 524_288, 4, 312
TRAINING_W, IDLE_W = 2024, 468  # of a site
ONE_SITE_S, TWO_SITES_S, SYNC_S = 64_099, 39_848, 133
RULE, JOIN_S = "threshold:carbon=100,patience=600s", 240 + 115
MEASURED_S = 52_550  # to judge by, and not used otherwise


def job() -> dict[str, Any]:
    """Each site takes its own steps for a fixed time, and all steps count alike. One site alone never synchronises."""
    synchronisations = (TWO_SITES_S - ONE_SITE_S / 2) / SYNC_S
    return {
        "parameters": PARAMETERS,
        "tokens": STEPS * BATCH,
        "batch_tokens": BATCH,
        "local_steps": round(STEPS / 2 / synchronisations),
        "work": "per_site",
        "critical_sites": 1e9,
        "utilisation": 6 * PARAMETERS * STEPS * BATCH / (GPUS * TFLOPS * 1e12 * ONE_SITE_S),
        "merge_rate": PARAMETERS / GPUS / SYNC_S,  # the pause is measured whole, so the links add nothing
        "gpu_mtbf": "none",
        "join_time": JOIN_S,
    }


def played(carbon: Path, **options: Any) -> PlayedAnswer:
    """The job on the three sites."""
    sites = {"site": SITES, "power": 1, "gpus": GPUS, "gpu": "A100", "distance_km": 0, "bandwidth_gbps": 1e6}
    draws = {"gpu_w": TRAINING_W / GPUS, "host_w": 0, "network_w": 0, "pue": 1, "draw": 1}
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(sites | draws | {"idle_draw": IDLE_W / TRAINING_W, "carbon_file": carbon.resolve()})
        table.to_csv(path := Path(folder, "sites.csv"), index=False)
        best = plan(path, **job(), **options)
    assert isinstance(best, PlayedAnswer)
    return best


def prediction(carbon: Path) -> dict[str, Any]:
    """The run under the authors' rule. A site's `training_s` leaves out its joining and its pauses to synchronise."""
    best = played(carbon, policy=RULE)
    one, flow = best.played, best.played.flow
    training_s = one.seconds @ np.where(flow.training, flow.round.compute_s * one.rounds_a_second, 0)
    by_site = {"training_s": training_s, "on_s": one.seconds @ one.on}
    totals = {name: best.totals[name] for name in ("time_s", "energy_kwh", "carbon_kg")}
    return totals | {name: dict(zip(SITES, seconds.tolist(), strict=True)) for name, seconds in by_site.items()}


def main() -> None:
    """Print the prediction, and what tempo would have made of the same hours."""
    warnings.simplefilter("ignore", UserWarning)
    if not (found := find("curtailment_run/carbon.csv")):
        print("This needs curtailment_run/carbon.csv under POWERTRIP_DATA.", file=sys.stderr)
        sys.exit(2 if "--json" in sys.argv else 0)
    rule = prediction(found[0])
    if "--json" in sys.argv:
        print(json.dumps(rule, indent=1))
        return
    print(f"Predicted {rule['time_s']:,.0f} s, measured {MEASURED_S:,} s: {rule['time_s'] / MEASURED_S - 1:+.1%}.")
    hours = ", ".join(f"{site} {seconds / 3600:.2f} h" for site, seconds in rule["training_s"].items())
    print(f"{rule['energy_kwh']:.1f} kWh, {rule['carbon_kg']:.2f} kg CO2e. Training: {hours}.")
    ours = played(found[0], minimise="carbon", finish_by=ONE_SITE_S)
    share, bound = ours.totals["carbon_kg"] / rule["carbon_kg"], ours.race.bound()[0] / rule["carbon_kg"]
    print(f"tempo ends after {ours.totals['time_s']:,.0f} s with {share:.0%} of that carbon; the bound is {bound:.0%}.")


if __name__ == "__main__":
    main()
