"""The supervisor's end of one container: limits, doors, and the files that come back."""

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
from fairtrial.sandbox.base import FinishedJob, Job, Limit
from fairtrial.sandbox.disk import Disk, Skip
from fairtrial.sandbox.guards import Gauge
from fairtrial.sandbox.inside import frames
from fairtrial.sandbox.local import TICK, Output

PATIENCE = 600


class ReceivedDisk(Disk):
    """`root` holds what a job wrote, and `deleted` names what it removed."""

    def __init__(self, root: Path, layers: Sequence[Path]) -> None:
        super().__init__(root, layers)
        self.deleted: list[str] = []

    def touched(self, folder: str, skip: Skip) -> Iterator[tuple[str, int | None]]:
        found = dict(super().touched(folder, skip))
        gone = (
            path
            for path in self.deleted
            if is_under(path, folder) and "/.git/" not in path and not skip(path, False)
        )
        return iter((dict.fromkeys(gone) | found).items())

    def _is_whole(self, folder: str) -> bool:
        return False

    def _is_untouched(self, path: str, found: os.stat_result) -> bool:
        return False


class ContainerSession:
    def __init__(self, job: Job, disk: ReceivedDisk, cancelled: threading.Event) -> None:
        self.job, self.disk, self.cancelled = job, disk, cancelled
        self.output, self.gauge = Output(job.kept_output), Gauge(job.envelope)
        self.limit: Limit | None = None
        self.result: dict[str, Any] | None = None
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._connections: dict[int, socket.socket] = {}
        self._started = self._ended = 0.0
        self._is_ending = False
        self._file: Path | None = None

    def run(
        self, modules: bytes, plan: bytes, stdin: IO[bytes], stdout: IO[bytes]
    ) -> FinishedJob | None:
        """None if the container ended, or fell silent, with no result."""
        self._outbox.put(modules + frames.frame(frames.START, plan))
        # On a thread of its own, or each side could wait for the other to read.
        threading.Thread(target=self._write, args=(stdin,), daemon=True).start()
        reader, heard = frames.Unframer(), time.monotonic()
        try:
            with selectors.DefaultSelector() as selector:
                selector.register(stdout, selectors.EVENT_READ)
                while self.result is None and time.monotonic() - heard < PATIENCE:
                    if selector.select(TICK):
                        if not (chunk := os.read(stdout.fileno(), 1 << 20)):
                            break
                        heard = time.monotonic()
                        for message in reader.feed(chunk):
                            self._receive(*message)
                    self._enforce()
        finally:
            self._outbox.put(b"")
            for connection in self._connections.values():
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        return self._finished(self.result) if self.result else None

    def _write(self, stdin: IO[bytes]) -> None:
        with contextlib.suppress(OSError, ValueError), stdin:
            while True:
                try:
                    data = self._outbox.get(timeout=2)
                except queue.Empty:
                    data = frames.frame(frames.READING)
                if not data:
                    return
                stdin.write(data)
                stdin.flush()

    def _receive(self, kind: int, channel: int, data: bytes) -> None:
        if kind == frames.START:
            self._started, self.gauge = time.monotonic(), Gauge(self.job.envelope)
        elif kind == frames.OUTPUT:
            self.output.add(data)
            if self.output.size > self.job.envelope.output:
                self._end("output_limit")
        elif kind == frames.READING:
            reading = json.loads(data)
            is_full = reading.get("disk", 0) >= self.job.envelope.disk
            if limit := self.gauge.add(reading) or ("out_of_disk" if is_full else None):
                self._end(limit)
        elif kind in (frames.OPEN, frames.STREAM, frames.CLOSE):
            self._relay(kind, channel, data)
        elif kind == frames.STOP:
            self._ended = time.monotonic()
        elif kind == frames.FILE:
            self._begin_file(json.loads(data))
        elif kind == frames.DATA and self._file:
            with open(self._file, "ab") as stream:
                stream.write(data)
        elif kind == frames.END:
            self.result = json.loads(data)

    def _begin_file(self, said: dict[str, Any]) -> None:
        self._file, path, link = None, said["path"], said["link"]
        if is_inside(path):
            mode = SYMLINK if link else EXECUTABLE if said["executable"] else PLAIN
            self.disk.lay({path: File(os.fsencode(link or ""), mode)})
            self._file = None if link else self.disk.root / path

    def _relay(self, kind: int, channel: int, data: bytes) -> None:
        with contextlib.suppress(OSError, KeyError):
            if kind == frames.OPEN:
                self._connections[channel], theirs = socket.socketpair()
                self.job.doors[int(data)].accept(theirs)
                threading.Thread(target=self._answer, args=(channel,), daemon=True).start()
            elif kind == frames.STREAM:
                self._connections[channel].sendall(data)
            else:
                self._connections[channel].shutdown(socket.SHUT_WR)

    def _answer(self, channel: int) -> None:
        with contextlib.suppress(OSError), self._connections[channel] as connection:
            while data := connection.recv(1 << 16):
                self._outbox.put(frames.frame(frames.STREAM, data, channel))
        self._outbox.put(frames.frame(frames.CLOSE, b"", channel))

    def _enforce(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        if self._started and not (self._ended or self._is_ending):
            if self.job.should_stop and self.job.should_stop():
                self._end(None)
            elif time.monotonic() - self._started > self.job.envelope.timeout:
                self._end("timeout")

    def _end(self, limit: Limit | None) -> None:
        if not self._is_ending:
            self._is_ending, self.limit = True, limit
            self._outbox.put(frames.frame(frames.STOP))

    def _finished(self, result: dict[str, Any]) -> FinishedJob:
        code, resources = result["code"], self.gauge.resources(result["counters"])
        self.disk.deleted = result["deleted"]
        limit = self.limit if code is None else None
        if code:
            limit = self.limit or self.gauge.explain_failure(resources, result["disk"])
        return FinishedJob(
            code, limit, self._ended - self._started, resources, bytes(self.output), self.disk
        )
