"""This machine's size and description, and how many trials fit on a machine."""

import contextlib
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.output.progress import Progress
from fairtrial.records.arm import Arm
from fairtrial.records.manifest import Isolation, Machine
from fairtrial.sandbox.base import Sandbox
from fairtrial.sandbox.cgroups import own_groups
from fairtrial.sandbox.container.sandbox import Container
from fairtrial.sandbox.parallel import cores
from fairtrial.units import GIB, format_size
from fairtrial.version import __version__

# Allowed for when fractions, such as those of a CPU, are added up.
ROUNDING_ERROR = 1e-9
_DEFAULT_JOBS = 16


@dataclass(frozen=True)
class Capacity:
    """How many trials may run at once, and the resources that their floors share."""

    jobs: int
    cpus: float
    memory: float


def _usable_memory() -> int:
    """Return the bytes of physical memory, or fewer where our own cgroup is capped."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for folder in own_groups().values():
        for name in ("memory.limit_in_bytes", "memory.max"):
            with contextlib.suppress(OSError, ValueError):
                total = min(total, int((folder / name).read_text()))
    return total


def describe_machine(isolation: Isolation, jobs: int) -> Machine:
    """Return the manifest's record of this machine."""
    system = f"{platform.system()} {platform.release()}"
    with contextlib.suppress(OSError, KeyError):
        system = f"{platform.freedesktop_os_release()['PRETTY_NAME']}, {system}"
    cpu = platform.machine()
    with contextlib.suppress(OSError):
        if match := re.search(r"model name\s*:\s*(.*)", Path("/proc/cpuinfo").read_text()):
            cpu = match[1]
    packages = {"fairtrial": __version__, "python": platform.python_version()}
    return Machine(
        sandbox=isolation,
        system=system,
        architecture=platform.machine(),
        cpu=cpu,
        cores=cores(),
        memory=_usable_memory(),
        packages=packages | {name: version(name) for name in ("uv", "genai-prices")},
        jobs=jobs,
    )


def capacity_for(
    arms: Sequence[Arm],
    jobs: int | None,
    progress: Progress,
    size: tuple[float, float] | None = None,
    where: str = "this machine",
) -> Capacity:
    """Return how many trials fit in `size` (cores and memory; this machine's by default).

    Raise if a single trial of some arm does not fit.
    """
    cpus, memory = size or (cores(), _usable_memory())
    room = 0
    for arm in arms:
        cpus_needed, memory_needed = arm.envelope.cpus.floor, arm.envelope.memory.floor
        if cpus_needed > cpus or memory_needed > memory:
            raise FairtrialError(
                f"a trial needs {cpus_needed:g} CPUs and {format_size(memory_needed)}, "
                f"and {where} has {cpus:g} and {memory / GIB:.1f}GiB",
                "Lower the floors under `envelope:`, or use a larger machine.",
            )
        room_for_arm = min(cpus / cpus_needed + ROUNDING_ERROR, memory / memory_needed)
        room = max(room, int(room_for_arm))
    if jobs and jobs > room:
        progress.note(f"The envelope's floors leave room for {room} trials at once, not {jobs}.")
    return Capacity(min(jobs or _DEFAULT_JOBS, room), cpus, memory)


def size_of(sandbox: Sandbox) -> tuple[int, int]:
    """Return the cores and memory of the machine on which a sandbox's jobs run."""
    return sandbox.tool.capacity if isinstance(sandbox, Container) else (cores(), _usable_memory())
