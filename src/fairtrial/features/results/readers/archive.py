"""The JSON members of a ZIP file, Zstandard ones too, read within limits."""

import io
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import zstandard

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.base import MAX_BYTES, parsed
from fairtrial.files.trees import text_of
from fairtrial.units import MIB, format_size

MAX_RATIO, ANY_RATIO_BELOW = 200, 32 * MIB
_ZSTANDARD = 93
_DAMAGE = (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, struct.error, EOFError, OSError)


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                # Of members that share a name, the last one counts.
                self.members = {member.filename: member for member in archive.infolist()}
        except (*_DAMAGE, ValueError, NotImplementedError):
            raise self._damaged() from None
        size = sum(member.file_size for member in self.members.values())
        if size > max(ANY_RATIO_BELOW, MAX_RATIO * path.stat().st_size):
            cause = f"would expand to {size // MIB:,} MiB, over {MAX_RATIO} times its size"
            raise FairtrialError(cause, "Check that it is the right file.", path)

    def json(self, name: str) -> Any:
        if not (member := self.members.get(name)):
            return None
        if member.file_size > MAX_BYTES:
            cause = f"its member {name} is larger than the limit of {format_size(MAX_BYTES)}"
            raise FairtrialError(cause, "Check that it is the right file.", self.path)
        try:
            data = self._expand(member)
        except _DAMAGE:
            raise self._damaged() from None
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise self._damaged()
        return parsed(text_of(data).lstrip(), self.path / name)

    def _expand(self, member: zipfile.ZipInfo) -> bytes:
        """No more than it declares. zipfile reads Zstandard only from Python 3.14."""
        with open(self.path, "rb") as stream:
            stream.seek(member.header_offset + 26)
            stream.seek(sum(struct.unpack("<HH", stream.read(4))), io.SEEK_CUR)
            packed, most = stream.read(min(member.compress_size, MAX_BYTES)), member.file_size + 1
        if member.compress_type == _ZSTANDARD:
            reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            return reader.read(most)
        if member.compress_type == zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, most)
        return packed

    def _damaged(self) -> FairtrialError:
        return FairtrialError("is cut off or damaged", "Copy or download it again.", self.path)
