"""Limits and counters from the kernel. Groups are made only beneath our own, and removed."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fairtrial.records.envelope import Envelope
from fairtrial.sandbox.inside.counters import CONTROLLERS, Counters, read_counters

CPU_PERIOD = 100_000  # microseconds
_V2 = ""  # The v2 hierarchy names no controller.
_RECORD = "cgroups"
_LEAF = "fairtrial-supervisor"
# Prefixes of limits that may be refused: not every kernel has them, and a CPU quota cannot be
# above the parent's, which then applies anyway.
_OPTIONAL = ("memory.memsw.", "memory.swap", "memory.low", "cpu.cfs_quota_us")


def own_groups(proc: Path = Path("/proc/self")) -> dict[str, Path]:
    """Return this process's folder for each v1 controller, and under "" for the v2 hierarchy."""
    try:
        memberships = [line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines()]
        mounts = [line.split() for line in (proc / "mountinfo").read_text().splitlines()]
    except OSError:
        return {}
    paths = {name: path for _, names, path in memberships for name in names.split(",")}
    folders = {}
    for _, _, _, root, mount_point, *fields in mounts:
        file_system = fields[fields.index("-") + 1]
        options = fields[-1].split(",")
        names = {"cgroup": [name for name in CONTROLLERS if name in options], "cgroup2": [_V2]}
        for name in names.get(file_system, []):
            if name in paths and Path(paths[name]).is_relative_to(root):
                folders[name] = Path(mount_point) / Path(paths[name]).relative_to(root)
    return folders


@dataclass(frozen=True)
class Cgroup:
    """A job's cgroup: its folder for each controller, and the files to write to, to join it."""

    folders: dict[str, Path]
    join_files: list[str]

    def counters(self, *names: str) -> Counters:
        return read_counters(self.folders, names)

    def remove(self) -> None:
        for folder in set(self.folders.values()):
            remove_group(folder)


class Cgroups:
    """One parent group for this process, with a child for each job."""

    def __init__(self, scratch: Path) -> None:
        own = own_groups()
        self.is_unified = own.keys() == {_V2}
        if self.is_unified:
            delegated, controllers = _delegate(own[_V2])
            own = dict.fromkeys(controllers, delegated)
        planned = {name: own[name] / f"fairtrial-{scratch.name}" for name in own if name != _V2}
        self.parents: dict[str, Path] = {}
        self._numbers = itertools.count()
        record_groups(scratch, planned.values())
        for controller, folder in planned.items():
            with contextlib.suppress(OSError):
                folder.mkdir(exist_ok=True)
                if self.is_unified:
                    (folder / "cgroup.subtree_control").write_text(f"+{controller}")
                self.parents[controller] = folder

    def create(self, envelope: Envelope) -> Cgroup:
        """Make a group for one job, with the limits of its envelope."""
        number = str(next(self._numbers))
        folders = {controller: parent / number for controller, parent in self.parents.items()}
        for folder in set(folders.values()):
            folder.mkdir()
        for name, value in (_v2_limits if self.is_unified else _v1_limits)(envelope):
            controller = name.partition(".")[0]
            try:
                if controller in folders:
                    (folders[controller] / name).write_text(str(value))
            except OSError:
                if not name.startswith(_OPTIONAL):
                    raise
        # `tasks` moves one thread, which avoids a system-wide lock that `cgroup.procs` takes.
        join_file = "cgroup.procs" if self.is_unified else "tasks"
        return Cgroup(folders, [str(folder / join_file) for folder in set(folders.values())])

    def close(self) -> None:
        for folder in set(self.parents.values()):
            remove_group(folder)


def _v1_limits(envelope: Envelope) -> Iterator[tuple[str, object]]:
    if ceiling := envelope.memory.ceiling:
        yield "memory.limit_in_bytes", ceiling
        yield "memory.memsw.limit_in_bytes", ceiling
        yield "memory.swappiness", 0
    yield "cpu.shares", cpu_shares(envelope)
    if envelope.cpus.ceiling:
        yield "cpu.cfs_quota_us", round(envelope.cpus.ceiling * CPU_PERIOD)
    yield "pids.max", envelope.processes


def _v2_limits(envelope: Envelope) -> Iterator[tuple[str, object]]:
    if ceiling := envelope.memory.ceiling:
        yield "memory.max", ceiling
        yield "memory.swap.max", 0
    yield "memory.low", envelope.memory.floor
    yield "cpu.weight", min(10_000, max(1, round(envelope.cpus.floor * 100)))
    if envelope.cpus.ceiling:
        yield "cpu.max", f"{round(envelope.cpus.ceiling * CPU_PERIOD)} {CPU_PERIOD}"
    yield "pids.max", envelope.processes


def _delegate(own: Path) -> tuple[Path, list[str]]:
    """Return a v2 group of ours whose children get controllers, and which ones they get.

    Such a group may hold no process. So if it holds only us, we move into a child of it.
    """
    group = own.parent if own.name == _LEAF else own
    with contextlib.suppress(OSError):
        if (group / "cgroup.procs").read_text().split() == [str(os.getpid())]:
            (group / _LEAF).mkdir(exist_ok=True)
            (group / _LEAF / "cgroup.procs").write_text(str(os.getpid()))
        if (group / _LEAF).exists():
            offered = (group / "cgroup.controllers").read_text().split()
            request = " ".join(f"+{name}" for name in CONTROLLERS if name in offered)
            (group / "cgroup.subtree_control").write_text(request)
        enabled = (group / "cgroup.subtree_control").read_text().replace("+", "").split()
        return group, [name for name in CONTROLLERS if name in enabled]
    return group, []


def scope_command() -> list[str] | None:
    """Return a command prefix that gives us a cgroup, if we lack one and systemd can make it."""
    own = own_groups()
    if own.keys() != {_V2}:
        return None
    _, controllers = _delegate(own[_V2])
    program = shutil.which("systemd-run")
    if controllers or not program:
        return None
    as_user = ["--user"] if os.geteuid() else []
    command = [program, *as_user, "--scope", "--quiet", "--collect", "-p", "Delegate=yes", "--"]
    try:
        subprocess.run([*command, "true"], input=b"", capture_output=True, timeout=10, check=True)
    except subprocess.SubprocessError:
        return None
    return command


def cpu_shares(envelope: Envelope) -> int:
    """Return the v1 CPU weight for an envelope: 1024 for each core of its floor."""
    return max(2, round(envelope.cpus.floor * 1024))


def record_groups(scratch: Path, folders: Iterable[Path]) -> None:
    """Note groups before they are made, so that the next start can sweep them if we are killed."""
    with open(scratch / _RECORD, "a") as stream:
        stream.writelines(f"{folder}\n" for folder in folders)


def remove_group(folder: Path) -> None:
    """Remove a group of ours, ending whatever is still in it."""
    for _ in range(200):  # About a second, for killed processes to leave.
        try:
            folder.rmdir()
            return
        except (FileNotFoundError, PermissionError):
            return
        except OSError:
            with contextlib.suppress(OSError):
                for child in folder.iterdir():
                    if child.is_dir():
                        remove_group(child)
                for process in (folder / "cgroup.procs").read_text().split():
                    if int(process) not in (0, os.getpid()):
                        os.kill(int(process), signal.SIGKILL)
            time.sleep(0.005)


def sweep_groups(scratch: Path) -> None:
    """Remove the groups that were recorded in a working folder."""
    with contextlib.suppress(OSError):
        for folder in map(Path, (scratch / _RECORD).read_text().splitlines()):
            if folder.name == f"fairtrial-{scratch.name}":
                remove_group(folder)
            else:
                # A parent that an engine made for one of ours. It goes only if it is empty.
                with contextlib.suppress(OSError):
                    folder.rmdir()
