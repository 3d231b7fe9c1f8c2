"""The scorecard, on results written by hand and on published ones."""

import dataclasses
import itertools
import json
from pathlib import Path

import pytest
from support.decisions import STRONG, WEAK
from support.results import table_of

from fairtrial.features.results.comparison import compare
from fairtrial.features.results.readers.table import read_table
from fairtrial.features.results.scorecard import score
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.results.view import detail_blocks, key_measure_blocks
from fairtrial.output.blocks import TableBlock
from fairtrial.output.json import to_document

GRID_LABELS = {"model": lambda arm, *_: arm[0], "harness": lambda arm, *_: arm[1]}


@pytest.fixture(scope="module")
def table():
    failure_grades = ["regression", "tampered", "incorrect", "incorrect"]
    return table_of(
        {"a": [1, 1, 0, 2]},
        2,
        grade=lambda arm, task, won: "resolved" if won else failure_grades[task],
        stop=lambda arm, task, won: "out_of_memory" if task == 2 else "finished",
        cost_usd=lambda *_: 2,
        seconds=lambda arm, task, won: 10 * (task + 1),
        category=lambda arm, task, won: "bug" if task else "docs",
    )


@pytest.fixture(scope="module")
def arm(table):
    return score(table).arms[0]


def test_the_headline_rate_counts_infrastructure_faults(arm):
    assert arm.resolve_rate.value == pytest.approx(0.5)
    assert arm.resolve_rate_without_infrastructure.value == pytest.approx(2 / 3)


def test_failures_are_split_by_kind(arm):
    rates = {kind: rate.value for kind, rate in arm.failure_rates.items()}
    assert rates == {"agent": 0.125, "policy": 0.125, "infrastructure": 0.25}


def test_regressions_are_a_share_of_the_patches_whose_targets_pass(arm):
    assert arm.regression_rate.value == pytest.approx(1 / 6)


def test_failed_trials_count_towards_the_cost_and_time_of_a_solve(arm):
    assert arm.cost_usd == 16
    assert arm.cost_per_solve_usd.value == 4
    assert arm.seconds_per_solve.value == 50


def test_times_are_quantiles_of_all_trials(arm):
    assert arm.median_seconds.value == 20
    assert arm.tail_seconds.value == 40


def test_a_task_flips_if_it_both_passes_and_fails(arm):
    assert arm.flipping_tasks == 2


def test_each_category_is_scored_on_its_own_tasks(arm):
    assert arm.categories["bug"].tasks == 3
    assert arm.categories["docs"].regression_rate.value == 0.5


def test_weights_apply_to_pass_hat_k(table):
    weighted = ResultsTable(dataclasses.replace(table.source, weights={"bug": 1, "docs": 3}))
    assert score(weighted).arms[0].pass_hat_k["2"] == pytest.approx(0.25 / 3)


@pytest.mark.parametrize(
    "code, phrase",
    [
        ("unequal_tokens", "5.0 times the tokens"),
        ("suite_saturated", "too saturated"),
        ("uneven_tasks", "19 of 20 tasks"),
        ("uneven_tasks", "Missing: t19"),
    ],
)
def test_json_gives_each_warning_beside_its_code(code, phrase):
    table = table_of(
        {"a": [5] * 18 + [3], "b": [5] * 20},
        tokens_in=lambda arm, *_: 5000 if arm == "b" else 1000,
        tokens_out=lambda *_: 0,
    )
    document = to_document(score(table))
    texts = dict(zip(document["warning_codes"], document["warnings"], strict=True))
    assert phrase in texts[code]


def test_a_complete_grid_is_split_between_model_and_harness():
    table = table_of({"xh": WEAK, "xk": WEAK, "yh": STRONG, "yk": STRONG}, **GRID_LABELS)
    grid = score(table).model_or_harness
    assert grid.model.size.value == pytest.approx(0.325)
    assert grid.harness.size.value == pytest.approx(0)


def test_an_incomplete_grid_is_not_split():
    table = table_of({"xh": WEAK, "xk": WEAK, "yh": STRONG}, **GRID_LABELS)
    assert score(table).model_or_harness is None


def published_responses(path):
    systems = map(json.loads, path.read_text().splitlines())
    return {system["subject_id"]: system["responses"] for system in systems}


def table_of_rows(rows):
    return ResultsTable(read_table("\n".join(["arm,task,resolved", *rows]), Path("rows.csv")))


def test_swe_bench_verified_separates_four_neighbouring_pairs(data):
    systems = published_responses(data / "agent-psychometrics/swebench_verified_responses.jsonl")
    table = table_of_rows(
        f'"{name}",{task},{won}' for name in systems for task, won in systems[name].items()
    )
    arms = score(table).arms
    assert len(arms) == 134
    assert arms[0].resolve_rate.value == pytest.approx(0.792)
    verdicts = [compare(table, b.name, a.name).verdict for a, b in itertools.pairwise(arms)]
    assert verdicts.count("better") == 4


def test_terminal_bench_2_counts_become_trials(data):
    systems = published_responses(data / "agent-psychometrics/terminalbench2_responses_raw.jsonl")
    table = table_of_rows(
        f'"{name}",{task},{number < cell["successes"]}'
        for name, cells in systems.items()
        for task, cell in cells.items()
        for number in range(cell["trials"])
    )
    arms = score(table).arms
    cells = systems[arms[0].name].values()
    shares = [cell["successes"] / cell["trials"] for cell in cells if cell["trials"]]
    assert len(arms) == 83
    assert arms[0].resolve_rate.value == pytest.approx(sum(shares) / len(shares))


@pytest.mark.parametrize(
    "costs, per_solve, total",
    [
        ([0, 0, 2, 2], ["$0.00", "$2.00"], ["$0.00", "$4.00"]),
        (["", "", 2, 2], ["unknown", "$2.00"], ["unknown", "$4.00"]),
        ([0, "", 2, 2], ["unknown", "$2.00"], ["unknown", "$4.00"]),
        ([0, 0, 0, 0], [], []),
    ],
    ids=["free", "unknown", "partly known", "nothing was spent"],
)
def test_a_cost_of_zero_is_not_shown_as_unknown(costs, per_solve, total):
    trials = itertools.product("ab", "xy")
    lines = [f"{arm},{task},1,{cost}" for (arm, task), cost in zip(trials, costs, strict=True)]
    text = "\n".join(["arm,task,resolved,cost_usd", *lines])
    card = score(ResultsTable(read_table(text, Path("r.csv"))))
    blocks = [*key_measure_blocks(card), *detail_blocks(card)]
    tables = [block for block in blocks if isinstance(block, TableBlock)]
    rows = {title: cells for table in tables for title, *cells in table.rows}
    assert [cell.split()[0] for cell in rows.get("cost per solve", [])] == per_solve
    assert rows.get("total cost", []) == total
