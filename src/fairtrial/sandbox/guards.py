"""Limits that are kept by looking, where the kernel cannot keep them for us."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.records.envelope import Envelope, Resources
from fairtrial.sandbox.base import Limit
from fairtrial.sandbox.cgroups import Group

STUCK_SECONDS = 5


def _descendants(root: int) -> Iterator[tuple[int, int]]:
    """Each process beneath `root`, with its number of threads."""
    pending = [root]
    while pending:
        process = pending.pop()
        with contextlib.suppress(OSError):
            threads = os.listdir(f"/proc/{process}/task")
            if process != root:
                yield process, len(threads)
            for thread in threads:
                listed = Path(f"/proc/{process}/task/{thread}/children").read_text()
                pending += map(int, listed.split())


def _memory(process: int) -> int:
    """Resident memory that no file backs."""
    try:
        _, resident, shared, *_ = Path(f"/proc/{process}/statm").read_text().split()
    except (OSError, ValueError):
        return 0
    return (int(resident) - int(shared)) * os.sysconf("SC_PAGESIZE")


def _proportional_memory(process: int) -> int:
    """Slower than `_memory`, but pages shared with a parent are not counted twice."""
    try:
        words = Path(f"/proc/{process}/smaps_rollup").read_text().split()
        return int(words[words.index("Pss_Anon:") + 1]) * 1024
    except (OSError, ValueError):
        return _memory(process)


def disk_use(folders: Sequence[Path]) -> int:
    total, pending = 0, [str(folder) for folder in folders]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    total += entry.stat(follow_symlinks=False).st_blocks * 512
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    return total


class Guard:
    """Watches one job's memory, processes and disk."""

    def __init__(self, envelope: Envelope, group: Group, writable: Sequence[Path]) -> None:
        self.envelope, self.group, self.writable = envelope, group, writable
        self._peak = 0
        self._stuck_since: float | None = None
        self._start = self._used = disk_use(writable)
        self._free, self._walked = self._free_space(), time.monotonic()

    def check(self, monitor: int) -> Limit | None:
        if not {"memory", "pids"} <= self.group.folders.keys() and (limit := self._poll(monitor)):
            return limit
        if (self.group.processes() or 0) < self.envelope.processes:
            self._stuck_since = None
        elif self._stuck_since is None:
            self._stuck_since = time.monotonic()
        elif time.monotonic() - self._stuck_since > STUCK_SECONDS:
            return "process_limit"
        return "out_of_disk" if self._disk_is_full() else None

    def explain_failure(self, resources: Resources) -> Limit | None:
        """The limit that made a job exit with an error, if one did."""
        if resources.memory_kills:
            return "out_of_memory"
        if disk_use(self.writable) - self._start >= self.envelope.disk:
            return "out_of_disk"
        return "process_limit" if resources.refused_forks else None

    def resources(self, cpu_seconds: float) -> Resources:
        found = self.group.resources()
        return found.replace(
            cpu_seconds=found.cpu_seconds or round(cpu_seconds, 3),
            peak_memory=found.peak_memory or self._peak or None,
            host_load=round(os.getloadavg()[0], 2),
        )

    def _poll(self, monitor: int) -> Limit | None:
        processes = dict(_descendants(monitor))
        if "pids" not in self.group.folders and sum(processes.values()) > self.envelope.processes:
            return "process_limit"
        if "memory" in self.group.folders:
            return None
        used, ceiling = sum(map(_memory, processes)), self.envelope.memory.ceiling
        if ceiling and used > ceiling:
            used = sum(map(_proportional_memory, processes))
        self._peak = max(self._peak, used)
        return "out_of_memory" if ceiling and used > ceiling else None

    def _free_space(self) -> int:
        found = os.statvfs(self.writable[0])
        return found.f_bfree * found.f_frsize

    def _disk_is_full(self) -> bool:
        # Free space is cheap to read, so the folders are walked only when it has fallen enough.
        allowed, free = self.envelope.disk - (self._used - self._start), self._free_space()
        if self._free - free >= allowed or time.monotonic() - self._walked > 5:
            self._used, self._free, self._walked = disk_use(self.writable), free, time.monotonic()
        self._free = max(self._free, free)
        return self._used - self._start >= self.envelope.disk
