"""Jobs on this kernel, each under a monitor: the base of bubblewrap, and `--sandbox none`."""

import contextlib
import itertools
import marshal
import os
import selectors
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from fairtrial.errors import Cancelled, SandboxError
from fairtrial.files.cache import Cache, Scratch
from fairtrial.files.ownership import remove_tree
from fairtrial.records.manifest import Enforcement
from fairtrial.sandbox import guards
from fairtrial.sandbox.base import SYSTEM_FOLDERS, FinishedJob, ForwardedPort, Job
from fairtrial.sandbox.cgroups import Cgroup, Cgroups
from fairtrial.sandbox.container.tool import sweep_leftovers
from fairtrial.sandbox.disk import Disk
from fairtrial.sandbox.grace import Grace
from fairtrial.sandbox.inside.protocol import CHUNK

# Imported, not run by path, so that its bytecode is cached.
_SERVE = "import sys; sys.path.append(sys.argv[2]); import launch; launch.serve()"


@dataclass(frozen=True)
class LaunchPlan:
    """What a monitor is asked to start; see launch.py."""

    command: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: str = "/"
    bubblewrap_arguments: str | None = None  # the file that holds them
    staged_mounts: Sequence[tuple[str, list[str]]] = ()
    uid: int | None = None
    ports: Sequence[int] = ()  # to listen on in the job's own network namespace


class LocalSandbox:
    """Runs each job under a monitor, in a cgroup. Subclasses `prepare` its disk and command."""

    def __init__(self, cache: Cache) -> None:
        self.scratch = Scratch(cache, sweep_leftovers)
        self.cgroups = Cgroups(self.scratch.path)
        self.cancelled = threading.Event()
        self._job_numbers = itertools.count()
        self._fork_server = _ForkServer()

    def enforced(self, *, network: bool) -> dict[str, Enforcement]:
        """Return how each limit is kept on this machine."""
        controllers = self.cgroups.parents
        fallback: Enforcement = "polling" if os.path.isdir("/proc/self/task") else "none"
        return {
            "timeout": "polling",
            "memory": "kernel" if "memory" in controllers else fallback,
            "cpus": "kernel" if "cpu" in controllers else "none",
            "processes": "kernel" if "pids" in controllers else fallback,
            "disk": "polling",
            "output": "polling",
            "network": "kernel" if network else "none",
        }

    def system_files(self, names: Collection[str]) -> list[Path]:
        return [Path(root) for root in SYSTEM_FOLDERS if not Path(root).is_symlink()]

    def prepare(self, job: Job, folder: Path) -> tuple[Disk, LaunchPlan]:
        """Make the job's disk in `folder`, keeping all that it can write under `folder/rw`."""
        raise NotImplementedError

    @contextlib.contextmanager
    def run(self, job: Job) -> Iterator[FinishedJob]:
        if self.cancelled.is_set():
            raise Cancelled
        folder = self.scratch.path / str(next(self._job_numbers))
        try:
            guards.require_space(self.scratch.path)
            try:
                finished = self._execute(job, folder)
            except OSError as error:
                guards.require_space(self.scratch.path)
                raise SandboxError(f"the sandbox could not be set up: {error}") from error
            if finished.limit != "out_of_disk":
                # Whatever failed may have failed for want of space.
                guards.require_space(self.scratch.path)
            yield finished
        finally:
            remove_tree(folder, Grace(self.cancelled).is_over)

    def cancel(self) -> None:
        self.cancelled.set()

    def close(self) -> None:
        self._fork_server.close()
        self.cgroups.close()
        self.scratch.close(Grace(self.cancelled).is_over)

    def _execute(self, job: Job, folder: Path) -> FinishedJob:
        (folder / "rw").mkdir(parents=True)
        disk, launch = self.prepare(job, folder)
        with contextlib.ExitStack() as stack:
            group = self.cgroups.create(job.envelope)
            stack.callback(group.remove)
            plan = asdict(launch) | {"cgroups": group.join_files, "file_size": job.envelope.disk}
            (folder / "plan").write_bytes(marshal.dumps(plan))
            control, monitor_control = map(stack.enter_context, socket.socketpair())
            guard = _LocalGuard(job, group, folder / "rw", control, self.cancelled)
            stack.callback(guard.close)
            if not launch.ports:  # The job shares this machine's network.
                for port in job.forwarded_ports:
                    port.host_socket.listen(256)
                    guard.forward(port.host_socket.dup(), port)
            output, job_output = os.pipe()
            stack.callback(os.close, output)
            stack.callback(_wait_for_end, control)
            with monitor_control, open(job_output, "wb"), _input_file(folder, job.stdin) as stdin:
                descriptors = [stdin.fileno(), job_output, monitor_control.fileno()]
                monitor_pid = self._fork_server.start_monitor(folder / "plan", descriptors)
            return guard.watch(monitor_pid, output, disk)


def _wait_for_end(control: socket.socket) -> None:
    """Wait for the monitor to close its socket, which it does after ending the job's processes."""
    with contextlib.suppress(OSError):
        control.shutdown(socket.SHUT_WR)
        while control.recv(CHUNK):
            pass


@contextlib.contextmanager
def _input_file(folder: Path, data: bytes) -> Iterator[BinaryIO]:
    """Open a job's input as a file, since some programs wait on a pipe."""
    # In memory where possible, so that it has no path for the job to see.
    file = os.memfd_create("stdin") if hasattr(os, "memfd_create") else folder / "stdin"
    with open(file, "w+b") as stream:
        stream.write(data)
        stream.seek(0)
        yield stream


class _ForkServer:
    """The process that forks monitors. It ends when its socket closes, so it cannot outlive us."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None

    def start_monitor(self, plan: Path, descriptors: Sequence[int]) -> int:
        """Return a new monitor's pid. `descriptors` are the job's input, output and control."""
        with self._lock:
            if not self._process or self._process.poll() is not None:
                self.close()
                self._spawn()
            try:
                socket.send_fds(self._requests, [os.fsencode(plan)], descriptors)
                answer = self._requests.recv(CHUNK)
                if not answer:
                    raise ConnectionError("the process that starts monitors has died")
            except BaseException:
                self.close()  # Or a late answer would be taken for the next job's.
                raise
            return int(answer)

    def close(self) -> None:
        with self._lock:
            if process := self._process:
                self._process = None
                with self._requests, contextlib.suppress(OSError):
                    self._requests.shutdown(socket.SHUT_RDWR)
                process.wait()

    def _spawn(self) -> None:
        self._requests, server_end = socket.socketpair()
        with server_end:
            arguments = [_SERVE, str(server_end.fileno()), str(Path(__file__).parent)]
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[server_end.fileno()],
                start_new_session=True,
                env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
            )


class _LocalGuard(guards.JobGuard):
    """Watches a job on this machine, until its monitor reports on the `control` socket."""

    def __init__(
        self, job: Job, group: Cgroup, folder: Path, control: socket.socket, cancel: threading.Event
    ) -> None:
        super().__init__(job, cancel)
        self._group = group
        self._quota = guards.DiskQuota(folder, job.envelope.disk, Grace(cancel))
        self._control = control
        self._selector = selectors.DefaultSelector()
        self._listeners: list[socket.socket] = []
        self._report = b""

    def close(self) -> None:
        self._selector.close()
        for listener in self._listeners:
            listener.close()

    def forward(self, listener: socket.socket, port: ForwardedPort) -> None:
        """Hand the connections that arrive at a listener to a forwarded port."""
        listener.setblocking(False)
        self._listeners.append(listener)
        self._selector.register(listener, selectors.EVENT_READ, partial(_accept, listener, port))

    def watch(self, monitor_pid: int, output: int, disk: Disk) -> FinishedJob:
        """Read the job's output and enforce its limits until it has ended."""
        with contextlib.suppress(OSError):
            os.fchmod(output, 0o666)  # Lets a job that runs as another user open /dev/stdout.
        os.set_blocking(output, False)
        self._selector.register(output, selectors.EVENT_READ, partial(self._read_output, output))
        self._selector.register(self._control, selectors.EVENT_READ, self._read_control)
        self.start_clock()
        polled_at = self.started
        while self._control in self._selector.get_map():
            if not self.is_ending and time.monotonic() - polled_at >= guards.POLL_SECONDS:
                polled_at = time.monotonic()
                self._poll(monitor_pid)
            for key, _ in self._selector.select(guards.POLL_SECONDS):
                key.data()
        while output in self._selector.get_map() and self._read_output(output):
            pass
        return self._read_report(time.monotonic() - self.started, disk)

    def _read_output(self, output: int) -> bool:
        try:
            chunk = os.read(output, CHUNK)
        except BlockingIOError:
            return False
        if not chunk:
            self._selector.unregister(output)
        self.add_output(chunk)
        return bool(chunk)

    def _read_control(self) -> None:
        data = b""
        with contextlib.suppress(ConnectionError):
            data, descriptors, _, _ = socket.recv_fds(self._control, CHUNK, 1)
            for descriptor in descriptors:
                port = self.job.forwarded_ports[len(self._listeners)]
                self.forward(socket.socket(fileno=descriptor), port)
        self._report += data
        if not data:
            self._selector.unregister(self._control)

    def _poll(self, monitor_pid: int) -> None:
        if self.cancelled.is_set():
            self.end(None)
        self.check_time()
        counters = self._group.counters("memory", "processes")
        # What no cgroup counts is added up from /proc, and enforced here.
        threads = guards.threads_by_descendant(monitor_pid) if None in counters.values() else {}
        if counters["processes"] is None and sum(threads.values()) > self.job.envelope.processes:
            self.end("process_limit")
        if counters["memory"] is None:
            counters["memory"] = memory = sum(map(guards.anonymous_memory, threads))
            ceiling = self.job.envelope.memory.ceiling or float("inf")
            if memory > ceiling and sum(map(guards.proportional_memory, threads)) > ceiling:
                self.end("out_of_memory")
        self.add_reading(counters)
        if not self.is_ending and self._quota.is_spent():
            self.end("out_of_disk")

    def _request_end(self) -> None:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def _filled_disk(self) -> bool:
        return self._quota.is_spent(exact=True)

    def _read_report(self, seconds: float, disk: Disk) -> FinishedJob:
        report = self._report.lstrip(b"\n")  # Each forwarded port came with a newline.
        exit_code, cpu_seconds, fault = marshal.loads(report) if report else (None, 0.0, "")
        if self.cancelled.is_set() and exit_code is None:
            raise Cancelled
        counters = self._group.counters()
        counters["cpu_seconds"] = counters["cpu_seconds"] or round(cpu_seconds, 3)
        if (fault or not report) and not counters["memory_kills"]:
            log = bytes(self.output).decode(errors="replace")
            last_line = log.strip().rpartition("\n")[2][-300:]
            raise SandboxError(": ".join(filter(None, [fault or "the monitor died", last_line])))
        if not report:
            self.limit = self.limit or "out_of_memory"
        return self.result(exit_code, seconds, counters, disk)


def _accept(listener: socket.socket, port: ForwardedPort) -> None:
    with contextlib.suppress(OSError):
        port.accept(listener.accept()[0])
