"""The supervisor's end of one container: limits, forwarded ports, and the files that come back."""

import contextlib
import itertools
import json
import os
import queue
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import Popen
from typing import IO, Any

from fairtrial.errors import Cancelled
from fairtrial.files.ownership import make_folder
from fairtrial.files.trees import EXECUTABLE, PLAIN, SYMLINK, File, is_inside, is_under
from fairtrial.sandbox.base import FinishedJob, Job
from fairtrial.sandbox.container.tool import container_failure
from fairtrial.sandbox.disk import Disk, Skip
from fairtrial.sandbox.guards import POLL_SECONDS, JobGuard
from fairtrial.sandbox.inside import protocol

_MAX_SILENT_SECONDS = 600
_HEARTBEAT_SECONDS = 2
_ARCHIVE_CHUNK = 1 << 20


class ReceivedDisk(Disk):
    """A disk filled from a container: `root` holds what it wrote, `deleted` what it removed."""

    deleted: Sequence[str] = ()

    def touched_paths(self, folder: str, skip: Skip) -> Iterator[tuple[str, int | None]]:
        paths: dict[str, int | None] = {}
        for path in self.deleted:
            if is_under(path, folder) and "/.git/" not in path:
                paths[path] = None
        paths.update(super().touched_paths(folder, skip))
        return iter(paths.items())


class Link:
    """The pipes to one container's first process; see inside/protocol.py for the messages.

    `folder` takes the files that come back, and holds what the engine prints, as `log`.
    """

    def __init__(self, client: Popen[bytes], folder: Path, cancelled: threading.Event) -> None:
        assert client.stdin and client.stdout
        self.is_idle = False  # whether its last job has given a result
        self._stdout = client.stdout
        self._folder = folder
        self._cancelled = cancelled
        self._job_numbers = itertools.count()
        self._reader = protocol.FrameReader()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # On a thread of its own, or each side could wait for the other to read.
        threading.Thread(target=self._write, args=(client.stdin,), daemon=True).start()

    def send(self, data: bytes) -> None:
        self._outbox.put(data)

    def send_plan(self, plan: Mapping[str, object], archive: bytes = b"") -> None:
        """Send a plan, after the archive that belongs to it."""
        for start in range(0, len(archive), _ARCHIVE_CHUNK):
            self.send(protocol.frame(protocol.DATA, archive[start : start + _ARCHIVE_CHUNK]))
        self.send(protocol.frame(protocol.START, json.dumps(plan).encode()))

    def run(
        self, job: Job, plan: Mapping[str, object], archive: bytes = b""
    ) -> tuple[FinishedJob, dict[str, Any]]:
        """Have a plan carried out. Return the finished job, and the counters of its cgroup."""
        self.is_idle = False
        disk = ReceivedDisk(make_folder(self._folder / str(next(self._job_numbers))), job.layers)
        session = _Session(job, disk, self._cancelled, self.send)
        self.send_plan(plan, archive)
        try:
            self._read(session)
        finally:
            session.close_connections()
        if not (report := session.report):
            raise container_failure((self._folder / "log").read_text(errors="replace"))
        self.is_idle = True
        disk.deleted = report.get("deleted", ())
        finished = session.result(report["code"], session.seconds, report["counters"], disk)
        return finished, report["counters"]

    def close(self) -> None:
        """Close the container's input, at which it ends."""
        self._outbox.put(b"")

    def _read(self, session: "_Session") -> None:
        heard_at = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(self._stdout, selectors.EVENT_READ)
            while not session.report and time.monotonic() - heard_at < _MAX_SILENT_SECONDS:
                if selector.select(POLL_SECONDS):
                    chunk = os.read(self._stdout.fileno(), 1 << 20)
                    if not chunk:
                        return
                    heard_at = time.monotonic()
                    for message in self._reader.feed(chunk):
                        session.receive(*message)
                if self._cancelled.is_set():
                    raise Cancelled
                if session.is_running and not session.is_ending:
                    session.check_time()

    def _write(self, stdin: IO[bytes]) -> None:
        with contextlib.suppress(OSError, ValueError), stdin:
            while True:
                try:
                    data = self._outbox.get(timeout=_HEARTBEAT_SECONDS)
                except queue.Empty:
                    data = protocol.frame(protocol.READING)
                if not data:
                    return
                stdin.write(data)
                stdin.flush()


class _Session(JobGuard):
    """Follows one job in a container, from the messages about it."""

    def __init__(
        self,
        job: Job,
        disk: ReceivedDisk,
        cancelled: threading.Event,
        send: Callable[[bytes], None],
    ) -> None:
        super().__init__(job, cancelled)
        self.report: dict[str, Any] = {}  # the last message, once it has come
        self.is_running = False
        self.seconds = 0.0
        self._disk = disk
        self._send = send
        self._connections: dict[int, socket.socket] = {}
        self._incoming_file: Path | None = None

    def close_connections(self) -> None:
        for connection in self._connections.values():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def receive(self, kind: int, channel: int, data: bytes) -> None:
        if kind == protocol.START:
            self.is_running = True
            self.start_clock()
        elif kind == protocol.OUTPUT:
            self.add_output(data)
        elif kind == protocol.READING:
            reading = json.loads(data)
            self.add_reading(reading)
            if reading.get("disk", 0) >= self.job.envelope.disk:
                self.end("out_of_disk")
        elif kind in (protocol.OPEN, protocol.STREAM, protocol.CLOSE):
            self._relay(kind, channel, data)
        elif kind == protocol.STOP:
            self.is_running = False
            self.seconds = time.monotonic() - self.started
        elif kind == protocol.FILE:
            self._begin_file(json.loads(data))
        elif kind == protocol.DATA and self._incoming_file:
            with open(self._incoming_file, "ab") as stream:
                stream.write(data)
        elif kind == protocol.END:
            self.report = json.loads(data)

    def _begin_file(self, header: dict[str, Any]) -> None:
        self._incoming_file = None
        path = header["path"]
        if not is_inside(path):
            return
        if header["link"]:
            self._disk.write_files({path: File(os.fsencode(header["link"]), SYMLINK)})
        else:
            self._disk.write_files({path: File(b"", EXECUTABLE if header["executable"] else PLAIN)})
            self._incoming_file = self._disk.root / path

    def _relay(self, kind: int, channel: int, data: bytes) -> None:
        with contextlib.suppress(OSError, KeyError):
            if kind == protocol.OPEN:
                self._connections[channel], far_end = socket.socketpair()
                self.job.forwarded_ports[int(data)].accept(far_end)
                threading.Thread(target=self._relay_replies, args=(channel,), daemon=True).start()
            elif kind == protocol.STREAM:
                self._connections[channel].sendall(data)
            else:
                self._connections[channel].shutdown(socket.SHUT_WR)

    def _relay_replies(self, channel: int) -> None:
        with contextlib.suppress(OSError), self._connections[channel] as connection:
            while data := connection.recv(protocol.CHUNK):
                self._send(protocol.frame(protocol.STREAM, data, channel))
        self._send(protocol.frame(protocol.CLOSE, b"", channel))

    def _request_end(self) -> None:
        self._send(protocol.frame(protocol.STOP))

    def _filled_disk(self) -> bool:
        return bool(self.report["disk"] >= self.job.envelope.disk)
