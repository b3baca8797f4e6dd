"""The models that jobs train: the placement model, fitted to ElasticFlow's A100 throughputs (Gu et al., 2023).

There are 97 measurements, and their nodes are taken to have 8 GPUs.
"""

import json
from dataclasses import dataclass
from functools import cache

from powertrip_lib.base.paths import PROJECT
from powertrip_lib.cluster.gpus.step_time import Placement

COEFFICIENTS = PROJECT / "traces" / "job_models.json"


@dataclass(frozen=True)
class Model:
    """How a model's step scales, and the global batch sizes that it is usually trained with on a few GPUs."""

    scaling: Placement
    batch_sizes: tuple[int, ...]


@cache
def shipped_models() -> dict[str, Model]:
    """The six that come with the project."""
    entries = json.loads(COEFFICIENTS.read_bytes())["models"]
    return {
        name: Model(Placement(**one["scaling"] | {"batches": tuple(one["scaling"]["batches"])}), (*one["batch_sizes"],))
        for name, one in entries.items()
    }
