"""Find copies of the project, and so of the answer, in what an agent can read."""

import contextlib
import functools
import os
import posixpath
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fairtrial.files.trees import File
from fairtrial.git import Repository
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.records.task import Task
from fairtrial.units import MIB

ALIKE = 0.5
_NOTHING_THERE = re.compile(
    r"/usr/(share/(man|locale|icons|fonts|zoneinfo)|lib/(firmware|modules))"
)
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip", ".egg")
_OTHER = "/"


@dataclass(frozen=True)
class Copy:
    """`place` is what to hide. One with no visible fix `may_be_later`, and rewritten."""

    place: Path
    has_answer: bool
    may_be_later: bool = True


def file_names(tasks: Iterable[Task]) -> frozenset[str]:
    """The names of the files that some task's fix or hidden tests change."""
    patches = (patch for task in tasks for patch in (task.fix or b"", task.tests))
    paths = (path for patch in patches for path in re.findall(rb"(?m)^\+\+\+ b/([^\t\n]+)", patch))
    return frozenset(posixpath.basename(os.fsdecode(path)) for path in paths)


def telling_lines(data: bytes) -> set[int]:
    """Hashes of the lines that are long enough not to match by chance."""
    lines = (b" ".join(line.split()) for line in data.splitlines())
    return {hash(line) for line in lines if len(line) >= 12 and b"import " not in line}


class LeakSearch:
    """Each folder is walked once, however many tasks and arms share it."""

    def __init__(self, names: Collection[str], private: Collection[Path]) -> None:
        self.names, self.private = names, {str(path) for path in private}
        self._indexes: dict[Path, dict[str, list[Path]]] = {}
        self._lock = threading.Lock()
        self._lines = functools.lru_cache(maxsize=20_000)(_lines_of)

    def copies(self, task: Task, bench: TaskTestRunner, root: Path) -> list[Copy]:
        index = self._index(root)
        found: list[Copy] = []
        for path, file in {**bench.fix, **bench.hidden}.items():
            if file and bench.language.role(path, bench.reference) in ("source", "test"):
                found += self._copies_of(path, file, bench.base.tree.get(path), index, root)
        name = re.sub(r"[-_.]+", "[-_.]", task.facts.repository.lower())
        for other in index.get(_OTHER, []):
            if other.name == ".git":
                with contextlib.suppress(OSError):
                    if task.facts.commit and Repository(other.parent).resolve(task.facts.commit):
                        found.append(Copy(other, True))
            elif other.name == ".fairtrial" or re.match(rf"{name}-v?\d", other.name.lower()):
                found.append(Copy(other, True))
        return found

    def _copies_of(
        self, path: str, fixed: File, before: File | None, index: dict[str, list[Path]], root: Path
    ) -> Iterator[Copy]:
        whole = telling_lines(fixed.data)
        old = telling_lines(before.data if before else b"")
        added, removed = whole - old, old - whole
        for other in index.get(posixpath.basename(path), []):
            theirs = self._lines(other)
            if len(whole & theirs) < max(1, ALIKE * min(len(whole), max(len(theirs), 40))):
                continue
            # The whole package goes, since its bytecode would tell as much as its source.
            is_package = (
                "/" in path and other.parent != root and not other.parent.name.endswith("-packages")
            )
            has_answer = (
                len(added & theirs) >= max(1, ALIKE * len(added)) if added else whole == theirs
            )
            is_unfixed = theirs <= old or (removed and removed <= theirs and not added & theirs)
            yield Copy(
                other.parent if is_package else other, has_answer, has_answer or not is_unfixed
            )
            if not is_package:
                for compiled in other.parent.glob(f"__pycache__/{other.stem}.*.pyc"):
                    yield Copy(compiled, has_answer, has_answer or not is_unfixed)

    def _index(self, root: Path) -> dict[str, list[Path]]:
        with self._lock:
            if root not in self._indexes:
                self._indexes[root] = self._walk(root)
            return self._indexes[root]

    def _walk(self, root: Path) -> dict[str, list[Path]]:
        index: dict[str, list[Path]] = defaultdict(
            list, {root.name: [root]} if root.is_file() else {}
        )
        pending = [str(root)]
        while pending:
            with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    name = entry.name
                    if name in (".git", ".fairtrial") or name.endswith(_ARCHIVES):
                        index[_OTHER].append(Path(entry.path))
                    elif entry.is_dir(follow_symlinks=False):
                        if entry.path not in self.private and not _NOTHING_THERE.fullmatch(
                            entry.path
                        ):
                            pending.append(entry.path)
                    elif name in self.names and entry.is_file(follow_symlinks=False):
                        index[name].append(Path(entry.path))
        return index


def _lines_of(path: Path) -> frozenset[int]:
    with contextlib.suppress(OSError), open(path, "rb") as stream:
        return frozenset(telling_lines(stream.read(4 * MIB)))
    return frozenset()
