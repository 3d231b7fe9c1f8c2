"""Hand files to the user that sandboxes run as, and remove what an untrusted program left."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

_UNPRIVILEGED = 65532


@functools.cache
def sandbox_uid() -> int | None:
    """Return the user id that root drops to, or None when sandboxes run as ourselves.

    Real root keeps some power even without capabilities, so it never enters a sandbox.
    """
    if os.geteuid() != 0:
        return None
    try:
        ranges = [line.split() for line in Path("/proc/self/uid_map").read_text().splitlines()]
    except OSError:
        return None
    is_mapped = any(0 <= _UNPRIVILEGED - int(start) < int(count) for start, _, count in ranges)
    return _UNPRIVILEGED if is_mapped else None


def chown_to_sandbox(path: str | Path) -> None:
    """Make the sandbox's user the owner of a path, without following a link."""
    if uid := sandbox_uid():
        os.lchown(path, uid, uid)


def chown_tree_to_sandbox(root: Path) -> None:
    """Make the sandbox's user the owner of a folder and everything in it."""
    if sandbox_uid() is None:
        return
    chown_to_sandbox(root)
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            chown_to_sandbox(f"{folder}/{name}")


def make_folder(path: Path) -> Path:
    """Create a folder that the sandbox's user owns, and return it."""
    path.mkdir()
    path.chmod(0o755)
    chown_to_sandbox(path)
    return path


def remove_tree(path: Path) -> None:
    """Remove a folder if it exists, whatever was left in it."""
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        if os.path.lexists(path):
            # Folders may have no permissions, or nest deeper than Python can follow.
            subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True)
            subprocess.run(["rm", "-rf", path], capture_output=True)
