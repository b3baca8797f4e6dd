"""How many bytes a site sends in a round."""

import math

from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.workloads.model_building import update_counts

INT8_BLOCK = 256  # values that share one 32-bit scale


def update_bytes(scenario: Scenario) -> float:
    """What the clock charges for: the real bytes under `auto`, else `update_size` shrunk as the real update is.

    >>> update_bytes(Scenario(update_size="auto")), update_bytes(Scenario(compression="fp16"))
    (21544.0, 750000000.0)
    """
    size = scenario.update_size
    if size != "auto" and scenario.compression == "none":
        return size
    parameters, buffers = update_counts(scenario.adapter or scenario.corpus or scenario.workload, scenario.model)
    sent = compressed_bytes(parameters, scenario.compression, scenario.top_k_share) + 4 * buffers
    return float(sent) if size == "auto" else size * sent / (4 * (parameters + buffers))


def compressed_bytes(parameters: int, compression: str, top_k_share: float = 0.01) -> int:
    """The bytes for so many parameters, with scales and indices.

    >>> [compressed_bytes(1000, method) for method in ("none", "fp16", "int8", "top_k")]
    [4000, 2000, 1016, 80]
    """
    if compression == "top_k":
        return (4 + 4) * kept_count(parameters, top_k_share)
    if compression == "int8":
        return parameters + 4 * math.ceil(parameters / INT8_BLOCK)
    return parameters * (2 if compression == "fp16" else 4)


def kept_count(parameters: int, share: float) -> int:
    """The k of top-k."""
    return max(round(share * parameters), 1)
