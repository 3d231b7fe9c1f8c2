"""This machine, as the manifest records it."""

import contextlib
import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.output.progress import Progress
from fairtrial.records.arm import Arm
from fairtrial.records.manifest import Isolation, Machine
from fairtrial.running.engine import Capacity
from fairtrial.sandbox.base import Sandbox
from fairtrial.sandbox.cgroups import own_groups
from fairtrial.sandbox.container.sandbox import Container
from fairtrial.sandbox.parallel import cores
from fairtrial.units import format_size
from fairtrial.version import __version__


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


def capacity_for(
    arms: Sequence[Arm],
    jobs: int | None,
    progress: Progress,
    size: tuple[float, float] | None = None,
    where: str = "this machine",
) -> Capacity:
    """`size` is the cores and memory to share, where they are not this machine's."""
    (cpus, available), envelopes = size or (cores(), memory()), [arm.envelope for arm in arms]
    for envelope in envelopes:
        if envelope.cpus.floor > cpus or envelope.memory.floor > available:
            raise FairtrialError(
                f"a trial needs {envelope.cpus.floor:g} CPUs and "
                f"{format_size(envelope.memory.floor)}, "
                f"and {where} has {cpus:g} and {available / 2**30:.1f}GiB",
                "Lower the floors under `envelope:`, or use a larger machine.",
            )
    fit = int(max(min(cpus / e.cpus.floor + 1e-9, available / e.memory.floor) for e in envelopes))
    if jobs and jobs > fit:
        progress.note(f"The envelope's floors leave room for {fit} trials at once, not {jobs}.")
    return Capacity(min(jobs or 16, fit), cpus, available)


def size_of(sandbox: Sandbox) -> tuple[int, int]:
    return sandbox.engine.size if isinstance(sandbox, Container) else (cores(), memory())
