"""Start containers whose first process is ours, with their limits, and remove them again."""

import base64
import contextlib
import functools
import itertools
import json
import threading
from collections.abc import Iterator, Sequence
from importlib import resources
from subprocess import PIPE, Popen

from fairtrial.errors import Cancelled
from fairtrial.files.cache import Cache, Scratch
from fairtrial.files.ownership import make_folder, remove_tree
from fairtrial.files.trees import Changes
from fairtrial.records.envelope import Envelope
from fairtrial.sandbox.cgroups import cpu_shares
from fairtrial.sandbox.container.session import Link
from fairtrial.sandbox.container.tool import ContainerTool, sweep_leftovers
from fairtrial.sandbox.container.volumes import Volumes
from fairtrial.sandbox.grace import Grace
from fairtrial.sandbox.guards import require_space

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
_SHARED_MODULES = ("counters", "protocol", "files", "relay")


class Launcher:
    """Starts one process's containers. They end when `cancelled` is set."""

    def __init__(self, tool: ContainerTool, cache: Cache, cancelled: threading.Event) -> None:
        self.tool = tool
        self._cache = cache
        self._cancelled = cancelled
        self._numbers = itertools.count()
        self.scratch = Scratch(cache, sweep_leftovers)
        self.ownership = tool.ownership_options(self.scratch.path)
        self._run = [tool.program, "run", "--rm", "-i", "--user=0:0", "--log-driver=none"]
        self._run += self.ownership

    def volumes(self, image: str) -> Volumes:
        """Return a maker of volumes that works in an image."""
        return Volumes(self.tool, self._cache, self._run, image)

    @contextlib.contextmanager
    def start(
        self,
        image: str,
        envelope: Envelope,
        options: Sequence[str],
        python: str,
        modules: Sequence[str],
    ) -> Iterator[Link]:
        """Start a container in which `python` runs the last of some modules of inside/."""
        if self._cancelled.is_set():
            raise Cancelled
        require_space(self.scratch.path)
        folder = make_folder(self.scratch.path / str(next(self._numbers)))
        name = f"fairtrial-{self.scratch.path.name}-{folder.name}"
        command = [*self._run, f"--name={name}", *self._limit_options(envelope), *options]
        command += [f"--entrypoint={python}", image, "-I", "-S", "-c", _LOADER]
        try:
            with open(folder / "log", "wb") as log:
                # After a memory kill, Podman leaves a file named `oom` in its working folder.
                client = Popen(
                    command, stdin=PIPE, stdout=PIPE, stderr=log, cwd=folder, start_new_session=True
                )
            with client:
                link = Link(client, folder, self._cancelled)
                try:
                    link.send(_sources((*_SHARED_MODULES, *modules)))
                    yield link
                finally:
                    link.close()
                    if not link.is_idle:
                        self.tool.remove([name])
                        client.kill()
        finally:
            remove_tree(folder, Grace(self._cancelled).is_over)

    def close(self) -> None:
        sweep_leftovers(self.scratch.path)
        self.scratch.close(Grace(self._cancelled).is_over)

    def _limit_options(self, envelope: Envelope) -> list[str]:
        options = [f"--pids-limit={envelope.processes}"]
        if self.tool.name == "podman":
            # Its settings can share the host's processes, and inside/init.py ends all that it sees.
            options.append("--pid=private")
        if self.tool.limits_cpu:
            options.append(f"--cpu-shares={cpu_shares(envelope)}")
        if self.tool.limits_cpu and envelope.cpus.ceiling:
            cores, _ = self.tool.capacity
            options.append(f"--cpus={min(envelope.cpus.ceiling, cores)}")
        if ceiling := envelope.memory.ceiling:
            options += [f"--memory={ceiling}", f"--memory-swap={ceiling}"]
        return options


def encode_files(files: Changes) -> dict[str, tuple[str, int] | None]:
    """Return files as a plan carries them."""
    return {
        path: (base64.b64encode(file.data).decode(), file.mode) if file else None
        for path, file in files.items()
    }


@functools.cache
def _sources(modules: Sequence[str]) -> bytes:
    """Return some modules of inside/ as the loader reads them: their length, then JSON."""
    package = "fairtrial.sandbox.inside"
    sources = [("fairtrial", ""), ("fairtrial.sandbox", ""), (package, "")]
    for name in modules:
        sources.append((f"{package}.{name}", (resources.files(package) / f"{name}.py").read_text()))
    data = json.dumps(sources).encode()
    return b"%10d%s" % (len(data), data)
