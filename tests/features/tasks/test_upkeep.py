import pytest
from support.repos import FIX_ADD


def test_health_finds_tasks_that_are_always_or_never_solved(calc):
    calc.configure(arms={"agent": {"command": FIX_ADD, "training_cutoff": "2025-06"}}, trials=4)
    calc.run()
    findings = {task["id"]: set(task["findings"]) for task in calc.json("tasks", "health")["tasks"]}
    assert len(findings) == 2
    assert findings[calc.task("add").id] - {"old"} == {"always_solved", "before_cutoff:agent"}
    assert findings[calc.task("shout").id] - {"old"} == {"never_solved", "before_cutoff:agent"}


@pytest.mark.slow
def test_held_out_tasks_run_only_when_asked_for_and_their_uses_are_counted(calc):
    shout = calc.task("shout").id
    calc.configure(arms={"agent": {"command": FIX_ADD}})
    calc.cli("tasks", "hold-out", shout)
    assert calc.run().ran == 1
    for _ in range(2):
        calc.run(held_out=True, new=True)
    assert [attempt.task for attempt in calc.attempts()] == [shout]
    assert "use 2 of them" in " ".join(calc.json("report")["warnings"])


@pytest.mark.slow
def test_a_retired_task_leaves_new_runs_and_stays_in_old_ones(calc):
    calc.configure(arms={"agent": {"command": FIX_ADD}})
    calc.run()
    calc.cli("tasks", "hold-out", calc.task("shout").id)
    calc.cli("tasks", "retire", calc.task("add").id, "--reason", "too easy")
    assert calc.mine().new == 0
    assert "all these tasks are held out" in calc.cli("run", code=2).stderr
    assert calc.json("report", "1")["arms"][0]["tasks"] == 2


def test_a_share_that_cannot_be_parsed_is_refused_with_a_fix(calc):
    error = calc.cli("tasks", "hold-out", "--share", "lots", code=2).stderr
    assert "--share: 'lots' is not a share\nFix: Write it like" in error


def test_mining_again_keeps_a_corrected_grader(calc):
    task = calc.task("add")
    calc.project.suite.update(task, targets=task.facts.targets[:1])
    calc.configure(tests={"env": {"MODE": "test"}})
    assert "edited by hand" in calc.mine().warnings[0].text
    assert len(calc.task("add").facts.targets) == 1
    assert calc.task("shout").facts.environment.variables == {"MODE": "test"}
