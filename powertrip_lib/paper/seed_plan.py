"""Which seeds find k*, and which judge it. Those of the calibrated world were fixed before any of their runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from powertrip_lib.experiments.parameters import Parameters

SEARCH = tuple(range(10, 20))


@dataclass(frozen=True)
class Seeds:
    """The seeds whose runs are reported, and those on which k* is sought for them."""

    judge: Sequence[int]
    search: Sequence[int]

    def __str__(self) -> str:
        where = "on the same seeds" if self.search == self.judge else f"on {len(self.search)} other seeds"
        return f"k* was found {where}."


@dataclass(frozen=True)
class SeedPlan:
    """Seeds for the `main` races, the `few` for the other rivals, update `sizes`, `workloads` and other `worlds`."""

    main: Seeds
    few: Seeds
    sizes: Seeds
    workloads: Seeds
    worlds: Seeds


def seed_plan(given: Parameters, in_hindsight: bool = False) -> SeedPlan:
    """The profile `calibrated` keeps the search apart, unless it is told to judge on the search's own seeds.

    Elsewhere k* is found in hindsight, which costs less and flatters the static policy a little.
    """
    seeds, others = given.seeds, given.other_seeds
    if in_hindsight or given.profile != "calibrated" or set(SEARCH) & set(seeds):
        usual, other = Seeds(seeds, seeds), Seeds(others, others)
        return SeedPlan(main=usual, few=usual, sizes=usual, workloads=other, worlds=other)
    return SeedPlan(
        main=Seeds(seeds, SEARCH),
        few=Seeds(seeds[:6], SEARCH),
        sizes=Seeds(seeds[:24], SEARCH),
        workloads=Seeds(others, SEARCH[:3]),
        worlds=Seeds(seeds[:10], SEARCH[:5]),
    )
