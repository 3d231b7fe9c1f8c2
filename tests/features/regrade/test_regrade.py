import pytest
from support.repos import FIX_ADD


@pytest.mark.slow
def test_a_regrade_applies_to_every_arm_keeps_old_grades_and_is_announced(calc):
    half = "sed -i 's/return a - b  # add/return min(a + b, 3)/' src/calc/__init__.py"
    calc.configure(arms={"half": {"command": half}, "whole": {"command": FIX_ADD}})
    calc.run("add")
    task = calc.task("add")
    calc.project.suite.update(task, targets=("tests/test_add.py::no_such_test",))
    assert "nothing was regraded" in calc.cli("regrade", "--reason", "typo", code=2).stderr
    calc.project.suite.update(task, targets=task.facts.targets[:1])
    assert calc.json("regrade", "--reason", "one target was unfair")["changed"] == {
        "half": "0 to 1",
        "whole": "1 to 1",
    }
    trial = calc.json("trials", "show", "half", task.id)
    assert trial["grade"] == "resolved"
    assert trial["earlier_gradings"][0]["grade"] == "incomplete"
    assert trial["number"] == 1
    for command in (["report"], ["compare", "--baseline", "half", "--candidate", "whole"]):
        warnings = " ".join(calc.json(*command)["warnings"])
        assert "changed after the run" in warnings
        assert "one target was unfair" in warnings
