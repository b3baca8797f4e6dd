"""What a policy is, and what it may see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.seeds import stream
from powertrip_lib.base.settings import Settings
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.protocols.protocol import NO_FLIGHTS, Flights, Protocol
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.world.delay import Traffic
from powertrip_lib.core.world.power import Power
from powertrip_lib.core.world.sites import Sites
from powertrip_lib.core.world.work import Work, assign, usual_work_s
from powertrip_lib.core.world.world import World

T = TypeVar("T")


def read_only(value: T) -> T:
    """The same array, or the same dataclass of arrays, for reading only."""
    if isinstance(value, np.ndarray):
        return cast(T, np.broadcast_to(value, value.shape))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{name: read_only(part) for name, part in vars(value).items()})
    return value


@dataclass(frozen=True)
class Round:
    """A finished round."""

    sites: np.ndarray  # numbers of the sites whose updates were merged
    seconds: float
    accuracy: float  # on held-out data, as is the loss
    loss: float
    site_losses: np.ndarray  # root mean square over all the samples that each site trained on
    weighed: Sequence[dict[str, Any]] = ()  # what the policy noted when it chose the sites
    merged: Flights = NO_FLIGHTS  # the work of `sites` and its times, in a simulated round
    dropped: Flights = NO_FLIGHTS  # work that was done in vain
    flying: Flights = NO_FLIGHTS  # work that goes on
    asked: np.ndarray | None = None  # the sites that the policy put to work, if they were not just `sites`

    @property
    def selected(self) -> np.ndarray:
        """The sites that the policy put to work, whatever the protocol made of it."""
        return self.sites if self.asked is None else self.asked


@dataclass(frozen=True)
class View:
    """What an aggregator knows before a round. Arrays have one entry a site. A policy cannot change the run through it.

    >>> from powertrip_lib import Scenario, first_view
    >>> view = first_view(Scenario(site_count=3, power=0.5))
    >>> view.sites.names, view.power.tolist()
    (('site-1', 'site-2', 'site-3'), [0.5, 0.5, 0.5])
    """

    scenario: Scenario
    seed: int
    sites: Sites
    traffic: Traffic
    power: np.ndarray
    samples: np.ndarray
    labels: np.ndarray  # [sites, classes]: how many samples of each label the site says that it has
    history: Sequence[Round] = ()
    memory: dict[str, Any] = field(default_factory=dict)  # the policy's state between rounds: JSON values
    weighed: list[dict[str, Any]] = field(default_factory=list)  # rows to keep with this round
    _forecast: Callable[[float], np.ndarray] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in ("sites", "samples", "labels"):  # the other arrays are this round's own copies
            object.__setattr__(self, name, read_only(getattr(self, name)))

    @cached_property
    def protocol(self) -> Protocol:
        """The clock."""
        return as_protocol(self.scenario.protocol)

    @cached_property
    def ready(self) -> np.ndarray:
        """Whether each site has both power and data. One that has not sits the round out."""
        return (self.power > 0) & (self.samples > 0)

    @cached_property
    def delay_s(self) -> np.ndarray:
        """Each site's delay if it had the aggregator's link to itself."""
        return self.traffic.delay_s(self.sites.distance_m, self.sites.bandwidth_bps, senders=1)

    @cached_property
    def own_s(self) -> np.ndarray:
        """The least time of a round that includes each site: its computing and its delay; infinite if not ready.

        Where sites compute together, under pooled work or the mean-power clock, it is the delay alone.
        """
        scenario, compute_s = self.scenario, np.where(self.ready, 0.0, np.inf)
        if not scenario.ends_together:
            full_power_s = usual_work_s(scenario, self.samples)
            compute_s[self.ready] = full_power_s[self.ready] / self.power[self.ready]
        return self.protocol.site_s(compute_s, self.delay_s)

    def times_s(self, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How long these ready sites, in rising order, would compute and send together if power stayed as it is."""
        world = World(self.scenario, self.sites, Power.constant(self.power), self.traffic)
        return world.times_s(assign(self.scenario, sites, self.power, self.samples), start_s=0)

    def round_s(self, sites: np.ndarray) -> float:
        """How long a round with these ready sites would take if power stayed as it is."""
        return float(self.protocol.expected_s(*self.times_s(sites)))

    def forecast(self, ahead_s: float) -> np.ndarray:
        """Each site's power so far ahead, with the scenario's `forecast_error`. A real federation has only today's."""
        return self._forecast(ahead_s) if self._forecast else self.power.copy()

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers for this seed and round."""
        return stream(self.seed, "policy", len(self.history))


class Policy(Settings):
    """Chooses the sites of each round. Its fields are its options; its state lives in `view.memory`.

    >>> class Nearest(Policy):
    ...     k: int = 20
    ...     def select(self, view):
    ...         return view.delay_s.argsort()[: self.k]
    >>> Nearest(k=5).label
    'Nearest:k=5'
    """

    name: ClassVar[str] = ""
    key_kind: ClassVar[str] = "policy option"
    always_shown: ClassVar[tuple[str, ...]] = ()

    def select(self, view: View) -> Sequence[int] | Sequence[str] | np.ndarray:
        """The next round's sites, by number or by name."""
        raise InputError(f"{type(self).__name__} needs a select(self, view) method.")

    def arrange(self, world: World) -> World:
        """The world to train in. Only a baseline that moves the fleet changes it."""
        return world

    def organise(self, work: Work, view: View) -> Work:
        """The work to do. Only a policy that goes beyond selection changes it."""
        return work

    def protocol_for(self, work: Work, view: View) -> Protocol:
        """The protocol of this round. Only a policy that goes beyond selection departs from the scenario's."""
        return view.protocol

    def __hash__(self) -> int:
        return hash(self.label)  # so that an option may be a list

    @property
    def label(self) -> str:
        """The name and the options that differ from the defaults, as the command line takes them."""
        fields = type(self).model_fields
        options = [
            f"{key}={str(value).lower() if isinstance(value, bool) else value}"
            for key, value in self.model_dump().items()
            if key in self.always_shown
            or getattr(self, key) != fields[key].get_default(call_default_factory=True, validated_data=vars(self))
        ]
        name = vars(type(self)).get("name") or type(self).__name__
        return f"{name}:{','.join(options)}" if options else name
