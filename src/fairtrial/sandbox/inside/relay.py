"""A container's end of its talk with the supervisor: plans in; output, ports and counters out."""

from __future__ import annotations

import base64
import contextlib
import io
import json
import os
import resource
import select
import selectors
import socket
import subprocess
import tempfile
import time
from typing import IO, Any, Callable, Sequence

from fairtrial.sandbox.inside import protocol
from fairtrial.sandbox.inside.counters import CONTROLLERS, Counters, disk_use, read_counters
from fairtrial.sandbox.inside.protocol import CHUNK

MAX_SILENT_SECONDS = 60
POLL_SECONDS = 0.1
STDIN, STDOUT = 0, 1
_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_RISING_COUNTERS = ("cpu_seconds", "throttled_seconds", "memory_kills", "refused_forks")
# More than a pipe holds. A process that is left running may write without end.
_MOST_CHUNKS_AFTER_A_JOB = 32


def send(kind: int, data: object = b"", channel: int = 0) -> None:
    """Send the supervisor some bytes, or any other value as JSON."""
    payload = data if isinstance(data, bytes) else json.dumps(data).encode()
    unsent = protocol.frame(kind, payload, channel)
    while unsent:
        unsent = unsent[os.write(STDOUT, unsent) :]


def counters(*names: str) -> Counters:
    """Read the container's own cgroup, under v1 or v2."""
    root = "/sys/fs/cgroup"
    v1_folders = {name: f"{root}/{name}" for name in CONTROLLERS if os.path.isdir(f"{root}/{name}")}
    return read_counters({**dict.fromkeys(CONTROLLERS, root), **v1_folders}, names)


def send_file(
    path: str, stream: IO[bytes], link: str | None = None, *, executable: bool = False
) -> None:
    """Send the supervisor a file."""
    send(protocol.FILE, {"path": path, "link": link, "executable": executable})
    while chunk := stream.read(16 * CHUNK):
        send(protocol.DATA, chunk)


def start_job(
    plan: dict[str, Any],
    command: Sequence[str],
    variables: dict[str, str],
    drop_privileges: Callable[[], None],
) -> subprocess.Popen[bytes]:
    """Start a command with a plan's input, working folder and limit on the size of a file."""

    def become_job() -> None:
        # So that the kernel's choice of a victim never falls on the first process.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (plan["disk"], plan["disk"]))
        drop_privileges()

    # A verifier has no input, and must start even if its agent has broken /tmp.
    with tempfile.TemporaryFile() if plan["stdin"] else open(os.devnull, "r+b") as stdin:
        stdin.write(base64.b64decode(plan["stdin"]))
        stdin.seek(0)
        return subprocess.Popen(
            command,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=plan["folder"],
            env=variables,
            preexec_fn=become_job,
            start_new_session=True,
        )


class Relay:
    """Passes output, connections and counters between one job at a time and the supervisor.

    It ends the container when the supervisor falls silent.
    """

    def __init__(self) -> None:
        self._reader = protocol.FrameReader()
        self._plans: list[dict[str, Any]] = []
        self._received = io.BytesIO()
        self._connections: dict[int, socket.socket] = {}
        self._last_channel = 0
        self._output: IO[bytes] | None = None
        self._is_stopped = False
        self._heard_at = time.monotonic()
        self._next_walk = 0.0
        self._folders: list[str] = []
        self._disk_at_start = 0
        self._counters_at_start: Counters = {}
        self._selector = selectors.DefaultSelector()
        self._when_readable(STDIN, self._from_supervisor)

    def next_plan(self) -> dict[str, Any]:
        """Wait for the next job's plan, and return it."""
        while not self._plans:
            self._serve(POLL_SECONDS)
        return self._plans.pop(0)

    def take_received(self) -> IO[bytes]:
        """Return the data that came before the latest plan."""
        received, self._received = self._received, io.BytesIO()
        received.seek(0)
        return received

    def begin(self, ports: Sequence[int], folders: Sequence[str]) -> None:
        """Open a job's ports, and count from now what it uses and what it adds to some folders."""
        for index, port in enumerate(ports):
            listener = socket.create_server(("127.0.0.1", port), backlog=256)
            self._when_readable(listener, self._accept, index)
        self._folders = [*folders, *_TEMPORARY_FOLDERS]
        self._disk_at_start = disk_use(self._folders)
        self._counters_at_start = counters(*_RISING_COUNTERS)
        send(protocol.START)

    def watch(self, job: subprocess.Popen[bytes]) -> int | None:
        """Relay until a job's command ends, and return its exit code, or None if told to stop."""
        assert job.stdout
        self._output = job.stdout
        os.fchmod(job.stdout.fileno(), 0o666)
        self._when_readable(job.stdout, self._from_job)
        polled_at = time.monotonic()
        while job.returncode is None and not self._is_stopped:
            # A job that has closed its output is about to exit.
            self._serve(POLL_SECONDS if self._output else 0.005)
            job.returncode = _reap(job.pid)
            now = time.monotonic()
            if now - polled_at >= POLL_SECONDS:
                polled_at = now
                self._send_reading(now)
        return job.returncode

    def finish(self) -> Counters:
        """Send the rest of a job's output, close its ports, and return what it used."""
        for _ in range(_MOST_CHUNKS_AFTER_A_JOB):
            if self._output and select.select([self._output], [], [], 0)[0]:
                self._from_job(self._output)
        self._output = None
        for key in list(self._selector.get_map().values()):
            if isinstance(key.fileobj, socket.socket):
                self._selector.unregister(key.fileobj)
                key.fileobj.close()
        self._connections.clear()
        usage = counters()
        for name, earlier in self._counters_at_start.items():
            if (value := usage[name]) is not None:
                usage[name] = value - (earlier or 0)
        send(protocol.STOP)
        return usage

    def disk_used(self) -> int:
        return disk_use(self._folders) - self._disk_at_start

    def _when_readable(self, source: Any, handler: Callable[..., None], *args: int) -> None:
        self._selector.register(source, selectors.EVENT_READ, lambda: handler(source, *args))

    def _serve(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            key.data()
        if time.monotonic() - self._heard_at > MAX_SILENT_SECONDS:
            os._exit(1)

    def _send_reading(self, now: float) -> None:
        reading = counters("memory", "processes")
        if now > self._next_walk:
            reading["disk"] = self.disk_used()
            # Walking takes a twentieth of the time at most.
            self._next_walk = now + 20 * (time.monotonic() - now)
        send(protocol.READING, reading)

    def _from_job(self, pipe: IO[bytes]) -> None:
        """Read some output. That of an earlier job's processes is dropped, so that they go on."""
        chunk = os.read(pipe.fileno(), CHUNK)
        if not chunk:
            self._selector.unregister(pipe)
            self._output = None if pipe is self._output else self._output
        elif pipe is self._output:
            send(protocol.OUTPUT, chunk)

    def _from_supervisor(self, pipe: int) -> None:
        chunk = os.read(pipe, CHUNK)
        if not chunk:
            os._exit(1)
        self._heard_at = time.monotonic()
        for kind, channel, data in self._reader.feed(chunk):
            with contextlib.suppress(OSError, KeyError):
                if kind == protocol.START:
                    self._is_stopped = False
                    self._plans.append(json.loads(data))
                elif kind == protocol.DATA:
                    self._received.write(data)
                elif kind == protocol.STOP:
                    self._is_stopped = True
                elif kind == protocol.STREAM:
                    self._connections[channel].sendall(data)
                elif kind == protocol.CLOSE:
                    self._connections.pop(channel).shutdown(socket.SHUT_WR)

    def _accept(self, listener: socket.socket, port_index: int) -> None:
        connection = listener.accept()[0]
        connection.settimeout(10)  # A job that does not read must not be able to hold us.
        self._last_channel += 1
        self._connections[self._last_channel] = connection
        self._when_readable(connection, self._from_connection, self._last_channel)
        send(protocol.OPEN, port_index, self._last_channel)

    def _from_connection(self, connection: socket.socket, channel: int) -> None:
        data = b""
        with contextlib.suppress(OSError):
            data = connection.recv(CHUNK)
        send(protocol.STREAM if data else protocol.CLOSE, data, channel)
        if not data:
            self._selector.unregister(connection)


def _reap(job_pid: int) -> int | None:
    """Collect the children that have ended, and return the job's exit code if it is one."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return None
        if pid == job_pid:
            return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
