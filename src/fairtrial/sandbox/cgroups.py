"""Limits and counters from the kernel. Groups are made only beneath our own, and removed."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fairtrial.records.envelope import Envelope
from fairtrial.sandbox.inside.counters import Counters, read_counters

CONTROLLERS = ("memory", "cpu", "cpuacct", "pids")
PERIOD = 100_000
_RECORD, _LEAF = "cgroups", "fairtrial-supervisor"


def own_groups(proc: Path = Path("/proc/self")) -> dict[str, Path]:
    """This process's folder for each v1 controller, and under "" for the v2 hierarchy."""
    try:
        memberships = [line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines()]
        mounts = [line.split() for line in (proc / "mountinfo").read_text().splitlines()]
    except OSError:
        return {}
    paths = {name: path for _, names, path in memberships for name in names.split(",")}
    found = {}
    for fields in mounts:
        kind, options = fields[fields.index("-") + 1], fields[-1].split(",")
        names = {"cgroup": [name for name in CONTROLLERS if name in options], "cgroup2": [""]}
        for name in names.get(kind, []):
            if name in paths and Path(paths[name]).is_relative_to(fields[3]):
                found[name] = Path(fields[4]) / Path(paths[name]).relative_to(fields[3])
    return found


class Cgroups:
    """One parent group for this process, with a child for each job."""

    def __init__(self, scratch: Path) -> None:
        own, name = own_groups(), f"fairtrial-{scratch.name}"
        self.is_unified = own.keys() == {""}
        if self.is_unified:
            home, offered = _delegated(own[""])
            own = dict.fromkeys(offered, home)
        wanted = {controller: folder / name for controller, folder in own.items() if controller}
        self.parents: dict[str, Path] = {}
        self._numbers = itertools.count()
        record_groups(scratch, wanted.values())
        for controller, folder in wanted.items():
            with contextlib.suppress(OSError):
                folder.mkdir(exist_ok=True)
                if self.is_unified:
                    (folder / "cgroup.subtree_control").write_text(f"+{controller}")
                self.parents[controller] = folder

    def create(self, envelope: Envelope) -> Cgroup:
        name, kind = str(next(self._numbers)), UnifiedCgroup if self.is_unified else Cgroup
        group = kind({controller: parent / name for controller, parent in self.parents.items()})
        for folder in set(group.folders.values()):
            folder.mkdir()
        group.limit(envelope)
        return group

    def close(self) -> None:
        for folder in set(self.parents.values()):
            remove_group(folder)


def _delegated(own: Path) -> tuple[Path, list[str]]:
    """Under cgroup v2: a group of ours whose children get controllers, and which ones.

    Such a group may hold no process. So if it holds only us, we move into a child of it.
    """
    home = own.parent if own.name == _LEAF else own
    with contextlib.suppress(OSError):
        if (home / "cgroup.procs").read_text().split() == [str(os.getpid())]:
            (home / _LEAF).mkdir(exist_ok=True)
            (home / _LEAF / "cgroup.procs").write_text(str(os.getpid()))
        if (home / _LEAF).exists():
            offered = (home / "cgroup.controllers").read_text().split()
            (home / "cgroup.subtree_control").write_text(
                " ".join(f"+{c}" for c in CONTROLLERS if c in offered)
            )
        enabled = (home / "cgroup.subtree_control").read_text().replace("+", "").split()
        return home, [name for name in CONTROLLERS if name in enabled]
    return home, []


def scope_command() -> list[str] | None:
    """How to start again in a cgroup of our own, where that is needed and systemd will give one."""
    own = own_groups()
    if own.keys() != {""} or _delegated(own[""])[1] or not (program := shutil.which("systemd-run")):
        return None
    command = [
        program,
        *(["--user"] if os.geteuid() else []),
        "--scope",
        "--quiet",
        "--collect",
        "-p",
        "Delegate=yes",
        "--",
    ]
    with contextlib.suppress(subprocess.TimeoutExpired):
        if (
            subprocess.run(
                [*command, "true"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10
            ).returncode
            == 0
        ):
            return command
    return None


@dataclass(frozen=True)
class Cgroup:
    """A job's cgroup under v1, where each controller has a folder of its own."""

    folders: dict[str, Path]

    @property
    def entrances(self) -> list[str]:
        # `tasks` moves one thread, which avoids a system-wide lock that `cgroup.procs` takes.
        return [str(folder / "tasks") for folder in set(self.folders.values())]

    def limit(self, envelope: Envelope) -> None:
        if ceiling := envelope.memory.ceiling:
            self._write("memory.limit_in_bytes", ceiling)
            self._offer("memory.memsw.limit_in_bytes", ceiling)
            self._offer("memory.swappiness", 0)
        self._write("cpu.shares", max(2, round(envelope.cpus.floor * 1024)))
        if envelope.cpus.ceiling:
            # A quota above the parent's is refused, and then the parent's applies anyway.
            self._offer("cpu.cfs_quota_us", round(envelope.cpus.ceiling * PERIOD))
        self._write("pids.max", envelope.processes)

    def counters(self, *names: str) -> Counters:
        folders = {name: str(folder) for name, folder in self.folders.items()}
        return read_counters(folders, names)

    def remove(self) -> None:
        for folder in set(self.folders.values()):
            remove_group(folder)

    def _write(self, name: str, value: object) -> None:
        if folder := self.folders.get(name.partition(".")[0]):
            (folder / name).write_text(str(value))

    def _offer(self, name: str, value: object) -> None:
        """For what not every kernel has."""
        with contextlib.suppress(OSError):
            self._write(name, value)


class UnifiedCgroup(Cgroup):
    @property
    def entrances(self) -> list[str]:
        return [str(folder / "cgroup.procs") for folder in set(self.folders.values())]

    def limit(self, envelope: Envelope) -> None:
        if ceiling := envelope.memory.ceiling:
            self._write("memory.max", ceiling)
            self._offer("memory.swap.max", 0)
        self._offer("memory.low", envelope.memory.floor)
        self._write("cpu.weight", min(10_000, max(1, round(envelope.cpus.floor * 100))))
        if envelope.cpus.ceiling:
            self._write("cpu.max", f"{round(envelope.cpus.ceiling * PERIOD)} {PERIOD}")
        self._write("pids.max", envelope.processes)


def record_groups(scratch: Path, folders: Iterable[Path]) -> None:
    """Before they are made, so that the next start can sweep them if we are killed."""
    with open(scratch / _RECORD, "a") as stream:
        stream.writelines(f"{folder}\n" for folder in folders)


def remove_group(folder: Path) -> None:
    """Remove a group of ours, ending whatever is still in it."""
    for _ in range(200):
        try:
            return folder.rmdir()
        except FileNotFoundError:
            return None
        except PermissionError:
            break
        except OSError:
            with contextlib.suppress(OSError):
                for child in folder.iterdir():
                    if child.is_dir():
                        remove_group(child)
                for process in (folder / "cgroup.procs").read_text().split():
                    if int(process) not in (0, os.getpid()):
                        os.kill(int(process), signal.SIGKILL)
            time.sleep(0.005)
    return None


def sweep_groups(scratch: Path) -> None:
    with contextlib.suppress(OSError):
        for folder in map(Path, (scratch / _RECORD).read_text().splitlines()):
            if folder.name == f"fairtrial-{scratch.name}":
                remove_group(folder)
            else:
                # A parent that an engine made for one of ours. It goes only if it is empty.
                with contextlib.suppress(OSError):
                    folder.rmdir()
