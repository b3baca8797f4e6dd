"""A plan as a report, for the terminal and for a notebook."""

import html
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd
from rich.cells import cell_len

from powertrip_lib.base.units import amount, duration, figure, listed
from powertrip_lib.planner.plan_advice import WORTH_SAYING
from powertrip_lib.planner.plan_answer import Answer
from powertrip_lib.planner.plan_assumptions import proof

ROWS = 24
WIDTH = 110
TRADE_OFFS, EACH_SITE, HOURS = "What a slower plan would save", "Each site in a round", "Hour by hour"
FIGURES = {  # of a table: the kind of figure, and a title that is also the heading of its section
    "frontier": ("frontiers", TRADE_OFFS),
    "per_site": ("planned_round", EACH_SITE),
    "hourly": ("hourly_sites", HOURS),
}
Section = tuple[str, list[str], pd.DataFrame]
"""A heading, sentences and a table of text."""

_COSTS = {"energy_kwh": "kWh", "cost_usd": "USD", "carbon_kg": "kg CO2e"}
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "active_gpus": ("active GPUs", "{:,}".format),
    "cap_w": ("cap (W)", figure),
    "frequency_mhz": ("clock (MHz)", lambda mhz: "" if pd.isna(mhz) else f"{mhz:.0f}"),
    "power": ("power", figure),
    "speed": ("speed", figure),
    "local_steps": ("steps", figure),
    "batch_tokens": ("batch", amount),
    "low_s": ("job at best", duration),
    "high_s": ("job at worst", duration),
    "saves_s": ("saves", duration),
    "saves_share": ("of the job", "{:.1%}".format),
    "fitted": ("fitted to", lambda fitted: "yes" if fitted else "no"),
    "measured_sync_s": ("sync, measured", lambda seconds: f"{seconds:.0f} s"),
    "sync_s": ("sync, predicted", lambda seconds: f"{seconds:.0f} s"),
    "sync_error": ("sync, error", "{:+.0%}".format),
    "measured_busy_share": ("busy, measured", "{:.0%}".format),
    "busy_share": ("busy, predicted", "{:.0%}".format),
    "busy_error": ("busy, error", "{:+.0%}".format),
    "critical_sites": ("critical_sites", figure),
    "k": ("k", "{:,}".format),
    "compute_s": ("computes", duration),
    "delay_s": ("sends", duration),
    "round_s": ("round", duration),
    "ring_round_s": ("round by ring", duration),
    "rounds": ("rounds", figure),
    "time_s": ("job", duration),
    "longer_by": ("job with it", lambda share: "" if pd.isna(share) else f"{share:+,.1%}"),
    "plan_slower_by": ("the plan's sites", "{:+.1%}".format),
    "sites": ("sites", lambda names: listed(names, 3)),
} | {name: (unit, figure) for name, unit in _COSTS.items()}


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """One of a plan's tables as text, with a unit in each cell or header."""
    shown = {}
    for name, column in table.items():
        if name in _COLUMNS:
            shown[_COLUMNS[name][0]] = column.map(_COLUMNS[name][1])
        elif str(name).startswith("cost_"):  # in another currency
            shown[str(name).removeprefix("cost_").upper()] = column.map(figure)
        elif name in ("site", "choice", "aggregator", "time", "reason", "change", "input", "run"):
            shown[name] = column
    return pd.DataFrame(shown)


def as_text(plan: Answer) -> str:
    """The report in plain text."""
    blocks = []
    for heading, sentences, table in _priced(plan):
        lines = [
            heading,
            *(textwrap.fill(text, WIDTH, initial_indent="  ", subsequent_indent="    ") for text in sentences),
        ]
        cells = [list(table.columns), *table.to_numpy().tolist()] if len(table) else []
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
            lines.append(f"  {'  '.join(padded)}".rstrip())
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def as_html(plan: Answer, figures: Mapping[str, str] | None = None) -> str:
    """The report as HTML, in which no name is read as markup or mathematics. `figures` follow their headings."""
    parts = []
    for heading, sentences, table in _priced(plan):
        parts.append(f"<h4>{html.escape(heading)}</h4>")
        parts += [f"<div>{html.escape(text)}</div>" for text in sentences]
        parts += [table.to_html(index=False, border=0)] if len(table) else []
        parts += [figure for start, figure in (figures or {}).items() if heading.startswith(start)]
    return '<div class="mathjax_ignore tex2jax_ignore">\n' + "\n".join(parts) + "\n</div>"


def _priced(plan: Answer) -> Iterator[Section]:
    """The sections, with money in the currency of the sites table."""
    currency = plan.problem.table.currency
    for heading, sentences, table in _sections(plan):
        table = table.rename(columns={"USD": currency})
        yield heading, [re.sub(r"(?<=\d )USD\b", currency, text) for text in sentences], table


def _sections(plan: Answer) -> Iterator[Section]:
    rows, nothing = plan.tables()["per_site"], pd.DataFrame()

    def without(table: pd.DataFrame, *names: str) -> pd.DataFrame:
        return table.drop(columns=list(names), errors="ignore")

    yield f"Use {len(plan.sites):,} of {len(rows):,} sites: {listed(plan.sites, 12)}", _headline(plan), nothing
    if plan.warnings:
        yield "Warnings", [f"- {text}" for text in plan.warnings], nothing
    if len(plan.trade_offs):
        table = readable(without(plan.trade_offs, "rounds", "round_s", "energy_kwh"))
        yield TRADE_OFFS, _savings(plan), table.assign(sites=[_against(plan, names) for names in plan.trade_offs.sites])
    useful = plan.advice[plan.advice.saves_share >= WORTH_SAYING]
    yield "What would help", _limit(plan), readable(useful[["change", "saves_s", "saves_share", "k", "time_s"]])
    yield _section("How sure the time is", plan.uncertainty)
    yield _section(EACH_SITE, without(rows[rows.selected], "reason", "longer_by"))
    if not rows.selected.all():
        out = rows[~rows.selected].sort_values("longer_by", kind="stable")
        yield _section("Left out, with the times that each would have", without(out, *_COSTS))
    brief = ("rounds", "local_steps", "batch_tokens")
    yield _section(
        "Beside other choices",
        without(plan.comparison, "rounds", "batch_tokens", "energy_kwh" if "cost_usd" in plan.totals else ""),
    )
    if len(plan.sensitivity):
        yield _section("If critical_sites is half or double", plan.sensitivity)
    if len(plan.aggregators):
        yield _section("Best places for the aggregator", without(plan.aggregators.head(3), *brief))
    if len(plan.hourly):
        yield _section(f"{HOURS} (UTC), with the rounds and costs of each hour", without(plan.hourly, *brief[1:]))
    yield "Assumptions", [f"- {text}" for text in plan.assumptions[:-1]], nothing


def _section(heading: str, table: pd.DataFrame) -> Section:
    return heading + f" (the first {ROWS} of {len(table):,})" * (len(table) > ROWS), [], readable(table.head(ROWS))


def _headline(plan: Answer) -> list[str]:
    totals, job = plan.totals, plan.problem.job

    def costs(rounds: float) -> str:
        known = [f"{figure(totals[name] / rounds)} {unit}" for name, unit in _COSTS.items() if name in totals]
        return f" and costs {', '.join(known)}" * bool(known)

    said, timing = [], plan.timing
    if job.parameters or job.rounds:
        low, high = map(duration, plan.uncertainty[["low_s", "high_s"]].iloc[-1])
        said.append(f"The job takes {duration(totals['time_s'])} ({low} to {high}){costs(1)}.")
    if job.parameters:
        said += _pace(plan)
    said.append(
        f"A round takes {duration(plan.round_s)}{costs(totals['rounds'])}. It computes for "
        f"{duration(timing['compute_s'])} and synchronises for {duration(timing['sync_s'])}"
        f"{' meanwhile' * job.overlap}, so it is {timing['busy_share']:.1%} busy."
    )
    if (
        parts := {"GPUs": "gpu_usd", "electricity": "electricity_usd", "egress": "egress_usd"}
        if totals.get("cost_usd")
        else {}
    ):
        shares = [f"{word} {totals[name] / totals['cost_usd']:.1%}" for word, name in parts.items() if name in totals]
        said.append(f"Of the money: {', '.join(shares)}.")
    if job.budgets:
        said.append(f"The budget is {', '.join(f'{most:,.10g} {_COSTS[name]}' for name, most in job.budgets.items())}.")
    return [*said, proof(plan.found.gap)]


def _pace(plan: Answer) -> list[str]:
    job, timing = plan.problem.job, plan.timing
    batch, steps = (
        "given" if value else "chosen" if job.paced else "assumed" for value in (job.batch_tokens, job.local_steps)
    )
    when = f"The sites synchronise by a {job.sync} after every {timing['local_steps']:,} local steps ({steps})"
    when = f"{when}, {figure(plan.totals['rounds'])} times in all." if len(plan.sites) > 1 else "One site never waits."
    return [
        f"A step is a batch of {amount(timing['batch_tokens'])} tokens{' a site' * (not job.paced)} ({batch}), "
        f"which is {figure(timing['tokens_per_gpu_step'])} for each of {timing['gpus']:,} GPUs. {when}",
        f"It trains on {amount(timing['tokens'])} tokens"
        + f", to match {amount(job.length)} on one site at a small batch" * (not job.rounds)
        + f": {amount(timing['gpu_hours'])} GPU-hours.",
    ]


def _against(plan: Answer, names: list[str] | None) -> str:
    """A set by how it differs from the plan's, if that is shorter."""
    if names is None:
        return listed(names)
    theirs, ours = set(names), set(plan.sites)
    changes = {"without": sorted(ours - theirs), "with": sorted(theirs - ours)}
    if len(theirs ^ ours) >= len(names):
        return listed(names, 4)
    return "; ".join(f"{word} {listed(some, 3)}" for word, some in changes.items() if some) or "the plan's"


def _savings(plan: Answer) -> list[str]:
    """For money and for carbon, each further saving and the time that it takes."""
    said = []
    for measure, rows in plan.trade_offs.iloc[1:].groupby("measure", sort=False):
        least, unit, name = plan.totals[str(measure)], _COSTS[str(measure)], str(measure)
        for row in rows.to_dict("records"):
            if row[name] < least * (1 - WORTH_SAYING):
                least, later_s = row[name], row["time_s"] - plan.totals["time_s"]
                saved = f"{figure(plan.totals[name] - least)} {unit} ({1 - least / plan.totals[name]:.1%})"
                when = f"{duration(abs(later_s))} {'later' if later_s >= 0 else 'sooner'}"
                said.append(f"The {row['choice']} saves {saved}, and ends {when}.")
    return said or ["No slower plan was found that saves money or carbon."]


def _limit(plan: Answer) -> list[str]:
    limit, helps = plan.limit, (plan.advice.saves_share >= WORTH_SAYING).any()
    return [
        f"{limit.site} ends last: it computes for {duration(limit.compute_s)} and sends for {duration(limit.delay_s)}.",
        "Each row is a new plan with one limit eased. Power doubles only as far as a site has GPUs for it."
        if helps
        else "Neither twice the power nor twice the bandwidth would shorten the job.",
    ]
