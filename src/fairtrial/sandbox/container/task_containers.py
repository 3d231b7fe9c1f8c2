"""Containers in a task's own image, which outlive their agent so that a verifier can look at them.

The image needs no Python, as the first process runs on one that is mounted.
"""

import base64
import contextlib
import functools
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fairtrial.errors import BuildError, SandboxError
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import Json, get_dict, get_str
from fairtrial.files.sandbox_paths import HOME, PROJECT
from fairtrial.records.envelope import Envelope
from fairtrial.records.manifest import Enforcement, Isolation
from fairtrial.sandbox.base import SYSTEM_PATH, FinishedJob, Job, Mount
from fairtrial.sandbox.container.launcher import Launcher, encode_files
from fairtrial.sandbox.container.session import Link
from fairtrial.sandbox.container.tool import LABEL, ContainerTool

_VOLUMES = "/opt/.volumes"
# The first process mounts the verifier's folders, and gives this up as the agent starts.
_FOR_PRIVATE_FOLDERS = ("--cap-add=SYS_ADMIN", "--security-opt=apparmor=unconfined")
Role = Literal["helper", "agent", "verifier"]


@dataclass(frozen=True)
class TaskImage:
    """An image that the engine has, with the settings that it gives to a container."""

    id: str
    architecture: str
    user: str
    folder: str
    variables: Mapping[str, str]
    entrypoint: Sequence[str]

    @classmethod
    def described_by(cls, description: Json) -> "TaskImage":
        config = get_dict(description, "Config")
        pairs = (str(pair).partition("=") for pair in config.get("Env") or ())
        return cls(
            id=get_str(description, "Id").removeprefix("sha256:"),
            architecture=get_str(description, "Architecture"),
            user=get_str(config, "User"),
            folder=get_str(config, "WorkingDir") or "/",
            variables={"PATH": SYSTEM_PATH} | {name: value for name, _, value in pairs},
            entrypoint=list(config.get("Entrypoint") or ()),
        )


@dataclass(frozen=True)
class TaskContainer:
    """A running container. `folder` and `variables` are those of every command in it."""

    link: Link
    folder: str
    variables: Mapping[str, str] = field(repr=False)

    def run(
        self,
        job: Job,
        user: str,
        role: Role = "helper",
        archive: bytes = b"",
        artifacts: Mapping[str, Sequence[str]] | None = None,
    ) -> FinishedJob:
        """Run a job's command as a user, after unpacking an archive at the root.

        Its processes stay up. A job's files beneath `project` go in the working folder. After a
        verifier, the job's disk has its reward files; with `artifacts`, an archive of those paths.
        """
        prefix = f"{PROJECT}/"
        files = encode_files(job.files)
        plan = {
            "role": role,
            "user": user,
            "command": list(job.command),
            "folder": self.folder,
            "home": HOME,
            "home_files": {p: file for p, file in files.items() if not p.startswith(prefix)},
            "folder_files": {p[len(prefix) :]: f for p, f in files.items() if p.startswith(prefix)},
            "stdin": base64.b64encode(job.stdin).decode(),
            "variables": {**self.variables, **job.variables},
            "ports": [forwarded.port for forwarded in job.forwarded_ports],
            "disk": job.envelope.disk,
            "artifacts": artifacts,
        }
        finished, _ = self.link.run(job, plan, archive)
        return finished


class TaskContainers:
    """Gets tasks' images, and starts containers in them.

    `python_for` returns the folder of a Python that runs in any image of an architecture.
    `private` folders are left out of the mounts.
    """

    def __init__(
        self,
        tool: ContainerTool,
        cache: Cache,
        cancelled: threading.Event,
        python_for: Callable[[str], Path],
        private: Sequence[Path],
    ) -> None:
        self.tool = tool
        self._cache = cache
        self._python_for = python_for
        self._private = [path.resolve() for path in private]
        self._launcher = Launcher(tool, cache, cancelled)
        self._volumes_in = functools.cache(self._launcher.volumes)

    @property
    def isolation(self) -> Isolation:
        """What the engine says that it can limit."""
        limited: Enforcement = "kernel" if self.tool.limits_memory_and_processes else "none"
        return Isolation(
            kind=self.tool.name,
            version=self.tool.version,
            workspace="image",
            isolated=True,
            enforced={
                "timeout": "polling",
                "memory": limited,
                "cpus": "kernel" if self.tool.limits_cpu else "none",
                "processes": limited,
                "disk": "polling",
                "output": "polling",
                "network": "kernel",
            },
        )

    def pull(self, name: str) -> TaskImage:
        """Return a published image, which is pulled if the engine lacks it."""
        try:
            if not self.tool.inspect("image", name):
                self.tool.call("pull", "-q", name)
        except SandboxError as error:
            raise BuildError(error.cause, error.fix) from None
        return TaskImage.described_by(self.tool.inspect("image", name))

    def build(self, context: Path, key: str, timeout: float) -> TaskImage:
        """Return the image of a folder's Dockerfile. It is built once for each key."""
        tag = f"localhost/{LABEL}-task:{key[:16]}"
        with self._cache.lock("images", key):
            if not self.tool.inspect("image", tag):
                self._build(context, tag, timeout)
        return TaskImage.described_by(self.tool.inspect("image", tag))

    def _build(self, context: Path, tag: str, timeout: float) -> None:
        ownership = self._launcher.ownership
        own = [option for option in ownership if option.startswith("--ulimit=")]
        # A build takes the cgroup that it is given for itself, and does not make one beneath it.
        parents = [option for option in ownership if option.startswith("--cgroup-parent=")]
        own += [f"{parent}/build-{tag[-16:]}" for parent in parents]
        # As for any other install, a package mirror or proxy on this machine must be in reach.
        arguments = ["build", "--network=host", "--force-rm", *own, "-t", tag, str(context)]
        try:
            process = self.tool.run(*arguments, timeout=timeout)
        except subprocess.TimeoutExpired:
            cause = f"its image was not built in the {timeout:g} s that the task allows"
            raise BuildError(cause, "Raise `build_timeout` in its task.yaml.") from None
        if process.returncode:
            last_words = " ".join(process.stderr.decode(errors="replace").splitlines()[-2:])[-500:]
            fix = f"To see all of it, run `{self.tool.name} build {context}`."
            raise BuildError(f"its image could not be built: {last_words}", fix)

    @contextlib.contextmanager
    def start(
        self,
        image: TaskImage,
        envelope: Envelope,
        users: Sequence[str],
        mounts: Sequence[Mount] = (),
        *,
        has_private_folders: bool,
    ) -> Iterator[Link]:
        """Start a container with no network, for commands that will run as these users."""
        volumes = self._volumes_in(image.id)
        names = {f"{_VOLUMES}/python": volumes.copy_of(self._python_for(image.architecture))}
        links = {}
        for index, mount in enumerate(dict.fromkeys(mounts)):
            names[f"{_VOLUMES}/{index}"] = volumes.copy_of(mount.source, self._private)
            links[mount.target] = f"{_VOLUMES}/{index}/data"
        options = ["--network=none", "--workdir=/", "--cap-add=LEASE"]
        options += _FOR_PRIVATE_FOLDERS if has_private_folders else ()
        options += [f"--volume={name}:{target}:ro" for target, name in names.items()]
        python = f"{_VOLUMES}/python/data/bin/python3"
        modules = ["private_folders", "task_init"]
        with self._launcher.start(image.id, envelope, options, python, modules) as link:
            setup = {"volumes": list(names), "links": links, "users": list(users)}
            link.send_plan(setup | {"has_private_folders": has_private_folders})
            yield link

    def close(self) -> None:
        self._launcher.close()
