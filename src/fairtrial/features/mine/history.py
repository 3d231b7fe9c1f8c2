"""Read history as a list of changes, whether they landed by merge, squash or rebase."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairtrial.git import Commit, Repository

MAX_DEPTH = 4
_LONG_LIVED = (
    r"(main|master|trunk|stable|next|dev(elop(ment)?)?|staging|releases?[/-][\w.-]+|v?\d+\.[\dx.]+)"
)
_SYNC = re.compile(
    r"merge (?:(?:remote-tracking )?branch |pull request #\d+ from "
    rf")?['`]?(?:[\w-]+/)?{_LONG_LIVED}"
    r"['`]?(?:\s+(?:in)?to\b|\s+of\b|\.?\s*$|\s+\(#)",
    re.I,
)
_LANDED = re.compile(r"\(#\d+\)$|^Merge pull request #\d+|See merge request", re.M)


@dataclass(frozen=True)
class Change:
    """What `commit` did to `base`. `inner` holds the other commits that tell its story."""

    commit: Commit
    base: str | None
    inner: tuple[Commit, ...] = ()
    split_into: int = 0


def mainline(
    repository: Repository, last: int | None, since: str | None, path: str
) -> list[Commit]:
    options = [f"--max-count={last}"] if last else []
    options += [f"--since={since}"] if since else []
    return repository.log("--first-parent", *options, "HEAD", "--", *([path] if path else []))


def changes(repository: Repository, commits: Sequence[Commit], depth: int = 0) -> Iterator[Change]:
    """Newest first. A merge of one long-lived branch into another is split into its changes."""
    for commit in commits:
        base = commit.parents[0] if commit.parents else None
        if len(commit.parents) < 2:
            yield Change(commit, base)
            continue
        inner = repository.log("--topo-order", *commit.parents[1:], f"^{base}", "--")
        line = _first_parents(inner, commit.parents[1])
        if depth < MAX_DEPTH and _is_sync(commit, line, inner):
            yield Change(commit, base, split_into=len(line))
            yield from changes(repository, line, depth + 1)
        else:
            yield Change(commit, base, tuple(c for c in reversed(inner) if len(c.parents) == 1))


def _first_parents(commits: Sequence[Commit], tip: str) -> list[Commit]:
    by_id, line = {commit.id: commit for commit in commits}, []
    while tip in by_id:
        line.append(by_id[tip])
        tip = next(iter(by_id[tip].parents), "")
    return line


def _is_sync(merge: Commit, line: Sequence[Commit], inner: Sequence[Commit]) -> bool:
    brought = {commit.id for commit in inner}
    # A feature branch that merges the mainline into itself brings nothing new with that merge.
    merges = [c for c in line if len(c.parents) > 1 and c.parents[1] in brought]
    if any(_LANDED.search(commit.message) for commit in merges):
        return True
    if merges and _SYNC.match(line[-1].subject) and "merge" in merge.subject.lower():
        return True
    numbers = {m[1] for c in line if (m := re.search(r"\(#(\d+)\)$", c.subject))}
    # "from someone/main" is how a pull request from a fork's default branch reads.
    by_name = _SYNC.match(merge.subject) and "pull request" not in merge.subject
    return bool(line) and (bool(by_name) or len(numbers) > 2)
