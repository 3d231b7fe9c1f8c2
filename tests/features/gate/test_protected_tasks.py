"""Tasks that must not regress."""

import pytest
from support.decisions import STRONG, WEAK, criteria_of
from support.results import table_of

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.decision import decide
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.table import UNCATEGORISED, ResultsTable


def outcome_with(passes, confirmations=None):
    table = table_of({"a": [5, *WEAK], "b": [passes, *STRONG]})
    return decide(table, criteria_of("must_not_regress: {tasks: [t0, t1]}"), confirmations).outcome


@pytest.mark.parametrize("passes, outcome", [(4, "pass"), (3, "inconclusive"), (0, "fail")])
def test_a_protected_task_is_screened_by_the_passes_that_it_lost(passes, outcome):
    assert outcome_with(passes) == outcome


@pytest.mark.parametrize("fresh_passes, outcome", [(2, "fail"), (8, "pass")])
def test_fresh_trials_settle_a_suspect_task(fresh_passes, outcome):
    confirmations = table_of({"a": [9], "b": [fresh_passes]}, 10).source
    assert outcome_with(3, confirmations) == outcome


def test_a_name_that_matches_no_task_is_refused():
    with pytest.raises(FairtrialError, match="no task matches"):
        decide(
            table_of({"a": WEAK, "b": STRONG}), criteria_of("must_not_regress: {tasks: nothing}")
        )


def test_many_small_losses_in_a_protected_category_are_a_regression():
    table = table_of({"a": [3] * 40, "b": [2] * 40}, 3, category=lambda *_: "safety")
    criteria = criteria_of("require: nothing\nmust_not_regress: {categories: safety}")
    assert decide(table, criteria).outcome == "fail"


def test_a_protected_task_that_its_run_set_aside_keeps_the_gate_from_passing(calc):
    calc.configure(arms={"a": {"command": "true"}, "b": {"command": "false"}}, trials=1)
    run = calc.run().run
    task = calc.task("add")
    suite = run.manifest.suite.replace(left_out={task.id: "its reference fails"})
    run.update(run.manifest.replace(suite=suite))
    table = ResultsTable(read_run(run))
    category = task.facts.category or UNCATEGORISED
    for protected in (f"tasks: {task.id}", "tasks: '*'", f"categories: {category}"):
        criteria = criteria_of(f"require: nothing\nmust_not_regress: {{{protected}}}")
        decision = decide(table, criteria)
        assert decision.outcome == "inconclusive"
        assert f"set aside by the run: {task.id}" in decision.criteria[0].evidence
