"""A plan as a report, for the terminal and for a notebook."""

import html
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd
from rich.cells import cell_len

from powertrip_lib.base.units import amount, duration, figure, listed
from powertrip_lib.planner.plan_advice import WORTH_SAYING
from powertrip_lib.planner.plan_answer import Answer, moment_text
from powertrip_lib.planner.played.played_answer import PlayedAnswer

ROWS, SPELLS = 24, 12
WIDTH = 110
TRADE_OFFS, EACH_SITE, SCHEDULE = "What a slower plan would save", "Each site in a round", "Who trains when"
FIGURES = {  # of a table: the kind of figure, and a title that is also the heading of its section
    "frontier": ("frontiers", TRADE_OFFS),
    "per_site": ("planned_round", EACH_SITE),
    "calendar": ("job_calendar", SCHEDULE),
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
    "k": ("k", figure),
    "starts": ("starts", figure),
    "training_s": ("trains for", duration),
    "done": ("of the job", "{:.1%}".format),
    "in_time": ("in time", lambda kept: "" if pd.isna(kept) else "yes" if kept else "no"),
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
        elif name in ("site", "choice", "aggregator", "start", "reason", "change", "input", "run"):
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


def figure_tables(plan: Answer) -> dict[str, pd.DataFrame]:
    """The tables of `FIGURES` that the plan has. A played one has its calendar, and no single round."""
    names = ["calendar"] if isinstance(plan, PlayedAnswer) else ["frontier", "per_site"]
    return {name: table for name in names if len(table := getattr(plan, name))}


def _priced(plan: Answer) -> Iterator[Section]:
    """The sections, with money in the currency of the sites table."""
    currency = plan.problem.table.currency
    for heading, sentences, table in _sections(plan):
        table = table.rename(columns={"USD": currency})
        yield heading, [re.sub(r"(?<=\d )USD\b", currency, text) for text in sentences], table


def _sections(plan: Answer) -> Iterator[Section]:
    rows, nothing = plan.tables()["per_site"], pd.DataFrame()
    yield f"Use {len(plan.sites):,} of {len(rows):,} sites: {listed(plan.sites, 12)}", _headline(plan), nothing
    if plan.warnings:
        yield "Warnings", [f"- {text}" for text in plan.warnings], nothing
    if isinstance(plan, PlayedAnswer):
        yield from _played(plan)
    if len(plan.trade_offs):
        table = readable(_without(plan.trade_offs, "rounds", "round_s", "energy_kwh", "in_time"))
        yield TRADE_OFFS, _savings(plan), table.assign(sites=[_against(plan, names) for names in plan.trade_offs.sites])
    yield "What would help", _limit(plan), _advice(plan)
    yield _section("How sure the time is", plan.uncertainty.replace(math.inf, math.nan))
    if not isinstance(plan, PlayedAnswer):
        yield from _steady(plan)
    yield "Assumptions", [f"- {text}" for text in plan.assumptions[:-1]], nothing


def _steady(plan: Answer) -> Iterator[Section]:
    rows = plan.per_site
    yield _section(EACH_SITE, _without(rows[rows.selected], "reason", "longer_by"))
    if not rows.selected.all():
        out = rows[~rows.selected].sort_values("longer_by", kind="stable")
        yield _section("Left out, with the times that each would have", _without(out, *_COSTS))
    lesser = "energy_kwh" if "cost_usd" in plan.totals else ""
    yield _section("Beside other choices", _without(plan.comparison, "rounds", "batch_tokens", lesser))
    if len(plan.sensitivity):
        yield _section("If critical_sites is half or double", plan.sensitivity)
    if len(plan.aggregators):
        best = _without(plan.aggregators.head(3), "rounds", "local_steps", "batch_tokens")
        yield _section("Best places for the aggregator", best)


def _played(plan: PlayedAnswer) -> Iterator[Section]:
    spells = plan.schedule if plan.start else plan.schedule.assign(start=plan.schedule.start_s.map(duration))
    first = f" (the first {SPELLS} of {len(spells):,} spells)" * (len(spells) > SPELLS)
    yield SCHEDULE + first, [], readable(spells.head(SPELLS)).rename(columns={"job": "lasts"})
    rows = plan.per_site.sort_values("training_s", ascending=False, kind="stable")
    costs = {name: rows[name] * plan.totals["rounds"] for name in _COSTS if name in rows}
    yield _section(
        "Each site over the whole job", rows[["site", "training_s", "starts"]].assign(**costs, reason=rows.reason)
    )
    hidden = "rounds", "round_s", "sites", "" if plan.race.deadline_s else "in_time"
    yield _section("Beside other policies", _without(plan.comparison, *hidden))


def _advice(plan: Answer) -> pd.DataFrame:
    useful = plan.advice[plan.advice.saves_share >= WORTH_SAYING]
    if not isinstance(plan, PlayedAnswer):
        return readable(useful[["change", "saves_s", "saves_share", "k", "time_s"]])
    shown = dict.fromkeys(["change", "saves_share", "k", "time_s", plan.race.measure])
    return readable(plan.advice[list(shown)].round({"saves_share": 3}).replace({-0.0: 0.0})).rename(
        columns={"of the job": "saves"}
    )


def _without(table: pd.DataFrame, *names: str) -> pd.DataFrame:
    return table.drop(columns=list(names), errors="ignore")


def _section(heading: str, table: pd.DataFrame) -> Section:
    return heading + f" (the first {ROWS} of {len(table):,})" * (len(table) > ROWS), [], readable(table.head(ROWS))


def _headline(plan: Answer) -> list[str]:
    totals, job = plan.totals, plan.problem.job

    def costs(rounds: float) -> str:
        known = [f"{figure(totals[name] / rounds)} {unit}" for name, unit in _COSTS.items() if name in totals]
        return f" and costs {', '.join(known)}" * bool(known)

    said, timing = [], plan.timing
    if job.parameters or job.rounds:
        ends_s = plan.uncertainty[["low_s", "high_s"]].iloc[-1].tolist()
        low, high = (duration(one) if one < math.inf else "never" for one in ends_s)
        said.append(f"The job takes {duration(totals['time_s'])} ({low} to {high}){costs(1)}.")
        if plan.end:
            first, last = (moment_text(plan.start, one) or "never" for one in ends_s)
            said.append(
                f"It starts on {plan.start:%Y-%m-%d %H:%M} UTC, and ends on {plan.end:%Y-%m-%d %H:%M} "
                f"({first[:10]} to {last[:10]})."
            )
    if isinstance(plan, PlayedAnswer):
        said += _aim(plan)
    if job.parameters:
        said.append(
            f"Its goodput is {plan.goodput:.1%}: the rest of the computing goes to failures, checkpoints and joining."
        )
        said += _pace(plan)
    round_is = f"A round takes {duration(plan.round_s)}{costs(totals['rounds'])}."
    if isinstance(plan, PlayedAnswer):
        round_is = f"A typical round has {len(plan.found.sites):,} of the sites."
    said.append(
        f"{round_is} It computes for "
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
    return [*said, plan.assumptions[-1]]


def _aim(plan: PlayedAnswer) -> list[str]:
    """What the schedule saves against the fastest plan, if it is for another aim."""
    race, fastest = plan.race, plan.fastest.totals
    if race.measure == "time_s" or not race.deadline_s:
        return []
    saved, later_s = fastest[race.measure] - plan.totals[race.measure], plan.totals["time_s"] - fastest["time_s"]
    share = f" ({abs(saved / fastest[race.measure]):.1%})" if fastest[race.measure] else ""
    return [
        f"It is for the least {plan.setting.minimise} within {duration(race.deadline_s)}. Against the fastest plan it "
        f"{'saves' if saved >= 0 else 'adds'} {figure(abs(saved))} {_COSTS[race.measure]}{share}, and ends "
        f"{duration(abs(later_s))} {'later' if later_s >= 0 else 'sooner'}."
    ]


def _pace(plan: Answer) -> list[str]:
    job, timing = plan.problem.job, plan.timing
    batch, steps = (
        "given" if value else "chosen" if job.paced else "assumed" for value in (job.batch_tokens, job.local_steps)
    )
    when = f"The sites synchronise by a {job.sync} after every {timing['local_steps']:,} local steps ({steps})"
    played = isinstance(plan, PlayedAnswer)
    when += "." if played else f", {figure(plan.totals['rounds'])} times in all."
    when = when if len(plan.found.sites) > 1 else "One site never waits."
    return [
        f"A {'typical ' * played}step is a batch of {amount(timing['batch_tokens'])} tokens"
        f"{' a site' * (not job.paced)} ({batch}), "
        f"which is {figure(timing['tokens_per_gpu_step'])} for each of {timing['gpus']:,} GPUs. {when}",
        f"It trains on {amount(timing['tokens'])} tokens"
        + f", to match {amount(job.length)} on one site at a small batch" * (not job.fixed_length)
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
    if isinstance(plan, PlayedAnswer):
        return [
            f"Each row is the job played again with one limit eased, and the share of its {plan.setting.minimise} that "
            "this saves. Power doubles only as far as a site has GPUs for it. A battery takes only what they cannot."
        ]
    return [
        f"{limit.site} ends last: it computes for {duration(limit.compute_s)} and sends for {duration(limit.delay_s)}.",
        "Each row is a new plan with one limit eased. Power doubles only as far as a site has GPUs for it."
        if helps
        else "Neither twice the power nor twice the bandwidth would shorten the job.",
    ]
