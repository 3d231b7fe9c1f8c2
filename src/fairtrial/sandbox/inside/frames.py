"""Messages between the supervisor and a container's first process, on its stdin and stdout."""

from __future__ import annotations

import struct
from typing import Iterator

START, FILE, DATA, OUTPUT, OPEN, CLOSE, STREAM, READING, STOP, END = range(10)
_HEAD = struct.Struct(">BII")


def frame(kind: int, data: bytes = b"", channel: int = 0) -> bytes:
    return _HEAD.pack(kind, channel, len(data)) + data


class Unframer:
    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> Iterator[tuple[int, int, bytes]]:
        self.rest += chunk
        while len(self.rest) >= _HEAD.size:
            kind, channel, size = _HEAD.unpack_from(self.rest)
            if len(self.rest) < (end := _HEAD.size + size):
                return
            data = bytes(self.rest[_HEAD.size : end])
            del self.rest[:end]
            yield kind, channel, data
