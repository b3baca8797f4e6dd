"""The claims and their verdicts as a table."""

import math

import pandas as pd

from powertrip_lib.paper.claim_wording import committed_card, effect, for_readers
from powertrip_lib.paper.claims import OURS, claims
from powertrip_lib.paper.study import Study
from powertrip_lib.paper.verdicts import RULE, Evidence, verdict

WORLDS = {"full": "default", "calibrated": "calibrated"}
_OF_ITS_WORLD = r"\(.*\)|; its weakest.*|=\d+|\d+(?= sites| rounds)|(?<=than )\d+|(?<=over )\d+|generated|Google's"
_UNTESTED = Evidence(math.nan, math.nan, math.nan, "")


def scorecard(study: Study) -> pd.DataFrame:
    """Judge the paper's claims on a study's runs, and show and keep the table.

    It has one row a claim: the `paper`'s figure, ours as `mean`, `low` and `high`, and the `verdict`.

    >>> from powertrip_lib import project_file
    >>> study = Study.from_notebook("7_1_scorecard", {"records": project_file("figures/quick")})
    >>> print(scorecard(study).verdict[1])
    <IPython...holds
    """
    card = pd.DataFrame(
        {"figure": claim.figure, "claim": claim.text, "unit": claim.unit, "about_equal": claim.about_equal}
        | {"paper": math.nan if claim.claimed is None else claim.claimed}
        | vars(claim.found or _UNTESTED)
        | {"verdict": verdict(claim.found, claim.claimed, claim.about_equal), "calibrated": claim.calibrated}
        | {"ours": claim.ours, "headline": claim.headline}
        for claim in claims(study)
    )
    shown = for_readers(card)
    shown["Verdict"] += card.calibrated.map({True: " *", False: ""})
    for profile, world in WORLDS.items():
        if profile != study.parameters.profile:
            shown[f"In the {world} world"] = _committed(profile).reindex(_places(card), fill_value="").tolist()
    caption = (
        f"{study.caption()} {study.seed_plan.main} PowerTrip is `{OURS}` unless the row says otherwise. An asterisk"
        " marks a verdict that rests on the compute time, which the paper does not give. The last columns are the"
        f" committed verdicts of the profiles `full` (the default world) and `calibrated`. {RULE}"
    )
    study.table("scorecard", "The paper's claims", card, shown, caption)
    return card


def _committed(profile: str) -> pd.Series:
    """A committed profile's effect and verdict for each claim."""
    card = committed_card(profile)
    effects = [
        "" if math.isnan(row.mean) else f"{effect(row.mean, row.unit)}{' time' * (row.unit == 'saving')}: "
        for row in card.itertuples()
    ]
    return (effects + card.verdict).set_axis(_places(card))


def _places(card: pd.DataFrame) -> pd.Index:
    """What a claim is known by in every world: its words without the best k or rival, and which of such it is."""
    words = card.figure + card.claim.str.replace(_OF_ITS_WORLD, "", regex=True)
    return pd.Index(words + words.groupby(words).cumcount().astype(str))
