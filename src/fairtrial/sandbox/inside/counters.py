"""What a job has used, from the files of its cgroup (v1 or v2) and from its folders."""

from __future__ import annotations

import contextlib
import os
from typing import Callable, Dict, Iterable, Mapping, Optional, Sequence

Counters = Dict[str, Optional[float]]

# For each counter: the file, the key in it, and the scale; v1 first.
_SOURCES: dict[str, list[tuple[str, str, float]]] = {
    "cpu_seconds": [("cpuacct.usage", "", 1e-9), ("cpu.stat", "usage_usec", 1e-6)],
    "throttled_seconds": [
        ("cpu.stat", "throttled_time", 1e-9),
        ("cpu.stat", "throttled_usec", 1e-6),
    ],
    "peak_memory": [("memory.max_usage_in_bytes", "", 1), ("memory.peak", "", 1)],
    "memory": [("memory.stat", "total_rss", 1), ("memory.stat", "anon", 1)],
    "memory_kills": [("memory.oom_control", "oom_kill", 1), ("memory.events", "oom_kill", 1)],
    "processes": [("pids.current", "", 1)],
    "refused_forks": [("pids.events", "max", 1)],
    "memory_limit": [("memory.limit_in_bytes", "", 1), ("memory.max", "", 1)],
    "cpu_limit": [("cpu.cfs_quota_us", "", 1), ("cpu.max", "", 1)],
    "process_limit": [("pids.max", "", 1)],
}
CONTROLLERS = ("memory", "cpu", "cpuacct", "pids")


def read_counters(folders: Mapping[str, object], names: Sequence[str]) -> Counters:
    """Read the named counters, or all, from each controller's folder. Absent ones are None."""
    counters: Counters = dict.fromkeys(names or _SOURCES)
    for name in counters:
        for file, key, scale in _SOURCES[name]:
            with contextlib.suppress(KeyError, OSError, ValueError, IndexError):
                with open(f"{folders[file.partition('.')[0]]}/{file}") as stream:
                    words = stream.read().split()
                value = words[words.index(key) + 1] if key else words[0]
                counters[name] = round(int(value) * scale, 3)
                break
    return counters


def disk_use(folders: Iterable[object], check: Callable[[], None] = lambda: None) -> int:
    """Return the bytes of disk that these folders take, following no link.

    `check` is called for each entry, and may raise to end the walk.
    """
    total = 0
    pending = [str(folder) for folder in folders]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                check()
                with contextlib.suppress(OSError):
                    total += entry.stat(follow_symlinks=False).st_blocks * 512
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    return total
