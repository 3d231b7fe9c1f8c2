"""Merged, squashed and rebased work all gives tasks."""

from datetime import date
from types import SimpleNamespace

import pytest
from support.mining import feature, rejection_kinds
from support.repos import Repo, start

from fairtrial.features.mine import candidates


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A mined history with one change landed in each way."""
    repo = Repo.new(tmp_path_factory.mktemp("mixed") / "work")
    first = start(repo, {"CHANGELOG.md": "# Changes\n"})
    repo.git("checkout", "-qb", "topic")
    repo.commit("Write merged()\n\nIt returns its own name.", feature("merged"))
    repo.commit("Note it", {"CHANGELOG.md": "# Changes\n\n- The new function needs no argument.\n"})
    repo.git("checkout", "-q", "main")
    merged = repo.merge("topic", "Add merged() (#1)")
    squashed = repo.commit(
        "Add squashed() (#2)\n\nSigned-off-by: dev <d@e.invalid>", feature("squashed")
    )
    source, test = feature("rebased").items()
    half = repo.commit("Add rebased()", dict([source]))
    rebased = repo.commit("Test it", dict([test]))
    docs = repo.commit("Docs", {"README.md": "Hello"})
    mined = repo.mine()
    tasks = {task.facts.commit: task for task in mined.tasks}
    return SimpleNamespace(
        first=first,
        merged=merged,
        squashed=squashed,
        half=half,
        rebased=rebased,
        docs=docs,
        mined=mined,
        tasks=tasks,
    )


def test_merged_squashed_and_rebased_changes_each_give_a_task(mixed):
    assert mixed.tasks.keys() == {mixed.merged, mixed.squashed, mixed.rebased}


def test_every_other_commit_is_accounted_for(mixed):
    assert rejection_kinds(mixed.mined) == {
        mixed.first: "first_commit",
        mixed.half: "joined",
        mixed.docs: "no_code",
    }


def test_the_base_comes_before_all_of_a_changes_commits(mixed):
    assert mixed.tasks[mixed.merged].facts.base == mixed.first
    assert mixed.tasks[mixed.rebased].facts.base == mixed.squashed


def test_a_merges_prompt_has_its_branchs_messages_and_changelog_entry(mixed):
    assert "It returns its own name." in mixed.tasks[mixed.merged].prompt
    assert "needs no argument" in mixed.tasks[mixed.merged].prompt


def test_a_prompt_has_no_trailers(mixed):
    assert "Signed-off" not in mixed.tasks[mixed.squashed].prompt


def test_a_change_is_split_into_a_fix_and_hidden_tests(mixed):
    task = mixed.tasks[mixed.squashed]
    assert task.facts.targets == ("tests/test_squashed.py::test_squashed",)
    assert b"tests/" not in task.fix
    assert b"src/" not in task.tests


def test_a_branch_sync_is_split_and_a_cherry_picked_copy_is_dropped(repo):
    start(repo)
    repo.git("checkout", "-qb", "stable")
    one, two = (repo.commit(f"Add {name}", feature(name)) for name in ("one", "two"))
    repo.git("checkout", "-q", "main")
    repo.commit("Docs", {"README.md": "Hello"})
    repo.git("cherry-pick", one)
    copy = repo.git("rev-parse", "HEAD")
    sync = repo.merge("stable", "Merge branch 'stable'")
    mined = repo.mine()
    commits = {task.facts.commit for task in mined.tasks}
    assert len(commits) == 2
    assert two in commits
    assert rejection_kinds(mined)[({one, copy} - commits).pop()] == "duplicate"
    assert rejection_kinds(mined)[sync] == "branch_sync"


def test_a_feature_branch_that_merged_main_into_itself_stays_one_change(repo):
    start(repo)
    repo.git("checkout", "-qb", "topic")
    repo.commit("Part one", {"a": "a"})
    repo.git("checkout", "-q", "main")
    repo.commit("Meanwhile", {"b": "b"})
    repo.git("checkout", "-q", "topic")
    repo.merge("main", "Merge branch 'main' into topic")
    repo.git("checkout", "-q", "main")
    repo.merge("topic", "Merge pull request #4 from someone/main")
    repository = repo.project.repository
    (change,) = candidates.changes_of(repository, candidates.mainline(repository, 1, None, ""))
    assert [commit.subject for commit in change.inner] == ["Part one"]


def test_fixes_that_alternate_with_their_tests_are_paired_and_named_after_the_fix(repo):
    start(repo)
    fixes = {}
    for name in ("one", "two"):
        files = feature(name)
        tests = {path: files.pop(path) for path in list(files) if path.startswith("tests/")}
        fixes[name] = repo.commit(f"Fix {name}(), so that it returns its own name as text", files)
        repo.commit(f"Cover {name}()", tests)
    for mined in (repo.mine(), repo.mine()):
        reasons = {each.commit: each.reason for each in mined.rejected if each.kind == "joined"}
        assert len(mined.tasks) == 2
        for name, commit in fixes.items():
            task = repo.task(f"Fix {name}")
            assert (task.facts.category, task.prompt[:4]) == ("bugfix", "Fix ")
            assert reasons[commit] == f"it is the first half of task {task.id}"


@pytest.mark.parametrize(
    "last, since, folder, is_whole",
    [
        (None, None, "", True),
        (3, None, "", True),
        (2, None, "", False),
        (2, None, "late", True),
        (1, None, "late", False),
        (None, date(2000, 1, 1), "late", True),
        (None, date(2090, 1, 1), "late", False),
    ],
)
def test_a_history_is_whole_if_no_older_commit_touches_the_folder(
    repo, last, since, folder, is_whole
):
    for path in ("early/a", "late/a", "late/b"):
        repo.commit("Add", {path: ""})
    repository = repo.project.repository
    commits = candidates.mainline(repository, last, since, folder)
    assert candidates.reaches_the_start(repository, commits, folder) == is_whole
