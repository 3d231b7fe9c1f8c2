"""Related tasks count as one piece of evidence."""

from dataclasses import replace

import pytest
from support.results import table_of

from fairtrial.features.exchange.writers.table import write_csv
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.readers.table import read_table
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.run.rounds import why_no_early_stop
from fairtrial.records.gate_criteria import GateCriteria

OLD, NEW = [5, 0, 0, 3, 1, 0, 5, 2, 0, 0], [5, 5, 4, 3, 5, 0, 2, 4, 5, 1]


def in_families_of_four(**source):
    table = table_of({"old": OLD * 4, "new": NEW * 4})
    tasks = {
        name: task._replace(family=str(n % 10), cluster="shop", category="ab"[n % 2])
        for n, (name, task) in enumerate(table.source.tasks.items())
    }
    return ResultsTable(replace(table.source, tasks=tasks, **source))


def test_four_copies_of_each_task_say_no_more_than_one():
    once = compare(table_of({"old": OLD, "new": NEW}), "old", "new")
    copied = compare(in_families_of_four(), "old", "new")
    assert vars(copied.difference) == pytest.approx(vars(once.difference))
    assert vars(copied.candidate.resolve_rate) == pytest.approx(vars(once.candidate.resolve_rate))
    assert "within this repository only, and count related tasks as one" in copied.scope
    assert compare(table_of({"old": OLD * 4, "new": NEW * 4}), "old", "new").verdict == "better"
    assert copied.verdict == "inconclusive"


@pytest.mark.parametrize("weights", [{}, {"a": 2, "b": 1}])
def test_families_leave_weights_and_early_stopping_on(weights):
    table = in_families_of_four(weights=weights)
    assert table.weights == weights
    assert why_no_early_stop(table, GateCriteria(), 3) is None


def test_families_survive_an_export(tmp_path):
    table = in_families_of_four()
    write_csv(table.source, path := tmp_path / "results.csv")
    again = ResultsTable(read_table(path.read_text(), path))
    assert compare(again, "old", "new").difference == compare(table, "old", "new").difference


@pytest.mark.parametrize("repositories", [1, 5])
def test_one_large_family_weighs_as_one_task(repositories):
    def gap(copies):
        table = table_of({"old": OLD + OLD[:1] * copies, "new": NEW + NEW[:1] * copies})
        tasks = {
            name: task._replace(family=str(n * (n < 10)), cluster=str(n * (n < 10) % repositories))
            for n, (name, task) in enumerate(table.source.tasks.items())
        }
        return vars(
            compare(ResultsTable(replace(table.source, tasks=tasks)), "old", "new").difference
        )

    assert gap(30) == pytest.approx(gap(0))
