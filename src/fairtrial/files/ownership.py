"""Who owns a sandbox's files, and how to remove what an untrusted program left."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

_UNPRIVILEGED = 65532


@functools.cache
def guest_id() -> int | None:
    """The user that root drops to, or None when sandboxes run as ourselves.

    Real root keeps some power even without capabilities, so it never enters a sandbox.
    """
    if os.geteuid() != 0:
        return None
    try:
        ranges = [line.split() for line in Path("/proc/self/uid_map").read_text().splitlines()]
    except OSError:
        return None
    mapped = any(int(start) <= _UNPRIVILEGED < int(start) + int(n) for start, _, n in ranges)
    return _UNPRIVILEGED if mapped else None


def chown_to_guest(path: str | Path) -> None:
    if (guest := guest_id()) is not None:
        os.lchown(path, guest, guest)


def chown_tree_to_guest(root: Path) -> None:
    if guest_id() is None:
        return
    chown_to_guest(root)
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            chown_to_guest(f"{folder}/{name}")


def make_folder(path: Path) -> Path:
    path.mkdir()
    path.chmod(0o755)
    chown_to_guest(path)
    return path


def remove_tree(path: Path) -> None:
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        if os.path.lexists(path):
            # Folders may have no permissions, or nest deeper than Python can follow.
            subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True)
            subprocess.run(["rm", "-rf", path], capture_output=True)
