"""The sites' data on the device, and each site's batches.

The data stays on the GPU. The CPU sends it only the numbers of the rows to use, and waits for it once a round. The
tests train on torch's `meta` device, which holds no values, so a tensor left on the host or read back fails them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from powertrip_lib.base.seeds import stream
from powertrip_lib.core.training.site_data import SiteData
from powertrip_lib.core.workloads.generators import seeded
from powertrip_lib.core.workloads.model_inputs import Inputs, as_inputs, each
from powertrip_lib.core.workloads.row_reading import packed
from powertrip_lib.core.workloads.samples import IGNORED

STATISTICS_ROWS = 2000


class Batch(NamedTuple):
    """The rows of one step, and what seeds their random changes."""

    rows: np.ndarray
    draw: int
    site: int
    step: int


class DeviceData:
    """Holds the samples on the device for the whole run, so that only row numbers travel."""

    def __init__(self, site_data: SiteData, device: torch.device, seed: int, network: str) -> None:
        self.held, self.as_given, self.next_token = site_data.compact(), network == "own", network in ("llm", "gpt")
        self.ignores_labels = self.held.y.dtype.kind == "i" and bool((self.held.y == IGNORED).any())
        self.device, self.seed = device, seed
        self.x, self.y = as_inputs(self.held.x, self.put), self.put(self.held.y)
        self.random_rows = self.held.random_rows
        self._generators = self.random_rows.generators() if self.random_rows else []
        self.standard = [] if self.as_given else [self.put(array) for array in _standardisation(self.held)]

    def put(self, array: np.ndarray) -> Tensor:
        """An array on the device, without making the host wait."""
        tensor = torch.from_numpy(array)
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def examples(self, rows: Tensor) -> tuple[Inputs, Tensor]:
        """For row numbers of any shape, the inputs and what the model should say: a label, or every next token.

        Inputs are standardised, unless they are tokens or `as_given`.
        """
        x = each(lambda whole: whole.index_select(0, rows.reshape(-1)).unflatten(0, rows.shape), self.x)
        if self.as_given or isinstance(x, tuple):
            return x, self.y[rows]
        x = x.float().mul_(self.standard[0]).add_(self.standard[1]) if self.standard else x.long()
        return (x[..., :-1], x[..., 1:]) if self.next_token else (x, self.y[rows])

    def read_anew(self, batches: Sequence[Batch]) -> tuple[Inputs, Tensor]:
        """The same, [batches, widest, ...], from the `random_rows`. A narrower batch is filled with its own rows."""
        assert self.random_rows and self.held.origins is not None
        widest, xs, ys = max(len(batch.rows) for batch in batches), [], []
        for rows, draw, site, step in batches:
            with seeded(self._generators, stream(self.seed, f"rows of step {step}", draw, site)):
                inputs, labels = self.random_rows.read(self.held.origins[rows].tolist())
            filled = np.arange(widest) % len(rows)
            xs.append(packed(inputs, self.random_rows.form.names)[filled])
            ys.append(labels[filled])
        return as_inputs(np.stack(xs), self.put), self.put(np.stack(ys))

    def batches(self, round_number: int, site: int, steps: int, batch: int) -> np.ndarray:
        """[steps, batch] rows: passes over the site's samples, each in a new order, for as long as needed."""
        first, count = self.held.starts[site], self.held.samples[site]
        rng = stream(self.seed, "batches", round_number, site)
        if self.held.shared and steps * batch < count:  # without putting a whole corpus in order
            return rng.choice(count, (steps, batch), replace=False)
        passes = [rng.permutation(count) for _ in range(-(-steps * batch // count))]
        return first + np.concatenate(passes)[: steps * batch].reshape(steps, batch)


def _standardisation(held: SiteData) -> list[np.ndarray]:
    """Scale and shift, from training rows only: one for images, one a coefficient for sound, none for tokens."""
    x = held.x[held.rows[:: -(-len(held.rows) // STATISTICS_ROWS)]]
    is_integer = x.dtype.kind in "iu"
    if is_integer and x.ndim == 2:
        return []
    axes = None if is_integer else tuple(range(x.ndim - 1))
    mean, spread = x.mean(axes, dtype=float), np.maximum(x.std(axes, dtype=float), 1e-6)
    return [np.array(1 / spread, np.float32), np.array(-mean / spread, np.float32)]
