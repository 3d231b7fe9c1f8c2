"""Read the paths in an untrusted git index without running git. See gitformat-index(5)."""

import struct
from collections.abc import Iterator

from fairtrial.sandbox.inside.protocol import MAX_PATH

_HEADER = struct.Struct(">4sII")
_STATUS_SIZE = 40
_HAS_MORE_FLAGS = 0x40


def indexed_paths(index: bytes, hash_size: int) -> Iterator[bytes]:
    """Yield the paths of an index of version 2, 3 or 4, as far as it can be read."""
    try:
        signature, version, count = _HEADER.unpack_from(index)
        start = _HEADER.size
        path = b""
        for _ in range(count if signature == b"DIRC" else 0):
            flags_at = start + _STATUS_SIZE + hash_size
            name_at = flags_at + (4 if index[flags_at] & _HAS_MORE_FLAGS else 2)
            prefix = b""
            if version == 4:  # A path is given as a change to the end of the one before.
                dropped, name_at = _read_number(index, name_at)
                prefix = path[: len(path) - dropped]
            end = index.index(b"\0", name_at)
            path = (prefix + index[name_at:end])[: 2 * MAX_PATH]
            yield path
            start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
    except (struct.error, IndexError, ValueError):
        return


def _read_number(data: bytes, start: int) -> tuple[int, int]:
    """Return a number in git's encoding of varying length, and the offset after it."""
    number = -1
    for offset in range(start, start + 4):
        number = (number + 1) << 7 | data[offset] & 0x7F
        if data[offset] < 0x80:
            return number, offset + 1
    raise ValueError("the number is too long")
