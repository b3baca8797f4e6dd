"""The tables that need the data and no training: those behind Figs. 2, 3 and 14 and Table 2."""

from collections.abc import Callable

import pandas as pd

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.workloads.workload_catalogue import WORKLOADS
from powertrip_lib.experiments.parameters import Parameters
from powertrip_lib.paper.paper_sweeps import on_workload
from powertrip_lib.sites.google_power import DAY, cell_statistics, traces

TASKS = {"lstm": "Shakespeare", "kwt": "speech"}
PAPER_TABLE_2 = {"emnist": 814_255, "shakespeare_gutenberg": 422_615, "speech_commands": 105_829}


def use_by_cell(source: str) -> pd.DataFrame:
    """Each cell's power in use: from the traces if they cover all ten cells, else from the cells' statistics."""
    found, known = traces(source), cell_statistics()
    by_cell = found.use.T.groupby(found.use.columns.str[4]).mean().T
    if found.kind != "generated" and set(by_cell) >= set(known.cell):
        table = by_cell.agg(["mean", "min", "max"]).T.set_axis(["mean", "low", "high"], axis=1)
        about = f"{found.description}; whiskers: least and most in five minutes"
        return table.rename_axis("cell").reset_index().assign(kind=found.kind, about=about)
    table = known[["cell", "mean_use", "lowest_domain", "highest_domain"]]
    about = (
        "published statistics of the measured power of Google's 57 power domains (May 2019, CC BY 4.0); "
        "whiskers: the cell's lowest and highest domain"
    )
    return table.set_axis(["cell", "mean", "low", "high"], axis=1).assign(kind="measured", about=about)


def first_week(source: str) -> pd.DataFrame:
    """Hourly means of five domains over seven days."""
    found = traces(source)
    week = found.use.iloc[: 7 * DAY, :5].reset_index(drop=True)
    hourly = week.groupby(week.index // (DAY // 24) / 24).mean().rename_axis("day").reset_index()
    return hourly.melt("day", var_name="domain", value_name="use").round(4).assign(about=found.description)


def data_and_models() -> pd.DataFrame:
    """The paper's Table 2, with the sizes of our models, counted by building them."""
    from powertrip_lib.core.workloads.models import build_model

    def parameters(name: str, size: str) -> int:
        model = build_model(WORKLOADS[name].network, size, WORKLOADS[name].classes)
        return sum(parameter.numel() for parameter in model.parameters())

    return pd.DataFrame(
        {"data": spec.title, "model": spec.network.upper(), "classes": spec.classes, "samples": samples}
        | {"batch": spec.batch_size, "paper's rate": spec.reference_rate}
        | {"reference parameters": parameters(name, "reference"), "small parameters": parameters(name, "small")}
        for name, samples in PAPER_TABLE_2.items()
        for spec in [WORKLOADS[name]]
    )


def guesses(given: Parameters, notice: Callable[[str], None]) -> pd.DataFrame:
    """Each `workload` that can be had, the study's own first, and the accuracy of a `guess` of its commonest label."""
    scenarios = {str(given.scenario.workload): given.scenario}
    scenarios |= {name: on_workload(given, name) for name in given.other_workloads}
    networks, rows = {scenario.spec.network for scenario in scenarios.values()}, []
    for name, scenario in scenarios.items():
        try:
            rows.append((name, deal_data(scenario, 1, seed=0).commonest_label_accuracy()))
        except InputError as error:
            notice(f"{scenario.spec.title} is left out of Fig. 14. {error}")
    if lacking := [task for network, task in TASKS.items() if network not in networks]:
        notice(f"The {given.profile} profile has no {' and no '.join(lacking)} data, so Fig. 14 leaves that out.")
    return pd.DataFrame(rows, columns=["workload", "guess"])


TABLES: dict[str, Callable[[Parameters, Callable[[str], None]], pd.DataFrame]] = {
    "cells": lambda given, _: use_by_cell(given.trace_power),
    "week": lambda given, _: first_week(given.trace_power),
    "models": lambda *_: data_and_models(),
    "guesses": guesses,
}
NOTICES = {"guesses": "Fig. 14"}
"""The words by which a redraw knows, among a manifest's notices, those that came of computing a table."""
