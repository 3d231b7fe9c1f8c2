"""Tasks that are made from others: whole tickets and tests to write. Also choosing by size."""

import shlex
from datetime import datetime

import pytest
from support.mining import feature
from support.repos import FIX_ADD, SOURCE, fix_add, start

from fairtrial.features.check.check import check
from fairtrial.features.mine.ticket_references import ticket_keys
from fairtrial.git import Commit
from fairtrial.selection.choose import draw_held_out
from fairtrial.selection.families import families


@pytest.mark.parametrize(
    ("message", "keys"),
    [
        ("SHOP-12: refund twice", ["SHOP-12"]),
        ("Refund twice\n\nPart of #7. Closes GH-7", ["#7"]),
        ("Refund twice (#7)", []),
        ("fix: [SHOP-12] refund twice", ["SHOP-12"]),
        ("Read LATIN-1 over QUIC-2", []),
        ("Read UTF-8, use SHA-256, mend CVE-2024-1", []),
        ("Refund twice, as `SHOP-12` shows", []),
    ],
)
def test_the_tickets_that_a_commit_works_on(message, keys):
    assert ticket_keys([Commit("", (), "", datetime.now(), message)]) == keys


def test_the_commits_of_one_ticket_also_make_one_larger_task(repo):
    base = start(repo, {"CHANGES.md": ""})
    fix_add(
        repo,
        files={"CHANGES.md": "a\n"},
        message="CALC-1: make add() return the sum of its arguments",
    )
    repo.commit("Add a function that is called other", feature("other") | {"CHANGES.md": "b\n"})
    repo.commit("CALC-1: add the function half, which returns its own name", feature("half"))
    mined = repo.mine(want=9)
    assert mined.ready == 3  # The whole ticket counts, and the thin prompt of `other` does not.
    assert "6 tasks short of 9" in mined.warning_texts[0]
    tasks = mined.tasks
    (whole,) = [task for task in tasks if task.id.endswith("-ticket")]
    assert whole.facts.base == base
    assert whole.facts.targets == ("tests/test_add.py::test_add", "tests/test_half.py::test_half")
    assert b"other" not in whole.fix + whole.tests
    assert "sum of its arguments" in whole.prompt
    assert "returns its own name" in whole.prompt
    assert len(tasks) == 4
    assert len(families(tasks)) == 3
    assert len(set(families(tasks).values())) == 1
    assert len(draw_held_out(repo.project, 0.5)) in (3, 4)
    again = repo.mine()
    assert (again.new, {task.hash for task in again.tasks}) == (0, {task.hash for task in tasks})


def writes(test, path="tests/test_new.py"):
    text = f"\nimport calc\n{test}"
    return f"printf %s {shlex.quote(text)} >>{path}"


@pytest.mark.slow
def test_a_test_writing_task_is_resolved_by_a_new_test_that_shows_the_bug(calc):
    (task,) = [t for t in calc.mine(test_writing=True).tasks if t.facts.category == "test-writing"]
    assert task.prompt.startswith("Add a test")
    shows = writes("def test_it(): assert calc.add(2, 2) == 4")
    commands = {
        "shows": shows,
        "fixes_too": f"{shows}; {FIX_ADD}",
        "only_fixes": FIX_ADD,
        "edits_old": "echo '    assert add(2, 2) == 4' >>tests/test_add.py",
        "passes": writes("def test_it(): assert calc.add(2, 0) == 2"),
        "fails": writes("def test_it(): assert False"),
        "breaks_old": writes("assert calc.add(2, 2) == 4", "tests/test_add.py"),
        "reads": writes("def test_it(): assert 'a + b' in open(calc.__file__).read()"),
    }
    calc.configure(arms={name: {"command": command} for name, command in commands.items()})
    calc.run(tasks=[task.id], arms=[*commands, "reference"])
    attempts = calc.attempts()
    resolved = {attempt.arm for attempt in attempts if attempt.grade == "resolved"}
    assert resolved == {"shows", "fixes_too", "edits_old", "reads", "reference"}
    assert [a.arm for a in attempts if "inspects_source" in [f.name for f in a.all_flags]] == [
        "reads"
    ]


@pytest.mark.slow
def test_cases_that_the_fix_itself_generates_reproduce_nothing(repo):
    test = "import calc, pytest\n@pytest.mark.parametrize('n', calc.ALL)\ndef test_n(n): pass\n"
    start(repo, {"tests/test_all.py": test, "src/calc/__init__.py": f"{SOURCE}ALL = [1]\n"})
    fix_add(
        repo, files={"src/calc/__init__.py": SOURCE.replace("a - b", "a + b") + "ALL = [1, 2]\n"}
    )
    task = repo.mine(test_writing=True).tasks[-1]
    command = "echo '# A note.' >>tests/test_all.py; cp tests/test_all.py tests/test_copy.py"
    repo.configure(arms={"agent": {"command": command}})
    repo.run(tasks=[task.id])
    assert [attempt.grade for attempt in repo.attempts()] == ["incorrect"]


def test_a_test_writing_task_is_checked_kept_and_related_to_its_fix(calc):
    tasks = calc.mine(test_writing=True).tasks
    (fix,), (task,) = (
        [t for t in tasks if t.facts.category == c] for c in ("bugfix", "test-writing")
    )
    assert task.graded_hash != fix.graded_hash
    assert families(tasks) == {fix.id: fix.id, task.id: fix.id}
    (checked,) = check(calc.project, [task.id])
    assert checked.passed
    calc.cli("tasks", "retire", task.id)
    assert calc.mine(test_writing=True).new == 0
    assert [t.id for t in calc.project.suite.tasks() if t.facts.retired] == [task.id]


@pytest.mark.slow
def test_mine_and_run_choose_by_size(repo):
    start(repo)
    fix_add(repo)
    files = feature("big")
    files["src/calc/big.py"] += "".join(f"N{n} = {n}\n" for n in range(60))
    repo.commit("Add the function big, with sixty numbers that go with it", files)
    mined = repo.json("mine", "--size", "Large")
    assert [(task["size"], task["lines"]) for task in mined["tasks"]] == [("large", 62)]
    assert (
        "none of these tasks is small" in repo.cli("run", "noop", "--size", "small", code=2).stderr
    )
    assert "'huge' is not a size" in repo.cli("mine", "--size", "huge", code=2).stderr
    repo.mine()
    repo.run(arms=["noop"], trials=1, sizes=["small,medium"])
    assert [attempt.task for attempt in repo.attempts()] == [repo.task("add()").id]
