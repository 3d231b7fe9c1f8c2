"""Find copies of the project, and so of the answer, in what an agent can read."""

import contextlib
import functools
import posixpath
import re
import threading
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fairtrial.files.cache import Cache
from fairtrial.files.diffs import file_diffs
from fairtrial.files.trees import File, text_of
from fairtrial.git import Repository
from fairtrial.grading.folder_index import index_of
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.records.task import Task
from fairtrial.units import MIB

# Two files are versions of one another if they share this part of their lines.
SHARED_PART = 0.5
# A file shorter than this may share that part by chance, so it counts as this long.
_FEW_LINES = 40
_SHORT_LINE = 12


@dataclass(frozen=True)
class Copy:
    """A copy of the project. `place` is the file or folder to hide.

    One in which the fix cannot be seen may still be a later version, in which it was rewritten.
    """

    place: Path
    has_answer: bool
    may_be_later: bool = True


def file_names(tasks: Iterable[Task]) -> frozenset[str]:
    """Return the names of the files that some task's fix or hidden tests change."""
    patches = (patch for task in tasks for patch in (task.fix or b"", task.tests))
    files = (file for patch in patches for file in file_diffs(patch))
    return frozenset(posixpath.basename(file.path) for file in files)


def distinctive_lines(data: bytes) -> set[int]:
    """Return hashes of the lines that are long enough not to match by chance."""
    lines = map(" ".join, map(str.split, text_of(data).split("\n")))
    return {hash(line) for line in lines if len(line) >= _SHORT_LINE and "import " not in line}


class LeakSearch:
    """Searches folders for files with some names. Each is walked once, for all tasks and arms."""

    def __init__(self, names: Collection[str], private: Collection[Path], cache: Cache) -> None:
        self._index = functools.cache(lambda root: index_of(root, names, private, cache))
        self._lines = functools.lru_cache(maxsize=20_000)(_lines_of)
        self._lock = threading.Lock()

    def copies(self, task: Task, test_runner: TaskTestRunner, root: Path) -> list[Copy]:
        """Return the copies of a task's project beneath a folder."""
        with self._lock:
            index = self._index(root)
        copies: list[Copy] = []
        for path, file in test_runner.files.changes.items():
            role = test_runner.files.roles.of(path)
            if file and role in ("source", "test"):
                before = test_runner.base.tree.get(path)
                namesakes = map(Path, index.by_name.get(posixpath.basename(path), []))
                copies += self._versions(path, file, before, namesakes, root)
        bundles = map(Path, index.bundles)
        return copies + [Copy(path, True) for path in bundles if _holds_task(path, task)]

    def _versions(
        self, path: str, fixed: File, before: File | None, namesakes: Iterable[Path], root: Path
    ) -> Iterator[Copy]:
        """Yield those of the files with the same name that are versions of a changed file."""
        new = distinctive_lines(fixed.data)
        old = distinctive_lines(before.data if before else b"")
        added = new - old
        removed = old - new
        for other in namesakes:
            lines = self._lines(other)
            if not _is_enough(new & lines, min(len(new), max(len(lines), _FEW_LINES))):
                continue
            has_answer = _is_enough(added & lines, len(added)) if added else lines == new
            is_unfixed = lines <= old or (removed and removed <= lines and not added & lines)
            # Bytecode would tell as much as source, so it is hidden too.
            places = [other, *other.parent.glob(f"__pycache__/{other.stem}.*.pyc")]
            if "/" in path and other.parent != root and not other.parent.name.endswith("-packages"):
                places = [other.parent]
            yield from (Copy(place, has_answer, has_answer or not is_unfixed) for place in places)


def _is_enough(shared: Collection[int], total: int) -> bool:
    return len(shared) >= max(1, SHARED_PART * total)


def _holds_task(bundle: Path, task: Task) -> bool:
    """Return whether a path is a clone that has a task's commit, a suite, or a release."""
    if bundle.name == ".git":
        with contextlib.suppress(OSError):
            return bool(task.facts.commit and Repository(bundle.parent).resolve(task.facts.commit))
        return False
    project = re.sub(r"[-_.]+", "[-_.]", task.facts.repository.lower())
    return bundle.name == ".fairtrial" or bool(re.match(rf"{project}-v?\d", bundle.name.lower()))


def _lines_of(path: Path) -> frozenset[int]:
    with contextlib.suppress(OSError), open(path, "rb") as stream:
        return frozenset(distinctive_lines(stream.read(4 * MIB)))
    return frozenset()
