"""The container sandbox. It shares no kernel, socket or folder with this machine."""

import base64
import contextlib
import functools
import itertools
import json
import subprocess
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from fairtrial.errors import Cancelled, SandboxError
from fairtrial.files.cache import Cache, Scratch
from fairtrial.files.json_access import get_str
from fairtrial.files.ownership import make_folder, remove_tree
from fairtrial.files.trees import File
from fairtrial.records.base import digest
from fairtrial.records.envelope import Cpus, Envelope
from fairtrial.records.manifest import Enforcement, Isolation
from fairtrial.sandbox.base import BASE_VARIABLES, HOME, SYSTEM_PATH, FinishedJob, Job
from fairtrial.sandbox.container.engine import ContainerTool, sweep_leftovers
from fairtrial.sandbox.container.images import Image, provide
from fairtrial.sandbox.container.session import ContainerSession, ReceivedDisk
from fairtrial.sandbox.container.volumes import Volumes
from fairtrial.sandbox.guards import require_space

_POWERS = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID")
_SMALL = Envelope(cpus=Cpus(floor=0.5, ceiling=0.5), timeout=600)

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
    def __init__(
        self,
        engine: ContainerTool,
        cache: Cache,
        image: Image,
        private: Sequence[Path] = (),
        note: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.engine, self.cache = engine, cache
        self.private = [path.resolve() for path in private]
        found = provide(engine, image, note)
        self.image = get_str(found, "Id").removeprefix("sha256:")
        self.scratch = Scratch(cache, sweep_leftovers)
        self._cancelled, self._numbers = threading.Event(), itertools.count()
        try:
            self._run = [
                engine.program,
                "run",
                "--rm",
                "-i",
                "--user=0:0",
                "--log-driver=none",
                *engine.adopt(self.scratch.path),
            ]
            self.volumes = Volumes(engine, cache, self._run, self.image)
            self.isolation = Isolation(
                kind=engine.name,
                version=engine.version,
                image=f"sha256:{self.image}",
                architecture=get_str(found, "Architecture"),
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
            job = Job(
                ["python3", "-c", _GATHER],
                Envelope(),
                folder=HOME,
                stdin="/".join(names).encode(errors="replace"),
            )
            with self.run(job) as done:
                if done.exit_code != 0:
                    raise SandboxError(
                        "the image could not be searched for copies of the project: "
                        f"{done.log[-300:]}"
                    )
                done.disk.freeze(folder)

        return [self.cache.entry("images", digest(self.image, ascii(sorted(names))), gather)]

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        sweep_leftovers(self.scratch.path)
        self.scratch.close()

    def _enforced(self) -> dict[str, Enforcement]:
        """An engine may accept a limit and ignore it, so ask a container what it was given."""
        with self._session(Job(["true"], _SMALL, folder=HOME)) as (_, counters):
            limits = {
                "memory": ("memory_limit", _SMALL.memory.ceiling),
                "cpus": ("cpu_limit", 50_000),
                "processes": ("process_limit", _SMALL.processes),
            }
            kept: dict[str, Enforcement] = {
                name: "kernel" if counters[key] == asked else "none"
                for name, (key, asked) in limits.items()
            }
        return {
            "timeout": "polling",
            **kept,
            "disk": "polling",
            "output": "polling",
            "network": "kernel",
        }

    @contextlib.contextmanager
    def _session(self, job: Job) -> Iterator[tuple[FinishedJob, dict[str, Any]]]:
        if self._cancelled.is_set():
            raise Cancelled
        require_space(self.scratch.path)
        folder = make_folder(self.scratch.path / str(next(self._numbers)))
        name = f"fairtrial-{self.scratch.path.name}-{folder.name}"
        try:
            options, plan = self._plan(job)
            command = [
                *self._run,
                f"--name={name}",
                *options,
                "--entrypoint=python3",
                self.image,
                "-I",
                "-S",
                "-c",
                _LOADER,
            ]
            session = ContainerSession(
                job, ReceivedDisk(make_folder(folder / "home"), job.layers), self._cancelled
            )
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with (
                open(folder / "log", "wb") as log,
                subprocess.Popen(command, stderr=log, start_new_session=True, **pipes) as process,
            ):
                assert process.stdin and process.stdout
                try:
                    finished = session.run(
                        _modules(), json.dumps(plan).encode(), process.stdin, process.stdout
                    )
                finally:
                    if not session.result:
                        self.engine.remove([name])
                        process.kill()
            if not (finished and session.result):
                said = (
                    (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2][-300:]
                )
                raise SandboxError(
                    f"the container failed: {said or 'it gave no result'}",
                    "The image needs python3 (3.8 or later), sh, cp and tar.",
                )
            yield finished, session.result["counters"]
        finally:
            remove_tree(folder)

    def _plan(self, job: Job) -> tuple[list[str], dict[str, Any]]:
        hidden, gathered = [*self.private, *job.hidden], self.cache.root / "images"
        layers = [f"/root/.layers/{place}" for place in range(len(job.layers))]
        volumes = {
            target: self.volumes.copy_of(layer)
            for target, layer in zip(layers, job.layers, strict=True)
        }
        links, options = {}, self._limits(job)
        for place, mount in enumerate(dict.fromkeys(job.mounts)):
            if mount.writable:
                options.append(f"--volume={self.volumes.shared(mount.source)}:{mount.target}")
            else:
                volumes[f"/mnt/{place}"] = self.volumes.copy_of(mount.source, hidden)
                links[mount.target] = f"/mnt/{place}/data"
        return [*options, *(f"--volume={name}:{target}:ro" for target, name in volumes.items())], {
            "home": HOME,
            "volumes": list(volumes),
            "layers": [f"{layer}/data" for layer in layers],
            "links": links,
            "writable": [mount.target for mount in job.mounts if mount.writable],
            "hidden": [
                "/" + "/".join(p.relative_to(gathered).parts[1:])
                for p in hidden
                if p.is_relative_to(gathered)
            ],
            "files": {path: _encoded(file) for path, file in job.files.items()},
            "stdin": base64.b64encode(job.stdin).decode(),
            "command": list(job.command),
            "folder": job.folder,
            "variables": BASE_VARIABLES | dict(job.variables),
            "system_path": SYSTEM_PATH,
            "ports": [door.port for door in job.doors],
            "disk": job.envelope.disk,
        }

    def _limits(self, job: Job) -> list[str]:
        envelope = job.envelope
        options = [
            "--hostname=dev",
            "--cap-drop=ALL",
            *(f"--cap-add={power}" for power in _POWERS),
            "--security-opt=no-new-privileges",
        ]
        # On the host's network, a door's port would be taken already.
        options += (
            ["--network=none"] if not job.network else [] if job.doors else ["--network=host"]
        )
        options += [
            f"--pids-limit={envelope.processes}",
            f"--cpu-shares={max(2, round(1024 * envelope.cpus.floor))}",
        ]
        if envelope.cpus.ceiling:
            options += [f"--cpus={min(envelope.cpus.ceiling, self.engine.size[0])}"]
        if ceiling := envelope.memory.ceiling:
            options += [f"--memory={ceiling}", f"--memory-swap={ceiling}"]
        return options


def _encoded(file: File | None) -> tuple[str, int] | None:
    return (base64.b64encode(file.data).decode(), file.mode) if file else None


@functools.cache
def _modules() -> bytes:
    package = "fairtrial.sandbox.inside"
    sources = [
        (f"{package}.{name}", (resources.files(package) / f"{name}.py").read_text())
        for name in ("counters", "frames", "init")
    ]
    data = json.dumps(
        [("fairtrial", ""), ("fairtrial.sandbox", ""), (package, ""), *sources]
    ).encode()
    return b"%10d%s" % (len(data), data)
