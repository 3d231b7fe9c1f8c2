"""Limits and counters from the kernel. Groups are made only beneath our own, and removed."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from fairtrial.records.envelope import Envelope, Resources

CONTROLLERS = ("memory", "cpu", "cpuacct", "pids")
PERIOD = 100_000
_RECORD = "cgroups"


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
        wanted = {controller: folder / name for controller, folder in own.items() if controller}
        self.parents: dict[str, Path] = {}
        self._numbers = itertools.count()
        # Written first, so that the next start can sweep them if we are killed.
        (scratch / _RECORD).write_text("".join(f"{folder}\n" for folder in wanted.values()))
        for controller, folder in wanted.items():
            with contextlib.suppress(OSError):
                folder.mkdir(exist_ok=True)
                self.parents[controller] = folder

    def create(self, envelope: Envelope) -> Group:
        name = str(next(self._numbers))
        group = Group({controller: parent / name for controller, parent in self.parents.items()})
        for folder in set(group.folders.values()):
            folder.mkdir()
        group.limit(envelope)
        return group

    def close(self) -> None:
        for folder in set(self.parents.values()):
            remove_group(folder)


@dataclass(frozen=True)
class Group:
    folders: dict[str, Path]

    @property
    def entrances(self) -> list[str]:
        # `tasks` moves one thread, which avoids a system-wide lock that `cgroup.procs` takes.
        return [str(folder / "tasks") for folder in set(self.folders.values())]

    def limit(self, envelope: Envelope) -> None:
        if "memory" in self.folders and envelope.memory.ceiling:
            self._write("memory.limit_in_bytes", envelope.memory.ceiling)
            with contextlib.suppress(OSError):
                self._write("memory.memsw.limit_in_bytes", envelope.memory.ceiling)
            with contextlib.suppress(OSError):
                self._write("memory.swappiness", 0)
        if "cpu" in self.folders:
            self._write("cpu.shares", max(2, round(envelope.cpus.floor * 1024)))
            # A quota above the parent's is refused, and then the parent's applies anyway.
            with contextlib.suppress(OSError):
                if envelope.cpus.ceiling:
                    self._write("cpu.cfs_quota_us", round(envelope.cpus.ceiling * PERIOD))
        if "pids" in self.folders:
            self._write("pids.max", envelope.processes)

    def processes(self) -> int | None:
        return self._number("pids.current")

    def resources(self) -> Resources:
        cpu, throttled = self._number("cpuacct.usage"), self._number("cpu.stat", "throttled_time")
        return Resources(
            cpu_seconds=None if cpu is None else round(cpu / 1e9, 3),
            peak_memory=self._number("memory.max_usage_in_bytes"),
            throttled_seconds=None if throttled is None else round(throttled / 1e9, 3),
            memory_kills=self._number("memory.oom_control", "oom_kill") or 0,
            refused_forks=self._number("pids.events", "max") or 0,
        )

    def remove(self) -> None:
        for folder in set(self.folders.values()):
            remove_group(folder)

    def _write(self, name: str, value: object) -> None:
        with open(self.folders[name.partition(".")[0]] / name, "r+b", buffering=0) as stream:
            stream.write(str(value).encode())

    def _number(self, name: str, key: str | None = None) -> int | None:
        try:
            words = (self.folders[name.partition(".")[0]] / name).read_text().split()
            return int(words[words.index(key) + 1] if key else words[0])
        except (KeyError, OSError, ValueError):
            return None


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
