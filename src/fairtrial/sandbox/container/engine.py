"""The `docker` or `podman` command, and what we keep in its engine."""

import contextlib
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from fairtrial.errors import Cancelled, SandboxError
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, parse_json
from fairtrial.sandbox.cgroups import record_groups, sweep_groups

ENGINES = ("docker", "podman")
LABEL = "fairtrial"
_RECORD = "engine"


class ContainerTool:
    def __init__(self, name: str) -> None:
        if not (program := shutil.which(name)):
            raise SandboxError(f"{name} is not installed", "Install Docker or Podman.")
        self.name, self.program = name, program

    def call(self, *args: str, stdin: bytes = b"", timeout: float | None = None) -> str:
        try:
            done = subprocess.run(
                [self.program, *args], input=stdin, capture_output=True, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(f"{self.name} does not answer", "Restart its engine.") from None
        if done.returncode in (-2, 130):
            raise Cancelled
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())[-400:]
            raise SandboxError(
                f"{self.name} {args[0]} failed: {said}",
                "Check that its engine is running, and the image's name.",
            )
        return done.stdout.decode(errors="replace").strip()

    def inspect(self, kind: str, name: str) -> Json:
        """Empty if there is no such thing."""
        with contextlib.suppress(SandboxError):
            return next(iter(get_dicts(parse_json(self.call(kind, "inspect", name)))), {})
        return {}

    @cached_property
    def info(self) -> Json:
        found = get_dict(parse_json(self.call("info", "--format", "{{json .}}", timeout=60)))
        if not (get_str(found, "ServerVersion") or get_dict(found, "host")):
            raise SandboxError(f"the engine of {self.name} is not running", "Start it.")
        return found

    @property
    def version(self) -> str:
        return get_str(self.info, "ServerVersion") or get_str(
            get_dict(self.info, "version"), "Version"
        )

    @property
    def size(self) -> tuple[int, int]:
        """Its cores and memory, which in a VM are not this machine's."""
        host, memory = (
            get_dict(self.info, "host"),
            self.info.get("MemTotal") or get_dict(self.info, "host").get("memTotal"),
        )
        return get_int(self.info, "NCPU") or get_int(host, "cpus"), int(memory or 0)

    def adopt(self, scratch: Path) -> list[str]:
        """Options that mark containers as this process's, so that its leftovers can be swept."""
        (scratch / _RECORD).write_text(self.name)
        options, host = [f"--label={LABEL}={scratch.name}"], get_dict(self.info, "host")
        is_beside_us = not host.get("serviceIsRemote") and not get_dict(host, "security").get(
            "rootless"
        )
        options += _own_limits() if host and is_beside_us and sys.platform == "linux" else []
        if (
            get_str(host, "cgroupManager") == "cgroupfs"
            and get_str(host, "cgroupVersion") == "v1"
            and is_beside_us
        ):
            options += [f"--cgroup-parent={_cgroup_parent(scratch)}", "--cgroups=no-conmon"]
        return options

    def remove(self, names: Sequence[str]) -> None:
        with contextlib.suppress(SandboxError):
            self.call(
                "rm",
                "--force",
                *(["--time=0"] if self.name == "podman" else []),
                *names,
                timeout=120,
            )


def _own_limits() -> list[str]:
    """Podman's defaults are higher than its caller may be allowed to give."""
    files, processes = (
        resource.getrlimit(kind)[1] for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC)
    )
    most = int(Path("/proc/sys/kernel/pid_max").read_text())
    limits = {"nofile": files, "nproc": processes if 0 < processes < most else most}
    return [f"--ulimit={name}={limit}:{limit}" for name, limit in limits.items() if limit > 0]


def _cgroup_parent(scratch: Path) -> str:
    """Podman would make its groups beside ours, not beneath, and leave them in every hierarchy."""
    paths = [line.split(":", 2)[2] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    parent = Path(max(paths, key=len), f"fairtrial-{scratch.name}").relative_to("/")
    roots = [root for root in Path("/sys/fs/cgroup").iterdir() if not root.is_symlink()]
    record_groups(
        scratch,
        (
            root / p
            for root in roots
            for p in (parent, *parent.parents)
            if not os.path.exists(root / p)
        ),
    )
    return f"/{parent}"


def sweep_leftovers(scratch: Path) -> None:
    """End the containers and remove the cgroups of the process that had this working folder."""
    with contextlib.suppress(OSError, SandboxError):
        if (name := (scratch / _RECORD).read_text()) in ENGINES:
            engine = ContainerTool(name)
            if found := engine.call(
                "ps", "-aq", f"--filter=label={LABEL}={scratch.name}", timeout=60
            ).split():
                engine.remove(found)
    sweep_groups(scratch)
