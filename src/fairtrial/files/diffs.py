"""Read the text of a patch: which files it changes, and which lines it adds and removes."""

import os
import re
from typing import NamedTuple

from fairtrial.files.trees import text_of

_GIT_HEADER = re.compile(r"(?m)^(?=diff --git )")
# In a patch that git did not write, these two lines are all that starts a file.
_PLAIN_HEADER = re.compile(r"(?m)^(?=--- .*\n\+\+\+ )")
_OLD_AND_NEW_PATH = re.compile(r"(?m)^--- ([^\t\r\n]*).*\n\+\+\+ ([^\t\r\n]*).*")
_LAST_PATH_OF_GIT_HEADER = re.compile(r'diff --git .* ("b/.*"|b/[^\r\n]*)')


class FileDiff(NamedTuple):
    """The part of a patch that is about one file. `text` is all of it, with its header."""

    path: str
    added: list[str]
    removed: list[str]
    text: str


def file_diffs(patch: bytes | str) -> list[FileDiff]:
    """Return the files of a patch, in order. A patch that is cut short raises no error."""
    text = text_of(patch) if isinstance(patch, bytes) else patch
    header = _GIT_HEADER if _GIT_HEADER.search(text) else _PLAIN_HEADER
    return [_file_diff(part) for part in header.split(text)[1:]]


def changed_lines(patch: bytes) -> dict[str, int]:
    """Return how many lines that are not blank a patch adds to each file, or removes from it."""
    counts: dict[str, int] = {}
    for file in file_diffs(patch):
        if count := sum(1 for line in file.added + file.removed if line.strip()):
            counts[file.path] = counts.get(file.path, 0) + count
    return counts


def _file_diff(text: str) -> FileDiff:
    if paths := _OLD_AND_NEW_PATH.search(text):
        path = paths[1] if paths[2] == os.devnull else paths[2]
        lines = text[paths.end() :].split("\n")
    else:  # The file is binary or empty, or only its mode or name changes.
        header = _LAST_PATH_OF_GIT_HEADER.match(text)
        path = header[1] if header else ""
        lines = []
    return FileDiff(
        path=re.sub(r"^[ab]/", "", _unquoted(path)),
        added=[line[1:] for line in lines if line.startswith("+")],
        removed=[line[1:] for line in lines if line.startswith("-")],
        text=text,
    )


def _unquoted(path: str) -> str:
    """Undo the quoting that git gives to a path with unusual characters."""
    if not path.startswith('"'):
        return path
    escaped = path[1:].removesuffix('"').encode(errors="replace")
    return os.fsdecode(escaped.decode("unicode_escape", "replace").encode("latin-1", "replace"))
