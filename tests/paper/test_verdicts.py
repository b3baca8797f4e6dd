import math

import pytest

from powertrip_lib.paper.verdicts import Evidence, verdict


@pytest.mark.parametrize(
    ("low", "high", "bound", "claimed", "expected"),
    [
        (0.3, 0.5, "exact", 0.44, "holds"),
        (0.6, 0.7, "exact", 0.44, "holds"),
        (0.1, 0.3, "exact", 0.44, "holds in direction only"),
        (-0.1, 0.2, "exact", 0.44, "does not hold"),
        (-0.1, 0.3, "exact", 0.44, "inconclusive"),
        (-0.1, 0.5, "exact", 0.44, "inconclusive"),
        (0.1, 0.3, "exact", None, "holds"),
        (-0.1, 0.3, "exact", None, "inconclusive"),
        (-0.3, -0.1, "exact", None, "does not hold"),
        (0.3, 0.5, "at most", 0.44, "inconclusive"),
        (-0.1, 0.2, "at most", 0.44, "does not hold"),
        (-0.1, 0.2, "at least", 0.44, "inconclusive"),
        (0.3, 0.5, "unknown", 0.44, "inconclusive"),
        (math.nan, math.nan, "exact", 0.44, "inconclusive"),
    ],
)
def test_the_rule(low, high, bound, claimed, expected):
    assert verdict(Evidence((low + high) / 2, low, high, bound, seeds=10), claimed) == expected


def test_four_seeds_speak_against_a_claim_only_if_they_show_its_opposite():
    found = [Evidence(0, low, high, seeds=4) for low, high in [(-0.1, 0.1), (-0.3, -0.1)]]
    assert [verdict(one, 0.44) for one in found] == ["inconclusive", "does not hold"]


def test_claims_of_equality_and_claims_without_data():
    ends = [(-0.1, 0.15), (0.1, 0.3), (0.25, 0.4), (-0.9, -0.3)]
    verdicts = [verdict(Evidence(0, low, high), None, about_equal=True) for low, high in ends]
    assert verdicts == ["holds", "inconclusive", "does not hold", "does not hold"]
    assert verdict(None, 0.44) == "not tested"
