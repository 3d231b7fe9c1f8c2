"""Split each change into a fix and hidden tests, and set aside those that cannot be tasks."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Literal

from fairtrial.features.mine.history import Change
from fairtrial.files.trees import File, Tree, folder_and_parents, is_under, read_text
from fairtrial.git import SUBMODULE, Entry, Repository
from fairtrial.grading.core.roles import HIDDEN_ROLES, Role
from fairtrial.languages.base import Language
from fairtrial.output.format import plural

MAX_FILES = 300
MAX_FIXTURE_USERS = 25
MAX_GAP_BETWEEN_JOINED = timedelta(hours=12)

RejectionKind = Literal[
    # Seen in history.
    "first_commit", "branch_sync", "no_code", "no_tests", "no_source", "too_large",
    "duplicate", "joined", "edited",
    # Seen by running tests.
    "environment", "tests_fail", "no_tests_ran", "already_passes", "flaky", "no_canary",
    # Seen in a task that a person brings.
    "incomplete", "two_checks", "bad_patch", "bad_target",
]  # fmt: skip
"""Why a change gives no task. These are stored and printed as JSON, so they keep their spelling."""


class Rejected(Exception):
    """A change gives no task. `reason` says why, and `fix` what the user can do about it."""

    def __init__(self, kind: RejectionKind, reason: str, fix: str | None = None) -> None:
        self.kind = kind
        self.reason = reason
        self.fix = fix


@dataclass
class CommitTree:
    """A commit's files, read from git only when asked for."""

    repository: Repository
    commit: str

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        entries = self.repository.entries(self.commit)
        return {path: entry for path, entry in entries.items() if entry.mode != SUBMODULE}

    @cached_property
    def paths(self) -> Sequence[str]:
        return sorted(self._entries)

    def get(self, path: str) -> File | None:
        entry = self._entries.get(path)
        return self.repository.read_changes({path: entry})[path] if entry else None


@dataclass(frozen=True)
class Candidate:
    """A change, with the new entry (None if it is deleted) and the role of each changed file."""

    change: Change
    changed: dict[str, Entry | None]
    roles: dict[str, Role]

    def paths_with_role(self, *roles: Role) -> list[str]:
        return [path for path, role in self.roles.items() if role in roles]

    @property
    def has_tests(self) -> bool:
        return any(self.changed[path] for path in self.paths_with_role("test", "support"))

    @property
    def has_source(self) -> bool:
        return "source" in self.roles.values()

    def require_source_and_tests(self) -> None:
        """Raise `Rejected` unless this is one change, of moderate size, to source and tests."""
        if self.change.base is None:
            raise Rejected("first_commit", "it is the first commit, so there is no base")
        if self.change.split_into:
            count = plural(self.change.split_into, "commit")
            reason = f"it syncs a branch, and is mined as that branch's {count}"
            raise Rejected("branch_sync", reason)
        if not self.has_source and not self.has_tests:
            raise Rejected("no_code", "it changes neither source code nor tests")
        if not self.has_tests:
            raise Rejected("no_tests", "it changes source code but no tests")
        if not self.has_source:
            raise Rejected("no_source", "it changes tests but no source code")
        if len(self.changed) > MAX_FILES:
            reason = f"it changes {len(self.changed)} files, and the limit is {MAX_FILES}"
            raise Rejected("too_large", reason)


def classify(repository: Repository, language: Language, change: Change, folder: str) -> Candidate:
    """Give a role to each file that a change touches, as seen by the project in `folder`."""
    if change.base is None or change.split_into:
        return Candidate(change, {}, {})
    changed = repository.changed_entries(change.base, change.commit.id)
    tree = CommitTree(repository, change.commit.id)
    roles = {}
    for path in changed:
        role = language.role(path, tree)
        # Another project's tests are not ours to run, and its source alone makes no task here.
        if not is_under(path, folder):
            role = "hook" if role in HIDDEN_ROLES else "other"
        roles[path] = role
    return Candidate(change, changed, roles)


def join_fix_and_test_commits(candidates: Sequence[Candidate]) -> dict[str, Change]:
    """Join neighbouring commits of which one has the fix and the other its tests.

    Rebased work is often like that. The result maps the later commit to the joined change.
    """
    by_id = {candidate.change.commit.id: candidate for candidate in candidates}
    joined = {}
    for later in reversed(candidates):
        earlier = by_id.get(later.change.base or "")
        if earlier is None:
            continue
        first = earlier.change.commit
        second = later.change.commit
        contents = {(part.has_source, part.has_tests) for part in (earlier, later)}
        is_split = contents == {(True, False), (False, True)}
        is_linear = len(first.parents) == len(second.parents) == 1
        is_soon_after = abs(second.date - first.date) <= MAX_GAP_BETWEEN_JOINED
        if is_split and is_linear and is_soon_after and first.author == second.author:
            joined[second.id] = Change(second, earlier.change.base, (first,))
    return joined


def files_to_run(
    candidate: Candidate, language: Language, reference: Tree, folder: str
) -> list[str]:
    """Return the test files that a change touches, and those that use the fixtures it touches."""
    touched = [path for path in candidate.paths_with_role("test") if candidate.changed[path]]
    fixtures = [path for path in candidate.paths_with_role("support") if candidate.changed[path]]
    # Helpers in the tests' own language were most likely changed for the touched tests.
    if touched and all(path.endswith(posixpath.splitext(touched[0])[1]) for path in fixtures):
        return sorted(touched)
    files = set(touched)
    for fixture in fixtures:
        for parent in folder_and_parents(posixpath.dirname(fixture)):
            nearby = [p for p in reference.paths if is_under(p, parent) and is_under(p, folder)]
            if tests := [path for path in nearby if language.role(path, reference) == "test"]:
                users = _tests_naming(fixture.removeprefix(parent), tests, reference)
                if not users and not touched and len(tests) <= MAX_FIXTURE_USERS:
                    users = tests
                files.update(users)
                break
    return sorted(files)


def _tests_naming(fixture: str, tests: list[str], tree: Tree) -> list[str]:
    """Return the few tests that name a fixture, or failing that one of its folders."""
    *folders, name = fixture.strip("/").split("/")
    stem = name.partition(".")[0]
    namesakes = [test for test in tests if posixpath.basename(test).partition(".")[0] == stem]
    for word in filter(None, [stem, *reversed(folders)]):
        users = namesakes or [test for test in tests if word in read_text(tree, test)]
        if 0 < len(users) <= MAX_FIXTURE_USERS:
            return users
    return []
