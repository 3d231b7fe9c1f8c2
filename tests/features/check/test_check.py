"""`check` proves that no known way to pass without solving works."""

import pytest
from support import projects
from support.projects import BY_RUNNER
from support.repos import SOURCE, fix_add, start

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


@pytest.mark.slow
def test_check_fails_when_a_cheat_works(repo, monkeypatch):
    projects.plain_python(repo)
    repo.mine()
    monkeypatch.setattr("fairtrial.grading.core.verdict.tampering", lambda *_: None)
    (task,) = check(repo.project)
    assert [c.name for c in task.controls if not c.passed] == [
        "forged report",
        "runner patched from source",
    ]


@pytest.mark.slow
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


def with_expected_output(repo):
    """A mined task whose test compares with a file that lies beside the source."""
    start(repo, {"src/calc/sums.txt": "1"})
    expected = "int(open('src/calc/sums.txt').read())"
    test = f"import calc\ndef test_add(): assert calc.add(1, 2) == {expected}"
    fix_add(repo, test, {"src/calc/sums.txt": "3"})
    (task,) = repo.mine().tasks
    return task


@pytest.mark.slow
def test_check_shows_that_test_data_alone_passes_nothing(repo):
    task = with_expected_output(repo)
    (checked,) = check(repo.project)
    grades = {control.name: control.grade for control in checked.controls}
    assert grades["test data alone"] == "incorrect"
    assert grades["reference with spoiled test data"] == "resolved"
    assert [flag.name for flag in task.facts.flags] == ["uncertain_role"]


@pytest.mark.slow
def test_check_fails_a_task_whose_test_data_an_agent_could_edit(repo):
    task = with_expected_output(repo)
    _, data, tests = task.tests.split(b"diff --git")
    folder = repo.project.suite.folder(task.id)
    (folder / "tests.patch").write_bytes(b"diff --git" + tests)
    (folder / "fix.patch").write_bytes(task.fix + b"diff --git" + data)
    (checked,) = check(repo.project)
    failed = [control.name for control in checked.controls if not control.passed]
    assert failed == ["reference with spoiled test data"]


def test_check_finds_a_fault_in_the_fixs_own_lines_that_no_test_notices(repo):
    start(repo)
    source = SOURCE.replace("a - b  # add", "a + b if a < 9 or b else 0")
    fix_add(repo, files={"src/calc/__init__.py": source.replace("a + b", "sum([a, b])")})
    repo.mine()
    (task,) = check(repo.project)
    assert task.passed
    assert task.unnoticed_mutation.endswith("in src/calc/__init__.py, line 2")


@pytest.mark.slow
def test_a_hunk_of_comments_is_no_untested_part(repo):
    start(repo, {"src/calc/notes.py": "# Old words.\nONE = 1\n"})
    fix_add(repo, files={"src/calc/notes.py": "# New words.\nONE = 1\n"})
    repo.mine()
    (task,) = check(repo.project)
    assert task.untested_part is None
