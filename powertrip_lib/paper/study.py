"""One notebook's work: its parameters in, its runs, and its figures out."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock
from IPython.display import HTML, Image, display

from powertrip_lib import flower
from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.files import digest, write_csv
from powertrip_lib.base.paths import cache_folder, missing
from powertrip_lib.core.policies.fixed_count import FixedCount
from powertrip_lib.core.policies.policy import Policy
from powertrip_lib.core.scenario import TRACE_SOURCES, Scenario
from powertrip_lib.core.training.recipe import TRAINING_VERSION
from powertrip_lib.core.workloads.data_loading import load
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.parameters import Parameters, load_federation, load_parameters
from powertrip_lib.experiments.result_wording import describe
from powertrip_lib.experiments.runner import Runner
from powertrip_lib.experiments.statistics import best_first
from powertrip_lib.experiments.sweep import Source, Sweep, Unavailable, training_source
from powertrip_lib.paper import figure_files
from powertrip_lib.paper.background_data import NOTICES, TABLES
from powertrip_lib.paper.manifest import provenance, read_manifest, update_manifest
from powertrip_lib.paper.notebook_parameters import study_parameters
from powertrip_lib.paper.notebook_prose import say
from powertrip_lib.paper.paper_sweeps import changed, on_workload, seeded_sweep
from powertrip_lib.paper.profile_folders import (
    as_recorded,
    changes_from_profile,
    committed_folder,
    other_copy,
    out_folder,
    with_data_at_hand,
)
from powertrip_lib.paper.publishing import STAGES, publish, stage_for
from powertrip_lib.paper.run_records import Key, key_of, recorded_source, write_records
from powertrip_lib.paper.seed_plan import Seeds, seed_plan
from powertrip_lib.plots.drawing import Plot, draw
from powertrip_lib.sites.google_power import traces
from powertrip_lib.sites.wind_and_solar import farms


def _turn_to_train() -> FileLock:
    """Notebooks run two at a time, and take turns at the cores: they share many runs, and §4 measures real time."""
    return FileLock(cache_folder() / "notebooks.lock")


class Study:
    """Runs a notebook's experiments under its `parameters`, `scenario` and `seeds`, and keeps what it makes.

    Nothing reaches its `folder` before `save`. Under the parameter `records`, runs are read from that folder.

    >>> study = Study.from_notebook("mine", {"profile": "smoke", "max_rounds": 1, "jobs": 1})
    >>> runs = study.sweep({"link": {"fast": {}, "slow": {"bandwidth": "1 Gbit/s"}}}, ["static:k=2"], seeds=[0])
    >>> runs[["link", "policy", "round"]].values.tolist()
    [['fast', 'static:k=2', 1], ['slow', 'static:k=2', 1]]
    """

    def __init__(self, name: str, parameters: Parameters, folder: Path | None) -> None:
        self.name, self.folder = name, folder
        self.parameters, notices = with_data_at_hand(parameters)
        self._changed = changes_from_profile(self.parameters)
        self._runs: dict[Key, pd.DataFrame] = {}
        self._entry: dict[str, Any] = provenance() | {"parameters": self.parameters.values(), "data": {}, "notices": []}
        if parameters.records:
            self._entry = read_manifest(parameters.records).get(name) or {}
            if not self._entry:
                raise InputError(f"records: {parameters.records} holds nothing of the notebook {name}.")
            self.parameters = as_recorded(self.parameters, self._entry["parameters"])
        self.scenario, self.seeds = self.parameters.scenario, self.parameters.seeds
        searched = self._entry.get("search_seeds", list(self.seeds))  # a folder that does not say used its own seeds
        self.seed_plan = seed_plan(self.parameters, bool(parameters.records) and searched == list(self.seeds))
        self._entry["search_seeds"] = list(self.seed_plan.main.search)
        self._entry |= {"outputs": {}, "redrawn": bool(parameters.records)}
        shared = stage_for(folder, os.environ[STAGES]) if folder and STAGES in os.environ else None
        self._saves = bool(folder) and not (shared and shared.is_dir())  # else `reproduce` does, after all notebooks
        self._stage = shared if shared and not self._saves else Path(tempfile.mkdtemp(prefix="powertrip-"))
        if self._stage != shared:
            weakref.finalize(self, shutil.rmtree, self._stage, ignore_errors=True)
        if parameters.policies != Parameters().policies:
            notices.append("`policies` is for `powertrip run`. Each notebook lists its own, and uses those.")
        for notice in notices:
            self.notice(notice)

    @classmethod
    def from_notebook(cls, name: str, namespace: dict[str, Any]) -> "Study":
        """The study that a notebook's variables describe. Hand over `globals()` right after the parameters cell."""
        parameters = study_parameters(namespace)
        return cls(name, parameters, out_folder(parameters))

    def optional(self, key: str, part: str, extra: str = "", profile: str = "full") -> "Study":
        """For a costly `part`: this study if the parameter `key` is on and the `extra` that it needs is installed.

        Otherwise it says so, and gives a study that shows the committed results of the `profile` and keeps none.
        """
        lacking = extra and not self.parameters.records and missing(extra)
        if getattr(self.parameters, key) and not lacking:
            return self
        remedy = lacking if getattr(self.parameters, key) else f"Set `{key}` to compute it."
        self.notice(f"{part} is shown as the `{profile}` profile recorded it, whatever the parameters here. {remedy}")
        return Study(self.name, load_parameters(profile, changes={"records": committed_folder(profile)}), None)

    def sweep(
        self,
        grid: Mapping[str, Any],
        policies: Iterable[Policy | str],
        seeds: Sequence[int] | Seeds = (),
        site_counts: Sequence[int] = (),
        scenario: Scenario | None = None,
        **changes: Any,
    ) -> pd.DataFrame:
        """`powertrip_lib.sweep` with `changes`; the seeds, site counts and scenario are by default the study's.

        One entry of the grid may name cases, each with its changes: `{"lever": {"8 bits": {"compression": "int8"}}}`.
        `seeds` may be a part of the `seed_plan`, which also says on which seeds k* is found.
        """
        column = next((key for key, values in grid.items() if isinstance(values, Mapping)), "")
        rest, cases = {key: grid[key] for key in grid if key != column}, grid.get(column, {"": {}})
        start = changed(scenario or self.scenario, changes)
        policies = [policies] if isinstance(policies, str | Policy) else list(policies)
        under = self._seeds(seeds), site_counts or self.parameters.site_counts
        plans = [seeded_sweep(changed(start, case), rest, policies, *under) for case in cases.values()]
        table = pd.concat(self._carry_out(*plans), keys=list(cases), names=[column])
        return (table.reset_index(column) if column else table).reset_index(drop=True)

    def compare(self, policies: Iterable[Policy | str], **options: Any) -> pd.DataFrame:
        """A `sweep` with no grid."""
        return self.sweep({}, policies, **options)

    def best_fixed(self, rankings: Iterable[FixedCount]) -> list[str]:
        """Each policy's label at a best k of its own, the quickest first, as the seeds that find k* have it.

        The search is costly, so the list is empty without `world_studies`, and from records that lack the search.
        """
        if not self.parameters.world_studies:
            return []
        seeds, counts = self.seed_plan.main.search, self.parameters.site_counts
        plans = [Sweep(self.scenario, {}, [one], seeds, counts).searching(seeds, one) for one in rankings]
        try:
            return best_first(pd.concat(self._carry_out(*plans))).policy.tolist()
        except Unavailable:
            self.notice("These records hold no search for the best fixed set under each ranking, so it is left out.")
            return []

    def on_workload(self, workload: str) -> Scenario:
        """The study's sites and clock with another workload, as in Fig. 14."""
        return on_workload(self.parameters, workload)

    def federate(self, policy: str, **changes: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rounds and the sites of a real federation, in `powertrip federate`'s own scenario with `changes`."""
        usual = Scenario.from_profile(self.parameters.profile).changes()
        if keys := ", ".join(key for key, value in self.scenario.changes().items() if value != usual.get(key)):
            self.notice(f"The federation has its own scenario, params/scenarios/federation.yaml, without your {keys}.")

        @cache
        def result() -> Any:
            scenario, seed = load_federation(changes=changes).scenario, self.seeds[0]
            out = cache_folder() / "federations" / digest(scenario.changes(), policy, seed, TRAINING_VERSION)
            with _turn_to_train():
                return flower.federate(scenario, policy, out, seed=seed)

        rounds = self.recorded("real_rounds", lambda: result().rounds)
        return rounds, self.recorded("real_sites", lambda: result().sites)

    def recorded(self, name: str, compute: Callable[[], pd.DataFrame] | None = None) -> pd.DataFrame:
        """A small table that needs the data: computed and kept among the records, or read from them.

        The study can compute four by itself: `cells` and `week` (Google's power), `models` and `guesses`.
        """
        if not compute and name not in TABLES:
            raise unknown("table", name, TABLES)
        if source := self.parameters.records:
            table = pd.read_csv(source / "records" / f"{name}.csv", keep_default_na=False)
            for text in self._entry["notices"]:
                if name in NOTICES and NOTICES[name] in text:
                    self.notice(text)
        else:
            table = compute() if compute else TABLES[name](self.parameters, self.notice)
        write_csv(self._stage / "records" / f"{name}.csv", table)
        return table

    def caption(self, seeds: Sequence[int] | Seeds = (), **changes: Any) -> str:
        """The data, seeds and stand-ins of the study's scenario with `changes`."""
        self._note_data(scenario := self.scenario.replace(**changes))
        power = self._entry["data"].get(scenario.power, {}).get("description")
        return describe(scenario, self._seeds(seeds).judge, power, varied=True)

    def figure(self, name: str, title: str, plot: Plot | str, table: pd.DataFrame, caption: str = "") -> None:
        """Show and keep a figure as `plots.draw` makes it, beside its table. The default caption is the study's."""
        origin = "" if self.folder else f"From the committed {self.parameters.profile} profile. "
        caption = origin + (caption or self.caption()) + self._changed
        picture = figure_files.keep_figure(draw(plot, table, title, caption), table, self._stage / name)
        self._list(name, title=title, caption=caption)
        display(Image(picture, width=740, alt=title))

    def table(self, name: str, title: str, table: pd.DataFrame, shown: pd.DataFrame, caption: str) -> None:
        """Keep a table, and show its form for readers."""
        caption += self._changed
        figure_files.write_table(self._stage / name, table, shown)
        self._list(name, title=title, caption=caption, columns=list(shown), rows=shown.astype(str).values.tolist())
        display(HTML(shown.to_html(index=False, border=0, justify="left")))
        say(caption)

    def notice(self, text: str) -> None:
        """Say something that a reader of the figures must know. The report and the command line repeat it."""
        if text not in self._entry["notices"]:
            self._entry["notices"].append(text)
        update_manifest(self._stage, {self.name: self._entry})
        say("**Note.**", text)

    def save(self) -> None:
        """Put all that this study has made into its folder, at once, in place of what the notebook made before."""
        update_manifest(self._stage, {self.name: self._entry})
        if self.folder and self._saves:
            publish(self._stage, self.folder)

    def _seeds(self, given: Sequence[int] | Seeds) -> Seeds:
        if isinstance(given, Seeds):
            return given
        return Seeds(given, given) if given else self.seed_plan.main

    def _carry_out(self, *plans: Sweep) -> list[pd.DataFrame]:
        """Each sweep's table. Their runs are asked for together, so that no core waits, and each only once."""
        found: dict[Job, pd.DataFrame] = {}

        def source(jobs: Sequence[Job]) -> list[pd.DataFrame]:
            if new := [job for job in dict.fromkeys(jobs) if job not in found]:
                found.update(zip(new, self._source(new), strict=True))
            return [found[job] for job in jobs]

        source([job for plan in plans for job in (*plan.search_jobs(), *plan.jobs())])
        tables = [plan.table(source) for plan in plans]
        for k in dict.fromkeys(k for plan in plans for k in plan.cut_short.values()):
            self.notice(f"In {self.name}, a k* of {k} is at the edge of the recorded search, so a better k may exist.")
        self._runs.update((key_of(job), rounds) for job, rounds in found.items())
        for scenario in dict.fromkeys(job.scenario for job in found):
            self._note_data(scenario)
        if self.folder:
            write_records(self._stage / "records" / f"{self.name}.csv.gz", self._runs)
        return tables

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.parameters.jobs, self.parameters.scheduler, turn=_turn_to_train)

    @cached_property
    def _source(self) -> Source:
        folder = self.parameters.records
        return recorded_source(folder / "records" / f"{self.name}.csv.gz") if folder else training_source(self._runner)

    def _note_data(self, scenario: Scenario) -> None:
        if self.parameters.records:
            return
        self._entry["device"] = self._runner.workers.device(scenario.device)
        name, (_, fingerprint) = str(scenario.workload), load(scenario.corpus or scenario.workload)
        if name not in self._entry["data"] and not scenario.corpus and (text := other_copy(name, fingerprint)):
            self.notice(text)
        self._entry["data"][name] = {"fingerprint": fingerprint}
        if scenario.power in (*TRACE_SOURCES, "wind_and_solar") and scenario.power not in self._entry["data"]:
            found = farms() if scenario.power == "wind_and_solar" else traces(str(scenario.power))
            self._entry["data"][scenario.power] = {"fingerprint": found.fingerprint, "description": found.description}

    def _list(self, name: str, **facts: Any) -> None:
        self._entry["outputs"][name] = facts
        update_manifest(self._stage, {self.name: self._entry})
