"""Limits that are kept by looking, where the kernel cannot keep them for us."""

import contextlib
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fairtrial.errors import DiskFull
from fairtrial.records.envelope import Envelope, Resources
from fairtrial.sandbox.base import Limit
from fairtrial.sandbox.cgroups import Cgroup
from fairtrial.sandbox.inside.counters import GAUGES, Counters, disk_use
from fairtrial.units import MIB

STUCK_SECONDS = 5
RESERVE = 16 * MIB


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


class Gauge:
    """What the readings of one job add up to, wherever they were taken."""

    def __init__(self, envelope: Envelope) -> None:
        self.envelope = envelope
        # Milliseconds spent at each number of MiB.
        self._held: Counter[int] = Counter()
        self._read, self._stuck_since = time.monotonic(), 0.0

    def add(self, counters: Counters) -> Limit | None:
        moment = time.monotonic()
        if (memory := counters.get("memory")) is not None:
            self._held[int(memory) // MIB] += round(1000 * (moment - self._read))
        self._read = moment
        is_stuck = (counters.get("processes") or 0) >= self.envelope.processes
        self._stuck_since = (self._stuck_since or moment) if is_stuck else 0.0
        return "process_limit" if is_stuck and moment - self._stuck_since > STUCK_SECONDS else None

    def resources(self, counters: Counters, cpu_seconds: float = 0.0) -> Resources:
        return Resources(
            cpu_seconds=counters["cpu_seconds"] or round(cpu_seconds, 3),
            peak_memory=int(counters["peak_memory"] or max(self._held, default=0) * MIB) or None,
            sustained_memory=self._sustained(),
            throttled_seconds=counters["throttled_seconds"],
            memory_kills=int(counters["memory_kills"] or 0),
            refused_forks=int(counters["refused_forks"] or 0),
            host_load=round(os.getloadavg()[0], 2),
        )

    def explain_failure(self, resources: Resources, disk: int) -> Limit | None:
        """The limit that made a job exit with an error, if one did."""
        if resources.memory_kills:
            return "out_of_memory"
        if disk >= self.envelope.disk:
            return "out_of_disk"
        return "process_limit" if resources.refused_forks else None

    def _sustained(self) -> int | None:
        """The most that was held for half of the job's time, and for a second at least."""
        needed = max(1000, self._held.total() / 2)
        for level in sorted(self._held, reverse=True):
            if (needed := needed - self._held[level]) <= 0:
                return level * MIB
        return None


def require_space(folder: Path) -> None:
    if shutil.disk_usage(folder).free < RESERVE:
        raise DiskFull(
            "the disk is full",
            "Free some space (see `fairtrial cache`), and run the same command again.",
            folder,
        )


class Guard:
    """Watches one job's memory, processes and disk on this machine."""

    def __init__(self, envelope: Envelope, group: Cgroup, writable: Path) -> None:
        self.envelope, self.group, self.writable, self.gauge = (
            envelope,
            group,
            writable,
            Gauge(envelope),
        )
        self._start, self._used = disk_use([writable]), 0
        self._free, self._walked = shutil.disk_usage(writable).free, time.monotonic()
        # On a small disk, the job that fills it is the one to end.
        self._allowed = min(envelope.disk, max(self._free - 4 * RESERVE, 8 * RESERVE))

    def check(self, monitor: int) -> Limit | None:
        counters = self.group.counters(*GAUGES)
        if None in counters.values():
            processes, ceiling = dict(_descendants(monitor)), self.envelope.memory.ceiling
            if counters["processes"] is None and sum(processes.values()) > self.envelope.processes:
                return "process_limit"
            if counters["memory"] is None:
                counters["memory"] = used = sum(map(_memory, processes))
                if (
                    ceiling
                    and used > ceiling
                    and sum(map(_proportional_memory, processes)) > ceiling
                ):
                    self.gauge.add(counters)
                    return "out_of_memory"
        return self.gauge.add(counters) or ("out_of_disk" if self._disk_is_full() else None)

    def explain_failure(self, resources: Resources) -> Limit | None:
        used = disk_use([self.writable]) - self._start
        return self.gauge.explain_failure(
            resources, self.envelope.disk if used >= self._allowed else used
        )

    def resources(self, cpu_seconds: float) -> Resources:
        return self.gauge.resources(self.group.counters(), cpu_seconds)

    def _disk_is_full(self) -> bool:
        # Free space is cheap to read, so the folders are walked only when it has fallen enough.
        free = shutil.disk_usage(self.writable).free
        if self._free - free >= self._allowed - self._used or time.monotonic() - self._walked > 5:
            self._used = disk_use([self.writable]) - self._start
            self._free, self._walked = free, time.monotonic()
        self._free = max(self._free, free)
        return self._used >= self._allowed
