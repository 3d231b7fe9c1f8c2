"""The supervisor's end of one container: limits, forwarded ports, and the files that come back."""

import contextlib
import json
import os
import queue
import selectors
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from fairtrial.errors import Cancelled
from fairtrial.files.trees import EXECUTABLE, PLAIN, SYMLINK, File, is_inside, is_under
from fairtrial.sandbox.base import FinishedJob, Job
from fairtrial.sandbox.disk import Disk, Skip
from fairtrial.sandbox.guards import POLL_SECONDS, JobGuard
from fairtrial.sandbox.inside import protocol

_MAX_SILENT_SECONDS = 600
_HEARTBEAT_SECONDS = 2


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


class ContainerSession(JobGuard):
    """Talks to one container's first process; see inside/protocol.py for the messages."""

    def __init__(self, job: Job, disk: ReceivedDisk, cancelled: threading.Event) -> None:
        super().__init__(job, cancelled)
        self.report: dict[str, Any] = {}  # the last message, once it has come
        self._disk = disk
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._connections: dict[int, socket.socket] = {}
        self._is_running = False
        self._seconds = 0.0
        self._incoming_file: Path | None = None

    def run(self, greeting: bytes, stdin: IO[bytes], stdout: IO[bytes]) -> FinishedJob | None:
        """Send `greeting` and return the finished job, or None if the container gave no result."""
        self._outbox.put(greeting)
        # On a thread of its own, or each side could wait for the other to read.
        threading.Thread(target=self._write, args=(stdin,), daemon=True).start()
        try:
            self._read(stdout)
        finally:
            self._outbox.put(b"")
            for connection in self._connections.values():
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        if not self.report:
            return None
        self._disk.deleted = self.report["deleted"]
        return self.result(self.report["code"], self._seconds, self.report["counters"], self._disk)

    def _read(self, stdout: IO[bytes]) -> None:
        reader = protocol.FrameReader()
        heard_at = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(stdout, selectors.EVENT_READ)
            while not self.report and time.monotonic() - heard_at < _MAX_SILENT_SECONDS:
                if selector.select(POLL_SECONDS):
                    chunk = os.read(stdout.fileno(), 1 << 20)
                    if not chunk:
                        return
                    heard_at = time.monotonic()
                    for message in reader.feed(chunk):
                        self._receive(*message)
                if self.cancelled.is_set():
                    raise Cancelled
                if self._is_running and not self.is_ending:
                    self.check_time()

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

    def _receive(self, kind: int, channel: int, data: bytes) -> None:
        if kind == protocol.START:
            self._is_running = True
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
            self._is_running = False
            self._seconds = time.monotonic() - self.started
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
                self._outbox.put(protocol.frame(protocol.STREAM, data, channel))
        self._outbox.put(protocol.frame(protocol.CLOSE, b"", channel))

    def _request_end(self) -> None:
        self._outbox.put(protocol.frame(protocol.STOP))

    def _filled_disk(self) -> bool:
        return bool(self.report["disk"] >= self.job.envelope.disk)
