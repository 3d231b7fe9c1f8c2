"""Split each change into a fix and hidden tests, and set aside those that cannot be tasks."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from fairtrial.features.mine.history import Change
from fairtrial.files.trees import File, Tree, folder_and_parents, is_under, read_text
from fairtrial.git import SUBMODULE, Entry, Repository
from fairtrial.grading.core.roles import HIDDEN_ROLES, Role
from fairtrial.languages.base import Language
from fairtrial.output.format import plural

MAX_FILES = 300
MAX_NEIGHBOURS = 25
SAME_SITTING = timedelta(hours=12)


class Rejected(Exception):
    def __init__(self, kind: str, reason: str, fix: str | None = None) -> None:
        self.kind, self.reason, self.fix = kind, reason, fix


class CommitTree:
    """A commit's files, read from git only when asked for."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository, self.commit = repository, commit

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        entries = self.repository.entries(self.commit)
        return {path: entry for path, entry in entries.items() if entry.mode != SUBMODULE}

    @cached_property
    def paths(self) -> Sequence[str]:
        return sorted(self._entries)

    def get(self, path: str) -> File | None:
        entry = self._entries.get(path)
        return self.repository.changes({path: entry})[path] if entry else None


@dataclass(frozen=True)
class Candidate:
    change: Change
    changed: dict[str, Entry | None]
    roles: dict[str, Role]

    def having(self, *roles: Role) -> list[str]:
        return [path for path, role in self.roles.items() if role in roles]

    @property
    def has_tests(self) -> bool:
        return any(self.changed[path] for path in self.having("test", "support"))

    @property
    def has_source(self) -> bool:
        return bool(self.having("source"))

    def is_hidden(self, path: str) -> bool:
        return self.roles.get(path) in HIDDEN_ROLES

    def require_both(self) -> None:
        if self.change.base is None:
            raise Rejected("first_commit", "it is the first commit, so there is no base")
        if self.change.split_into:
            count = plural(self.change.split_into, "commit")
            raise Rejected(
                "branch_sync", f"it syncs a branch, and is mined as that branch's {count}"
            )
        if not self.has_source and not self.has_tests:
            raise Rejected("no_code", "it changes neither source code nor tests")
        if not self.has_tests:
            raise Rejected("no_tests", "it changes source code but no tests")
        if not self.has_source:
            raise Rejected("no_source", "it changes tests but no source code")
        if len(self.changed) > MAX_FILES:
            reason = f"it changes {len(self.changed)} files, and the limit is {MAX_FILES}"
            raise Rejected("too_large", reason)


def classify(repository: Repository, toolchain: Language, change: Change, folder: str) -> Candidate:
    if change.base is None or change.split_into:
        return Candidate(change, {}, {})
    changed = repository.changed(change.base, change.commit.id)
    tree, roles = CommitTree(repository, change.commit.id), {}
    for path in changed:
        role = toolchain.role(path, tree)
        # Another project's tests are not ours to run, and its source alone makes no task here.
        if not is_under(path, folder):
            role = "hook" if role in HIDDEN_ROLES else "other"
        roles[path] = role
    return Candidate(change, changed, roles)


def join_fix_and_test_commits(candidates: Sequence[Candidate]) -> dict[str, Change]:
    """Rebased work often has its fix in one commit and its test in the next. Join those.

    The result maps the later commit to the joined change.
    """
    by_id, joined = {c.change.commit.id: c for c in candidates}, {}
    for later in reversed(candidates):
        earlier = by_id.get(later.change.base or "")
        if earlier is None:
            continue
        first, second = earlier.change.commit, later.change.commit
        kinds = {(c.has_source, c.has_tests) for c in (earlier, later)}
        is_linear = len(first.parents) == len(second.parents) == 1
        together = first.author == second.author and abs(second.date - first.date) <= SAME_SITTING
        if kinds == {(True, False), (False, True)} and is_linear and together:
            joined[second.id] = Change(second, earlier.change.base, (first,))
    return joined


def test_files(
    candidate: Candidate, toolchain: Language, reference: Tree, folder: str
) -> list[str]:
    """The test files that a change touches, or else those that use the fixtures it touches."""
    touched = [path for path in candidate.having("test") if candidate.changed[path]]
    fixtures = [path for path in candidate.having("support") if candidate.changed[path]]
    if touched and all(path.endswith(posixpath.splitext(touched[0])[1]) for path in fixtures):
        return sorted(touched)
    found = set(touched)
    for fixture in fixtures:
        for above in folder_and_parents(posixpath.dirname(fixture)):
            near = [p for p in reference.paths if is_under(p, above) and is_under(p, folder)]
            if near := [path for path in near if toolchain.role(path, reference) == "test"]:
                found.update(_users(fixture, above, near, reference, bool(touched)))
                break
    return sorted(found)


def _users(fixture: str, folder: str, tests: list[str], tree: Tree, have_some: bool) -> list[str]:
    """The tests that name a fixture, or failing that one of its folders."""
    parts = fixture.removeprefix(folder).strip("/").split("/")
    stem = parts[-1].partition(".")[0]
    by_name = [test for test in tests if posixpath.basename(test).partition(".")[0] == stem]
    for word in filter(None, [stem, *reversed(parts[:-1])]):
        users = by_name or [test for test in tests if word in read_text(tree, test)]
        if 0 < len(users) <= MAX_NEIGHBOURS:
            return users
    return tests if len(tests) <= MAX_NEIGHBOURS and not have_some else []
