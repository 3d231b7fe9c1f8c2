"""List the files beneath a folder that could be copies of a project.

A machine's programs are a hundred thousand files or more, so the list is cached until one of
their folders changes.
"""

import contextlib
import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from fairtrial.files.cache import Cache
from fairtrial.records.base import digest

_HOLDS_NO_CODE = re.compile(
    r"/usr/(share/(man|locale|icons|fonts|zoneinfo)|lib/(firmware|modules))"
)
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip", ".egg")
# With fewer folders, a walk is as quick as the check of a cached list.
MIN_FOLDERS_TO_CACHE = 1000


class FolderIndex(NamedTuple):
    """The paths of files `by_name`, and of `bundles`: repositories, suites and archives.

    `changed_at` has the time at which each folder that was read had last changed.
    """

    by_name: dict[str, list[str]]
    bundles: list[str]
    changed_at: dict[str, int | None]


def index_of(
    root: Path, names: Collection[str], private: Collection[Path], cache: Cache
) -> FolderIndex:
    """Return the files with some names beneath a folder, leaving out the `private` folders."""
    if root.is_file():
        return FolderIndex({root.name: [str(root)]}, [], {})
    left_out = {str(path) for path in private if path.is_relative_to(root)}
    key = digest(ascii((root, sorted(names), sorted(left_out))))
    if stored := cache.read("listings", key):
        index = FolderIndex(*json.loads(stored))
        if all(_changed_at(folder) == time for folder, time in index.changed_at.items()):
            return index
    index = _walk(root, names, left_out)
    if len(index.changed_at) >= MIN_FOLDERS_TO_CACHE:
        cache.write("listings", key, json.dumps(index).encode())
    return index


def _walk(root: Path, names: Collection[str], left_out: Collection[str]) -> FolderIndex:
    index = FolderIndex({}, [], {})
    pending = [str(root)]
    while pending:
        folder = pending.pop()
        index.changed_at[folder] = _changed_at(folder)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name in (".git", ".fairtrial") or entry.name.endswith(_ARCHIVES):
                    index.bundles.append(entry.path)
                elif entry.is_dir(follow_symlinks=False):
                    if not (entry.path in left_out or _HOLDS_NO_CODE.fullmatch(entry.path)):
                        pending.append(entry.path)
                elif entry.name in names and entry.is_file(follow_symlinks=False):
                    index.by_name.setdefault(entry.name, []).append(entry.path)
    return index


def _changed_at(folder: str) -> int | None:
    """Return a folder's ctime. An installer can put its mtime back, but not this."""
    try:
        return os.stat(folder).st_ctime_ns
    except OSError:
        return None
