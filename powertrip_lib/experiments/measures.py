"""What policies can be compared by. Less is better in each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from powertrip_lib.base.errors import InputError, unknown


@dataclass(frozen=True)
class Measure:
    """`column` is its name in a table of `outcomes`. `needs` says what a scenario must have for it to be known."""

    name: str
    column: str
    unit: str
    needs: str = ""

    def named(self, part: str) -> str:
        """The column for a statistic of this measure.

        >>> MEASURES["energy"].named("mean")
        'mean_kwh'
        """
        return f"{part}_{self.unit.lower()}"

    def plain(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table of `summarise` or `paired`, without the unit in its columns' names."""
        return table.rename(columns=lambda name: name.removesuffix(self.named("")) if name in self._parts() else name)

    def number(self, value: float) -> str:
        """A value as people read it, without the unit."""
        return f"{value:,.0f}" if self.name == "time" or abs(value) >= 100 else f"{value:.3g}"

    def check(self, each: pd.DataFrame) -> None:
        """Refuse a table of `outcomes` in which some run's value is not known."""
        if self.column not in each or each[self.column].isna().any():
            raise InputError(f"by={self.name}: that is not known of these runs. It needs {self.needs}.")

    def _parts(self) -> set[str]:
        return set(map(self.named, ("mean", "low", "high", "difference", "difference_low", "difference_high")))


_GPUS = "a sites_file with each site's GPUs"
MEASURES = {
    measure.name: measure
    for measure in (
        Measure("time", "time_s", "s", "each run's time"),
        Measure("energy", "energy_kwh", "kWh", _GPUS),
        Measure("money", "cost_usd", "USD", f"{_GPUS} and prices, all in one currency"),
        Measure("carbon", "carbon_kg", "kg", f"{_GPUS} and carbon"),
    )
}
_MONEY = re.compile(r"cost_([a-z]{3})")  # in the sites table's currency


def as_measure(by: str, columns: Iterable[str] = ()) -> Measure:
    """The measure of a name. Money is in the currency that a table's `columns` have.

    >>> as_measure("money", ["time_s", "cost_eur"]).named("mean")
    'mean_eur'
    """
    if by not in MEASURES:
        raise unknown("measure", by, MEASURES)
    money = next(filter(None, map(_MONEY.fullmatch, columns)), None)
    return _money_in(money[1]) if by == "money" and money else MEASURES[by]


def measure_of_pairs(columns: Iterable[str]) -> Measure:
    """The measure that a table of `paired` compares by."""
    unit = next((name.rpartition("_")[2] for name in columns if name.startswith("difference_")), "s")
    return next((measure for measure in MEASURES.values() if measure.unit.lower() == unit), _money_in(unit))


def costs_among(columns: Iterable[str]) -> list[str]:
    """The columns that say what a round used, beside its time."""
    return [name for name in columns if name in ("energy_kwh", "carbon_kg") or _MONEY.fullmatch(name)]


def known_costs(rounds: pd.DataFrame) -> pd.DataFrame:
    """A run's rounds, without the costs that none of them knows."""
    empty = [name for name in costs_among(rounds) if rounds[name].isna().all()]
    return rounds.drop(columns=empty) if empty else rounds


def _money_in(currency: str) -> Measure:
    return replace(MEASURES["money"], column=f"cost_{currency}", unit=currency.upper())
