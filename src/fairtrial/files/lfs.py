"""Git LFS pointers: the small texts that git holds in place of large files."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fairtrial.files.trees import Tree, printable

MAX_POINTER_SIZE = 1024
FETCH_ADVICE = "Run `git lfs fetch --all`, which also gets the files of earlier commits."
_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})\s*"
)


class Pointer(NamedTuple):
    """The SHA-256 and the size of a file's content."""

    sha256: str
    size: int

    @property
    def text(self) -> bytes:
        """The pointer as git holds it."""
        version = "version https://git-lfs.github.com/spec/v1"
        return f"{version}\noid sha256:{self.sha256}\nsize {self.size}\n".encode()

    def path_in(self, store: Path) -> Path:
        """Return where a folder of LFS objects keeps the content."""
        return store / self.sha256[:2] / self.sha256[2:4] / self.sha256

    def is_in(self, store: Path) -> bool:
        """Return whether a folder of LFS objects has the content, at its full size."""
        path = self.path_in(store)
        return path.is_file() and path.stat().st_size == self.size


def parse_pointer(data: bytes) -> Pointer | None:
    """Return the pointer that a file holds, or None if it is an ordinary file."""
    match = _POINTER.fullmatch(data) if len(data) < MAX_POINTER_SIZE else None
    return Pointer(match[1].decode(), int(match[2])) if match else None


def pointer_to(content: bytes) -> Pointer:
    """Return the pointer that stands for some content."""
    return Pointer(hashlib.sha256(content).hexdigest(), len(content))


def pointer_paths(tree: Tree) -> list[str]:
    """Return the files of a tree that are pointers, with no content in their place."""
    return [path for path in tree.paths if (file := tree.get(path)) and parse_pointer(file.data)]


def describe_missing(paths: Sequence[str]) -> str:
    """Return a clause that says which files are absent."""
    others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    return f"this clone lacks the Git LFS content of {printable(paths[0])}{others}"
