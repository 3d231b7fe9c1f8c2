"""This machine, as the manifest records it."""

from __future__ import annotations

import contextlib
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from fairtrial.records.manifest import Isolation, Machine
from fairtrial.sandbox.cgroups import own_groups
from fairtrial.version import __version__


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory() -> int:
    """Physical memory, or less where our own cgroup is capped."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for folder in own_groups().values():
        for name in ("memory.limit_in_bytes", "memory.max"):
            with contextlib.suppress(OSError, ValueError):
                total = min(total, int((folder / name).read_text()))
    return total


def describe_machine(isolation: Isolation, jobs: int) -> Machine:
    system, cpu = f"{platform.system()} {platform.release()}", platform.machine()
    with contextlib.suppress(OSError, KeyError):
        system = f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {system}"
    with contextlib.suppress(OSError):
        named = re.search(r"model name\s*:\s*(.*)", Path("/proc/cpuinfo").read_text())
        cpu = named[1] if named else cpu
    return Machine(
        sandbox=isolation,
        system=system,
        architecture=platform.machine(),
        cpu=cpu,
        cores=cores(),
        memory=memory(),
        packages={
            "fairtrial": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("uv", "genai-prices")},
        },
        jobs=jobs,
    )
