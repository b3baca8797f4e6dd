"""The GPUs that a sites table lists, and how many of them a share of power runs (Eq. 6)."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.core.world.power import active_gpus
from powertrip_lib.tables import headers
from powertrip_lib.tables.cell_values import PLAIN, WATTS, Factor, compact, units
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
HOST_SHARE, NETWORK_SHARE = 0.7, 0.1
"""What its server and the site's network draw for a GPU, as shares of its rated power, unless the table says.

The sum follows a DGX H100, which is rated at 10.2 kW for 5.6 kW of GPUs. The split is an assumption.
"""


def _watts(unit: str) -> float:
    return WATTS(unit or "W")


_FACTS: dict[str, tuple[Names, Factor, float, float]] = {  # headers, units, and the range that is believable
    "watts": (headers.GPU_WATTS, _watts, 10, 1e4),
    "tflops": (headers.GPU_TFLOPS, units("989 TFLOPS", {"|tflops|tflop/s": 1, "pflops": 1e3}), 1, 1e6),
    "memory_gb": (headers.GPU_MEMORY, units("80 GB", {"|gb": 1, "gib": 2**30 / 1e9}), 1, 1e4),
    "pue": (headers.PUE, PLAIN, 1, 5),
}


@dataclass(frozen=True)
class Gpus:
    """Each site's GPUs. `assumed` words what the table did not say."""

    count: np.ndarray
    watts: np.ndarray
    tflops: np.ndarray
    memory_gb: np.ndarray
    pue: np.ndarray
    assumed: str
    extra_w: np.ndarray  # of host and network, for each GPU
    feeds: str = "facility"  # what spare watts must feed: a key of `headers.POWER_OF`

    @classmethod
    def alike(cls, sites: int, count: int) -> "Gpus":
        """The same number of the usual GPU everywhere."""
        each = {"count": count, "pue": USUAL_PUE} | GPUS[USUAL_GPU]._asdict()
        facts = {fact: np.full(sites, float(value)) for fact, value in (each | {"extra_w": 0}).items()}
        return cls(**facts, assumed="", feeds="facility")

    @cached_property
    def facility_w(self) -> np.ndarray:
        """What the building draws for one GPU at work: the GPU, its part of host and network, and cooling."""
        return (self.watts + self.extra_w) * self.pue

    @cached_property
    def needed_w(self) -> np.ndarray:
        """How many of the table's spare watts one GPU takes."""
        return {"facility": self.facility_w, "it": self.watts + self.extra_w, "gpus": self.watts}[self.feeds]

    @cached_property
    def worth(self) -> np.ndarray:
        """How many of each site's GPUs match the fastest site at full power, whose speed is 1."""
        relative = self.tflops / self.tflops.max()
        return (self.count * relative).max() / relative

    def share_of(self, spare_w: np.ndarray, sites: int | slice = slice(None)) -> np.ndarray:
        """The share of their GPUs that sites can run on some watts."""
        count, gpu_w = self.count[sites], self.needed_w[sites]
        return active_gpus(count, spare_w / gpu_w, gpu_w=1, pue=1) / np.maximum(count, 1)

    def active(self, shares: np.ndarray) -> np.ndarray:
        """The whole GPUs that run at each site's share of full power."""
        return active_gpus(self.count, shares * self.count, gpu_w=1, pue=1)

    def speed(self, shares: np.ndarray) -> np.ndarray:
        """Active GPUs times their speed, over that of the fastest site at full power."""
        return self.active(shares) / self.worth


def read_gpus(table: Table, per_site: int | None, model: str | None, tflops: float | None) -> Gpus | None:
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
    return Gpus(count, assumed=", ".join(assumed), extra_w=np.zeros(len(count)), feeds="facility", **facts)


def with_hosts(table: Table, gpus: Gpus, feeds: str | None, always: bool) -> Gpus:
    """The GPUs with their hosts and network, if `always` or if a header speaks of them. Eq. 6 has neither."""
    columns = [table.find(names, _watts) for names in (headers.HOST_WATTS, headers.NETWORK_WATTS)]
    if not (always or feeds or any(columns)):
        return gpus
    extra_w, assumed = np.zeros(len(gpus.count)), [gpus.assumed] * bool(gpus.assumed)
    for column, name, share in zip(columns, ("host_w", "network_w"), (HOST_SHARE, NETWORK_SHARE), strict=True):
        watts = column.numbers(_watts, optional=True) if column else np.full(len(extra_w), np.nan)
        if column:
            column.refuse(watts > 1e4, "give the watts for one GPU, up to 10,000")
        assumed += [f"{name} {share:.0%} of a GPU's watts"] * bool(np.isnan(watts).any())
        extra_w += np.where(np.isnan(watts), share * gpus.watts, watts)
    return replace(gpus, extra_w=extra_w, feeds=feeds or "facility", assumed=", ".join(assumed))


def _key(model: str) -> str:
    """A model's key in `GPUS`, also from nvidia-smi's name. A card or a memory with other figures gets none."""
    text = compact(model).lower()
    for key, gpu in GPUS.items():
        parts = rf"sxm\d?|{gpu.memory_gb:g}gb|hbm\de?"
        if re.fullmatch(rf"(nvidia|amd)?(tesla|instinct)?{key}({parts}){{0,3}}", text):
            return key
    return text
