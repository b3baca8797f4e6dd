"""What policies can be compared by. Less is better in each."""

from dataclasses import dataclass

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
        Measure("money", "cost_usd", "USD", f"{_GPUS} and prices"),
        Measure("carbon", "carbon_kg", "kg", f"{_GPUS} and carbon"),
    )
}
COSTS = [measure.column for measure in MEASURES.values() if measure.name != "time"]
"""What each round uses, beside its time."""


def as_measure(by: str) -> Measure:
    """The measure of a name."""
    if by not in MEASURES:
        raise unknown("measure", by, MEASURES)
    return MEASURES[by]


def known_costs(rounds: pd.DataFrame) -> pd.DataFrame:
    """A run's rounds, without the costs that none of them knows."""
    empty = [name for name in COSTS if name in rounds and rounds[name].isna().all()]
    return rounds.drop(columns=empty) if empty else rounds
