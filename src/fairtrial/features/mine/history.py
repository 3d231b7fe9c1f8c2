"""Read history as a list of changes, whether they landed by merge, squash or rebase."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairtrial.git import Commit, Repository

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


def mainline(
    repository: Repository, last: int | None, since: str | None, path: str
) -> list[Commit]:
    """Return the first-parent commits of HEAD that touch a folder, newest first."""
    options = [f"--max-count={last}"] if last else []
    if since:
        options.append(f"--since={since}")
    paths = [path] if path else []
    return repository.log("--first-parent", *options, "HEAD", "--", *paths)


def changes(repository: Repository, commits: Sequence[Commit], depth: int = 0) -> Iterator[Change]:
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
            yield from changes(repository, branch, depth + 1)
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
    if (
        inner_merges
        and _SYNC_SUBJECT.match(branch[-1].subject)
        and "merge" in merge.subject.lower()
    ):
        return True
    # "from someone/main" is how a pull request from a fork's default branch reads.
    if _SYNC_SUBJECT.match(merge.subject) and "pull request" not in merge.subject:
        return True
    numbers = {number for commit in branch for number in re.findall(r"\(#(\d+)\)$", commit.subject)}
    return len(numbers) >= MIN_PULL_REQUESTS_IN_SYNC
