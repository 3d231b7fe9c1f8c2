"""The container sandbox. It shares no kernel, socket or folder with this machine."""

import base64
import contextlib
import functools
import itertools
import json
import os
import tarfile
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib import resources
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from fairtrial.errors import Cancelled, SandboxError
from fairtrial.files.cache import Cache, Scratch
from fairtrial.files.json_access import get_str
from fairtrial.files.ownership import make_folder, remove_tree
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import File, list_files
from fairtrial.records.base import digest
from fairtrial.records.envelope import Cpus, Envelope
from fairtrial.records.manifest import Enforcement, Isolation
from fairtrial.sandbox.base import BASE_VARIABLES, SYSTEM_PATH, FinishedJob, Job
from fairtrial.sandbox.cgroups import CPU_PERIOD, cpu_shares
from fairtrial.sandbox.container.session import ContainerSession, ReceivedDisk
from fairtrial.sandbox.container.tool import (
    LABEL,
    ContainerTool,
    Image,
    container_failure,
    ensure_image,
    sweep_leftovers,
)
from fairtrial.sandbox.grace import Grace
from fairtrial.sandbox.guards import require_space
from fairtrial.sandbox.inside import protocol

_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID")
_PROBE_CPUS = 0.5
_PROBE = Envelope(cpus=Cpus(floor=_PROBE_CPUS, ceiling=_PROBE_CPUS), timeout=600)

# The modules arrive on stdin, so that the image needs nothing of ours.
_LOADER = """\
import json, os, sys, types
def read(size):
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or os._exit(1)
    return data
for name, source in json.loads(read(int(read(10)))):
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
module.main()
"""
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
        self.scratch = Scratch(cache, sweep_leftovers)
        self._cancelled = threading.Event()
        self._job_numbers = itertools.count()
        try:
            self._run = [tool.program, "run", "--rm", "-i", "--user=0:0", "--log-driver=none"]
            self._run += tool.ownership_options(self.scratch.path)
            self.volumes = _Volumes(tool, cache, self._run, self.image)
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
        self._cancelled.set()

    def close(self) -> None:
        sweep_leftovers(self.scratch.path)
        self.scratch.close(Grace(self._cancelled).is_over)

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
        if self._cancelled.is_set():
            raise Cancelled
        require_space(self.scratch.path)
        folder = make_folder(self.scratch.path / str(next(self._job_numbers)))
        name = f"fairtrial-{self.scratch.path.name}-{folder.name}"
        try:
            volume_options, plan = self._plan(job)
            command = [*self._run, f"--name={name}", *self._limit_options(job), *volume_options]
            command += ["--entrypoint=python3", self.image, "-I", "-S", "-c", _LOADER]
            greeting = _modules() + protocol.frame(protocol.START, json.dumps(plan).encode())
            disk = ReceivedDisk(make_folder(folder / "home"), job.layers)
            session = ContainerSession(job, disk, self._cancelled)
            with open(folder / "log", "wb") as log:
                # After a memory kill, Podman leaves a file named `oom` in its working folder.
                client = Popen(
                    command, stdin=PIPE, stdout=PIPE, stderr=log, cwd=folder, start_new_session=True
                )
            with client:
                assert client.stdin and client.stdout
                try:
                    finished = session.run(greeting, client.stdin, client.stdout)
                finally:
                    if not session.report:
                        self.tool.remove([name])
                        client.kill()
            if not finished:
                raise container_failure((folder / "log").read_text(errors="replace"))
            yield finished, session.report["counters"]
        finally:
            remove_tree(folder, Grace(self._cancelled).is_over)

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
            "files": {path: _encode(file) for path, file in job.files.items()},
            "stdin": base64.b64encode(job.stdin).decode(),
            "command": list(job.command),
            "folder": job.folder,
            "variables": BASE_VARIABLES | dict(job.variables),
            "system_path": SYSTEM_PATH,
            "network": job.network,
            "ports": [forwarded.port for forwarded in job.forwarded_ports],
            "disk": job.envelope.disk,
        }

    def _limit_options(self, job: Job) -> list[str]:
        envelope = job.envelope
        options = ["--hostname=dev", "--security-opt=no-new-privileges", "--cap-drop=ALL"]
        options += [f"--cap-add={capability}" for capability in _CAPABILITIES]
        options.append(f"--pids-limit={envelope.processes}")
        if self.tool.name == "podman":
            # Its settings can share the host's processes, and inside/init.py ends all that it sees.
            options.append("--pid=private")
        if not job.network:
            options.append("--network=none")
        elif not job.forwarded_ports:  # On the host's network, those would be taken already.
            options.append("--network=host")
        if self.tool.limits_cpu:
            options.append(f"--cpu-shares={cpu_shares(envelope)}")
        if self.tool.limits_cpu and envelope.cpus.ceiling:
            cores, _ = self.tool.capacity
            options.append(f"--cpus={min(envelope.cpus.ceiling, cores)}")
        if ceiling := envelope.memory.ceiling:
            options += [f"--memory={ceiling}", f"--memory-swap={ceiling}"]
        return options


def _encode(file: File | None) -> tuple[str, int] | None:
    return (base64.b64encode(file.data).decode(), file.mode) if file else None


@functools.cache
def _modules() -> bytes:
    """Return the source of inside/ as the loader reads it: its length, then JSON."""
    package = "fairtrial.sandbox.inside"
    sources = [("fairtrial", ""), ("fairtrial.sandbox", ""), (package, "")]
    for name in ("counters", "protocol", "init"):
        sources.append((f"{package}.{name}", (resources.files(package) / f"{name}.py").read_text()))
    data = json.dumps(sources).encode()
    return b"%10d%s" % (len(data), data)


class _Volumes:
    """Makes volumes. Each holds its folder or file as `data`, and then an empty file `whole`."""

    def __init__(self, tool: ContainerTool, cache: Cache, run: Sequence[str], image: str) -> None:
        self.tool = tool
        self.cache = cache
        self._run_command = run
        self._image = image
        self._names: dict[object, str] = {}

    def writable(self, source: Path) -> str:
        """Return the volume that jobs share in place of a folder. It is never read back."""
        if source not in self._names:
            self._names[source] = self._ensure(digest(source.as_posix()), lambda _: None)
        return self._names[source]

    def copy_of(self, source: Path, hidden: Sequence[Path] = ()) -> str:
        """Return a volume with a copy of a file or folder, leaving out the `hidden` paths."""
        source = source.resolve()
        inside = [path for path in hidden if path.is_relative_to(source)]
        left_out = sorted(str(path.relative_to(source)) for path in inside)

        def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            entry.uid = entry.gid = protocol.JOB_UID
            entry.uname = entry.gname = ""
            path = Path(entry.name).relative_to("data")
            in_hidden_folder = any(str(folder) in left_out for folder in path.parents)
            is_hidden_file = str(path) in left_out and not entry.isdir()
            return None if in_hidden_folder or is_hidden_file else entry

        spec = (source, *left_out)
        if spec not in self._names:
            key = digest(ascii((spec, source.stat().st_ino, self._file_versions(source))))
            self._names[spec] = self._ensure(key, lambda tar: tar.add(source, "data", filter=keep))
        return self._names[spec]

    def _file_versions(self, source: Path) -> list[tuple[str, int, int]]:
        # Entries of our cache never change, but a user's folder may have since the last run.
        if source.is_relative_to(self.cache.root):
            return []
        paths = list_files(source) if source.is_dir() else [""]
        statuses = {path: os.lstat(source / path) for path in paths}
        return [(path, status.st_size, status.st_mtime_ns) for path, status in statuses.items()]

    def _ensure(self, key: str, fill: Callable[[tarfile.TarFile], None]) -> str:
        name = f"{LABEL}-{key[:24]}"
        with self.cache.lock("volumes", key):
            if not (self.cache.read("volumes", key) and self.tool.inspect("volume", name)):
                with contextlib.suppress(SandboxError):
                    self.tool.call("volume", "rm", "--force", name)
                label = f"--label={LABEL}={digest(str(self.cache.root))[:12]}"
                self.tool.call("volume", "create", label, name)
                self._send(name, fill)
                self.cache.write("volumes", key, f"{self.tool.name} {name}".encode())
        return name

    def _send(self, name: str, fill: Callable[[tarfile.TarFile], None]) -> None:
        options = ["--network=none", f"--volume={name}:/v", "--entrypoint=tar"]
        command = [*self._run_command, *options, self._image, "-x", "-C", "/v"]
        with (
            tempfile.TemporaryFile() as log,
            Popen(command, stdin=PIPE, stdout=log, stderr=log) as process,
        ):
            with (
                contextlib.suppress(BrokenPipeError),
                tarfile.open(fileobj=process.stdin, mode="w|") as archive,
            ):
                fill(archive)
                archive.addfile(tarfile.TarInfo("whole"))
            process.communicate()
            if process.returncode:
                log.seek(0)
                message = log.read().decode(errors="replace").strip()[-300:]
                cause = f"a volume could not be filled: {message}"
                raise SandboxError(cause, "The image needs `tar`.")
