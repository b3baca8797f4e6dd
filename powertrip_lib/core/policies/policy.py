"""What a policy is, and what it may see."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.seeds import stream
from powertrip_lib.base.settings import Settings
from powertrip_lib.core.protocols import as_protocol
from powertrip_lib.core.protocols.protocol import NO_FLIGHTS, Flights, Protocol
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.world.costs import Costs, Tariffs
from powertrip_lib.core.world.delay import Traffic
from powertrip_lib.core.world.fleet import Fleet
from powertrip_lib.core.world.power import Power
from powertrip_lib.core.world.signals import Signal
from powertrip_lib.core.world.sites import Sites
from powertrip_lib.core.world.work import Work, assign, usual_work_s
from powertrip_lib.core.world.world import World

T = TypeVar("T")


def read_only(value: T) -> T:
    """The same array, or the same dataclass of arrays, for reading only."""
    if isinstance(value, np.ndarray):
        locked = value.view()
        locked.flags.writeable = False
        return cast(T, locked)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{key.name: read_only(getattr(value, key.name)) for key in fields(value)})
    return value


class Unmeasured(InputError):
    """A round from the store was asked for a noise scale that it lacks."""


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
    costs: Mapping[str, float] = field(default_factory=dict)  # of this round alone, as far as the world knows them
    agreement: float | None = math.nan  # the mean cosine between two of the updates; None if stored without it

    @property
    def noise_scale(self) -> float:
        """The variance of a site's update over the square of all sites' mean (McCandlish et al., arXiv 1812.06162).

        It is about the number of sites beyond which more stop helping. It is NaN after a round of one update, and
        infinite where the updates share no direction.

        >>> Round(np.arange(2), 9.0, 0.5, 1.0, np.ones(2), agreement=0.2).noise_scale
        4.0
        """
        if self.agreement is None:
            raise Unmeasured("This round was stored without its noise scale. A policy that reads it trains it again.")
        return math.inf if self.agreement <= 0 else max(1 / self.agreement - 1, 0.0)

    @property
    def energy_kwh(self) -> float:
        """What the sites drew in this round. This and the next two are NaN where the world does not say."""
        return self.costs.get("energy_kwh", math.nan)

    @property
    def cost_usd(self) -> float:
        """The round's money, in the currency of the sites table."""
        return self.costs.get("cost_usd", math.nan)

    @property
    def carbon_kg(self) -> float:
        """What the round emitted."""
        return self.costs.get("carbon_kg", math.nan)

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
    fleet: Fleet = field(default_factory=Fleet)
    tariffs: Tariffs = field(default_factory=Tariffs)  # as they are now, held constant
    _forecast: Callable[[float, str], np.ndarray] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in ("sites", "power", "samples", "labels", "fleet", "tariffs"):
            object.__setattr__(self, name, read_only(getattr(self, name)))

    @classmethod
    def of(cls, world: World, now_s: float, seed: int, labels: np.ndarray, **known: Any) -> "View":
        """What can be seen of a world at a moment. `known` are the `history` and the `memory`."""
        signals = {"power": world.power, "price": world.tariffs.price, "carbon": world.tariffs.carbon}

        def forecast(ahead_s: float, name: str) -> np.ndarray:
            purpose = "forecast" if name == "power" else f"{name} forecast"
            return cast(Signal, signals[name]).forecast(now_s, ahead_s, world.scenario.forecast_error, seed, purpose)

        return cls(
            world.scenario,
            seed,
            world.sites,
            world.traffic,
            power=world.power.at(now_s),
            samples=labels.sum(axis=1),
            labels=labels,
            fleet=world.fleet,
            tariffs=world.tariffs.held(world.tariffs.at(now_s)),
            _forecast=forecast,
            **known,
        )

    @property
    def price(self) -> np.ndarray | None:
        """What a kWh costs at each site now; None if that is not known."""
        return self.tariffs.price.levels[0] if self.tariffs.price else None

    @property
    def carbon(self) -> np.ndarray | None:
        """The grams of CO2-equivalent of a kWh at each site now; None if they are not known."""
        return self.tariffs.carbon.levels[0] if self.tariffs.carbon else None

    def progress(self, past: Round) -> float:
        """How far a round of the history has brought the model, whichever the target is.

        It is the accuracy. If the target is a loss, it is the share of the way from the first round's loss to that.
        """
        target = self.scenario.target_loss
        return past.accuracy if target is None else loss_progress(self.history[0].loss, past.loss, target)

    @property
    def goal(self) -> float:
        """The `progress` at the target."""
        return 1.0 if self.scenario.target_loss else self.scenario.target_accuracy

    @cached_property
    def protocol(self) -> Protocol:
        """The clock."""
        return as_protocol(self.scenario.protocol)

    @cached_property
    def ready(self) -> np.ndarray:
        """Whether each site has both power and data. One that has not sits the round out."""
        return read_only((self.power > 0) & (self.samples > 0))

    @cached_property
    def delay_s(self) -> np.ndarray:
        """Each site's delay if it had the aggregator's link to itself."""
        return read_only(self.traffic.delays_s(self.sites, slice(None), self._gpus, senders=1))

    def delays_s(self, sites: np.ndarray) -> np.ndarray:
        """These sites' delays in a round together."""
        return self.traffic.round_delays_s(self.sites, sites, self._gpus[sites], np.full(len(sites), True))

    @cached_property
    def own_s(self) -> np.ndarray:
        """The least time of a round that includes each site: its computing and its delay; infinite if not ready.

        Where sites compute together, under pooled work or the mean-power clock, it is the delay alone.
        """
        scenario, compute_s = self.scenario, np.where(self.ready, 0.0, np.inf)
        if not scenario.ends_together:
            full_power_s = usual_work_s(scenario, self.samples)
            compute_s[self.ready] = full_power_s[self.ready] / self.power[self.ready]
        return read_only(self.protocol.site_s(compute_s, self.delay_s))

    def times_s(self, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How long these ready sites, in rising order, would compute and send together if power stayed as it is."""
        return self._steady.times_s(assign(self.scenario, sites, self.power, self.samples), start_s=0)

    def round_s(self, sites: np.ndarray) -> float:
        """How long a round with these ready sites would take if power stayed as it is."""
        return float(self.protocol.expected_s(*self.times_s(sites)))

    def cost(self, sites: np.ndarray) -> Costs:
        """That round's `energy_kwh`, `cost_usd` and `carbon_kg`, as far as they are known, if nothing changed.

        >>> from powertrip_lib import Scenario, first_view
        >>> view = first_view(Scenario(site_count=2, power=1, colocated=True, gpus_per_site=1000))
        >>> round(view.cost([0, 1])["energy_kwh"], 2)  # 2,000 GPUs at 76% of 770 W, for 8 s
        2.6
        """
        work, seconds = assign(self.scenario, np.asarray(sites), self.power, self.samples), self.round_s(sites)
        computing_s = np.array(np.broadcast_arrays(0, self._steady.times_s(work, start_s=0)[0]))
        return self._steady.bill(self._steady.costs(work, computing_s, (0, seconds), sent=work.sites), seconds)

    def forecast(self, ahead_s: float, signal: str = "power") -> np.ndarray:
        """Each site's `power`, `price` or `carbon` so far ahead, with the scenario's `forecast_error`.

        A real federation has only today's.
        """
        if signal not in (names := ("power", "price", "carbon")):
            raise unknown("signal", signal, names)
        if (now := getattr(self, signal)) is None:
            raise InputError(f"There is no forecast of {signal}, as the sites have none. Give a sites_file with it.")
        return self._forecast(ahead_s, signal) if self._forecast else now.copy()

    @cached_property
    def _steady(self) -> World:
        """The world as it would be if nothing changed."""
        return World(self.scenario, self.sites, Power.constant(self.power), self.traffic, self.fleet, self.tariffs)

    @cached_property
    def _gpus(self) -> np.ndarray:
        return self.fleet.load(self.power).active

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
        declared = type(self).model_fields
        options = [
            f"{key}={str(value).lower() if isinstance(value, bool) else value}"
            for key, value in self.model_dump().items()
            if key in self.always_shown
            or getattr(self, key) != declared[key].get_default(call_default_factory=True, validated_data=vars(self))
        ]
        name = vars(type(self)).get("name") or type(self).__name__
        return f"{name}:{','.join(options)}" if options else name


def loss_progress(first: float, loss: Any, target: float) -> Any:
    """The share of the way from the first round's loss to the target.

    >>> loss_progress(4.0, 2.5, target=2.0)
    0.75
    """
    return (first - loss) / (first - target) if first > target else 1.0
