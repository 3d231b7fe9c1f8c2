"""The container sandbox. It shares no kernel, socket or folder with this machine."""

import base64
import contextlib
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import get_str
from fairtrial.files.sandbox_paths import HOME
from fairtrial.records.base import digest
from fairtrial.records.envelope import Cpus, Envelope
from fairtrial.records.manifest import Enforcement, Isolation
from fairtrial.sandbox.base import BASE_VARIABLES, SYSTEM_PATH, FinishedJob, Job
from fairtrial.sandbox.cgroups import CPU_PERIOD
from fairtrial.sandbox.container.launcher import Launcher, encode_files
from fairtrial.sandbox.container.tool import (
    ContainerTool,
    Image,
    ensure_image,
)

_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID")
_PROBE_CPUS = 0.5
_PROBE = Envelope(cpus=Cpus(floor=_PROBE_CPUS, ceiling=_PROBE_CPUS), timeout=600)

# Copies each file that has one of the names on stdin into the working folder.
_GATHER = """\
import os, shutil, sys
names = set(sys.stdin.read().split("/"))
skipped = ("/proc", "/sys", "/dev", os.getcwd())
for folder, folders, files in os.walk("/"):
    folders[:] = [name for name in folders if os.path.join(folder, name) not in skipped]
    for path in (os.path.join(folder, name) for name in names.intersection(files)):
        if os.access(path, os.R_OK) and os.path.isfile(path):
            os.makedirs("." + folder, exist_ok=True)
            shutil.copyfile(path, "." + path)
"""


class Container:
    """Runs each job in a fresh container. `private` folders are left out of its volumes."""

    def __init__(
        self,
        tool: ContainerTool,
        cache: Cache,
        image: Image,
        private: Sequence[Path] = (),
        note: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.tool = tool
        self.cache = cache
        self.private = [path.resolve() for path in private]
        description = ensure_image(tool, image, note)
        self.image = get_str(description, "Id").removeprefix("sha256:")
        self.cancelled = threading.Event()
        self._launcher = Launcher(tool, cache, self.cancelled)
        try:
            self.volumes = self._launcher.volumes(self.image)
            self.isolation = Isolation(
                kind=tool.name,
                version=tool.version,
                image=f"sha256:{self.image}",
                architecture=get_str(description, "Architecture"),
                workspace="copy",
                isolated=True,
                enforced=self._enforced(),
            )
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def run(self, job: Job) -> Iterator[FinishedJob]:
        with self._session(job) as (finished, _):
            yield finished

    def system_files(self, names: Collection[str]) -> list[Path]:
        def gather(folder: Path) -> None:
            stdin = "/".join(names).encode(errors="replace")
            job = Job(["python3", "-c", _GATHER], Envelope(), folder=HOME, stdin=stdin)
            with self.run(job) as finished:
                if finished.exit_code != 0:
                    cause = "the image could not be searched for copies of the project"
                    raise SandboxError(f"{cause}: {finished.log[-300:]}")
                finished.disk.save_as_layer(folder)

        return [self.cache.entry("images", digest(self.image, ascii(sorted(names))), gather)]

    def cancel(self) -> None:
        self.cancelled.set()

    def close(self) -> None:
        self._launcher.close()

    def _enforced(self) -> dict[str, Enforcement]:
        """Return how each limit is kept, by trying: an engine may accept one and ignore it."""
        with self._session(Job(["true"], _PROBE, folder=HOME)) as (_, counters):
            cpu_quota = _PROBE_CPUS * CPU_PERIOD
            return {
                "timeout": "polling",
                "memory": "kernel" if counters["memory_limit"] == _PROBE.memory.ceiling else "none",
                "cpus": "kernel" if counters["cpu_limit"] == cpu_quota else "none",
                "processes": "kernel" if counters["process_limit"] == _PROBE.processes else "none",
                "disk": "polling",
                "output": "polling",
                "network": "kernel",
            }

    @contextlib.contextmanager
    def _session(self, job: Job) -> Iterator[tuple[FinishedJob, dict[str, Any]]]:
        """Run a job in a new container, and yield it with the final counters of its cgroup."""
        volume_options, plan = self._plan(job)
        options = [*_isolation_options(job), *volume_options]
        with self._launcher.start(self.image, job.envelope, options, "python3", ["init"]) as link:
            yield link.run(job, plan)

    def _plan(self, job: Job) -> tuple[list[str], dict[str, Any]]:
        """Return the options that mount a job's volumes, and the plan for inside/init.py."""
        hidden = [*self.private, *job.hidden]
        # `system_files` keeps its copies of an image's files at images/KEY/PATH.
        copies = self.cache.root / "images"
        copied = [path.relative_to(copies) for path in hidden if path.is_relative_to(copies)]
        layers = {f"/root/.layers/{index}": layer for index, layer in enumerate(job.layers)}
        read_only = {target: self.volumes.copy_of(layer) for target, layer in layers.items()}
        links = {}
        options = []
        for index, mount in enumerate(dict.fromkeys(job.mounts)):
            if mount.writable:
                options.append(f"--volume={self.volumes.writable(mount.source)}:{mount.target}")
            else:
                read_only[f"/mnt/{index}"] = self.volumes.copy_of(mount.source, hidden)
                links[mount.target] = f"/mnt/{index}/data"
        options += [f"--volume={name}:{target}:ro" for target, name in read_only.items()]
        return options, {
            "home": HOME,
            "volumes": list(read_only),
            "layers": [f"{layer}/data" for layer in layers],
            "links": links,
            "writable": [mount.target for mount in job.mounts if mount.writable],
            "hidden": ["/" + "/".join(path.parts[1:]) for path in copied],
            "files": encode_files(job.files),
            "stdin": base64.b64encode(job.stdin).decode(),
            "command": list(job.command),
            "folder": job.folder,
            "variables": BASE_VARIABLES | dict(job.variables),
            "system_path": SYSTEM_PATH,
            "network": job.network,
            "ports": [forwarded.port for forwarded in job.forwarded_ports],
            "disk": job.envelope.disk,
        }


def _isolation_options(job: Job) -> list[str]:
    options = ["--hostname=dev", "--security-opt=no-new-privileges", "--cap-drop=ALL"]
    options += [f"--cap-add={capability}" for capability in _CAPABILITIES]
    if not job.network:
        options.append("--network=none")
    elif not job.forwarded_ports:  # On the host's network, those would be taken already.
        options.append("--network=host")
    return options
