"""What the supervisor and a container's first process agree on: constants, and framed messages."""

from __future__ import annotations

import os
import struct
from typing import Iterator

JOB_UID = 1000  # The user and group that a job sees itself as.
MAX_PATH = 2048
CHUNK = 1 << 16
# Through a shell, a failed exec is the command's exit code 127, not a fault of the sandbox.
SHELL_EXEC = ("/bin/sh", "-c", 'exec "$@"', "sh")
# The files that come back from a task's own container. The first reward file there is counts.
REWARD_FILES = ("reward.json", "reward.txt")
ARTIFACTS = "artifacts.tar"

# START carries the plan in, and comes back as the job starts; STOP likewise asks for and marks its
# end. OPEN, STREAM and CLOSE relay a connection. READING is counters out, and a heartbeat in.
# Each changed FILE is followed by its DATA, and END carries the result. DATA that is sent in is an
# archive for the plan that follows it.
START, FILE, DATA, OUTPUT, OPEN, CLOSE, STREAM, READING, STOP, END = range(10)
_HEADER = struct.Struct(">BII")


def frame(kind: int, data: bytes = b"", channel: int = 0) -> bytes:
    """Return a message as it is sent. `channel` numbers a relayed connection."""
    return _HEADER.pack(kind, channel, len(data)) + data


class FrameReader:
    """Splits a stream back into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> Iterator[tuple[int, int, bytes]]:
        """Yield the kind, channel and data of each message that this chunk completes."""
        self._buffer += chunk
        while len(self._buffer) >= _HEADER.size:
            kind, channel, size = _HEADER.unpack_from(self._buffer)
            end = _HEADER.size + size
            if len(self._buffer) < end:
                return
            data = bytes(self._buffer[_HEADER.size : end])
            del self._buffer[:end]
            yield kind, channel, data


def fingerprint(status: os.stat_result) -> tuple[int, ...]:
    """Return the part of a file's status that changes whenever the file does."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
