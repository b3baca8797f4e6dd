"""How near the bound tempo comes on real signals of 2023, and how quickly a year is planned and played.

python benchmarks/seasons.py [development]

The first part needs `carbon_intensity`, `electricity_prices` and `grid_demand` under POWERTRIP_DATA. Tempo was
developed on the start dates of `development` alone.
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from planning import cpu_s, draw

from powertrip_lib import InputError, grid_sites, plan
from powertrip_lib.core.policies.fixed_count import AllSites
from powertrip_lib.core.policies.tempo import Tempo
from powertrip_lib.core.world.costs import AIMS
from powertrip_lib.planner.played.played_answer import PlayedAnswer
from powertrip_lib.planner.played.race import BestFixed, Race

DEVELOPMENT = ("2023-01-15", "2023-05-15", "2023-09-15")
HELD_OUT = tuple(f"2023-{month:02}-03" for month in (2, 3, 4, 6, 7, 8, 10, 11))
SLACKS = (1.1, 1.5, 2.5)  # the deadline, over the bound on the time


def played(path: Path, **options: object) -> PlayedAnswer:
    """A plan under changing signals."""
    best = plan(path, **options)
    assert isinstance(best, PlayedAnswer)
    return best


def quality(folder: Path, starts: tuple[str, ...]) -> None:
    """Print tempo's excess over the bound and over the best fixed set, for each aim."""
    rows, path = [], grid_sites(folder)
    for start in starts:
        fastest = played(path, preset="70b", start=start)
        least_s, _ = fastest.race.bound()
        for aim, slack in [("time", 1), *product(("money", "carbon", "energy"), SLACKS)]:
            options = {} if aim == "time" else {"minimise": aim, "finish_by": slack * least_s}
            best = played(path, preset="70b", start=start, **options)
            (bound, complete), fixed, ours = best.race.bound(), best.race.played(BestFixed()), best.totals[AIMS[aim]]
            assert complete and fixed
            over_fixed = ours / fixed.totals[AIMS[aim]] - 1 if best.race.keeps_limits(fixed) else np.nan
            late, starts_a_day = not best.race.keeps_limits(best.played), best.played.starts.sum() / best.totals["days"]
            rows.append((aim, slack, ours / bound - 1, over_fixed, late, starts_a_day))
    table = pd.DataFrame(rows, columns=["aim", "slack", "over bound", "over fixed", "late", "starts a day"])
    how = {"over bound": ["mean", "max"], "over fixed": ["mean", "max"], "late": "sum", "starts a day": "mean"}
    print(table.groupby(["aim", "slack"], sort=False).agg(how).round(3).to_string())


def write_year(folder: Path, count: int, step: str = "h") -> Path:
    """A table of random sites, each with a year of made-up power and carbon that follow its own day."""
    rng, table = np.random.default_rng(1), draw(count, 1)
    times = pd.date_range("2023-01-01", "2024-01-01", freq=step, inclusive="left", name="time")
    day = np.sin(2 * np.pi * ((times.hour + times.minute / 60).to_numpy()[:, np.newaxis] / 24 + rng.random(count)))
    power = np.clip(0.6 + 0.3 * day + rng.normal(0, 0.1, day.shape), 0, 1)
    carbon = table.pop("carbon_g_per_kwh").to_numpy() * np.exp(-0.4 * day + rng.normal(0, 0.1, day.shape))
    pd.DataFrame(power, times, table.site).round(3).to_csv(folder / "power.csv")
    pd.DataFrame(carbon, times, table.site + " (g/kWh)").round().to_csv(folder / "carbon.csv")
    table.assign(power_trace="power.csv", carbon_file="carbon.csv").to_csv(folder / "sites.csv", index=False)
    return folder / "sites.csv"


def timed(call: Callable[[], object]) -> float:
    """Its CPU seconds."""
    start_s = time.process_time()
    call()
    return time.process_time() - start_s


def speed(folder: Path) -> None:
    """Print the seconds to plan and to play a job of weeks, and one that fills most of the year."""
    for count, step in ((50, "h"), (500, "h"), (50, "6min")):
        path = write_year(folder, count, step)
        for name, job in (("weeks", {"preset": "70b"}), ("most of a year", {"preset": "70b", "token_budget": "80T"})):
            if name != "weeks" and (count, step) != (50, "h"):
                continue
            best = played(path, **job)
            cleanest = job | {"minimise": "carbon", "finish_by": f"{max(30, round(1.3 * best.totals['days']))}d"}
            flags = [word for key, value in cleanest.items() for word in (f"--{key.replace('_', '-')}", value)]

            def again(best: PlayedAnswer = best) -> Race:
                return Race(best.race.problem, best.race.pool, hint_s=best.played.time_s)

            seconds = {
                "plan()": timed(lambda: plan(path, **job)),  # noqa: B023
                "for carbon": timed(lambda: plan(path, **cleanest)),  # noqa: B023
                "the command, for carbon": cpu_s(path, *flags, "--json")[0],
                "play all": timed(lambda: again().played(AllSites())),
                "play tempo": timed(lambda: again().played(Tempo())),
            }
            figures = "; ".join(f"{what} {value:.2f} s" for what, value in seconds.items())
            print(f"{count} sites, steps of {step}, {best.totals['days']:.0f} days: {figures}", flush=True)


def vessim_s(folder: Path, count: int = 50) -> float:
    """The CPU seconds in which Vessim steps through the same year of power, with a microgrid for each site."""
    import vessim

    write_year(folder, count)
    power = pd.read_csv(folder / "power.csv", index_col=0, parse_dates=True)
    environment = vessim.Environment(sim_start="2023-01-01", step_size=3600)
    for site in power:
        environment.add_microgrid(
            name=site,
            actors=[vessim.Actor(name="spare", signal=vessim.Trace(power[site], anchor=power.index[0]))],
            dispatchables=[vessim.GridConnection()],
        )
    return timed(lambda: environment.run(until=(len(power) - 1) * 3600))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            quality(Path(scratch), DEVELOPMENT if "development" in sys.argv else HELD_OUT)
        except InputError as error:
            print(f"No race on real signals: {error}")
        if "development" not in sys.argv:
            speed(Path(scratch))
            if find_spec("vessim"):
                print(f"Vessim steps through the year of 50 sites in {vessim_s(Path(scratch)):.1f} s.")
