"""Comparisons of two arms, on results written by hand."""

import pytest
from support.decisions import STRONG, WEAK, criteria_of
from support.results import table_of

from fairtrial.features.gate.decision import decide
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.scorecard import score


@pytest.mark.parametrize(
    "models, harnesses, kind",
    [
        ("xy", "hh", "model"),
        ("xx", "hk", "harness"),
        ("xy", "hk", "product"),
        ("xy", ["", ""], "unknown"),
    ],
)
def test_a_comparison_is_named_by_what_differs(models, harnesses, kind):
    table = table_of(
        {"a": WEAK, "b": STRONG},
        model=lambda arm, *_: models["ab".index(arm)],
        harness=lambda arm, *_: harnesses["ab".index(arm)],
    )
    assert compare(table, "a", "b").kind == kind
    assert score(table).model_comparisons == ([["b", "a"]] if kind == "model" else [])


def test_a_small_gap_under_unknown_conditions_is_a_hypothesis():
    table = table_of({"a": [0] * 1000, "b": [1] * 20 + [0] * 980}, 1)
    comparison = compare(table, "a", "b")
    assert comparison.verdict == "better"
    assert comparison.hypothesis
    assert "hypothesis" in comparison.sentence
    assert decide(table, criteria_of()).outcome == "inconclusive"


def test_a_gap_that_infrastructure_made_is_inconclusive():
    table = table_of(
        {"a": [1] * 30, "b": [5] * 30},
        stop=lambda arm, task, won: "finished" if won else "provider_error",
    )
    assert compare(table, "a", "b").verdict == "inconclusive"
    assert decide(table, criteria_of()).outcome == "inconclusive"
