"""The claims and their verdicts as a table."""

import math

import pandas as pd

from powertrip_lib.paper.claims import claims
from powertrip_lib.paper.study import Study
from powertrip_lib.paper.verdicts import Evidence, verdict

_UNTESTED = Evidence(math.nan, math.nan, math.nan, "")
_FORMATS = {  # factor, decimals, what follows a number, what follows the whole
    "saving": (100, 0, "%", " less time"),
    "points": (100, 1, "", " points"),
    "sites": (1, 0, "", " sites"),
    "correlation": (1, 2, "", " rank correlation"),
}


def scorecard(study: Study) -> pd.DataFrame:
    """One row a claim: the `paper`'s figure, ours as `mean`, `low` and `high`, and the `verdict`."""
    return pd.DataFrame(
        {"figure": claim.figure, "claim": claim.text, "unit": claim.unit, "about_equal": claim.about_equal}
        | {"paper": math.nan if claim.claimed is None else claim.claimed}
        | vars(claim.found or _UNTESTED)
        | {"verdict": verdict(claim.found, claim.claimed, claim.about_equal), "calibrated": claim.calibrated}
        for claim in claims(study)
    )


def readable_scorecard(card: pd.DataFrame) -> pd.DataFrame:
    """The scorecard as text. An asterisk marks a verdict that the calibrated compute time decides."""
    return pd.DataFrame(
        {"Fig.": row.figure, "Claim": row.claim, "Paper": _paper(row), "Ours (95% interval)": _ours(row)}
        | {"Verdict": row.verdict + " *" * row.calibrated}
        for _, row in card.iterrows()
    )


def _number(value: float, unit: str) -> str:
    factor, decimals, sign, _ = _FORMATS[unit]
    return f"{factor * value:z.{decimals}f}{sign}"


def _paper(row: pd.Series) -> str:
    if math.isnan(row.paper):
        return "about equal" if row.about_equal else "yes"
    return _number(row.paper, row.unit) + _FORMATS[row.unit][3]


def _ours(row: pd.Series) -> str:
    if row.verdict == "not tested":
        return ""
    ends = f" ({_number(row.low, row.unit)} to {_number(row.high, row.unit)})" if row.low < row.high else ""
    bound = {"exact": "", "unknown": "both missed at times: "}.get(row.bound, f"{row.bound} ")
    return f"{bound}{_number(row['mean'], row.unit)}{_FORMATS[row.unit][3]}{ends}"
