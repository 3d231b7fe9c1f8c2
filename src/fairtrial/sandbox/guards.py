"""Follow a running job's use of time, output, memory, processes and disk, and end it at a limit."""

import contextlib
import os
import shutil
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path

from fairtrial.errors import DiskFull
from fairtrial.records.envelope import Resources
from fairtrial.sandbox.base import FinishedJob, Job, Limit
from fairtrial.sandbox.disk import Disk
from fairtrial.sandbox.grace import Grace
from fairtrial.sandbox.inside.counters import Counters, disk_use
from fairtrial.units import KIB, MIB

POLL_SECONDS = 0.05
MIN_FREE_SPACE = 16 * MIB
_MAX_SECONDS_AT_PROCESS_LIMIT = 5
_MAX_SECONDS_BETWEEN_WALKS = 5


class JobGuard(ABC):
    """Applies one job's limits to its output and counters. Each kind of sandbox feeds it."""

    def __init__(self, job: Job, cancelled: threading.Event) -> None:
        self.job = job
        self.cancelled = cancelled
        self.output = _Output(job.max_output_kept)
        self.limit: Limit | None = None
        self.is_ending = False
        self._milliseconds_at_mib: Counter[int] = Counter()
        self._at_process_limit_since: float | None = None
        self.start_clock()

    @abstractmethod
    def _request_end(self) -> None:
        """Ask for every process of the job to be ended."""

    @abstractmethod
    def _filled_disk(self) -> bool:
        """Say whether the finished job had used all the disk that it was allowed."""

    def start_clock(self) -> None:
        """Count the job's time from now."""
        self.started = self._last_reading = time.monotonic()

    def end(self, limit: Limit | None) -> None:
        """End the job. Only the first reason given counts."""
        if not self.is_ending:
            self.is_ending = True
            self.limit = limit
            self._request_end()

    def check_time(self) -> None:
        """End the job if its caller wants it stopped, or its time is up."""
        if self.job.should_stop and self.job.should_stop():
            self.end(None)
        elif time.monotonic() - self.started > self.job.envelope.timeout + self.job.extra_seconds():
            self.end("timeout")

    def add_output(self, chunk: bytes) -> None:
        """Keep some output, and end the job if it has printed too much."""
        self.output.add(chunk)
        if self.output.size > self.job.envelope.output:
            self.end("output_limit")

    def add_reading(self, counters: Counters) -> None:
        """Record the job's memory, and end the job if it is stuck at its process limit."""
        now = time.monotonic()
        milliseconds = round(1000 * (now - self._last_reading))
        if (memory := counters.get("memory")) is not None:
            self._milliseconds_at_mib[int(memory) // MIB] += milliseconds
        self._last_reading = now
        if (counters.get("processes") or 0) < self.job.envelope.processes:
            self._at_process_limit_since = None
        elif self._at_process_limit_since is None:
            self._at_process_limit_since = now
        elif now - self._at_process_limit_since > _MAX_SECONDS_AT_PROCESS_LIMIT:
            self.end("process_limit")

    def result(self, code: int | None, seconds: float, usage: Counters, disk: Disk) -> FinishedJob:
        """Return the finished job: what it used, and any limit that ended it or made it fail."""
        highest_reading = max(self._milliseconds_at_mib, default=0) * MIB
        resources = Resources(
            cpu_seconds=usage["cpu_seconds"],
            peak_memory=int(usage["peak_memory"] or highest_reading) or None,
            sustained_memory=self._sustained_memory(),
            throttled_seconds=usage["throttled_seconds"],
            memory_kills=int(usage["memory_kills"] or 0),
            refused_forks=int(usage["refused_forks"] or 0),
            host_load=round(os.getloadavg()[0], 2),
        )
        limit = None if code == 0 else self.limit
        if code and not limit:
            if resources.memory_kills:
                limit = "out_of_memory"
            elif self._filled_disk():
                limit = "out_of_disk"
            elif resources.refused_forks:
                limit = "process_limit"
        disk.grace = Grace(self.cancelled)
        return FinishedJob(code, limit, seconds, resources, bytes(self.output), disk)

    def _sustained_memory(self) -> int | None:
        """Return the most memory held for half of the job's time, and for a second at least."""
        milliseconds_needed = max(1000, self._milliseconds_at_mib.total() / 2)
        for mib, milliseconds in sorted(self._milliseconds_at_mib.items(), reverse=True):
            milliseconds_needed -= milliseconds
            if milliseconds_needed <= 0:
                return mib * MIB
        return None


class _Output:
    """The start and the end of a stream of any length, `max_size` bytes in all."""

    def __init__(self, max_size: int) -> None:
        self.half = max_size // 2
        self.head = bytearray()
        self.tail = bytearray()
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = self.half - len(self.head)
        self.head += chunk[:room]
        self.tail += chunk[room:]
        del self.tail[: -self.half]

    def __bytes__(self) -> bytes:
        missing = self.size - len(self.head) - len(self.tail)
        gap = b"\n[%d bytes left out]\n" % missing if missing else b""
        return bytes(self.head + gap + self.tail)


class DiskQuota:
    """How much a job may add to a folder of this machine."""

    def __init__(self, folder: Path, limit: int, grace: Grace) -> None:
        self.folder = folder
        self._grace = grace
        self._size_at_start = disk_use([folder], grace.check)
        self._used = 0
        self._free = shutil.disk_usage(folder).free
        self._walked_at = time.monotonic()
        # On a small disk, the job that fills it is the one to end.
        self._allowed = min(limit, max(self._free - 4 * MIN_FREE_SPACE, 8 * MIN_FREE_SPACE))

    def is_spent(self, *, exact: bool = False) -> bool:
        """Say whether the job has used it all."""
        # Free space is cheap to read, so the folder is walked only when it has fallen enough.
        free = shutil.disk_usage(self.folder).free
        may_be_spent = self._used + self._free - free >= self._allowed
        if exact or may_be_spent or time.monotonic() - self._walked_at > _MAX_SECONDS_BETWEEN_WALKS:
            self._used = disk_use([self.folder], self._grace.check) - self._size_at_start
            self._free = free
            self._walked_at = time.monotonic()
        self._free = max(self._free, free)
        return self._used >= self._allowed


def require_space(folder: Path) -> None:
    """Raise DiskFull if the disk that holds a folder is nearly full."""
    if shutil.disk_usage(folder).free < MIN_FREE_SPACE:
        fix = "Free some space (see `fairtrial cache`), and run the same command again."
        raise DiskFull("the disk is full", fix, folder)


def threads_by_descendant(root: int) -> dict[int, int]:
    """Return the number of threads of each process beneath `root`.

    psutil would read every process of the machine, which is too slow for each poll of each job.
    """
    counts = {}
    pending = [root]
    while pending:
        pid = pending.pop()
        with contextlib.suppress(OSError):
            threads = os.listdir(f"/proc/{pid}/task")
            counts[pid] = len(threads)
            for thread in threads:
                pending += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    counts.pop(root, None)
    return counts


def anonymous_memory(pid: int) -> int:
    """Return a process's resident memory that no file backs."""
    try:
        _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_text().split()
    except (OSError, ValueError):
        return 0
    return (int(resident) - int(shared)) * os.sysconf("SC_PAGESIZE")


def proportional_memory(pid: int) -> int:
    """Return the same more slowly, without counting twice the pages shared with a parent."""
    try:
        words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
        return int(words[words.index("Pss_Anon:") + 1]) * KIB
    except (OSError, ValueError):
        return anonymous_memory(pid)
