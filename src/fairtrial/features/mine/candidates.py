"""Read history as changes, and split each into a fix and hidden tests, or reject it.

A change may have landed by merge, squash or rebase.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal

from fairtrial.errors import FairtrialError
from fairtrial.features.mine.inline_changes import SplitFile, split_files
from fairtrial.files.diffs import changed_lines
from fairtrial.files.trees import (
    ChangedTree,
    Changes,
    File,
    Tree,
    folder_and_parents,
    is_under,
    read_text,
)
from fairtrial.git import Commit, Entry, Repository
from fairtrial.git_trees import CommitFiles
from fairtrial.grading.core.evidence import Roles
from fairtrial.grading.core.ignored_work import is_source
from fairtrial.grading.core.roles import HIDDEN_ROLES, Role, has_inline_tests, is_code
from fairtrial.languages.base import Language
from fairtrial.output.format import plural

MAX_MERGE_DEPTH = 4
MIN_PULL_REQUESTS_IN_SYNC = 3
_LONG_LIVED_BRANCH = (
    r"(main|master|trunk|stable|next|dev(elop(ment)?)?|staging|releases?[/-][\w.-]+|v?\d+\.[\dx.]+)"
)
_SYNC_SUBJECT = re.compile(
    r"merge (?:(?:remote-tracking )?branch |pull request #\d+ from )?"
    rf"['`]?(?:[\w-]+/)?{_LONG_LIVED_BRANCH}['`]?(?:\s+(?:in)?to\b|\s+of\b|\.?\s*$|\s+\(#)",
    re.I,
)
_PULL_REQUEST_MESSAGE = re.compile(r"\(#\d+\)$|^Merge pull request #\d+|See merge request", re.M)
MAX_FILES = 300
MAX_FIXTURE_USERS = 25
MAX_GAP_BETWEEN_JOINED = timedelta(hours=12)


RejectionKind = Literal[
    # Seen in history.
    "first_commit", "branch_sync", "no_code", "no_tests", "no_source", "too_large",
    "duplicate", "joined", "edited", "lfs_missing",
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
        self.errors = ""  # What the tests printed about their failures, if they were run.


@dataclass(frozen=True)
class Change:
    """The difference between a base and a commit.

    `inner` holds the other commits that it is made of, oldest first. `split_into` counts the
    commits that are mined in its place, when it merges one long-lived branch into another.
    """

    commit: Commit
    base: str | None
    inner: tuple[Commit, ...] = ()
    split_into: int = 0

    @property
    def commits(self) -> tuple[Commit, ...]:
        """All the commits whose messages describe it."""
        return (self.commit, *self.inner)


def require_history(repository: Repository) -> None:
    """Raise an error if the repository is a shallow clone or has no commits."""
    if repository.is_shallow:
        raise FairtrialError(
            f"{repository.root} is a shallow clone, and mining needs the history",
            "Run `git fetch --unshallow`. In GitHub Actions, check out with `fetch-depth: 0`.",
        )
    if not repository.resolve("HEAD"):
        raise FairtrialError("this repository has no commits", "Run fairtrial in one with history.")


def project_folder(repository: Repository, current_folder: Path, path: Path | None) -> str:
    """Return `--path` relative to the root. It may start from there or from the current folder."""
    if path is None:
        return ""
    root = repository.root.resolve()
    files = CommitTree(repository, "HEAD").paths
    for start in (current_folder, root):
        absolute = (start / path).resolve()
        if absolute.is_relative_to(root):
            folder = "/".join(absolute.relative_to(root).parts)
            if folder not in files and any(is_under(file, folder) for file in files):
                return folder
    raise FairtrialError(f"{path} is not a folder of this repository", "Check `--path`.")


def mainline(
    repo: Repository, last: int | None, since: date | None, folder: str, tip: str = "HEAD"
) -> list[Commit]:
    """Return the first-parent commits of `tip` that touch a folder, newest first."""
    options = [f"--max-count={last}"] if last else []
    if since:
        options.append(f"--since={since.isoformat()} 00:00:00")
    paths = [folder] if folder else []
    return repo.log("--first-parent", *options, tip, "--", *paths)


def reaches_the_start(repo: Repository, commits: Sequence[Commit], folder: str) -> bool:
    """Return whether some commits, newest first, go back to the first that touched a folder."""
    tips = commits[-1].parents if commits else ["HEAD"]
    return not (tips and mainline(repo, last=1, since=None, folder=folder, tip=tips[0]))


def changes_of(repository: Repository, commits: list[Commit], depth: int = 0) -> Iterator[Change]:
    """Yield the change of each commit. A sync of a long-lived branch is split into its changes."""
    for commit in commits:
        if len(commit.parents) < 2:
            yield Change(commit, commit.parents[0] if commit.parents else None)
            continue
        base, *tips = commit.parents
        merged = repository.log("--topo-order", *tips, f"^{base}", "--")
        branch = _first_parents(merged, tips[0])
        if depth < MAX_MERGE_DEPTH and _is_sync(commit, branch, merged):
            yield Change(commit, base, split_into=len(branch))
            yield from changes_of(repository, branch, depth + 1)
        else:
            ordinary = [inner for inner in reversed(merged) if len(inner.parents) == 1]
            yield Change(commit, base, tuple(ordinary))


def _first_parents(commits: Sequence[Commit], tip: str) -> list[Commit]:
    by_id = {commit.id: commit for commit in commits}
    branch = []
    while commit := by_id.get(tip):
        branch.append(commit)
        tip = commit.parents[0] if commit.parents else ""
    return branch


def _is_sync(merge: Commit, branch: Sequence[Commit], merged: Sequence[Commit]) -> bool:
    """Whether a merge brings in a long-lived branch, rather than one piece of work."""
    if not branch:
        return False
    merged_ids = {commit.id for commit in merged}
    # A feature branch that merges the mainline into itself brings nothing new with that merge.
    inner_merges = [c for c in branch if len(c.parents) > 1 and c.parents[1] in merged_ids]
    if any(_PULL_REQUEST_MESSAGE.search(commit.message) for commit in inner_merges):
        return True
    is_called_merge = "merge" in merge.subject.lower()
    if inner_merges and is_called_merge and _SYNC_SUBJECT.match(branch[-1].subject):
        return True
    # "from someone/main" is how a pull request from a fork's default branch reads.
    if _SYNC_SUBJECT.match(merge.subject) and "pull request" not in merge.subject:
        return True
    numbers = {number for commit in branch for number in re.findall(r"\(#(\d+)\)$", commit.subject)}
    return len(numbers) >= MIN_PULL_REQUESTS_IN_SYNC


class CommitTree(CommitFiles):
    """A commit's files, as mining reads them."""

    @cached_property
    def with_code_read(self) -> Tree:
        """The same files, for a reader of most of the code, which git is asked for at once."""
        return ChangedTree(self, self.read_many(list(filter(is_code, self.paths))))


def roles_in_change(
    repository: Repository, language: Language, change: Change, changed: Mapping[str, Entry | None]
) -> dict[str, Role]:
    """Return the role of each changed file. A deleted file has the role that it had before."""
    assert change.base
    trees = (CommitTree(repository, commit) for commit in (change.base, change.commit.id))
    before, after = (Roles(language.rules, tree, tree.read_many) for tree in trees)
    return {path: (after if entry else before).of(path) for path, entry in changed.items()}


@dataclass(frozen=True)
class Candidate:
    """A change, with the new entry (None if it is deleted) and the role of each changed file.

    `split` holds the source files in which it changes tests. `written` holds tests that a model
    wrote for it, which have roles but no entries.
    """

    change: Change
    changed: dict[str, Entry | None]
    roles: dict[str, Role]
    split: Mapping[str, SplitFile] = field(default_factory=dict)
    written: Changes = field(default_factory=dict)

    def has_file(self, path: str) -> bool:
        """Return whether the change leaves one of its files in place, and does not delete it."""
        return bool(self.written[path] if path in self.written else self.changed[path])

    def lines_of_code(self, repository: Repository) -> int:
        """Return how many lines of source code it adds and removes."""
        assert self.change.base
        counts = changed_lines(repository.diff(self.change.base, self.change.commit.id))
        return sum(
            counts.get(path, 0) for path in self.paths_with_role("source") if is_source(path)
        )

    def with_split_files(self, repository: Repository, language: Language) -> "Candidate":
        """Return this candidate with the tests inside its source files told from their fix."""
        assert self.change.base
        base = CommitTree(repository, self.change.base)
        reference = CommitTree(repository, self.change.commit.id)
        return replace(self, split=split_files(language.rules, base, reference, self.roles))

    def hidden_and_fix(self, changes: Changes) -> tuple[Changes, Changes]:
        """Divide changed files into the hidden tests and the fix. A split file can be in both."""
        hidden: dict[str, File | None] = {}
        fix: dict[str, File | None] = {}
        for path, file in changes.items():
            if parts := self.split.get(path):
                hidden[path] = parts.tests
                if parts.fix:
                    fix[path] = parts.fix
            elif self.roles[path] in HIDDEN_ROLES:
                hidden[path] = file
            else:
                fix[path] = file
        return hidden, fix

    def paths_with_role(self, *roles: Role) -> list[str]:
        return [path for path, role in self.roles.items() if role in roles]

    @property
    def has_tests(self) -> bool:
        paths = [*self.paths_with_role("test", "support"), *self.split]
        return any(map(self.has_file, paths))

    @property
    def has_source(self) -> bool:
        sources = self.paths_with_role("source")
        return any(path not in self.split or self.split[path].fix for path in sources)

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
        if is_split and is_linear and may_be_one_change(first, second):
            joined[second.id] = Change(second, earlier.change.base, (first,))
    return joined


def may_be_one_change(first: Commit, second: Commit) -> bool:
    """Return whether one person made two commits within a short time."""
    return first.author == second.author and abs(second.date - first.date) <= MAX_GAP_BETWEEN_JOINED


def files_to_run(candidate: Candidate, language: Language, tree: Tree, folder: str) -> list[str]:
    """Return the test files that a change touches, and those that use the fixtures it touches."""
    touched = [path for path in candidate.paths_with_role("test") if candidate.has_file(path)]
    touched += candidate.split
    fixtures = [path for path in candidate.paths_with_role("support") if candidate.has_file(path)]
    # Helpers in the tests' own language were most likely changed for the touched tests.
    if touched and all(path.endswith(posixpath.splitext(touched[0])[1]) for path in fixtures):
        return sorted(touched)
    files = set(touched)
    roles = Roles(language.rules, tree)

    def holds_tests(path: str) -> bool:
        role = roles.by_name(path)
        return role == "test" or (role == "source" and has_inline_tests(language.rules, path, tree))

    for fixture in fixtures:
        for parent in folder_and_parents(posixpath.dirname(fixture)):
            nearby = [p for p in tree.paths if is_under(p, parent) and is_under(p, folder)]
            if tests := list(filter(holds_tests, nearby)):
                users = _tests_naming(fixture.removeprefix(parent), tests, tree)
                if not users and not touched and len(tests) <= MAX_FIXTURE_USERS:
                    users = tests
                files.update(users)
                break
    return sorted(files)


def _tests_naming(fixture: str, tests: list[str], tree: Tree) -> list[str]:
    """Return the few tests that name a fixture, or failing that one of its folders."""
    *folders, name = fixture.strip("/").split("/")
    stem = name.partition(".")[0]
    if name.endswith(".snap") and any(test.endswith(".rs") for test in tests):
        # Rust's insta names a snapshot `crate__module__test-2.snap`.
        stem = re.sub(r"^.*__|-\d+$", "", stem)
    namesakes = [test for test in tests if posixpath.basename(test).partition(".")[0] == stem]
    for word in filter(None, [stem, *reversed(folders)]):
        users = namesakes or [test for test in tests if word in read_text(tree, test)]
        if 0 < len(users) <= MAX_FIXTURE_USERS:
            return users
    return []
