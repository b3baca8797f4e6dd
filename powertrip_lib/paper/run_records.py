"""Each round of each run behind a profile's figures, kept so that they can be redrawn without the data."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import write_csv
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.measures import known_costs
from powertrip_lib.experiments.sweep import Source, Unavailable

Key = tuple[str, str, int]
"""A run: its scenario's changes from the default as JSON, its policy's label, and its seed."""
KEY_COLUMNS = ["scenario", "policy", "seed"]


def key_of(job: Job) -> Key:
    """The key of a job's run."""
    return _scenario_text(job.scenario), job.policy.label, job.seed


def job_of(key: Key) -> Job:
    """The job that gives a recorded run."""
    return Job(Scenario(**json.loads(key[0])), as_policy(key[1]), int(key[2]))


def write_records(path: Path, runs: Mapping[Key, pd.DataFrame]) -> None:
    """Write runs' `rounds_table`s as one table."""
    table = pd.concat(runs, names=KEY_COLUMNS).reset_index(KEY_COLUMNS)
    write_csv(path, table.round({"loss": 3}))


def read_records(paths: Iterable[Path]) -> dict[Key, pd.DataFrame]:
    """The runs in some files of records."""
    runs: dict[Key, pd.DataFrame] = {}
    for path in paths:
        try:
            table = pd.read_csv(path)
            table["policy"] = table.policy.map({label: _spelt_out(label) for label in table.policy.unique()})
            by_run = table.drop(columns=KEY_COLUMNS).groupby([table[name] for name in KEY_COLUMNS])
            runs |= {key: known_costs(rounds) for key, rounds in by_run}
        except (OSError, EOFError, ValueError, KeyError) as error:
            raise InputError(f"{path} is not a whole file of records ({error}). Restore it.") from None
    return runs


def recorded_source(path: Path) -> Source:
    """Rounds from a notebook's records. It trains nothing."""
    recorded = read_records([path] if path.exists() else [])
    if path.name == "8_sending_less.csv.gz":
        recorded |= {(_state_spelt_out(key[0]), key[1], key[2]): rounds for key, rounds in recorded.items()}

    def source(jobs: Sequence[Job]) -> list[pd.DataFrame]:
        try:
            return [recorded[key_of(job)] for job in jobs]
        except KeyError as error:
            scenario, policy, seed = error.args[0]
            raise Unavailable(
                f"{path} has no run of {policy}, seed {seed}, in {scenario}. It needs training."
            ) from None

    return source


def _spelt_out(label: str) -> str:
    """In the records of release 0.1, the readings `stall` and `ratio` have a start of 10 and a window of 5 unless said.

    >>> _spelt_out("powertrip:gain=ratio,window=2")
    'powertrip:gain=ratio,start=10,window=2'
    """
    if not label.startswith(("powertrip:gain=stall", "powertrip:gain=ratio")):
        return label
    unsaid = [f"{key}={value}" for key, value in (("start", 10), ("window", 5)) if f",{key}=" not in label]
    return as_policy(",".join([label, *unsaid])).label


def _state_spelt_out(text: str) -> str:
    """Notebook 8's DiLoCo keeps no optimiser state. The records of release 0.1 do not say so, as it was the default.

    >>> _state_spelt_out('{"algorithm": "diloco"}')
    '{"algorithm": "diloco", "keep_optimiser_state": false}'
    """
    changes = json.loads(text)
    if changes.get("algorithm") != "diloco" or changes.get("optimiser", "adamw") != "adamw":
        return text
    return json.dumps({"keep_optimiser_state": False} | changes, sort_keys=True)


@lru_cache(maxsize=256)
def _scenario_text(scenario: Scenario) -> str:
    return json.dumps(scenario.changes(), sort_keys=True)
