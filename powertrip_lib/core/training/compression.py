"""An update as it travels: compressed, and as bytes. Both ends know the model, so the bytes need no header.

Parameters are compressed as one vector. Buffers follow in 32 bits, as a variance must not turn negative.
"""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from powertrip_lib.core.workloads.model_state import as_numbers
from powertrip_lib.core.world.update_size import INT8_BLOCK, kept_count

Parts = list[Tensor]
"""The arrays that are sent, each [sites, length]."""


class Codec:
    """Compresses updates of a model whose state is like `state`, and keeps each site's error feedback."""

    def __init__(
        self, state: dict[str, Tensor], parameters: Collection[str], method: str, share: float, feedback: bool
    ) -> None:
        self.method, self.feedback = method, feedback and method == "top_k"
        self.shapes = {name: as_numbers(value).shape for name, value in state.items()}  # parameters first
        self.parameters = list(parameters)
        self.count = sum(self.shapes[name].numel() for name in parameters)
        self.kept = kept_count(self.count, share)
        self.residuals: dict[int, Tensor] = {}  # by site: what it has not sent yet

    def compress(self, updates: dict[str, Tensor], sites: list[int]) -> Parts:
        """What these sites send of their updates, which are [sites, ...] each."""
        whole = torch.cat([updates[name].reshape(len(sites), -1).float() for name in self.shapes], dim=1)
        flat, buffers = whole[:, : self.count], whole[:, self.count :]
        if self.feedback:
            flat = torch.stack([own + self.residuals.get(site, 0) for site, own in zip(sites, flat, strict=True)])
        parts = self._pack(flat)
        if self.feedback:
            self.residuals.update(zip(sites, map(torch.clone, flat - self._unpack(parts)), strict=True))
        return [*parts, buffers]

    def expand(self, parts: Parts) -> dict[str, Tensor]:
        """The updates that the aggregator makes of what was sent."""
        whole = torch.cat([self._unpack(parts[:-1]), parts[-1]], dim=1)
        pieces = whole.split([shape.numel() for shape in self.shapes.values()], dim=1)
        named = zip(self.shapes.items(), pieces, strict=True)
        return {name: piece.reshape(len(whole), *shape) for (name, shape), piece in named}

    def to_bytes(self, parts: Parts) -> bytes:
        """One site's parts, one after another."""
        return b"".join(part.cpu().numpy().tobytes() for part in parts)

    def from_bytes(self, raw: bytes) -> Parts:
        """The reverse of `to_bytes`. Bytes that cannot be an update of this model raise `ValueError`."""
        ends = np.cumsum([size for _, size in self._layout])
        if len(raw) != ends[-1]:
            raise ValueError(f"it has {len(raw):,} bytes, not {ends[-1]:,}")
        parts = [
            torch.tensor(np.frombuffer(raw[end - size : end], kind))[None]
            for (kind, size), end in zip(self._layout, ends, strict=True)
        ]
        if self.method == "top_k" and not 0 <= parts[0].min() <= parts[0].max() < self.count:
            raise ValueError("an index lies outside the model")
        return parts

    @cached_property
    def _layout(self) -> list[tuple[np.dtype, int]]:
        """Each part's type and bytes."""
        rest = sum(shape.numel() for shape in self.shapes.values()) - self.count
        parts = *self._pack(torch.zeros(1, self.count)), torch.zeros(1, rest)
        return [(part.numpy().dtype, part.nbytes) for part in parts]

    def _pack(self, flat: Tensor) -> Parts:
        if self.method == "fp16":
            return [flat.half()]
        if self.method == "int8":
            blocks = pad(flat, (0, -self.count % INT8_BLOCK)).unflatten(1, (-1, INT8_BLOCK))
            scales = blocks.abs().amax(dim=2, keepdim=True) / 127
            levels = (blocks / scales).nan_to_num().round().clamp(-127, 127).to(torch.int8)
            return [levels.flatten(1)[:, : self.count], scales.squeeze(2)]
        if self.method == "top_k":
            places = flat.abs().topk(self.kept, dim=1, sorted=False).indices
            return [places.int(), flat.gather(1, places)]
        return [flat]

    def _unpack(self, parts: Parts) -> Tensor:
        if self.method == "int8":
            return parts[0] * parts[1].repeat_interleave(INT8_BLOCK, dim=1)[:, : self.count]
        if self.method == "top_k":
            return parts[1].new_zeros(len(parts[1]), self.count).scatter_(1, parts[0].long(), parts[1])
        return parts[0].float()
