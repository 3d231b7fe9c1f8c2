"""What the sandboxes that run on this kernel share: start the monitor, and watch the job."""

import contextlib
import itertools
import marshal
import os
import selectors
import socket
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fairtrial.errors import Cancelled, SandboxError
from fairtrial.files.cache import Cache, Scratch
from fairtrial.files.ownership import remove_tree
from fairtrial.records.manifest import Enforcement
from fairtrial.sandbox.base import FinishedJob, ForwardedPort, Job, Limit
from fairtrial.sandbox.cgroups import Cgroups
from fairtrial.sandbox.container.engine import sweep_leftovers
from fairtrial.sandbox.disk import Disk
from fairtrial.sandbox.guards import Guard, require_space
from fairtrial.sandbox.monitors import Monitors
from fairtrial.sandbox.system import ROOTS

TICK = 0.05


@dataclass(frozen=True)
class LaunchPlan:
    """What the monitor is asked to do; see launch.py."""

    command: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: str = "/"
    arguments: str | None = None
    stage: Sequence[tuple[str, list[str]]] = ()
    guest: int | None = None
    ports: Sequence[int] = ()


class Output:
    """The start and the end of a stream of any length."""

    def __init__(self, kept: int) -> None:
        self.half = kept // 2
        self.head, self.tail, self.size = bytearray(), bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = self.half - len(self.head)
        self.head += chunk[:room]
        self.tail += chunk[room:]
        if len(self.tail) > 2 * self.half:
            del self.tail[: -self.half]

    def __bytes__(self) -> bytes:
        del self.tail[: -self.half]
        missing = self.size - len(self.head) - len(self.tail)
        gap = b"\n[%d bytes left out]\n" % missing if missing else b""
        return bytes(self.head + gap + self.tail)


class LocalSandbox:
    def __init__(self, cache: Cache) -> None:
        self.scratch = Scratch(cache, sweep_leftovers)
        self.cgroups = Cgroups(self.scratch.path)
        self._cancelled = threading.Event()
        self._numbers = itertools.count()
        self._monitors = Monitors()

    def enforced(self, *, network: bool) -> dict[str, Enforcement]:
        kernel = self.cgroups.parents
        watched: Enforcement = "polling" if os.path.isdir("/proc/self/task") else "none"
        return {
            "timeout": "polling",
            "memory": "kernel" if "memory" in kernel else watched,
            "cpus": "kernel" if "cpu" in kernel else "none",
            "processes": "kernel" if "pids" in kernel else watched,
            "disk": "polling",
            "output": "polling",
            "network": "kernel" if network else "none",
        }

    def system_files(self, names: Collection[str]) -> list[Path]:
        return [Path(root) for root in ROOTS if not Path(root).is_symlink()]

    def prepare(self, job: Job, folder: Path) -> tuple[Disk, LaunchPlan]:
        """Make the job's disk in `folder`, keeping all that it can write under `folder/rw`."""
        raise NotImplementedError

    @contextlib.contextmanager
    def run(self, job: Job) -> Iterator[FinishedJob]:
        if self._cancelled.is_set():
            raise Cancelled
        folder = self.scratch.path / str(next(self._numbers))
        try:
            require_space(self.scratch.path)
            try:
                (folder / "rw").mkdir(parents=True)
                finished = self._execute(job, folder, *self.prepare(job, folder))
            except OSError as error:
                require_space(self.scratch.path)
                raise SandboxError(f"the sandbox could not be set up: {error}") from error
            if finished.limit != "out_of_disk":
                # Whatever failed may have failed for want of space.
                require_space(self.scratch.path)
            yield finished
        finally:
            remove_tree(folder)

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self._monitors.close()
        self.cgroups.close()
        self.scratch.close()

    def _execute(self, job: Job, folder: Path, disk: Disk, launch: LaunchPlan) -> FinishedJob:
        with contextlib.ExitStack() as stack:
            group = self.cgroups.create(job.envelope)
            stack.callback(group.remove)
            plan = asdict(launch) | {"cgroups": group.entrances, "file_size": job.envelope.disk}
            (folder / "plan").write_bytes(marshal.dumps(plan))
            guard = Guard(job.envelope, group, folder / "rw")
            control, theirs = (stack.enter_context(end) for end in socket.socketpair())
            watch = _Watch(job, guard, control, self._cancelled, shared=not launch.ports)
            stack.callback(watch.close)
            pipe, their_pipe = os.pipe()
            stack.callback(os.close, pipe)
            stack.callback(_wait_for_end, control)
            with theirs, open(their_pipe, "wb"), _input_file(folder, job.stdin) as stdin:
                monitor = self._monitors.start(
                    folder / "plan", [stdin, their_pipe, theirs.fileno()]
                )
            return watch.until_finished(monitor, pipe, disk)


def _wait_for_end(control: socket.socket) -> None:
    """The monitor ends every process of the job before it lets go of its socket."""
    with contextlib.suppress(OSError):
        control.shutdown(socket.SHUT_WR)
        while control.recv(4096):
            pass


@contextlib.contextmanager
def _input_file(folder: Path, data: bytes) -> Iterator[int]:
    """A file, since some programs wait on a pipe; in memory where possible, so it has no path."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("stdin")
    else:
        descriptor = os.open(folder / "stdin", os.O_RDWR | os.O_CREAT)
    with open(descriptor, "r+b") as stream:
        stream.write(data)
        stream.seek(0)
        yield descriptor


class _Watch:
    def __init__(
        self,
        job: Job,
        guard: Guard,
        control: socket.socket,
        cancelled: threading.Event,
        shared: bool,
    ) -> None:
        self.job, self.guard, self.control, self.cancelled = job, guard, control, cancelled
        self.selector = selectors.DefaultSelector()
        self.output, self.reply = Output(job.kept_output), b""
        self.listeners: list[socket.socket] = []
        self.limit: Limit | None = None
        self.ending = False
        for door in job.doors if shared else ():
            door.host_socket.listen(256)
            self._listen(door.host_socket.dup(), door)

    def close(self) -> None:
        self.selector.close()
        for listener in self.listeners:
            listener.close()

    def until_finished(self, monitor: int, pipe: int, disk: Disk) -> FinishedJob:
        with contextlib.suppress(OSError):
            # Lets a job that runs as another user open /dev/stdout.
            os.fchmod(pipe, 0o666)
        os.set_blocking(pipe, False)
        self.selector.register(pipe, selectors.EVENT_READ)
        self.selector.register(self.control, selectors.EVENT_READ)
        started = checked = time.monotonic()
        running = True
        while running:
            for key, _ in self.selector.select(TICK):
                if key.fd == pipe:
                    self._read_output(pipe)
                elif key.fileobj is self.control:
                    running = self._read_control()
                else:
                    with contextlib.suppress(OSError):
                        key.data[1].accept(key.data[0].accept()[0])
            if running and not self.ending and (moment := time.monotonic()) - checked >= TICK:
                checked = moment
                self._enforce(monitor, moment - started)
        while pipe in self.selector.get_map() and self._read_output(pipe):
            pass
        return self._result(time.monotonic() - started, disk)

    def _listen(self, listener: socket.socket, door: ForwardedPort) -> None:
        listener.setblocking(False)
        self.listeners.append(listener)
        self.selector.register(listener, selectors.EVENT_READ, (listener, door))

    def _read_output(self, pipe: int) -> bool:
        try:
            chunk = os.read(pipe, 1 << 16)
        except BlockingIOError:
            return False
        if not chunk:
            self.selector.unregister(pipe)
        self.output.add(chunk)
        if self.output.size > self.job.envelope.output:
            self._end("output_limit")
        return bool(chunk)

    def _read_control(self) -> bool:
        try:
            data, descriptors, _, _ = socket.recv_fds(self.control, 4096, 1)
        except ConnectionError:
            return False
        for descriptor in descriptors:
            self._listen(socket.socket(fileno=descriptor), self.job.doors[len(self.listeners)])
        self.reply += data
        return bool(data)

    def _enforce(self, monitor: int, seconds: float) -> None:
        if self.cancelled.is_set() or (self.job.should_stop and self.job.should_stop()):
            self._end(None)
        elif seconds > self.job.envelope.timeout:
            self._end("timeout")
        elif limit := self.guard.check(monitor):
            self._end(limit)

    def _end(self, limit: Limit | None) -> None:
        if not self.ending:
            self.ending, self.limit = True, limit
            with contextlib.suppress(OSError):
                self.control.shutdown(socket.SHUT_WR)

    def _result(self, seconds: float, disk: Disk) -> FinishedJob:
        code, cpu, fault = [*self.reply.decode(errors="replace").lstrip().split(" ", 2), "", ""][:3]
        if self.cancelled.is_set() and not code.isdigit():
            raise Cancelled
        output = bytes(self.output)
        resources = self.guard.resources(float(cpu or 0))
        if (fault or not code) and not resources.memory_kills:
            last = output.decode(errors="replace").strip().rpartition("\n")[2][-300:]
            raise SandboxError(": ".join(filter(None, [fault or "the monitor died", last])))
        exit_code = int(code) if code.isdigit() else None
        limit = self.limit if exit_code is None else None
        if exit_code or not code:
            limit = self.limit or self.guard.explain_failure(resources)
        return FinishedJob(exit_code, limit, seconds, resources, output, disk)
