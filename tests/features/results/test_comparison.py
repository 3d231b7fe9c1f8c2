"""Comparisons of two arms, on results written by hand."""

from dataclasses import replace

import pytest
from support.decisions import STRONG, WEAK, criteria_of
from support.results import table_of

from fairtrial.features.gate.decision import decide
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.table import ResultsTable
from fairtrial.records.attempt import Flag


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


# Too few tasks differ for a verdict on tasks like these, but on exactly these the gap is clear.
FEW_FLIPS = {"a": [0, 0, 0, 10, 0, 10], "b": [0, 10, 10, 10, 0, 10]}


@pytest.mark.parametrize(
    "arms, trials", [(FEW_FLIPS, 10), ({"a": [0] * 4 + [2], "b": [0] + [2] * 4}, 2)]
)
def test_one_fault_does_not_undo_a_verdict_on_exactly_these_tasks(arms, trials):
    source = table_of(arms, trials).source
    first, *others = source.trials
    table = ResultsTable(replace(source, trials=[first._replace(stop="provider_error"), *others]))
    assert compare(table, "a", "b").verdict == "inconclusive"
    exact = compare(table, "a", "b", margin=0.05, suite_only=True)
    assert (exact.verdict, exact.claims) == ("better", ["no_worse"])


def test_a_gap_that_faults_made_is_inconclusive_on_exactly_these_tasks_too():
    table = table_of(
        {"a": [1] * 30, "b": [5] * 30},
        stop=lambda arm, task, won: "finished" if won else "provider_error",
    )
    assert compare(table, "a", "b", suite_only=True).verdict == "inconclusive"


def test_a_missing_task_does_not_undo_a_verdict_on_exactly_these_tasks():
    table = table_of({"a": [*FEW_FLIPS["a"], 1], "b": FEW_FLIPS["b"]}, 10)
    exact = compare(table, "a", "b", suite_only=True)
    assert exact.difference_with_missing.value == pytest.approx(19 / 70)
    assert "rests_on_missing_tasks" not in [warning.code for warning in exact.warnings]


@pytest.mark.parametrize("flagged, rests_on_them", [(1, False), (20, True)])
def test_flagged_passes_are_checked_on_exactly_these_tasks(flagged, rests_on_them):
    source = table_of(FEW_FLIPS, 10).source
    passes = [t for t in source.trials if t.arm == "b" and t.resolved][:flagged]
    flags = (Flag(name="runner_patched", evidence="conftest.py"),)
    trials = [t._replace(flags=flags) if t in passes else t for t in source.trials]
    exact = compare(ResultsTable(replace(source, trials=trials)), "a", "b", suite_only=True)
    assert ("rests_on_flagged_passes" in [w.code for w in exact.warnings]) == rests_on_them
