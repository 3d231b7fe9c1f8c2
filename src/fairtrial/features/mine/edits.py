"""The lines that a change adds and removes, by which it is known under any commit id."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from fairtrial.features.mine.candidates import Candidate, CommitTree
from fairtrial.files.diffs import file_diffs
from fairtrial.git import Repository, make_patch
from fairtrial.grading.core.roles import HIDDEN_ROLES
from fairtrial.records.task import Task
from fairtrial.selection.fairness import PROSE_FILE

_NEARLY_ALL = 0.8
_HALF = 0.5
_BLOB_IDS = re.compile(r"^index (\w+)\.\.(\w+)", re.M)


class Edit(NamedTuple):
    """A line, without its formatting, that was added to a file or removed from it.

    With `may_be_style`, only quotes or separators changed in that file, so the line keeps them.
    """

    path: str
    is_added: bool
    line: str
    may_be_style: bool = False


Edits = frozenset[Edit]


def edits_of(patch: bytes) -> Edits:
    """Return a git patch's edits. Prose, and lines that only move within a file, are left out."""
    counts: Counter[tuple[str, str, bool]] = Counter()
    for path, added, removed, text in file_diffs(patch):
        if PROSE_FILE.search(path):
            continue
        if not (added or removed) and (blobs := _BLOB_IDS.search(text)):
            # A binary file counts as one line: the id of its content.
            removed, added = [blobs[1].lstrip("0")], [blobs[2].lstrip("0")]
        lines = _net(added, removed, _unformatted)
        may_be_style = not lines
        for line, count in (lines or _net(added, removed, _without_spaces)).items():
            counts[path, line, may_be_style] += count
    return frozenset(
        Edit(path, count > 0, line, may_be_style)
        for (path, line, may_be_style), count in counts.items()
        if count
    )


def without_style(edits: Edits) -> Edits:
    """Return a fix's edits without those of quotes and separators, unless it has no others."""
    return frozenset(edit for edit in edits if not edit.may_be_style) or edits


def _net(
    added: Iterable[str], removed: Iterable[str], simplify: Callable[[str], str]
) -> dict[str, int]:
    """Return how many more times each simplified line was added than removed, unless that is 0."""
    counts = Counter(map(simplify, added))
    counts.subtract(map(simplify, removed))
    return {line: count for line, count in counts.items() if line and count}


def _without_spaces(line: str) -> str:
    return "".join(line.split())


def _unformatted(line: str) -> str:
    """Return a line without what formatters change: white space, quotes and its last separator."""
    text = _without_spaces(line).replace("'", '"')
    return text.rstrip(",;") or text


def in_files(edits: Edits, paths: Collection[str]) -> Edits:
    """Return the edits to some files."""
    return frozenset(edit for edit in edits if edit.path in paths)


def inverse(edits: Edits) -> Edits:
    """Return the edits that undo these."""
    return frozenset(edit._replace(is_added=not edit.is_added) for edit in edits)


@dataclass(frozen=True)
class ChangeContent:
    """What a commit changed, split into its fix and its tests."""

    commit: str
    base: str
    subject: str
    fix: Edits
    tests: Edits

    @classmethod
    def of_task(cls, task: Task) -> Self:
        facts = task.facts
        assert facts.commit
        fix = edits_of(task.fix or b"")
        return cls(facts.commit, facts.base, facts.title, fix, edits_of(task.tests))

    @classmethod
    def of_candidate(cls, repository: Repository, candidate: Candidate, subject: str) -> Self:
        base, commit = candidate.change.base, candidate.change.commit.id
        assert base
        edits = edits_of(repository.diff(base, commit))
        tests = in_files(
            edits, {path for path, role in candidate.roles.items() if role in HIDDEN_ROLES}
        )
        fix = edits - tests
        if candidate.split:
            tree = CommitTree(repository, base)
            hidden, fixed = candidate.hidden_and_fix(dict.fromkeys(candidate.split))
            fix = (fix - in_files(fix, candidate.split)) | edits_of(make_patch(tree, fixed))
            tests |= edits_of(make_patch(tree, hidden))
        return cls(commit, base, subject, fix, tests)


def is_same_change(repository: Repository, a: ChangeContent, b: ChangeContent) -> bool:
    """Return whether two commits are versions of one change, or one is a squash of the other."""
    all_a, all_b = a.fix | a.tests, b.fix | b.tests
    if all_a.isdisjoint(all_b):
        # It may have been rebased over a move of its files.
        lines_a, lines_b = ({edit[1:] for edit in edits} for edits in (all_a, all_b))
        return bool(lines_a) and lines_a == lines_b and a.subject == b.subject
    has_same_tests = _share_of_larger(a.tests, b.tests) >= _NEARLY_ALL
    if all_a == all_b or (has_same_tests and _share_of_smaller(a.fix, b.fix) >= _HALF):
        return True
    shares_both_parts = bool(a.fix & b.fix and a.tests & b.tests)
    is_alike = (
        a.subject == b.subject
        or has_same_tests
        or _share_of_larger(a.fix, b.fix) >= _NEARLY_ALL
        or (shares_both_parts and _share_of_smaller(all_a, all_b) >= _HALF)
    )
    # A change that was made on top of the other is further work, however alike they look.
    return is_alike and not any(
        repository.is_ancestor(first.commit, second.base) for first, second in ((a, b), (b, a))
    )


def _share_of_larger(a: Edits, b: Edits) -> float:
    return len(a & b) / (max(len(a), len(b)) or 1)


def _share_of_smaller(a: Edits, b: Edits) -> float:
    return len(a & b) / (min(len(a), len(b)) or 1)
