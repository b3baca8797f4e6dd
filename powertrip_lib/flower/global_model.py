"""The global model at a real aggregator: what sites send is checked, averaged and applied."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, RecordDict
from torch import Tensor

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.training.aggregation import Average, change, unbounded
from powertrip_lib.core.training.compression import Codec
from powertrip_lib.core.training.outer_step import OuterStep


class Unusable(Exception):
    """A reply that must not be averaged. Its arguments are the kind of fault and the details."""


class GlobalModel:
    """Replies hold either the site's new `arrays`, as for Flower's FedAvg, or an `update` that `codec` reads."""

    def __init__(self, arrays: ArrayRecord, scenario: Scenario, codec: Codec | None) -> None:
        self.state = {name: torch.tensor(array.numpy()) for name, array in arrays.items()}
        self.scenario, self.codec = scenario, codec
        # Arrays do not say which of them are buffers; BatchNorm's are known by their names.
        learnable = (name for name, value in self.state.items() if value.is_floating_point() or value.is_complex())
        likely = [name for name in learnable if "running_" not in name]
        self.outer = OuterStep(codec.parameters if codec else likely, scenario.outer_rate, scenario.outer_momentum)

    def arrays(self) -> ArrayRecord:
        """The model, to send."""
        return ArrayRecord({name: Array(value.numpy()) for name, value in self.state.items()})

    def update_in(self, content: RecordDict) -> dict[str, Tensor]:
        """A site's update, as [1, ...] tensors."""
        try:
            if self.codec:
                update = self.codec.expand(self.codec.from_bytes(content.array_records["update"]["bytes"].data))
            else:
                (record,) = (record for key, record in content.array_records.items() if key != "padding")
                update = self._change_to({name: torch.tensor(array.numpy()) for name, array in record.items()})
        except (KeyError, ValueError, TypeError, EOFError) as error:
            raise Unusable("wrong shape", str(error)) from None
        if spoilt := [name for name, value in update.items() if not value.isfinite().all()]:
            raise Unusable("not finite", f"NaN or infinity in {spoilt[0]}")
        return update

    def move(self, updates: Sequence[dict[str, Tensor]], weights: np.ndarray) -> float:
        """Take the outer step on the weighted sum of the updates. Returns their agreement."""
        average = Average(self.outer.parameters, self.scenario.aggregation)
        for update, weight in zip(updates, weights, strict=True):
            average.add(update, torch.tensor([weight], dtype=torch.float32))
        self.outer.apply(self.state, average.result())
        return average.agreement().item()

    def saved(self) -> dict[str, np.ndarray]:
        """The weights and the outer momentum."""
        return {f"weights/{name}": value.numpy() for name, value in self.state.items()} | self.outer.saved()

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        """Go back to what `saved` returned."""
        names = (name for name in saved if name.startswith("weights/"))
        masks = {name: value for name, value in self.state.items() if value.dtype == torch.bool}  # 0.1.0 saved none
        weights = masks | {name.removeprefix("weights/"): torch.tensor(saved[name]) for name in names}
        try:
            self._change_to(weights)
        except ValueError as error:
            raise InputError(f"The checkpoint is of another model: {error}. Choose another folder.") from None
        self.state = weights
        self.outer.restore(saved)

    def _change_to(self, new: dict[str, Tensor]) -> dict[str, Tensor]:
        if odd := sorted(new.keys() ^ self.state.keys()):
            raise ValueError(f"{odd[0]} is {'unknown' if odd[0] in new else 'missing'}")
        for name, old in self.state.items():
            if new[name].shape != old.shape:
                raise ValueError(f"{name} is {list(new[name].shape)}, not {list(old.shape)}")
            if new[name].is_complex() != old.is_complex():
                raise ValueError(f"{name} is {new[name].dtype}, not {old.dtype}")
        infinite = unbounded(self.state)
        return {name: change(old, new[name], name in infinite)[None] for name, old in self.state.items()}
