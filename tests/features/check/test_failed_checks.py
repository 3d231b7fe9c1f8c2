"""A task that failed its check is named later, until it passes one or is changed."""

from unittest import mock

import pytest

from fairtrial.features.check.check import CheckedTask, check
from fairtrial.features.check.controls import Control
from fairtrial.features.plan.plan import make_planner
from fairtrial.features.run.run import RunOptions, run
from fairtrial.features.tasks import view
from fairtrial.output.progress import Progress


def check_with_outcome(calc, task, passed):
    result = CheckedTask(task.id, [Control("forged report", passed, "resolved", "")])
    with mock.patch("fairtrial.features.check.check._check", return_value=result):
        check(calc.project, [task.id])


def plan_warnings(calc):
    planner, _ = make_planner(calc.project, (), (), 1, Progress())
    return {warning.code: warning.text for warning in planner.warnings}


@pytest.fixture
def failed(calc):
    calc.configure(arms={"a": {"harness": "noop"}})
    task = calc.task("add")
    check_with_outcome(calc, task, passed=False)
    return task


def test_run_plan_and_tasks_name_a_task_that_failed(calc, failed):
    text = plan_warnings(calc)["check_failed"]
    assert failed.id in text
    assert calc.task("shout").id not in text
    assert calc.task("add").hash == failed.hash

    progress = mock.Mock(Progress)
    with mock.patch("fairtrial.features.run.run.execute_run"):
        run(calc.project, RunOptions(), progress)
    progress.note.assert_any_call(f"Warning: {text}")

    tasks, checks = calc.project.suite.tasks(), calc.project.failed_checks
    table, *_ = view.suite_blocks(tasks, [], checks, show_rejected=False)
    assert [row[0] for row in table.rows if "at fault" in row] == [failed.id]
    assert view.task_detail_json(failed, checks)["failed_controls"] == ["forged report"]


def test_a_passing_check_clears_the_warning(calc, failed):
    check_with_outcome(calc, calc.task("shout"), passed=True)
    assert "check_failed" in plan_warnings(calc)
    check_with_outcome(calc, failed, passed=True)
    assert "check_failed" not in plan_warnings(calc)


def test_a_change_of_the_task_clears_the_warning(calc, failed):
    calc.project.suite.update(failed, quarantined=("tests/test_other.py::test_flaky",))
    assert "check_failed" not in plan_warnings(calc)
