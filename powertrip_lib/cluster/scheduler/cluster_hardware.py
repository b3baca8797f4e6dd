"""The cluster: its nodes, what they draw beside their working GPUs, and how jobs are placed on them."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.settings import Count, NonNegative, Settings
from powertrip_lib.base.units import DURATION

Watts = Annotated[NonNegative, Field(le=1e4)]
MAX_NODES = 10_000


class Cluster(Settings):
    """Identical nodes. The watts and the restart are assumptions, not measurements: give your own."""

    nodes: Annotated[Count, Field(le=MAX_NODES)]
    gpus_per_node: Annotated[Count, Field(le=64)] = 8
    host_power_w: Watts
    """A node's processors, memory and fans, for each of its GPUs."""
    idle_w: Annotated[NonNegative, Field(le=100)] = 60
    """A GPU with no job, on a node that is on."""
    waiting_w: Annotated[NonNegative, Field(le=200)] = 100
    """A GPU that waits for gradients."""
    restart: Annotated[float, Field(le=3600), BeforeValidator(DURATION.parse)] = 30
    """Seconds without progress, at full draw, when a job moves, changes size or resumes."""
    placement: Literal["buddy", "packed", "first_fit"] = "buddy"
    power_off: bool = True
    """Whether an empty node draws nothing."""

    @field_validator("gpus_per_node")
    @classmethod
    def _power_of_two(cls, gpus: int) -> int:
        if gpus.bit_count() != 1:
            raise InputError(f"{gpus} is not a power of two; give one, such as 4 or 8")
        return gpus

    @model_validator(mode="after")
    def _waiting_draws_more(self) -> Self:
        if self.idle_w > self.waiting_w:
            raise InputError("idle_w is above waiting_w; a GPU with a job draws at least as much as one without")
        return self

    @property
    def gpus(self) -> int:
        """How many GPUs there are."""
        return self.nodes * self.gpus_per_node

    def nodes_on(self, in_use: int) -> int:
        """How many nodes draw power."""
        return in_use if self.power_off else self.nodes

    def power_w(self, nodes_in_use: int, gpus: int, gpus_w: float) -> float:
        """The whole draw, when `gpus` have jobs and draw `gpus_w` together.

        >>> Cluster(nodes=4, host_power_w=200).power_w(nodes_in_use=1, gpus=2, gpus_w=800)  # 8 × 200 + 6 × 60 + 800
        2760.0
        """
        on = self.nodes_on(nodes_in_use) * self.gpus_per_node
        return float(on * self.host_power_w + (on - gpus) * self.idle_w + gpus_w)


class Room:
    """The GPUs and watts that a plan has used so far, supposing that it will be packed on the fewest nodes."""

    __slots__ = ("_all", "_budget_w", "_gpu_w", "_gpus", "_node_w", "_size", "_used_w")

    def __init__(self, cluster: Cluster, budget_w: float) -> None:
        # `Cluster.power_w` is linear, and its terms are kept apart here because `take` is the hottest code.
        base_w = self._used_w = cluster.power_w(0, 0, 0)
        self._node_w, self._gpu_w = cluster.power_w(1, 0, 0) - base_w, cluster.power_w(0, 1, 0) - base_w
        self._gpus, self._all, self._size, self._budget_w = 0, cluster.gpus, cluster.gpus_per_node, budget_w

    @property
    def power_w(self) -> float:
        """What the cluster would draw."""
        return self._used_w + -(-self._gpus // self._size) * self._node_w

    def take(self, gpus: int, watts: float, most: int = 1) -> int:
        """Add some GPUs and their watts as many times as fits, up to `most`. Returns how many times."""
        total, used_w = self._gpus + most * gpus, self._used_w + most * (watts + gpus * self._gpu_w)
        if total <= self._all and used_w + -(-total // self._size) * self._node_w <= self._budget_w:
            self._gpus, self._used_w = total, used_w
            return most
        if most == 1 or not self.take(gpus, watts):
            return 0
        half = most // 2
        first = self.take(gpus, watts, half)
        rest = most - 1 - half
        return 1 + first + (self.take(gpus, watts, rest) if first == half and rest else 0)
