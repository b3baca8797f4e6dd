"""The planner against runs across sites that others have published.

How we read each, and why it misses:

- INTELLECT-1 is a ring of 14 nodes. Links are given only as 0.5 to 4 Gbit/s, so we take the best within the USA and the
  worst beyond. Its two wider phases have the same inputs, and so one prediction.
- OpenDiLoCo is a ring of 4, at its slowest link. Its computing reached 22% of peak speed, not 40%, which lowers the
  predicted busy share.
- Covenant-72B is a star of 20 through object storage, at its upload rate of 110 Mbit/s, with a 146th of a 16-bit
  update. It downloads at 500 Mbit/s, and the planner has one rate a site. Even so, the upload alone takes 72 s at the
  stated rate, which is over the measured 70 s.
- Hivemind has a language (NLP) and a vision (CV) model on 2 to 8 machines of one GPU: A in one zone, B on two
  continents, C on four. Rates are for one stream, and a machine has a stream to each other one, so its link is k − 1
  times the slowest. If one stream's rate is entered as a whole region's link, the prediction for four continents is
  three to four times too long. The measured times follow from the stated throughput and ratio of computing to sending.
  With B-2's one slow stream, merging and sending probably overlap, where the model adds them. The vision model's times
  hardly fall with its size, which suggests a fixed wait that the model lacks. Those of A-4 and B-4 are also small
  differences of large numbers.
- Streaming DiLoCo's published times are simulated, so they are not compared.
"""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from powertrip_lib.base.files import write_csv
from powertrip_lib.planner.planning import plan


class Published(NamedTuple):
    """A run's stated inputs, and its measured seconds in a round."""

    name: str
    sites: int
    gpus: int  # at each site
    gpu: str
    gbps: float
    job: dict[str, Any]
    compute_s: float
    sync_s: float
    fitted: bool = False


def _intellect(where: str, gbps: float, sync_s: float) -> Published:
    """arXiv 2412.01152. It gives one range of rates for all phases, and only the most nodes."""
    job = {"parameters": 10e9, "precision": "int8", "local_steps": 100, "batch_tokens": 14 * 2**20}
    return Published(f"INTELLECT-1, {where}", 14, 8, "h100", gbps, job, 2280, sync_s, fitted=True)


def _hivemind(name: str, parameters: float, peers: int, stream_gbps: float, step_s: float, ratio: float) -> Published:
    """Erben et al., github.com/cirquit/hivemind-multi-cloud. A machine has a stream to each other machine.

    `ratio` is the computing over the synchronising in a step.
    """
    job, sync_s = {"parameters": parameters, "precision": "fp16"}, step_s / (1 + ratio)
    return Published(f"Hivemind {name}", peers, 1, "t4", stream_gbps * (peers - 1), job, step_s - sync_s, sync_s)


# Hivemind's seconds for 32,768 samples. One GPU's rate follows from the stated speed-ups of 0.51 and 0.43 a GPU.
_NLP_A2, _NLP_B2, _NLP_A8 = 32768 / 211.4, 32768 / 177.3, 32768 / (2.75 * 211.4 / (2 * 0.51))
_CV_A4, _CV_B4, _CV_C8 = 32768 / 140.4, 32768 / 135.8, 32768 / (3.02 * 140.4 / (4 * 0.43))
# Its seconds of computing, for the rows that state no ratio or no rate.
_NLP_2, _NLP_8, _CV_4 = _NLP_B2 * 2.21 / 3.21, _NLP_A8 * 1.15 / 2.15, 2 * _CV_C8 * 3.33 / 4.33
_OPEN_DILOCO = {"parameters": 1.1e9, "precision": "fp16", "local_steps": 500, "batch_tokens": 4 * 2**21}
_COVENANT = {"parameters": 72.7e9, "update_size": 2 * 72.7e9 / 146, "local_steps": 30, "batch_tokens": 20 * 393_216}
RUNS = (
    _intellect("USA", 4, 103),
    _intellect("USA and Europe", 0.5, 382),
    _intellect("global", 0.5, 469),
    Published("OpenDiLoCo 1.1B", 4, 8, "h100", 0.127, _OPEN_DILOCO, 4050, 300),  # arXiv 2407.07852
    Published("Covenant-72B", 20, 8, "b200", 0.11, _COVENANT | {"sync": "star"}, 1200, 70),  # arXiv 2603.08163
    _hivemind("NLP A-2", 560e6, 2, 6.9, _NLP_A2, _NLP_2 / (_NLP_A2 - _NLP_2)),
    _hivemind("NLP B-2", 560e6, 2, 0.21, _NLP_B2, 2.21),
    _hivemind("NLP B-6", 560e6, 6, 0.21, _NLP_2 / 3 * 2.03 / 1.03, 1.03),
    _hivemind("NLP A-8", 560e6, 8, 6.9, _NLP_A8, 1.15),
    _hivemind("NLP B-8", 560e6, 8, 0.21, _NLP_A8 / 0.78, _NLP_8 / (_NLP_A8 / 0.78 - _NLP_8)),
    _hivemind("NLP C-8", 560e6, 8, 0.07, _NLP_A8 / 0.59, 0.4),
    _hivemind("CV A-4", 198e6, 4, 6.9, _CV_A4, _CV_4 / (_CV_A4 - _CV_4)),
    _hivemind("CV B-4", 198e6, 4, 0.21, _CV_B4, _CV_4 / (_CV_B4 - _CV_4)),
    _hivemind("CV C-8", 198e6, 8, 0.07, _CV_C8, 3.33),
)


def published_runs() -> pd.DataFrame:
    """A row a published `run`: its measured and predicted `sync_s` and `busy_share`, and each relative error.

    `fitted` marks the rows that two constants were fitted to. A run that states no tokens keeps its measured computing.

    >>> runs = published_runs().set_index("run")
    >>> runs.loc["OpenDiLoCo 1.1B", ["measured_sync_s", "sync_s"]].astype(float).round().tolist()
    [300.0, 266.0]
    """
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for run in RUNS:
            sites = {"site": range(run.sites), "power": 1, "gpus": run.gpus, "gpu": run.gpu, "distance_km": 0}
            write_csv(path := Path(folder, "sites.csv"), pd.DataFrame(sites | {"bandwidth_gbps": run.gbps}))
            job = {"sync": "ring", "use": "all", "token_budget": "1T", "aggregator_bandwidth": "1 Tbit/s"} | run.job
            job["gpu_mtbf"] = "none"  # the published times are of rounds that went well
            timing = plan(path, **job).timing
            compute_s, sync_s = timing["compute_s"] if "batch_tokens" in job else run.compute_s, timing["sync_s"]
            busy = run.compute_s / (run.compute_s + run.sync_s), compute_s / (compute_s + sync_s)
            rows.append(
                (run.name, run.fitted, run.sync_s, sync_s, sync_s / run.sync_s - 1, *busy, busy[1] / busy[0] - 1)
            )
    columns = ["measured_sync_s", "sync_s", "sync_error", "measured_busy_share", "busy_share", "busy_error"]
    return pd.DataFrame(rows, columns=["run", "fitted", *columns])
