"""Files as data: a tree that can be read, and the changes that turn one tree into another."""

import os
import posixpath
import stat
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

PLAIN, EXECUTABLE, SYMLINK = 0o100644, 0o100755, 0o120000


class File(NamedTuple):
    data: bytes
    mode: int = PLAIN


Changes = Mapping[str, File | None]
"""New contents by path, with None for a deletion."""


class Tree(Protocol):
    @property
    def paths(self) -> Sequence[str]: ...

    def get(self, path: str) -> File | None: ...


def read_text(tree: Tree, path: str) -> str:
    """A file's text, following links inside the tree; empty when it is absent."""
    file = tree.get(path)
    for _ in range(8):
        if not file or file.mode != SYMLINK:
            break
        path = os.path.normpath(os.path.join(os.path.dirname(path), os.fsdecode(file.data)))
        file = tree.get(path) if is_inside(path) else None
    return file.data.decode("utf-8-sig", "replace") if file else ""


def is_inside(path: str) -> bool:
    """Whether a relative path stays beneath the folder that it starts from."""
    return "\0" not in path and all(part not in ("", ".", "..") for part in path.split("/"))


def is_under(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


def parents(path: str) -> list[str]:
    """The folders above a path, outermost first."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


def prefix_paths(folder: str, changes: Changes) -> dict[str, File | None]:
    return {f"{folder}/{path}": file for path, file in changes.items()}


def lstat_beneath(root: Path, path: str) -> os.stat_result | None:
    """lstat that follows no link on the way, since an untrusted program may have made them."""
    try:
        if all(stat.S_ISDIR(os.lstat(f"{root}/{folder}").st_mode) for folder in parents(path)):
            return os.lstat(f"{root}/{path}")
    except OSError:
        pass
    return None


def read_file(root: Path, path: str) -> File | None:
    found = lstat_beneath(root, path)
    if found and stat.S_ISLNK(found.st_mode):
        return File(os.fsencode(os.readlink(root / path)), SYMLINK)
    if found and stat.S_ISREG(found.st_mode):
        return File((root / path).read_bytes(), EXECUTABLE if found.st_mode & 0o100 else PLAIN)
    return None


def write_file(path: Path, file: File) -> None:
    if file.mode == SYMLINK:
        os.symlink(os.fsdecode(file.data), path)
        return
    with open(path, "xb") as stream:
        stream.write(file.data)
        os.fchmod(stream.fileno(), file.mode & 0o777)


def list_files(root: Path) -> list[str]:
    found, pending = [], [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                else:
                    found.append(prefix + entry.name)
    return sorted(found)


class FolderTree:
    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def paths(self) -> Sequence[str]:
        return list_files(self.root)

    def get(self, path: str) -> File | None:
        return read_file(self.root, path)


class ChangedTree:
    def __init__(self, base: Tree, changes: Changes) -> None:
        self.base, self.changes = base, changes

    @cached_property
    def paths(self) -> Sequence[str]:
        kept = [path for path in self.base.paths if path not in self.changes]
        return sorted(kept + [path for path, file in self.changes.items() if file])

    def get(self, path: str) -> File | None:
        return self.changes[path] if path in self.changes else self.base.get(path)


def text_of(data: bytes | None) -> str:
    return (data or b"").decode("utf-8-sig", "replace")


def printable(name: str) -> str:
    """A file name that is not UTF-8, in a form that JSON and terminals accept."""
    return name.encode("utf-8", "backslashreplace").decode()


def in_folder(folder: str, path: str) -> str:
    """A path inside the project's folder, from the repository's root."""
    return posixpath.normpath(posixpath.join(folder, path)) if folder else path


def folder_and_parents(folder: str) -> list[str]:
    """A folder and those above it, innermost first, ending with the root."""
    return [*reversed(parents(folder + "/x")), ""] if folder else [""]
