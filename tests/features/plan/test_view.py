"""The time that a plan gives, and the command that it suggests."""

from unittest import mock

import pytest

from fairtrial.errors import FairtrialError
from fairtrial.features.plan import command
from fairtrial.features.plan.plan import Expense, Planner, make_planner
from fairtrial.features.plan.view import plan_blocks
from fairtrial.output.markdown import render
from fairtrial.output.progress import Progress
from fairtrial.records.envelope import TaskLimits
from fairtrial.records.task import Task
from fairtrial.stats.planning import UNLIKE


def plan_of(expense, budget=None):
    return Planner({"a": expense, "b": expense}, {"unlike": UNLIKE}, jobs=2).plan(
        60, 1, 0.1, budget
    )


def expense_in(calc):
    calc.configure(arms={"a": {"harness": "noop"}})
    planner, _ = make_planner(calc.project, (), (), 1, Progress())
    return planner.arms["a"]


@pytest.mark.parametrize(
    "seconds, is_measured, total, remark",
    [
        (30, True, "90.0 min", "includes 30.0 min for grading, going by earlier runs"),
        (30, False, "90.0 min", "leaves out the other tests"),
        (None, False, "60.0 min", "leaves out grading"),
    ],
)
def test_the_time_includes_grading_or_says_that_it_does_not(seconds, is_measured, total, remark):
    expense = Expense(1, 60, True, grading_seconds=seconds, is_grading_measured=is_measured)
    text = render(plan_blocks(plan_of(expense)))
    assert f"and {total}" in text
    assert remark in text
    assert "for 2 trials at once" in text


def test_with_no_earlier_run_grading_takes_as_long_as_the_targets_did(calc):
    for task, seconds in zip(calc.project.tasks(), (2.0, 4.0), strict=True):
        calc.project.suite.update(task, seconds=seconds)
    expense = expense_in(calc)
    assert (expense.grading_seconds, expense.is_grading_measured) == (3, False)


def test_a_tasks_own_time_limit_bounds_the_time(calc):
    with mock.patch.object(Task, "limits", TaskLimits(timeout=7200.0)):
        assert expense_in(calc).seconds == 7200


@pytest.mark.parametrize("budget, ending", [(None, "--trials 1"), (200, "--budget 200")])
def test_the_next_command_runs_the_tasks_that_were_planned(budget, ending):
    *_, step = plan_blocks(plan_of(Expense(1, 60, True), budget), ["a", "b"], ["billing-*"], 1)
    assert "fairtrial run a b --tasks 'billing-*' " in step.text
    assert step.text.endswith(ending)


def test_a_budget_that_is_no_number_is_refused():
    with pytest.raises(FairtrialError, match="not a number"):
        command.plan(budget=float("nan"))


@pytest.mark.parametrize("jobs, remark", [(2, "changes that"), (8, "has room for no more")])
def test_the_suggested_command_runs_as_many_trials_at_once_as_were_planned(jobs, remark):
    text = render(plan_blocks(plan_of(Expense(1, 60, True)), jobs=jobs))
    assert f"fairtrial run --jobs {jobs}" in text
    assert remark in text
