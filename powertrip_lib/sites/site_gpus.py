"""The GPUs that a sites table lists, with their hosts and what they draw.

A DGX H100 is rated at 10.2 kW for 5.6 kW of GPUs. Such servers train at 76% of that (arXiv 2506.14551) and peak at 82%
(arXiv 2412.08602).
"""

import re
from typing import Any, NamedTuple

import numpy as np

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.core.world.fleet import DRAW, HOST_SHARE, IDLE_DRAW, NETWORK_SHARE, Gpus, host_w
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import PLAIN, SHARE, WATTS, Factor, compact, units
from powertrip_lib.tables.table import Names, Table


class Gpu(NamedTuple):
    """A maker's figures: rated power, peak dense 16-bit speed, and memory."""

    watts: float
    tflops: float
    memory_gb: float


GPUS = {
    "t4": Gpu(70, 65, 16),
    "v100": Gpu(300, 125, 32),
    "a100": Gpu(400, 312, 80),
    "l40s": Gpu(350, 362, 48),
    "h100": Gpu(700, 989, 80),
    "h200": Gpu(700, 989, 141),
    "b200": Gpu(1000, 2250, 180),
    "mi300x": Gpu(750, 1307, 192),
}
USUAL_GPU, USUAL_PUE = "h100", 1.1


def _watts(unit: str) -> float:
    return WATTS(unit or "W")


_FACTS: dict[str, tuple[Names, Factor, float, float]] = {  # headers, units, and the range that is believable
    "watts": (headers.GPU_WATTS, _watts, 10, 1e4),
    "tflops": (headers.GPU_TFLOPS, units("989 TFLOPS", {"|tflops|tflop/s": 1, "pflops": 1e3}), 1, 1e6),
    "memory_gb": (headers.GPU_MEMORY, units("80 GB", {"|gb": 1, "gib": 2**30 / 1e9}), 1, 1e4),
    "pue": (headers.PUE, PLAIN, 1, 5),
}


def papers_gpus(sites: int, count: int) -> Gpus:
    """The same number of the usual GPU everywhere. As in Eq. 6, they have no hosts and no network."""
    each = {"count": count, "pue": USUAL_PUE, "extra_w": 0, "draw": DRAW, "idle_draw": IDLE_DRAW}
    facts: dict[str, Any] = {fact: np.full(sites, float(x)) for fact, x in (each | GPUS[USUAL_GPU]._asdict()).items()}
    return Gpus(**facts)


def read_gpus(table: Table, per_site: int | None, model: str | None, tflops: float | None, feeds: str) -> Gpus | None:
    """The table's GPUs, or None if it counts none. The other arguments stand in for what it leaves out."""
    if column := table.find(headers.GPUS, PLAIN):
        if per_site:
            raise InputError(f"gpus_per_site has no effect beside the column {column.header}; leave it out.")
        count = column.numbers(PLAIN)
        column.refuse((count % 1 != 0) | (count > 1e7), "give a whole number of GPUs, up to ten million")
        column.refuse(np.full(len(count), not count.any()), "at least one site needs a GPU")
    elif per_site:
        count = np.full(len(table.rows), float(per_site))
    elif model or tflops:
        raise InputError(f"{table.path} has no column for 'gpus', so the kind of GPU has no effect. Add it.")
    else:
        return None

    name = _key(model or USUAL_GPU)
    if name not in GPUS:
        raise unknown("GPU", model, GPUS)
    usual = GPUS[name]._asdict() | {"pue": USUAL_PUE} | ({"tflops": tflops} if tflops else {})
    models = table.find(headers.GPU_MODEL)
    key_of = {cell: _key(cell) for cell in set(models.cells)} if models else {}
    keys = np.array([key_of[cell] for cell in models.cells] if models else [""] * len(count))
    facts, assumed = {}, []
    for fact, (names, factor, least, most) in _FACTS.items():
        values = np.full(len(count), np.nan)
        if column := table.find(names, factor):
            values = column.numbers(factor, optional=bool(models) and fact != "pue")
            column.refuse((values < least) | (values > most), f"expected {least:g} to {most:g} here; check the unit")
        if models and fact != "pue":
            for key, gpu in GPUS.items():
                values[np.isnan(values) & (keys == key)] = getattr(gpu, fact)
            remedy = f"name one of {', '.join(GPUS).upper()}, or give gpu_w, gpu_tflops and gpu_memory_gb"
            models.refuse(np.isnan(values) & (keys != ""), remedy)
        if np.isnan(values).any():
            words = {"watts": "{:g} W", "tflops": "{:g} TFLOPS", "memory_gb": "{:g} GB", "pue": "PUE {:g}"}
            assumed.append(words[fact].format(usual[fact]))
        facts[fact] = np.where(np.isnan(values), usual[fact], values)

    def given(names: Names, factor: Factor, most: float, usual: Any, words: str) -> np.ndarray:
        values = np.full(len(count), np.nan)
        if column := table.find(names, factor):
            values = column.numbers(factor, optional=True)
            column.refuse(values > most, f"expected 0 to {most:,g} here; check the unit")
        if np.isnan(values).any():
            assumed.append(words)
        return np.where(np.isnan(values), usual, values)

    watts = facts["watts"]
    extra_w = given(headers.HOST_WATTS, _watts, 1e4, host_w(watts), f"host_w {HOST_SHARE:.0%} of a GPU's watts")
    extra_w += given(
        headers.NETWORK_WATTS, _watts, 1e4, NETWORK_SHARE * watts, f"network_w {NETWORK_SHARE:.0%} of them"
    )
    draw = given(headers.DRAW, SHARE, 1, DRAW, f"draw {DRAW:g}")
    idle_draw = given(headers.IDLE_DRAW, SHARE, 1, IDLE_DRAW, f"idle_draw {IDLE_DRAW:g}")
    return Gpus(
        count, extra_w=extra_w, draw=draw, idle_draw=idle_draw, feeds=feeds, assumed=", ".join(assumed), **facts
    )


def _key(model: str) -> str:
    """A model's key in `GPUS`, also from nvidia-smi's name. A card or a memory with other figures gets none."""
    text = compact(model).lower()
    for key, gpu in GPUS.items():
        parts = rf"sxm\d?|{gpu.memory_gb:g}gb|hbm\de?"
        if re.fullmatch(rf"(nvidia|amd)?(tesla|instinct)?{key}({parts}){{0,3}}", text):
            return key
    return text
