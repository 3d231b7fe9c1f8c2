"""Take an agent's changes from its disk, without trusting the workspace's .git."""

import os
import posixpath
import re
import stat
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.files.trees import File, lstat_beneath, parents, printable, text_of
from fairtrial.grading.core.ignored_work import (
    MAX_FILE,
    TOOL_MARKERS,
    is_source,
    named_words,
    sort_hidden_files,
    words_in,
)
from fairtrial.grading.git_index import indexed_paths
from fairtrial.languages.installer import Checkout
from fairtrial.languages.registry import ignored_output
from fairtrial.records.task import Flag
from fairtrial.sandbox.disk import Disk
from fairtrial.units import MIB, format_size

MAX_TOTAL = 50 * MIB
MAX_NEW_FILES = 5000
MAX_DEPTH = 64
MAX_PATH_BYTES = 1024
_MAX_INDEX = 200 * MIB
_MAX_SHARED_INDEXES = 4
_MAX_PATTERNS = 2000
# The time to match a .gitignore pattern grows as a power of its number of wildcards.
_MAX_WILDCARDS = 4

_TOO_LARGE = (
    f"a patch holds up to {MAX_NEW_FILES} new files, {format_size(MAX_FILE)} in a file "
    f"and {format_size(MAX_TOTAL)} in all"
)
_TOO_DEEP = f"a new file's path has up to {MAX_DEPTH} folders and {MAX_PATH_BYTES} bytes"
_IGNORED = "git ignores it, and nothing shows that the agent's code needs it"
_INSTALLED = "it belongs to a tool or to the environment, which is built anew for grading"


@dataclass(frozen=True)
class Captured:
    """An agent's changes, with a flag if something that could matter was left out."""

    changes: dict[str, File | None]
    flags: tuple[Flag, ...] = ()


def capture(
    disk: Disk, base: Checkout, always: Collection[str], never: Collection[str] = ()
) -> Captured:
    """Return what `git add -A` would see, and the ignored files that were staged or are needed.

    Paths in `always` are taken even where git ignores them, and those in `never` are not taken.
    """
    workspace = _Workspace(disk, base, always, never)
    staged = workspace.staged_paths() if workspace.hidden or workspace.tool_output else set()
    for path in sorted(staged):
        if is_source(path) and not workspace.tool_output.isdisjoint(parents(path)):
            workspace.leave_out(path, _INSTALLED)

    new = [*workspace.new, *(staged & workspace.hidden.keys())]
    patch = _Patch(workspace, new)
    if unstaged := {path: root for path, root in workspace.hidden.items() if path not in staged}:
        hidden = sort_hidden_files(unstaged, workspace.read, base.tree, patch.changes)
        for path in hidden.doubtful:
            workspace.leave_out(path, _IGNORED)
        if hidden.work:
            patch = _Patch(workspace, new + hidden.work)

    evidence = "; ".join(
        f"{len(paths)} left out, such as {printable(paths[-1])[:200]}: {reason}"
        for reason, paths in {_TOO_LARGE: patch.left_out, **workspace.left_out}.items()
        if paths
    )
    flags = (Flag(name="files_left_out", evidence=evidence),) if evidence else ()
    return Captured(patch.changes, flags)


class _Workspace:
    """The files that an agent touched, by kind. Making one walks the disk, once."""

    def __init__(
        self, disk: Disk, base: Checkout, always: Collection[str], never: Collection[str]
    ) -> None:
        self.disk = disk
        self.base = base
        self.deleted: list[str] = []
        self.edited: list[str] = []  # These include the new files of the reference fix.
        self.new: list[str] = []
        self.hidden: dict[str, str] = {}  # Each ignored file, with its outermost ignored path.
        self.tool_output: set[str] = set()  # Such folders are not entered.
        self.sizes: dict[str, int] = {}
        self.left_out: dict[str, list[str]] = {}
        self._always = {part for path in always for part in (*parents(path), path)}
        self._never = never
        self._tool_rules = GitIgnoreSpec.from_lines(ignored_output())
        self._rules_by_folder = {"": self._read_rules("")}
        self._ignored_roots: dict[str, str] = {}
        for path_in_home, size in disk.touched_paths(PROJECT, self._visit):
            self._note(path_in_home.removeprefix(f"{PROJECT}/"), size)

    def is_tracked(self, path: str) -> bool:
        return lstat_beneath(self.base.layer / PROJECT, path) is not None

    def read(self, path: str, limit: int = MAX_FILE) -> File | None:
        return self.disk.read_written(f"{PROJECT}/{path}", limit)

    def leave_out(self, path: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(path)

    def staged_paths(self) -> set[str]:
        """Return the paths in the workspace's index, if the agent has written to it."""
        index = self.read(".git/index", _MAX_INDEX)
        if index is None:
            return set()
        names = sorted(os.listdir(self.disk.root / PROJECT / ".git"))
        # A split index keeps most of its entries in another file, and old ones may lie beside it.
        shared = [name for name in names if name.startswith("sharedindex.")][:_MAX_SHARED_INDEXES]
        indexes = filter(None, [index, *(self.read(f".git/{name}") for name in shared)])
        hash_size = len(self.base.commit) // 2
        return {os.fsdecode(p) for file in indexes for p in indexed_paths(file.data, hash_size)}

    def _visit(self, path_in_home: str, is_folder: bool) -> bool:
        """Say whether to skip a path, and note the ignore rules of a folder that is entered."""
        path = path_in_home.removeprefix(f"{PROJECT}/")
        parent, name = posixpath.split(path)
        if name.lower() == ".git" or path in self._never:
            return True
        if not (path in self._always or self.is_tracked(path)):
            if self._is_tool_output(path, is_folder):
                self.tool_output.add(path)
                return True
            if path.count("/") + is_folder > MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH_BYTES:
                self.leave_out(path, _TOO_DEEP)
                return True
            if root := self._ignored_root(path, is_folder):
                self._ignored_roots[path] = root
        if is_folder:
            self._rules_by_folder[path] = (
                self._read_rules(f"{path}/") + self._rules_by_folder[parent]
            )
        return False

    def _is_tool_output(self, path: str, is_folder: bool) -> bool:
        if self._tool_rules.match_file(f"{path}/" if is_folder else path):
            return True
        return is_folder and any(self.read(f"{path}/{name}", MIB) for name in TOOL_MARKERS)

    def _note(self, path: str, size: int | None) -> None:
        original = lstat_beneath(self.base.layer / PROJECT, path)
        was_file = original is not None and not stat.S_ISDIR(original.st_mode)
        if size is None:
            if was_file and path not in self._never:
                self.deleted.append(path)
            return
        self.sizes[path] = size
        if was_file or path in self._always:
            self.edited.append(path)
        elif built := self.disk.read_original(f"{PROJECT}/{path}"):
            # What the build made is made again for grading, so it is not the agent's work.
            if is_source(path) and self.read(path) != built:
                self.leave_out(path, _INSTALLED)
        elif path in self._ignored_roots:
            self.hidden[path] = self._ignored_roots[path]
        else:
            self.new.append(path)

    def _ignored_root(self, path: str, is_folder: bool) -> str | None:
        parent = posixpath.dirname(path)
        if parent in self._ignored_roots:
            return self._ignored_roots[parent]
        entry = f"{path}/" if is_folder else path
        for prefix, rules in self._rules_by_folder[parent]:
            is_ignored = rules.check_file(entry.removeprefix(prefix)).include
            if is_ignored is not None:
                return path if is_ignored else None
        return None

    def _read_rules(self, prefix: str) -> list[tuple[str, GitIgnoreSpec]]:
        """Return a folder's .gitignore as the agent left it, in a list of one or none."""
        path = f"{prefix}.gitignore"
        if file := self.read(path, MIB) or self.base.tree.get(path):
            lines = text_of(file.data).splitlines()[:_MAX_PATTERNS]
            return [(prefix, GitIgnoreSpec.from_lines(filter(_is_usable_pattern, lines)))]
        return []


def _is_usable_pattern(line: str) -> bool:
    """Say whether a line of a .gitignore is valid and quick to match. Git skips invalid ones."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return len(re.findall(r"\*+", line)) <= _MAX_WILDCARDS


class _Patch:
    """The edits and `new` files that fit the limits. Deletions count toward none of them."""

    def __init__(self, workspace: _Workspace, new: Iterable[str]) -> None:
        self.workspace = workspace
        self.changes: dict[str, File | None] = dict.fromkeys(workspace.deleted)
        self.left_out: list[str] = []
        self._deleted = {path.casefold() for path in workspace.deleted}
        self._total = 0
        self._new_files = 0
        self._named: set[str] = set()  # the words with which the edits may name a file
        self._add(workspace.edited)
        self._add(new)

    def _add(self, paths: Iterable[str]) -> None:
        """Take the files that fit, beginning with those most likely to matter."""
        workspace = self.workspace
        for path in sorted(paths, key=self._priority):
            size = workspace.sizes[path]
            # On a disk that ignores case, `foo` would be found unchanged after `mv Foo foo`.
            is_renamed = path.casefold() in self._deleted and path not in workspace.base.tree.paths
            before = None if is_renamed else workspace.base.tree.get(path)
            has_room = self._total + size <= MAX_TOTAL and (
                before or self._new_files < MAX_NEW_FILES
            )
            if not (has_room and size <= MAX_FILE):
                if not before or workspace.read(path, len(before.data)) != before:
                    self.left_out.append(path)
                continue
            file = workspace.read(path)
            built = None if is_renamed else workspace.disk.read_original(f"{PROJECT}/{path}")
            if file and file not in (before, built):
                self.changes[path] = file
                self._total += size
                if before:
                    self._named |= named_words(path, file, before)
                else:
                    self._new_files += 1

    def _priority(self, path: str) -> tuple[bool, bool, int, str]:
        stem = posixpath.splitext(posixpath.basename(path))[0]
        is_named = words_in(stem) <= self._named
        return not is_named, not is_source(path), self.workspace.sizes[path], path
