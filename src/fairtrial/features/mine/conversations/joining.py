"""Join a request to the commit that later landed, by repository, time, files and lines."""

import posixpath
import re
from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from typing import Literal, NamedTuple

from fairtrial.features.mine.candidates import Change
from fairtrial.features.mine.conversations.files import Conversation
from fairtrial.features.mine.conversations.requests import Request
from fairtrial.files.diffs import file_diffs
from fairtrial.git import Repository
from fairtrial.grading.core.roles import IN_TESTS, is_code
from fairtrial.output.format import plural

LONGEST_WAIT = timedelta(days=14)
# Two machines' clocks differ a little, and git keeps whole seconds.
CLOCK_ERROR = timedelta(minutes=2)
ENOUGH_LINES = 0.3
_SHORTEST_LINE = 8

Confidence = Literal["sure", "unsure", "refused"]


class Join(NamedTuple):
    """The change that a request led to, if one was found, and why that is believed."""

    request: Request
    change: Change | None
    confidence: Confidence
    evidence: str


class _Overlap(NamedTuple):
    share_of_lines: float
    lines: int
    files: int
    change: Change


class Joiner:
    """Joins requests to some changes of one repository."""

    def __init__(self, repository: Repository, changes: Sequence[Change]) -> None:
        self._repository = repository
        self._changes = [change for change in changes if change.base and not change.split_into]
        self._added_lines = cache(self._read_added_lines)

    def is_about_repository(self, conversation: Conversation) -> bool | None:
        """Return whether a conversation took place in a clone of it, or None if nothing says."""
        repository = self._repository
        is_commit_id = re.fullmatch(r"[0-9a-f]{40,64}", conversation.commit)
        if is_commit_id and repository.resolve(conversation.commit):
            return True
        if conversation.remote and repository.remote:
            return _project_of(conversation.remote) == _project_of(repository.remote)
        folders = re.split(r"[\\/]", conversation.folder)
        return True if {repository.name, repository.root.name} & set(folders) else None

    def join(self, request: Request) -> Join:
        """Return the best join. It is sure only if the commit holds lines that the agent wrote."""
        is_here = self.is_about_repository(request.conversation)
        if is_here is False:
            return Join(request, None, "refused", "it took place in another repository")
        overlaps = [self._overlap(request, c) for c in self._changes if _is_in_time(request, c)]
        overlaps = [each for each in overlaps if each.files and (is_here or each.lines)]
        if not overlaps:
            reason = (
                f"no commit to the files that it edited followed within {LONGEST_WAIT.days} days"
            )
            return Join(request, None, "refused", reason)
        # Of equally good ones, the earliest.
        overlaps.sort(key=lambda each: (-each.share_of_lines, -each.files, each.change.commit.date))
        best, *others = overlaps
        evidence = (
            f"the agent edited {plural(best.files, 'source file')} of the commit, "
            f"and wrote {best.share_of_lines:.0%} of its new lines"
        )
        doubts = {
            "": best.share_of_lines < ENOUGH_LINES,
            ", but its time is not recorded": request.start is None,
            ", but nothing shows that it was in this repository": not is_here and best.lines < 3,
            ", but another commit has as many": any(o.lines >= max(1, best.lines) for o in others),
        }
        for doubt, applies in doubts.items():
            if applies:
                return Join(request, best.change, "unsure", evidence + doubt)
        return Join(request, best.change, "sure", evidence)

    def _overlap(self, request: Request, change: Change) -> _Overlap:
        added = self._added_lines(change)
        edits = request.edits.replace("\\", "/")
        files = [path for path in added if _is_named(path, edits)]
        written = "".join(request.edits.split())
        lines = sum(line in written for path in files for line in added[path])
        total = sum(map(len, added.values()))
        return _Overlap(lines / total if total else 0.0, lines, len(files), change)

    def _read_added_lines(self, change: Change) -> dict[str, set[str]]:
        """Return the lines that a change adds to each source file, without white space."""
        assert change.base
        return {
            file.path: _long_lines(file.added) - _long_lines(file.removed)
            for file in file_diffs(self._repository.diff(change.base, change.commit.id))
            if is_code(file.path) and not _is_test(file.path)
        }


def _long_lines(texts: Sequence[str]) -> set[str]:
    lines = {"".join(text.split()) for text in texts}
    return {line for line in lines if len(line) >= _SHORTEST_LINE}


def _is_test(path: str) -> bool:
    return bool(IN_TESTS.search(path) or re.search(r"(^|/)test_|[._](test|spec)\.", path))


def _is_named(path: str, edits: str) -> bool:
    """Return whether some edits name a file. The agent may have worked in a subfolder."""
    folder, name = posixpath.split(path)
    ending = posixpath.join(posixpath.basename(folder), name)
    return ending in edits or bool(re.search(rf"(?<![\w./-])(\./)?{re.escape(name)}\b", edits))


def _is_in_time(request: Request, change: Change) -> bool:
    if request.start is None or request.end is None:
        return True
    return request.start - CLOCK_ERROR <= change.commit.date <= request.end + LONGEST_WAIT


def _project_of(remote: str) -> str:
    """Return a remote's last name, which forks and other protocols share."""
    return re.split("[/:]", remote.rstrip("/").removesuffix(".git"))[-1].lower()
