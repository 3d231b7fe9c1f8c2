"""Which commits are versions of one change, and which undo or repeat another."""

import pytest
from support.repos import DATE

from fairtrial.features.mine.edits import ChangeContent, Edit, edits_of, is_same_change
from fairtrial.features.mine.reverts import revert_flags
from fairtrial.records.task import Environment, Task, TaskFacts

BROKEN = "def fee(w):\n    return 5 + w\n"
FIXED = "def fee(w):\n    if not w:\n        return 0\n    return w + 5\n"
TEST = "from fee import fee\ndef test_empty():\n    assert fee(0) == 0\n"
FIX = {"fee.py": FIXED, "tests/test_fee.py": TEST}
UNDO = {"fee.py": BROKEN, "tests/test_fee.py": None}
TAX = {"tax.py": "RATE = 2\n", "tests/test_tax.py": "def test_rate():\n    assert RATE == 2\n"}


def task_of(repo, commit):
    """Return a commit as a task, without running its tests."""
    base = repo.git("rev-parse", f"{commit}^")
    facts = TaskFacts(
        id=commit,
        title=repo.git("log", "-1", "--format=%s", commit),
        repository="work",
        commit=commit,
        base=base,
        date=DATE,
        targets=["test"],
        environment=Environment(toolchain="python", runner="pytest"),
    )
    tests, fix = (repo.git("diff", base, commit, "--", path) for path in ("tests", ":!tests"))
    return Task(facts, "", tests.encode(), fix.encode())


def are_same(repo, *commits):
    a, b = (ChangeContent.of_task(task_of(repo, commit)) for commit in commits)
    repository = repo.project.repository
    assert is_same_change(repository, a, b) == is_same_change(repository, b, a)
    return is_same_change(repository, a, b)


@pytest.mark.parametrize(
    "subject, files, expected",
    [
        ("Reworded", FIX, True),
        ("Reindented", {path: text.replace("    ", "\t") for path, text in FIX.items()}, True),
        ("With notes", FIX | {"CHANGES.md": "\n".join("abcdefghijklmnop")}, True),
        ("Another fix", FIX | {"fee.py": "fee = lambda w: w and w + 5\n"}, True),
        ("Other tests", FIX | {"tests/test_fee.py": "import fee\nassert not fee.fee(0)\n"}, True),
        ("Squashed", FIX | TAX, True),
        ("Fix", {"fee.py": "fee = abs\n", "tests/test_free.py": "assert not fee(0)\n"}, True),
        ("Fix", TAX, False),
        ("Dearer", {"fee.py": BROKEN.replace("5", "6"), "tests/test_fee.py": "6\n"}, False),
    ],
)
def test_a_commit_on_another_branch(repo, subject, files, expected):
    start = repo.commit("Start", {"fee.py": BROKEN})
    original = repo.commit("Fix", FIX)
    repo.git("reset", "-q", "--hard", start)
    assert are_same(repo, original, repo.commit(subject, files)) == expected


def test_a_change_rebased_over_a_move_of_its_files_is_the_same(repo):
    start = repo.commit("Start", {"fee.py": BROKEN})
    original = repo.commit("Fix", FIX)
    repo.git("reset", "-q", "--hard", start)
    repo.commit("Move", {"fee.py": None, "lib/fee.py": BROKEN})
    assert are_same(repo, original, repo.commit("Fix", {"lib/fee.py": FIXED, "tests/a.py": TEST}))


def test_like_work_on_top_of_a_change_is_another_change(repo):
    repo.commit("Start")
    code, tests, commits = "", "", []
    for name in ("one", "two"):
        code += f"def {name}(x):\n    check(x)\n    log(x)\n    return x\n"
        tests += f"@slow\ndef test_{name}():\n    assert {name}(1)\n"
        commits.append(repo.commit("Add a function", {"a.py": code, "tests/a.py": tests}))
    assert not are_same(repo, *commits)


def test_edits_name_odd_paths_and_cover_binary_files(repo):
    repo.commit("Start", {"é x.sql": "-- old\nkept\n"})
    commit = repo.commit("Change", {"é x.sql": "kept\n++ new\n", "logo": b"\0\1"})
    assert edits_of(repo.project.repository.diff(f"{commit}^", commit)) == {
        Edit("é x.sql", False, "--old"),
        Edit("é x.sql", True, "++new"),
        Edit("logo", True, repo.git("rev-parse", "HEAD:logo").lstrip("0")),
    }


def flags_of(repo, *commits):
    found = revert_flags(repo.project.repository, [task_of(repo, commit) for commit in commits])
    return [[flag.name for flag in found[commit]] for commit in commits]


def test_a_revert_and_its_revert_are_found_whatever_their_messages(repo):
    repo.commit("Start", {"fee.py": BROKEN})
    fix = repo.commit("Fix", FIX)
    other = repo.commit("Tax", TAX)
    undo = repo.commit("Customers complain", UNDO | {"tax.py": "RATE = 2\nFLOOR = 0\n"})
    again = repo.commit("Try once more", FIX | {"fee.py": FIXED + "FREE = 0\n"})
    assert flags_of(repo, fix, other, again) == [["reverted"], [], ["reapplies"]]
    assert "reverts" in flags_of(repo, undo)[0]


def test_a_commit_inside_a_reverted_merge_is_found(repo):
    repo.commit("Start", {"fee.py": BROKEN})
    repo.git("checkout", "-qb", "stable")
    fix = repo.commit("Fix", FIX)
    repo.commit("More", {"fee.py": FIXED + "".join(f"{name} = 1\n" for name in "abcdefgh")})
    repo.git("checkout", "-q", "main")
    repo.merge("stable", "Merge stable")
    repo.commit("Back out", UNDO)
    assert flags_of(repo, fix) == [["reverted"]]


def test_moving_or_rewriting_new_code_reverts_nothing(repo):
    repo.commit("Start")
    moved, rewritten = repo.commit("Add", FIX), repo.commit("Tax", TAX)
    repo.commit("Move", {"fee.py": None, "lib/fee.py": FIXED})
    repo.commit("Rewrite", {"tax.py": "def rate():\n    return 2\n"})
    assert flags_of(repo, moved, rewritten) == [[], []]


def test_a_revert_that_only_its_message_shows_is_found(repo):
    repo.commit("Start", {"fee.py": BROKEN})
    fix = repo.commit("Fix", FIX)
    undo = repo.commit(f"Undo\n\nThis reverts commit {fix}.", {"fee.py": "fee = five_more\n"})
    assert flags_of(repo, fix, undo) == [["reverted"], ["reverts"]]


@pytest.mark.parametrize("style, other", [("'{}'", '"{}"'), ("{};", "{}"), ("{},", "{}")])
def test_a_formatter_that_undoes_only_the_style_of_a_fix_reverts_nothing(repo, style, other):
    def source(style, last_line):
        return {"a.js": "\n".join([*map(style.format, ["one", "two", "three"]), last_line, ""])}

    repo.commit("Start", source(other, "wrong"))
    fix = repo.commit("Fix", source(style, "right"))
    repo.commit("Format", source(other, "right"))
    assert flags_of(repo, fix) == [[]]


@pytest.mark.parametrize("wrong, right", [("return 1", "return 1,"), ("echo '$A'", 'echo "$A"')])
def test_a_fix_of_only_a_comma_or_quotes_can_be_reverted(repo, wrong, right):
    repo.commit("Start", {"a.py": f"{wrong}\n"})
    fix = repo.commit("Fix", {"a.py": f"{right}\n"})
    repo.commit("Undo", {"a.py": f"{wrong}\n"})
    assert flags_of(repo, fix) == [["reverted"]]


def test_a_fix_is_reverted_even_if_its_formatting_of_another_file_stays(repo):
    repo.commit("Start", {"a.py": "wrong\n", "b.py": "'a'\n'b'\n"})
    fix = repo.commit("Fix", {"a.py": "right\n", "b.py": '"a"\n"b"\n'})
    repo.commit("Undo", {"a.py": "wrong\n"})
    assert flags_of(repo, fix) == [["reverted"]]
