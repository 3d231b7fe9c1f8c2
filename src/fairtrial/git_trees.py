"""A repository's files as trees: those of a commit, and those on disk."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from fairtrial.files.lfs import parse_pointer
from fairtrial.files.trees import File, read_file
from fairtrial.git import SUBMODULE, Entry, Repository, git

_MOST_REMEMBERED = 2000
_LARGEST_REMEMBERED = 500_000


@dataclass(eq=False)
class CommitFiles:
    """A commit's files, read from git only when asked for."""

    repository: Repository
    commit: str
    # Neighbouring commits share nearly all of their files.
    _last_read: ClassVar[dict[Entry, File | None]] = {}
    _recently_read: ClassVar[dict[Entry, File]] = {}

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        entries = self.repository.entries(self.commit)
        return {path: entry for path, entry in entries.items() if entry.mode != SUBMODULE}

    @cached_property
    def paths(self) -> Sequence[str]:
        return sorted(self._entries)

    def get(self, path: str) -> File | None:
        entry = self._entries.get(path)
        if entry is None:
            return None
        recent = CommitFiles._recently_read
        if file := recent.get(entry):
            return file
        file = self.repository.read_changes({path: entry})[path]
        # A file in Git LFS may be fetched later.
        if file and len(file.data) <= _LARGEST_REMEMBERED and not parse_pointer(file.data):
            if len(recent) >= _MOST_REMEMBERED:
                recent.clear()
            recent[entry] = file
        return file

    def read_many(self, paths: Sequence[str]) -> dict[str, File | None]:
        """Return many files, asking git only for those that the last such call did not read."""
        entries = {path: self._entries[path] for path in paths}
        earlier = CommitFiles._last_read
        unread = {path: entry for path, entry in entries.items() if entry not in earlier}
        files = self.repository.read_changes(unread)
        files |= {path: earlier[entry] for path, entry in entries.items() if path not in unread}
        CommitFiles._last_read = {entries[path]: file for path, file in files.items()}
        return files


class WorkingTree:
    """The files of a checkout as they are on disk, without those that git ignores."""

    def __init__(self, repository: Repository) -> None:
        self._root = repository.root

    @cached_property
    def paths(self) -> Sequence[str]:
        output = git(self._root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return sorted({os.fsdecode(path) for path in output.split(b"\0") if path})

    def get(self, path: str) -> File | None:
        return read_file(self._root, path)
