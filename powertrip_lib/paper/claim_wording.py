"""A scorecard's rows in words, and the short table with which the README and the report open."""

import math

import pandas as pd

from powertrip_lib.experiments.result_wording import interval_text, less_or_more
from powertrip_lib.paper.profile_folders import committed_folder


def committed_card(profile: str) -> pd.DataFrame:
    """The scorecard that comes with the project."""
    return pd.read_csv(committed_folder(profile) / "scorecard.csv", dtype={"figure": str}).fillna({"headline": ""})


def for_readers(card: pd.DataFrame) -> pd.DataFrame:
    """A row of text for each claim."""
    return pd.DataFrame(
        {"Fig.": row.figure, "Claim": row.claim, "Paper": _paper(row), "Ours (95% interval)": _ours(row)}
        | {"Seeds": row.seeds or "", "Verdict": row.verdict}
        for _, row in card.iterrows()
    )


def headlines(card: pd.DataFrame) -> pd.DataFrame:
    """The few claims that matter most, in fewer words."""
    few = card[card.headline != ""]
    return for_readers(few.assign(claim=few.headline))


def effect(value: float, unit: str) -> str:
    """A claim's measure, which is a saving, points of accuracy or sites."""
    return {"saving": less_or_more(value), "points": f"{100 * value:+.1f}", "sites": f"{value:+.0f}"}[unit]


def _paper(row: pd.Series) -> str:
    if row.ours:
        return "not claimed"
    if math.isnan(row.paper):
        return "about equal" if row.about_equal else "yes"
    return f"{less_or_more(row.paper)} time"


def _ends(row: pd.Series) -> str:
    if row.unit == "saving":
        return interval_text(row.low, row.high)
    return f"{effect(row.low, row.unit)} to {effect(row.high, row.unit)}"


def _ours(row: pd.Series) -> str:
    if row.verdict == "not tested":
        return ""
    ends = f" ({_ends(row)})" if row.low < row.high else ""
    missed = {"exact": "", "at least": "the rival", "at most": "it", "unknown": "both"}[row.bound]
    text = f"{effect(row['mean'], row.unit)} {'time' if row.unit == 'saving' else row.unit}{ends}"
    return text + f"; {missed} sometimes missed the target" * bool(missed)
