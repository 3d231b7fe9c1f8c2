"""Files as data: a tree that can be read, and the changes that turn one tree into another.

Paths are relative, with `/` between their parts. Exported graders copy this module, so it uses
only the standard library.
"""

import hashlib
import itertools
import os
import posixpath
import stat
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

# The modes that git knows.
PLAIN = 0o100644
EXECUTABLE = 0o100755
SYMLINK = 0o120000
MAX_LINKS = 8


class File(NamedTuple):
    """A file's content and mode. The content of a symbolic link is its target."""

    data: bytes
    mode: int = PLAIN


Changes = Mapping[str, File | None]
"""New contents by path, with None for a deletion."""


class Tree(Protocol):
    """A set of files that can be listed and read."""

    @property
    def paths(self) -> Sequence[str]:
        """The path of every file, sorted."""

    def get(self, path: str) -> File | None:
        """Return the file at a path, or None if there is none."""


class FolderTree:
    """The files in a folder on disk."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def paths(self) -> Sequence[str]:
        return list_files(self.root)

    def get(self, path: str) -> File | None:
        return read_file(self.root, path)


class ChangedTree:
    """A tree with changes applied on top of it."""

    def __init__(self, base: Tree, changes: Changes) -> None:
        self.base = base
        self.changes = changes

    @cached_property
    def paths(self) -> Sequence[str]:
        unchanged = [path for path in self.base.paths if path not in self.changes]
        return sorted(unchanged + [path for path, file in self.changes.items() if file])

    def get(self, path: str) -> File | None:
        return self.changes[path] if path in self.changes else self.base.get(path)


def text_of(data: bytes | None) -> str:
    """Return bytes as UTF-8 text, with any invalid bytes replaced."""
    return (data or b"").decode("utf-8-sig", "replace")


def printable(name: str) -> str:
    """Return a file name, even one that is not UTF-8, in a form that JSON and terminals accept."""
    return name.encode("utf-8", "backslashreplace").decode()


def read_text(tree: Tree, path: str) -> str:
    """Return a file's text, following links inside the tree. It is empty for an absent file."""
    file = tree.get(path)
    for _ in range(MAX_LINKS):
        if not file or file.mode != SYMLINK:
            break
        path = named_in(path, os.fsdecode(file.data))
        file = tree.get(path) if is_inside(path) else None
    return text_of(file.data) if file else ""


def is_inside(path: str) -> bool:
    """Return whether a relative path stays beneath the folder that it starts from."""
    return "\0" not in path and all(part not in ("", ".", "..") for part in path.split("/"))


def is_under(path: str, folder: str) -> bool:
    """Return whether a path is a folder or lies in it. The root folder is the empty string."""
    return not folder or path == folder or path.startswith(folder + "/")


def in_folder(folder: str, path: str) -> str:
    """Return the path from the root of a file that is named from `folder`."""
    return posixpath.normpath(posixpath.join(folder, path)) if folder else path


def named_in(file_path: str, name: str) -> str:
    """Return the path from the root that a name in a file, such as a link's target, stands for."""
    return in_folder(posixpath.dirname(file_path) or ".", name)


def from_folder(folder: str, path: str) -> str:
    """Return a path as it is seen from `folder`. This undoes `in_folder`."""
    return posixpath.relpath(path or ".", folder or ".")


def parents(path: str) -> list[str]:
    """Return the folders above a path, outermost first."""
    return list(itertools.accumulate(path.split("/")[:-1], "{}/{}".format))


def folder_and_parents(folder: str) -> list[str]:
    """Return a folder and those above it, innermost first, ending with the root."""
    return [folder, *reversed(parents(folder)), ""] if folder else [""]


def prefix_paths(folder: str, changes: Changes) -> dict[str, File | None]:
    """Return the same changes, moved into a folder."""
    return {f"{folder}/{path}": file for path, file in changes.items()}


def lstat_beneath(root: Path, path: str) -> os.stat_result | None:
    """Return a path's status, or None if it is absent or lies behind a link.

    No link is followed, since an untrusted program may have made it.
    """
    try:
        status = os.lstat(f"{root}/{path}")  # First, so that an absent path costs one call.
        if all(stat.S_ISDIR(os.lstat(f"{root}/{folder}").st_mode) for folder in parents(path)):
            return status
    except OSError:
        pass
    return None


def read_file(root: Path, path: str) -> File | None:
    """Return the file or link at a path beneath a folder, or None if there is neither."""
    status = lstat_beneath(root, path)
    if status and stat.S_ISLNK(status.st_mode):
        return File(os.fsencode(os.readlink(root / path)), SYMLINK)
    if status and stat.S_ISREG(status.st_mode):
        mode = EXECUTABLE if status.st_mode & stat.S_IXUSR else PLAIN
        return File((root / path).read_bytes(), mode)
    return None


def write_file(path: Path, file: File) -> None:
    """Create a file or link, which must not exist yet."""
    if file.mode == SYMLINK:
        os.symlink(os.fsdecode(file.data), path)
        return
    with open(path, "xb") as stream:
        stream.write(file.data)
        os.fchmod(stream.fileno(), stat.S_IMODE(file.mode))


def list_files(root: Path) -> list[str]:
    """Return the sorted paths of all that is beneath a folder, except folders."""
    paths = []
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                else:
                    paths.append(prefix + entry.name)
    return sorted(paths)


def folder_hash(root: Path) -> str:
    """Return a hash of the names, kinds and contents of a folder's files. It may be absent."""
    total = hashlib.sha256()
    for path in list_files(root) if root.is_dir() else ():
        if file := read_file(root, path):
            total.update(b"%s\0%o %d\0" % (os.fsencode(path), file.mode, len(file.data)))
            total.update(file.data)
    return total.hexdigest()
