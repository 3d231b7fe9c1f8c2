"""How a container's first process puts the supervisor's files in place."""

from __future__ import annotations

import base64
import os
import shutil
import stat
from typing import Any, Mapping


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def link_volumes(plan: dict[str, Any]) -> None:
    """Make each read-only volume appear where a job expects it."""
    for folder in plan["volumes"]:
        if not os.path.exists(f"{folder}/whole"):
            raise OSError("a volume has been removed from the engine")
    for target, source in plan["links"].items():
        os.makedirs(os.path.dirname(target), exist_ok=True)
        remove(target)
        os.symlink(source, target)


def write_files(
    root: str, files: Mapping[str, tuple[str, int] | None], owner: tuple[int, int]
) -> None:
    """Write files, each given as base64 and a mode, and delete those that are None."""
    for path, file in sorted(files.items(), key=lambda item: item[1] is not None):
        _write_file(root, path, file, owner)


def _write_file(root: str, path: str, file: tuple[str, int] | None, owner: tuple[int, int]) -> None:
    """Write or delete one file. No link is followed."""
    folder = root
    for part in path.split("/")[:-1]:
        folder += f"/{part}"
        if os.path.islink(folder) or not os.path.isdir(folder):
            if file is None:
                return
            remove(folder)
            os.mkdir(folder)
            os.chown(folder, *owner)
    target = f"{root}/{path}"
    remove(target)
    if file is None:
        return
    data = base64.b64decode(file[0])
    if stat.S_ISLNK(file[1]):
        os.symlink(os.fsdecode(data), target)
    else:
        with open(target, "xb") as stream:
            stream.write(data)
            os.fchmod(stream.fileno(), file[1] & 0o777)
    os.lchown(target, *owner)
