"""The arena's page and the README against the committed tables."""

import pandas as pd
import pytest

from powertrip_lib import project_file, standings
from powertrip_lib.base.paths import PROJECT

PAGE = (PROJECT / "docs" / "arena.md").read_text(encoding="utf-8")


def rows(name, policy, against, scenarios="seed >= 0"):
    table = standings(pd.read_csv(project_file(f"figures/arena/{name}.csv")).query(scenarios), against)
    return table[table.policy.str.startswith(policy)].set_index(["crossing", "scenario"])


def with_interval(row):
    return f"{row.ratio:.2f} ({row.low:.2f} to {row.high:.2f})"


@pytest.mark.parametrize(
    ("words", "name", "against", "scenarios"),
    [
        ("DiLoCo on all sites", "language", "all", "seed >= 0"),
        ("fixed sites and steps", "language", "best_steps", "seed >= 0"),
        ("steps and protocol", "language", "best_fixed", "seed >= 0"),
        ("classifiers | The best fixed number of sites", "tempo", "static", "scenario != 'wind_and_sun'"),
        ("FedBuff", "tempo", "fedbuff", "scenario != 'wind_and_sun'"),
        ("sun | The best fixed number of sites", "tempo", "static", "scenario == 'wind_and_sun'"),
    ],
)
def test_tempos_results(words, name, against, scenarios):
    own = rows(name, "tempo", against, scenarios)
    held, worst = own.ratio["held", "geometric mean"], own.ratio["first", "worst case"]
    assert f"{words} | {with_interval(own.loc['first', 'geometric mean'])} | {held:.2f} | {worst:.2f} |" in PAGE
    assert not own.missed.any()


@pytest.mark.parametrize("policy", ["frontier", "fastest", "fedcs", "powertrip", "oort"])
def test_the_results_of_choosing_alone(policy):
    (line,) = (line for line in PAGE.splitlines() if line.startswith(f"| `{policy}`"))
    assert with_interval(rows("selection", policy, "static").loc["first", "geometric mean"]) in line


def test_the_readme_repeats_two_of_them():
    readme, mean = (PROJECT / "README.md").read_text(encoding="utf-8"), ("first", "geometric mean")
    assert f"it takes {rows('language', 'tempo', 'best_steps').ratio[mean]:.2f} of" in readme
    classifiers = rows("tempo", "tempo", "static", "scenario != 'wind_and_sun'")
    assert f"on classifiers {classifiers.ratio[mean]:.2f} of" in readme
