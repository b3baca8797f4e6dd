"""The examples that the page offers, and the scenario that a reader's settings make of one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from powertrip_lib.base.errors import unknown
from powertrip_lib.base.settings import BitsPerSecond, Bytes, Count, NonNegative, Seconds, Settings, Whole
from powertrip_lib.core.scenario import MAX_SITES, Scenario
from powertrip_lib.core.world.world import World
from powertrip_lib.experiments.world_building import build_world
from powertrip_lib.widgets.recorded_runs import (
    BUFFERED,
    RECORDINGS,
    Recording,
    protocol_of,
    recording_for,
    recordings_for,
)

OWN = "own"
POWERS: dict[Any, str] = {"uniform": "Anything from 10% to 100%", "generated": "Like Google's (generated)"}


@dataclass(frozen=True)
class Example:
    """A scenario to start from. Unless it is `varied`, its power, protocol and seed are fixed."""

    title: str
    scenario: Scenario
    varied: bool = True
    estimated: bool = True  # or only its rounds' times are shown, which need no recorded runs

    @cached_property
    def world(self) -> World:
        return build_world(self.scenario, 0)

    @cached_property
    def recordings(self) -> dict[str, Recording]:
        """By protocol."""
        return recordings_for(self.scenario) if self.estimated else {}

    @property
    def protocol(self) -> str:
        return protocol_of(self.scenario) if self.estimated else self.scenario.protocol

    @property
    def has_recorded_sites(self) -> bool:
        """Whether it has the generated sites of the recorded runs, and as many."""
        counts = {one.scenario.site_count for one in self.recordings.values()}
        return not self.scenario.sites_file and self.scenario.site_count in counts

    @property
    def power_is_speed(self) -> bool:
        """In a table that counts GPUs, a site's power is its speed against the fastest site's."""
        return self.world.fleet.gpus is not None

    @cached_property
    def powers(self) -> dict[str, Scenario]:
        """The scenario with each kind of power, its own first."""
        kinds = (self.scenario.power, *(POWERS if self.varied else ()))
        return {str(power): self.scenario.replace(power=power) for power in kinds}

    @cached_property
    def protocols(self) -> dict[str, dict[str, Any]]:
        """The keys that choose each protocol of which there is an estimate. A buffer's rounds are many and short."""
        keys: dict[str, dict[str, Any]] = {label: {"protocol": label} for label in self.recordings or [self.protocol]}
        if self.scenario.ends_together:
            keys.pop(BUFFERED, None)
        elif BUFFERED in keys and "max_rounds" not in self.scenario.changes():
            keys[BUFFERED]["max_rounds"] = RECORDINGS["buffered"].scenario.max_rounds
        return keys


def examples(own: Scenario) -> dict[str, Example]:
    """The recorded ones, and the user's if it is another. The user's comes first."""
    recording_for(own)
    known = {
        name: Example(one.title, one.scenario)
        for name, one in RECORDINGS.items()
        if one.scenario.protocol == "synchronous"
    }
    same = [name for name, one in known.items() if one.scenario.changes() == own.changes()]
    return ({same[0]: known[same[0]]} if same else {OWN: Example("Your scenario", own)}) | known


class Chosen(Settings):
    """What a page may send. It names no file and no code, so a visitor reaches only what the controls do."""

    example: str
    power: str
    protocol: str
    k: Annotated[Count, Field(le=MAX_SITES)]
    seed: Whole
    update_size: Bytes
    compute_time: Seconds
    bandwidth: BitsPerSecond | None = None
    alpha: NonNegative | None = None
    beta: NonNegative | None = None

    def scenario(self, offered: dict[str, Example]) -> Scenario:
        example = _one_of("example", self.example, offered)
        keys = self.model_dump(include={"update_size", "compute_time", "alpha", "beta"})
        keys |= self.model_dump(include={"bandwidth"}, exclude_none=True)
        keys |= _one_of("protocol", self.protocol, example.protocols)
        return _one_of("power", self.power, example.powers).replace(**keys)


def _one_of(kind: str, name: str, offered: dict[str, Any]) -> Any:
    if name not in offered:
        raise unknown(kind, name[:40], offered)
    return offered[name]
