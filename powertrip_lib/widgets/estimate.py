"""The explorer's answers and pictures, without a browser: the page's own scripts run in QuickJS."""

import json
import math
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
import quickjs

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.widgets.essay.examples import OWN, Chosen, Example
from powertrip_lib.widgets.essay.numbers import numbers
from powertrip_lib.widgets.essay.page import PICTURES, as_json, source


class Scripts:
    """The scripts, with the numbers of some examples. A panel shows the `charts` that are named, or all four."""

    def __init__(self, offered: dict[str, Example], k: int, seed: int, charts: list[str] | None = None) -> None:
        self.offered, self.numbers = offered, numbers(offered, k, seed) | {"charts": charts}
        scripts = (source(f"{name}.js") for name in (*PICTURES, "still"))
        self._code = "\n".join([f"const NUMBERS = {as_json(self.numbers)};", *scripts])
        self.start = self.value("startOf(NUMBERS.start.example)")

    def value(self, expression: str, settings: dict[str, Any] | None = None) -> Any:
        """What an expression of the scripts comes to under some `settings`."""
        engine = quickjs.Context()  # one for each question, as an engine belongs to the thread that made it
        return json.loads(
            engine.eval(f"{self._code}\nconst settings = {as_json(settings)};JSON.stringify({expression})")
        )

    def changed(self, settings: dict[str, Any], name: str, value: Any) -> dict[str, Any]:
        """The settings with one of them changed, as if it were typed."""
        answer = self.value(f"typedIn(settings, {as_json(name)}, {as_json(value)})", settings)
        if isinstance(answer, str):
            raise InputError(f"{name}: {answer}")
        return answer


class Bottom(NamedTuple):
    """The valley is flat from `low` to `high` sites, and `best` is the fewest that are as good as any."""

    low: int
    best: int
    high: int


class Estimate:
    """What the panel says of the static policy under some settings."""

    def __init__(self, scripts: Scripts, settings: dict[str, Any]) -> None:
        self._scripts, self._settings = scripts, settings
        self.k, self.seed = settings["k"], settings["seed"]

    @classmethod
    def of(cls, scenario: Scenario, k: int = 1, seed: int = 0) -> "Estimate":
        """With k sites in a scenario. The seed gives the fleet that is shown."""
        scripts = Scripts({OWN: Example("", scenario, varied=False)}, k, seed)
        return cls(scripts, scripts.start)

    @cached_property
    def scenario(self) -> Scenario:
        return Chosen(**self._value("chosen(settings)")).scenario(self._scripts.offered)

    @cached_property
    def selected(self) -> list[int]:
        """The sites' numbers, best first."""
        return self._value("new Estimate(settings).selected")

    @cached_property
    def round_s(self) -> float:
        """How long the first round takes."""
        return self._value("new Estimate(settings).roundTime")

    @cached_property
    def valley(self) -> pd.DataFrame:
        """By k, over many fleets: the mean `round_s`, `rounds` and `time_s`, and the band of single runs."""
        names = {"roundTime": "round_s", "time": "time_s", "low": "low_s", "high": "high_s"}
        return pd.DataFrame(self._value("new Estimate(settings).valley")).set_index("k").rename(columns=names)

    @cached_property
    def bottom(self) -> Bottom:
        bottom = self._value("new Estimate(settings).bottom")
        return Bottom(*(bottom[name] for name in Bottom._fields))

    @cached_property
    def policies(self) -> dict[str, float]:
        """Estimated time-to-accuracy by policy in this fleet, at its first round's power; infinite if it may miss."""
        return {name: time_s or math.inf for name, time_s in self._value("new Estimate(settings).policies").items()}

    def limit(self) -> str:
        """What limits the round now, and what that means for k."""
        return self._value("[whatLimits, whereKIs].map((words) => words(new Estimate(settings))).join(' ')")

    def _value(self, expression: str) -> Any:
        return self._scripts.value(expression, self._settings)
