"""The gate's criteria, on results written by hand."""

import dataclasses

import pytest
from support.decisions import STRONG, WEAK, criteria_of
from support.results import table_of

from fairtrial.features.gate.criteria_table import CRITERIA
from fairtrial.features.gate.decision import decide
from fairtrial.features.gate.view import describe_outcome
from fairtrial.features.results.table import ResultsTable
from fairtrial.records.gate_criteria import GateCriteria


def test_every_key_that_sets_a_criterion_has_an_entry():
    others = {"baseline", "candidate", "margin", "metric"}
    assert GateCriteria.model_fields.keys() - others == set(CRITERIA)


@pytest.mark.parametrize(
    "a, b, text, outcome",
    [
        (WEAK, STRONG, "", "pass"),
        (STRONG, WEAK, "", "fail"),
        (WEAK, WEAK, "", "inconclusive"),
        (WEAK, WEAK, "margin: 10%", "pass"),
        (WEAK, WEAK, "margin: 2 points", "inconclusive"),
        (STRONG, WEAK, "margin: 0.1", "fail"),
        (WEAK, STRONG, "min_rate: 80", "pass"),
        (WEAK, STRONG, "min_rate: 95%", "inconclusive"),
        (WEAK, STRONG, "min_rate: 99.9%", "fail"),
        (WEAK, STRONG, "min_pass_hat_k: {k: 5, rate: 90%}", "fail"),
        (WEAK, STRONG, "min_pass_hat_k: {k: 6, rate: 10%}", "inconclusive"),
        (WEAK, STRONG, "max_cost_per_solve_usd: $3", "pass"),
        (WEAK, STRONG, "max_cost_per_solve_usd: 2", "fail"),
        (WEAK, STRONG, "max_tail_time: 1m", "pass"),
        (WEAK, STRONG, "max_tail_time: 30s", "fail"),
        (WEAK, STRONG, "max_regression_rate: 10%", "inconclusive"),
        (WEAK, STRONG, "max_infrastructure_rate: 10%", "pass"),
    ],
)
def test_a_criterion_is_decided_by_its_whole_interval(a, b, text, outcome):
    table = table_of(
        {"a": a, "b": b},
        cost_usd=lambda *_: 2,
        seconds=lambda arm, task, won: task,
        stop=lambda *_: "finished",
    )
    assert decide(table, criteria_of(text)).outcome == outcome


@pytest.mark.parametrize(
    "text", ["max_tail_time: 1m", "max_regression_rate: 10%", "max_infrastructure_rate: 10%"]
)
def test_what_a_source_lacks_never_counts_as_good(text):
    table = table_of(
        {"a": WEAK, "b": STRONG},
        seconds=lambda arm, task, won: 5 if task % 2 else "",
        grade=lambda arm, task, won: "resolved" if won else "",
    )
    assert decide(table, criteria_of(text)).outcome == "inconclusive"


def test_a_weighted_category_that_one_arm_lacks_withholds_the_decision():
    table = table_of(
        {"a": [*WEAK, 5], "b": STRONG},
        category=lambda arm, task, won: "bug" if task == 60 else "docs",
    )
    weighted = ResultsTable(dataclasses.replace(table.source, weights={"bug": 95, "docs": 5}))
    assert decide(weighted, criteria_of()).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", "No criteria were set before the run"), ("min_rate: 20%", "set after the results")],
)
def test_default_criteria_are_not_said_to_be_set_after_the_results(text, expected):
    decision = decide(table_of({"a": WEAK, "b": STRONG}), criteria_of(text))
    assert expected in describe_outcome(decision)
    assert expected in decision.warning_texts[0]
    assert decision.warning_codes[0] == "criteria_set_late"
