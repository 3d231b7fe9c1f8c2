"""Give a task's verifier folders that no process of its agent can reach, even as root.

The first process and the verifier get a mount namespace of their own. The way into it would be
/proc/PID/root, but the kernel refuses that to a process that lacks one of PID's capabilities. So
they hold one that nothing needs, CAP_LEASE, and the agent cannot get it.
"""

from __future__ import annotations

import ctypes
import os
import shutil

TESTS, LOGS, VERIFIER_LOGS = "/tests", "/logs", "/logs/verifier"
_CAP_SYS_ADMIN, _CAP_LEASE = 21, 28
_CAPABILITY_VERSION = 0x20080522
_PR_SET_KEEPCAPS, _PR_CAPBSET_DROP, _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 8, 24, 47, 2
_CLONE_NEWNS, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments) < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = source.encode(), target.encode(), kind.encode(), ctypes.c_ulong(flags)
    _call("mount", *arguments, options.encode())


def _header() -> ctypes.Array[ctypes.c_uint32]:
    return (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)


def _give_up(capability: int) -> None:
    """Drop a capability, for this process and for all that it starts."""
    _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    sets = (ctypes.c_uint32 * 6)()
    _call("capget", _header(), sets)
    for effective_permitted_or_inheritable in range(3):
        sets[effective_permitted_or_inheritable] &= ~(1 << capability)
    _call("capset", _header(), sets)


def pin_folders() -> None:
    """Make the folders mount points, which the agent can neither rename nor remove."""
    for folder in (TESTS, LOGS, VERIFIER_LOGS):
        os.makedirs(folder, exist_ok=True)
        _mount(folder, folder, flags=_MS_BIND)


def prepare_private_folders() -> int:
    """Make the verifier's namespace, and return a descriptor with which to enter it."""
    own = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    tests_in_image = os.open(TESTS, os.O_RDONLY)
    _call("unshare", _CLONE_NEWNS)
    _mount("none", "/", flags=_MS_REC | _MS_PRIVATE)
    _mount("tmpfs", TESTS, "tmpfs", options="mode=755")
    _mount("tmpfs", VERIFIER_LOGS, "tmpfs", options="mode=777")
    shutil.copytree(f"/proc/self/fd/{tests_in_image}", TESTS, symlinks=True, dirs_exist_ok=True)
    private = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    _call("setns", own, _CLONE_NEWNS)
    return private


def enter_private_folders(namespace: int) -> None:
    """Move this process into the verifier's namespace for good."""
    _call("setns", namespace, _CLONE_NEWNS)
    _give_up(_CAP_SYS_ADMIN)


def become_outsider(uid: int) -> None:
    """Take on a user, without the capabilities that lead to the verifier."""
    _give_up(_CAP_SYS_ADMIN)
    _give_up(_CAP_LEASE)
    os.setuid(uid)


def become_verifier(uid: int) -> None:
    """Take on a user, and keep the capability that shuts the agent's processes out."""
    if uid:
        _call("prctl", _PR_SET_KEEPCAPS, 1, 0, 0, 0)
        os.setuid(uid)
        _call("capset", _header(), (ctypes.c_uint32 * 6)(*[1 << _CAP_LEASE] * 3))
        _call("prctl", _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, _CAP_LEASE, 0, 0)
