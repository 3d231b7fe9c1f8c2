"""The `docker` or `podman` command, its images, and what we keep in its engine."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fairtrial.errors import Cancelled, SandboxError
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, parse_json
from fairtrial.records.base import digest
from fairtrial.sandbox.cgroups import record_groups, sweep_groups

CONTAINER_TOOLS = ("docker", "podman")
LABEL = "fairtrial"
_RECORD = "engine"
# An attestation holds the time of its build, so even a fully cached image would get a new id.
_STABLE_IMAGE_IDS = {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}


class ContainerTool:
    """The `docker` or `podman` command."""

    def __init__(self, name: str) -> None:
        program = shutil.which(name)
        if not program:
            raise SandboxError(f"{name} is not installed", "Install Docker or Podman.")
        self.name = name
        self.program = os.path.abspath(program)

    def run(self, *args: str, timeout: float | None = None) -> subprocess.CompletedProcess[bytes]:
        """Run the command, and return its exit code and output."""
        variables = os.environ | _STABLE_IMAGE_IDS
        process = subprocess.run(
            [self.program, *args], input=b"", capture_output=True, timeout=timeout, env=variables
        )
        if process.returncode in (-signal.SIGINT, 128 + signal.SIGINT):
            raise Cancelled
        return process

    def call(self, *args: str, timeout: float | None = None) -> str:
        """Run the command and return its output, raising SandboxError if it fails."""
        try:
            process = self.run(*args, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise SandboxError(f"{self.name} does not answer", "Restart its engine.") from None
        if process.returncode:
            message = " ".join(process.stderr.decode(errors="replace").split())[-400:]
            fix = "Check that its engine is running, and the image's name."
            raise SandboxError(f"{self.name} {args[0]} failed: {message}", fix)
        return process.stdout.decode(errors="replace").strip()

    def inspect(self, kind: str, name: str) -> Json:
        """Return the description of an image or a volume, which is empty if there is none."""
        with contextlib.suppress(SandboxError, IndexError):
            return get_dicts(parse_json(self.call(kind, "inspect", name)))[0]
        return {}

    @cached_property
    def info(self) -> Json:
        """The engine's description of itself. Podman puts under `host` what Docker has on top."""
        info = get_dict(parse_json(self.call("info", "--format", "{{json .}}", timeout=60)))
        if not (get_str(info, "ServerVersion") or get_dict(info, "host")):
            raise SandboxError(f"the engine of {self.name} is not running", "Start it.")
        return info

    @property
    def version(self) -> str:
        podman_version = get_str(get_dict(self.info, "version"), "Version")
        return get_str(self.info, "ServerVersion") or podman_version

    @property
    def capacity(self) -> tuple[int, int]:
        """The engine's cores and memory, which in a VM are not this machine's."""
        host = get_dict(self.info, "host")
        memory = self.info.get("MemTotal") or host.get("memTotal") or 0
        return get_int(self.info, "NCPU") or get_int(host, "cpus"), int(memory)

    @property
    def limits_cpu(self) -> bool:
        """Whether it takes CPU limits. A rootless engine refuses them unless systemd allows it."""
        if host := get_dict(self.info, "host"):
            return "cpu" in (host.get("cgroupControllers") or ())
        return self.info.get("CpuCfsQuota") is not False

    @property
    def limits_memory_and_processes(self) -> bool:
        """Whether it says that the kernel lets it limit both."""
        if host := get_dict(self.info, "host"):
            return {"memory", "pids"} <= set(host.get("cgroupControllers") or ())
        return bool(self.info.get("MemoryLimit") and self.info.get("PidsLimit"))

    def ownership_options(self, scratch: Path) -> list[str]:
        """Return `run` options that mark containers as ours, so that leftovers can be swept."""
        (scratch / _RECORD).write_text(self.name)
        options = [f"--label={LABEL}={scratch.name}"]
        host = get_dict(self.info, "host")
        if not host or host.get("serviceIsRemote") or get_dict(host, "security").get("rootless"):
            return options
        # Podman as root on this machine starts containers as our own children.
        if sys.platform == "linux":
            options += _ulimit_options()
        if host.get("cgroupManager") == "cgroupfs" and host.get("cgroupVersion") == "v1":
            options += [f"--cgroup-parent={_cgroup_parent(scratch)}", "--cgroups=no-conmon"]
        return options

    def remove(self, names: Sequence[str]) -> None:
        """End and remove these containers, if they exist."""
        at_once = ["--time=0"] if self.name == "podman" else []
        with contextlib.suppress(SandboxError):
            self.call("rm", "--force", *at_once, *names, timeout=120)


def container_failure(errors: str) -> SandboxError:
    """Return the error for a container that gave no result, from what its engine printed."""
    lines = [line for line in errors.splitlines() if line.strip() and "run --help" not in line]
    cause = " ".join(" ".join(lines[-3:]).split())[-400:] or "it gave no result"
    fix = "Check that the engine can run a container, with `fairtrial doctor`."
    if "the image has no user" in cause:
        fix = "Name one that it has in the task's task.yaml."
    elif "/.volumes/" in cause:
        fix = "A task's image needs glibc 2.17 or later, which Alpine lacks."
    elif re.search(r"python3|not found|No such file|SyntaxError", cause):
        fix = "The image needs python3 (3.8 or later), sh, cp and tar."
    return SandboxError(f"the container failed: {cause}", fix)


def _ulimit_options() -> list[str]:
    """Pass on our own limits, as Podman's defaults may be higher than we are allowed to set."""
    _, files = resource.getrlimit(resource.RLIMIT_NOFILE)
    _, processes = resource.getrlimit(resource.RLIMIT_NPROC)
    pid_max = int(Path("/proc/sys/kernel/pid_max").read_text())
    limits = {"nofile": files, "nproc": processes if 0 < processes < pid_max else pid_max}
    return [f"--ulimit={name}={limit}:{limit}" for name, limit in limits.items() if limit > 0]


def _cgroup_parent(scratch: Path) -> str:
    """Return a cgroup beneath ours. Podman would make its own beside ours, and leave them there."""
    paths = [line.split(":", 2)[2] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    parent = Path(max(paths, key=len), f"fairtrial-{scratch.name}").relative_to("/")
    roots = [root for root in Path("/sys/fs/cgroup").iterdir() if not root.is_symlink()]
    folders = [root / path for root in roots for path in (parent, *parent.parents)]
    record_groups(scratch, [folder for folder in folders if not os.path.exists(folder)])
    return f"/{parent}"


def sweep_leftovers(scratch: Path) -> None:
    """End the containers and remove the cgroups of the process that had this working folder."""
    with contextlib.suppress(OSError, SandboxError):
        name = (scratch / _RECORD).read_text()
        if name in CONTAINER_TOOLS:
            tool = ContainerTool(name)
            listing = tool.call("ps", "-aq", f"--filter=label={LABEL}={scratch.name}", timeout=60)
            if listing:
                tool.remove(listing.split())
    sweep_groups(scratch)


@dataclass(frozen=True)
class Image:
    """An image: its `name`, or a `dockerfile` in its context, or a Dockerfile's text (`recipe`)."""

    name: str | None = None
    dockerfile: Path | None = None
    recipe: str | None = None


def ensure_image(tool: ContainerTool, image: Image, note: Callable[[str], None]) -> Json:
    """Build or pull an image if needed, and return the engine's description of it."""
    tag = image.name or f"localhost/{LABEL}:{digest(image.recipe, str(image.dockerfile))[:12]}"
    if image.dockerfile:
        # Always, since only the engine knows whether the context has changed.
        note(f"Building {image.dockerfile} with {tool.name}")
        context = str(image.dockerfile.parent)
        tool.call("build", "-q", "-t", tag, "-f", str(image.dockerfile), context)
    elif description := tool.inspect("image", tag):
        return description
    elif image.recipe:
        note(f"Building the default image with {tool.name}, which takes a few minutes once")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "Dockerfile").write_text(image.recipe)
            tool.call("build", "-q", "-t", tag, folder)
    else:
        note(f"Pulling {tag}")
        tool.call("pull", "-q", tag)
    return tool.inspect("image", tag)
