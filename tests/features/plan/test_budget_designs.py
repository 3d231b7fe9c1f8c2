"""What a sum of money buys."""

import pytest

from fairtrial.features.plan.plan import Expense, Planner
from fairtrial.stats.planning import ALIKE, UNLIKE


@pytest.fixture
def planner():
    expenses = {name: Expense(1, 60, True) for name in "ab"}
    return Planner(expenses, {"alike": ALIKE, "unlike": UNLIKE}, jobs=2)


@pytest.mark.parametrize("costed, tasks", [(59, 105), (60, 120)])
def test_a_design_leaves_more_room_when_costs_rest_on_few_trials(costed, tasks):
    expenses = {name: Expense(1, 60, True, costed) for name in "ab"}
    assert Planner(expenses, {"unlike": UNLIKE}, jobs=2).best_for(300, 500).tasks == tasks


@pytest.mark.parametrize("available, tasks, trials", [(500, 105, 1), (35, 35, 3)])
def test_a_budget_buys_tasks_before_trials(planner, available, tasks, trials):
    design = planner.best_for(300, available)
    assert design.tasks == tasks
    assert design.trials == trials


def test_a_budget_that_would_teach_nothing_buys_no_design(planner):
    assert planner.best_for(10, 500) is None


def test_a_design_gives_its_cost_and_time(planner):
    design = planner.design(30, 5)
    assert design.cost_usd == 300
    assert design.seconds == 9000
