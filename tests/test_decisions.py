"""The scorecard, comparisons and the gate, on results written by hand."""

import dataclasses
import itertools
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.repos import cli, cli_json
from support.results import csv_of, table_of

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.criteria import decide
from fairtrial.features.plan.planner import Expense, Planner
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.readers.table import read_table
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.table import ResultsTable
from fairtrial.files.yaml import parse_document
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.stats.planning import ALIKE, UNLIKE

WEAK, STRONG = [0, 1, 2, 3] * 15, [4, 5, 5, 5] * 15


def bar(text=""):
    return parse_document(f"baseline: a\ncandidate: b\n{text}", Path("bar.yaml")).parse(
        GateCriteria
    )


def test_the_scorecard_by_hand():
    def grade(arm, task, won):
        return "resolved" if won else ["regression", "tampered", "incorrect", "incorrect"][task]

    table = table_of(
        {"a": [1, 1, 0, 2]},
        2,
        grade=grade,
        stop=lambda arm, task, won: "out_of_memory" if task == 2 else "finished",
        cost_usd=lambda *_: 2,
        seconds=lambda arm, task, won: 10 * (task + 1),
        category=lambda arm, task, won: "bug" if task else "docs",
    )
    (arm,) = score(table).arms
    assert (arm.resolve_rate.value, arm.resolve_rate_without_infrastructure.value) == pytest.approx(
        (0.5, 2 / 3)
    )
    assert {kind: found.value for kind, found in arm.failure_rates.items()} == {
        "agent": 0.125,
        "policy": 0.125,
        "infrastructure": 0.25,
    }
    assert arm.regression_rate.value == pytest.approx(1 / 6)
    assert (arm.cost_per_solve_usd.value, arm.seconds_per_solve.value, arm.cost_usd) == (4, 50, 16)
    assert (arm.median_seconds.value, arm.tail_seconds.value, arm.flipping_tasks) == (20, 40, 2)
    assert (arm.categories["bug"].tasks, arm.categories["docs"].regression_rate.value) == (3, 0.5)
    weighted = ResultsTable(dataclasses.replace(table.source, weights={"bug": 1, "docs": 3}))
    assert score(weighted).arms[0].pass_hat_k["2"] == pytest.approx(0.25 / 3)


def test_warnings_on_tokens_saturation_and_missing_tasks():
    tokens = {"tokens_in": lambda arm, *_: 5000 if arm == "b" else 1000, "tokens_out": lambda *_: 0}
    said = " ".join(score(table_of({"a": [5] * 18 + [3], "b": [5] * 20}, **tokens)).warnings)
    for part in ("5.0 times the tokens", "too saturated", "19 of 20 tasks", "Missing: t19"):
        assert part in said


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
    labels = {
        "model": lambda arm, *_: models[arm == "b"],
        "harness": lambda arm, *_: harnesses[arm == "b"],
    }
    table = table_of({"a": WEAK, "b": STRONG}, **labels)
    assert compare(table, "a", "b").kind == kind
    assert score(table).model_comparisons == ([["b", "a"]] if kind == "model" else [])


def test_a_small_gap_under_unknown_conditions_is_a_hypothesis():
    table = table_of({"a": [0] * 1000, "b": [1] * 20 + [0] * 980}, 1)
    found = compare(table, "a", "b")
    assert (found.verdict, found.hypothesis, "hypothesis" in found.sentence) == (
        "better",
        True,
        True,
    )
    assert decide(table, bar()).outcome == "inconclusive"


def test_a_gap_that_infrastructure_made_is_inconclusive():
    table = table_of(
        {"a": [1] * 30, "b": [5] * 30},
        stop=lambda arm, task, won: "finished" if won else "provider_error",
    )
    assert (compare(table, "a", "b").verdict, decide(table, bar()).outcome) == ("inconclusive",) * 2


def test_a_complete_grid_is_split_and_an_incomplete_one_is_not():
    labels = {"model": lambda arm, *_: arm[0], "harness": lambda arm, *_: arm[1]}
    arms = {"xh": WEAK, "xk": WEAK, "yh": STRONG, "yk": STRONG}
    grid = score(table_of(arms, **labels)).model_or_harness
    assert (grid.model.size.value, grid.harness.size.value) == pytest.approx((0.325, 0))
    del arms["yk"]
    assert score(table_of(arms, **labels)).model_or_harness is None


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
    more = {
        "cost_usd": lambda *_: 2,
        "seconds": lambda arm, task, won: task,
        "stop": lambda *_: "finished",
    }
    assert decide(table_of({"a": a, "b": b}, **more), bar(text)).outcome == outcome


@pytest.mark.parametrize(
    "text, said",
    [
        ("margin: 0.5", "could mean 0.5% or 50%"),
        ("min_rate: 1", "could mean 1% or 100%"),
        ("min_rate: 0,8", "not a share"),
        ("require: no worse", "needs a margin"),
        ("require: better\nmargin: 5%", "takes no margin"),
        ("max_tail_time: 20", "with a unit"),
        ("min_rate:", "has no value"),
        ("min_rat: 5%", "Did you mean 'min_rate'"),
    ],
)
def test_an_unclear_bar_is_refused(text, said):
    with pytest.raises(FairtrialError, match=said):
        bar(text)


def test_a_protected_task_is_screened_and_then_confirmed():
    protect = bar("must_not_regress: {tasks: [t0, t1]}")

    def outcome(passes, fresh=None):
        table = table_of({"a": [5, *WEAK], "b": [passes, *STRONG]})
        return decide(
            table, protect, fresh and table_of({"a": [9], "b": [fresh]}, 10).source
        ).outcome

    assert [outcome(4), outcome(3), outcome(0)] == ["pass", "inconclusive", "fail"]
    assert [outcome(3, fresh=2), outcome(3, fresh=8)] == ["fail", "pass"]
    with pytest.raises(FairtrialError, match="no task matches"):
        decide(table_of({"a": WEAK, "b": STRONG}), bar("must_not_regress: {tasks: nothing}"))


def test_the_gate_exits_by_its_outcome_and_writes_a_memo_and_junit(tmp_path):
    name = "<b>|[x](y)"
    (tmp_path / "r.csv").write_text(csv_of({"a": WEAK, "same": WEAK, name: STRONG}))
    (tmp_path / "bar.yaml").write_text("gate:\n  Baseline: a\n  min rate: 20 %\n")
    files = ["--bar", "bar.yaml", "--markdown", "memo.md", "--junit", "gate.xml"]
    cli("gate", "r.csv", *files, "--candidate", "same", cwd=tmp_path, code=3)
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().attrib["skipped"] == "1"
    cli("gate", "r.csv", "--baseline", name, "--candidate", "a", cwd=tmp_path, code=1)
    found = cli_json("gate", "r.csv", *files, "--candidate", name, cwd=tmp_path)
    assert (found["outcome"], found["set_after_results"]) == ("pass", True)
    memo = (tmp_path / "memo.md").read_text()
    assert "<b>" not in memo
    assert "[x](y)" not in memo
    for part in (
        "+65.0 points",
        "## Criteria",
        "## Conditions",
        "## Limits",
        "## Revert",
        "- [ ] ",
    ):
        assert part in memo


def test_a_sum_buys_tasks_before_trials_and_may_teach_nothing():
    planner = Planner(
        {name: Expense(1, 60, True) for name in "ab"}, {"alike": ALIKE, "unlike": UNLIKE}, jobs=2
    )
    assert [(d.tasks, d.trials) for d in (planner.best_for(300, n) for n in (500, 50))] == [
        (150, 1),
        (50, 3),
    ]
    assert planner.best_for(10, 500) is None
    assert (planner.design(30, 5).cost_usd, planner.design(30, 5).seconds) == (300, 9000)


def test_swe_bench_verified_separates_four_neighbouring_pairs(data):
    lines = (
        (data / "agent-psychometrics/swebench_verified_responses.jsonl").read_text().splitlines()
    )
    rows = (
        f'"{s["subject_id"]}",{task},{won}'
        for s in map(json.loads, lines)
        for task, won in s["responses"].items()
    )
    table = ResultsTable(read_table("\n".join(["arm,task,resolved", *rows]), Path("verified.csv")))
    arms = score(table).arms
    assert (len(arms), arms[0].resolve_rate.value) == (134, pytest.approx(0.792))
    verdicts = [compare(table, b.name, a.name).verdict for a, b in itertools.pairwise(arms)]
    assert verdicts.count("better") == 4


def test_terminal_bench_2_counts_become_trials(data):
    lines = (data / "agent-psychometrics/terminalbench2_responses_raw.jsonl").read_text()
    systems = {s["subject_id"]: s["responses"] for s in map(json.loads, lines.splitlines())}
    rows = (
        f'"{name}",{task},{number < cell["successes"]}'
        for name, cells in systems.items()
        for task, cell in cells.items()
        for number in range(cell["trials"])
    )
    arms = score(
        ResultsTable(read_table("\n".join(["arm,task,resolved", *rows]), Path("tb.csv")))
    ).arms
    shares = [c["successes"] / c["trials"] for c in systems[arms[0].name].values() if c["trials"]]
    assert (len(arms), arms[0].resolve_rate.value) == (83, pytest.approx(sum(shares) / len(shares)))


def test_many_small_losses_in_a_protected_category_are_a_regression():
    table = table_of({"a": [3] * 40, "b": [2] * 40}, 3, category=lambda *_: "safety")
    assert (
        decide(table, bar("require: nothing\nmust_not_regress: {categories: safety}")).outcome
        == "fail"
    )


def test_what_a_source_lacks_never_counts_as_good():
    blank = {
        "seconds": lambda arm, task, won: 5 if task % 2 else "",
        "grade": lambda arm, task, won: "resolved" * won,
    }
    table = table_of({"a": WEAK, "b": STRONG}, **blank)
    for text in ("max_tail_time: 1m", "max_regression_rate: 10%", "max_infrastructure_rate: 10%"):
        assert decide(table, bar(text)).outcome == "inconclusive"
    partial = table_of(
        {"a": [*WEAK, 5], "b": STRONG},
        category=lambda arm, task, won: "bug" if task == 60 else "docs",
    )
    weighted = ResultsTable(dataclasses.replace(partial.source, weights={"bug": 95, "docs": 5}))
    assert decide(weighted, bar()).outcome == "inconclusive"


def test_a_file_named_twice_counts_once(tmp_path):
    (tmp_path / "r.csv").write_text(csv_of({"a": WEAK}))
    assert cli_json("report", "r.csv", "./r.csv", cwd=tmp_path)["arms"][0]["trials"] == 300
