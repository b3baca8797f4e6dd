"""The explorer in a notebook: its full panel, and small ones for one idea each."""

from pathlib import Path

from powertrip_lib.core.policies.rankings import weights
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.widgets.essay.examples import OWN, Example, examples
from powertrip_lib.widgets.estimate import Scripts
from powertrip_lib.widgets.panel_widget import Panel

K = 20


def explore(
    scenario: Scenario | None = None,
    k: int = K,
    seed: int = 0,
    folder: Path | str = ".",
    background: bool | None = None,
) -> Panel:
    """The explorer's full panel, to show as the last line of a cell.

    Args:
        scenario: where to start; for instance `Scenario(sites_file="sites.csv")`.
        folder: where "Save scenario" writes.
        background: whether "Train for real" runs in a thread. By default it does, except on Colab.

    >>> explorer = explore()
    >>> explorer.size.value = 140e9
    >>> explorer.present().limit()[:28]
    'The network limits the round'
    """
    return Panel(Scripts(examples(scenario or Scenario()), k, seed), folder=Path(folder), background=background)


def round_widget(scenario: Scenario | None = None, seed: int = 0) -> Panel:
    """What a round costs, by the update size and the number of sites.

    >>> "One round" in round_widget().picture.value
    True
    """
    return _one_round(scenario or Scenario(), seed, "size")


def ranking_widget(scenario: Scenario | None = None, seed: int = 0) -> Panel:
    """Which sites the score selects, by α; β is the rest.

    >>> ranking_widget().picture.value.count('class="selected"')
    20
    """
    scenario = scenario or Scenario()
    alpha, beta = weights(scenario)
    return _one_round(scenario.replace(alpha=round(alpha / (alpha + beta), 2), beta=None), seed, "share")


def valley_widget() -> Panel:
    """How the best number of sites moves with the update size, in the default scenario.

    >>> "estimate" in valley_widget().picture.value
    True
    """
    return Panel(Scripts({OWN: Example("", Scenario(), varied=False)}, K, 0, ["valley", "policies"]), ["size", "k"])


def _one_round(scenario: Scenario, seed: int, control: str) -> Panel:
    only = Example("", scenario, varied=False, estimated=False)
    return Panel(Scripts({OWN: only}, K, seed, ["sites", "round"]), [control, "k"])
