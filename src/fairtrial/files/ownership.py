"""Hand files to the user that sandboxes run as, and remove what an untrusted program left."""

import contextlib
import functools
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

_UNPRIVILEGED = 65532
_POLL_SECONDS = 0.05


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


def remove_tree(path: Path, should_stop: Callable[[], bool] | None = None) -> None:
    """Remove a folder if it exists, whatever was left in it, or give up when `should_stop` says."""
    if should_stop is None:
        with contextlib.suppress(OSError, RecursionError):
            shutil.rmtree(path)
    # Folders may have no permissions, or nest deeper than Python can follow.
    for command in (["rm", "-rf"], ["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        if not os.path.lexists(path) or not _run([*command, "--", str(path)], should_stop):
            return


def _run(command: list[str], should_stop: Callable[[], bool] | None) -> bool:
    """Run a system program, and say whether it was allowed to finish."""
    if should_stop and should_stop():
        return False
    program = shutil.which(command[0], path=os.defpath)
    with subprocess.Popen(
        command, executable=program, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while not (should_stop and should_stop()):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=_POLL_SECONDS)
                    return True
            return False
        finally:
            process.kill()
