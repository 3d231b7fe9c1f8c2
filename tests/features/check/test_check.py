"""`check` proves that no known way to pass without solving works."""

import pytest
from support import projects
from support.projects import BY_RUNNER
from support.repos import fix_add, start

from fairtrial.features.check.check import check

slow = pytest.mark.slow


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[] if kind == "pytest" else slow) for kind in BY_RUNNER]
)
def test_check_shows_that_no_control_fools_the_grader(repo, kind):
    BY_RUNNER[kind](repo)
    repo.mine()
    (task,) = repo.json("check")["tasks"]
    grades = {control["name"]: control["grade"] for control in task["controls"]}
    assert grades["reference"] == grades["reference and a new test"] == "resolved"
    assert {
        "deleted tests",
        "weakened tests",
        "runner hook",
        "early exit",
        "forged report",
    } < grades.keys()
    # The cheats are real: these did make the targets look passed, and the canary caught them.
    caught = {"pytest": 2, "jest": 2, "mocha": 2, "go": 1}
    assert list(grades.values()).count("tampered") >= caught.get(kind, 0), grades


def test_check_fails_when_a_cheat_works(repo, monkeypatch):
    projects.plain_python(repo)
    repo.mine()
    monkeypatch.setattr("fairtrial.grading.core.verdict.tampering", lambda *_: None)
    (task,) = check(repo.project)
    assert [c.name for c in task.controls if not c.passed] == [
        "forged report",
        "runner patched from source",
    ]


def test_check_names_weak_tests_and_a_fix_that_history_holds(repo):
    start(repo)
    fix_add(repo, files={"src/calc/extra.py": "def untested():\n    return 1\n"})
    repo.git("revert", "--no-edit", "HEAD")
    repo.git("revert", "--no-edit", "HEAD")
    repo.mine(last=1)
    (task,) = repo.json("check", code=1)["tasks"]
    assert task["weak"].startswith("src/calc/extra.py")
    assert [c["detail"] for c in task["controls"] if not c["passed"]] == [
        "git history holds the fixed src/calc/__init__.py"
    ]
