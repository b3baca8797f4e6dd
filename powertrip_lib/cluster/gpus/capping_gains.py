"""Tables of what the profiles say, for figures."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from powertrip_lib.cluster.gpus.gpu_catalogue import load_profile, load_scaling, profile_names
from powertrip_lib.cluster.gpus.site_curve import usual_host_w


def gpu_curves(profile: str | Path | None = None, hosts_w: Iterable[float] | None = None) -> pd.DataFrame:
    """What a GPU does at each `setting` of its cap or frequency, for each `host_power_w` or the usual one.

    `throughput`, the GPU's `draw`, and throughput `per_gpu_w` and `per_w` (host included) are shares of those at the
    highest setting. A profile, by name or file, gives its fastest batch size; None gives every curve that is shipped.

    >>> gpu_curves("resnet50-a40")[["knob", "setting", "throughput"]].values[-1].tolist()
    ['cap', 300.0, 1.0]
    """
    given_w, tables = None if hosts_w is None else list(hosts_w), []
    for known in map(load_profile, [profile] if profile else profile_names()):
        host_w = np.array([usual_host_w(known)] if given_w is None else given_w, float)[:, np.newaxis]
        for variant in [known.fastest] if profile else known.variants:
            curve = variant.curve
            speed, gpu_w = 1 / curve.time_s(curve.settings), curve.power_w(curve.settings)
            found = {"throughput": speed, "draw": gpu_w, "per_gpu_w": speed / gpu_w, "per_w": speed / (gpu_w + host_w)}
            shares = {name: values / values[..., -1:] for name, values in found.items()}
            columns = {"host_power_w": host_w, "setting": curve.settings} | shares  # each [hosts, settings]
            about = {"profile": known.name, "source": known.source, "batch": variant.batch, "knob": curve.knob}
            flat = map(np.ravel, np.broadcast_arrays(*columns.values()))
            tables.append(pd.DataFrame(about | dict(zip(columns, flat, strict=True))))
    return pd.concat(tables, ignore_index=True)


def gpu_scaling(scaling: str | Path, batch: int) -> pd.DataFrame:
    """The `speed_up` over one GPU against `gpus`, by `placement`, within what its `source` measured.

    `scaling` is a name or a table, as for `tune`, and `batch` is the samples on each GPU.

    >>> gpu_scaling("bert", batch=12).placement.unique().tolist()
    ['packed', 'one GPU a node', 'packed, 4 passes a step']
    """
    model, source = load_scaling(scaling)
    gpus, parts = np.arange(1, model.gpus + 1), []
    ways = {
        "packed": (model.packed(gpus), 1),
        "one GPU a node": (gpus, 1),
        "packed, 4 passes a step": (model.packed(gpus), 4),
    }
    for name, (nodes, passes) in ways.items():
        known = model.covers(gpus, nodes)
        speed_up = (
            gpus[known] * passes * model.step_s(batch, 1) / model.step_s(batch, gpus[known], nodes[known], passes)
        )
        parts.append(pd.DataFrame({"placement": name, "gpus": gpus[known], "speed_up": speed_up}))
    return pd.concat(parts, ignore_index=True).assign(source=source)
