"""Open Inspect's .eval files, which are ZIP archives that may be compressed with Zstandard."""

import io
import sys
import zlib
from pathlib import Path
from typing import Any

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers import base
from fairtrial.files.trees import text_of
from fairtrial.units import MIB, format_size

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

_MAX_EXPANSION = 200
_ANY_EXPANSION_BELOW = 32 * MIB
_DAMAGE = (zipfile.BadZipFile, zlib.error, zstd.ZstdError, EOFError, OSError, ValueError)


class Archive:
    """A ZIP file of JSON, within limits on its size. Of members of one name, the last counts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._zip = zipfile.ZipFile(path)
        except (*_DAMAGE, NotImplementedError):
            raise self._damaged() from None
        self.members = {member.filename: member for member in self._zip.infolist()}
        size = sum(member.file_size for member in self.members.values())
        if size > max(_ANY_EXPANSION_BELOW, _MAX_EXPANSION * path.stat().st_size):
            cause = f"would expand to {size // MIB:,} MiB, over {_MAX_EXPANSION} times its size"
            raise FairtrialError(cause, "Check that it is the right file.", path)

    def json(self, name: str) -> Any:
        """Return a member's JSON, or None if there is no such member."""
        member = self.members.get(name)
        if not member:
            return None
        if member.file_size > base.MAX_BYTES:
            cause = f"its member {name} is larger than the limit of {format_size(base.MAX_BYTES)}"
            raise FairtrialError(cause, "Check that it is the right file.", self.path)
        try:
            data = self._read(member)
        except (*_DAMAGE, RuntimeError):  # zipfile raises the last for an encrypted member.
            raise self._damaged() from None
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise self._damaged()
        return base.first_json_value(text_of(data).lstrip(), self.path / name)

    def _read(self, member: zipfile.ZipInfo) -> bytes:
        """Return a member's bytes, expanding hardly more than the size that it states."""
        with self._zip.open(member) as stream:
            if member.compress_type != zipfile.ZIP_ZSTANDARD:
                return stream.read(member.file_size + 1)
            # zipfile stops after one Zstandard frame, and a large member has several. Opening the
            # member has left the file at the start of its data, so the frames are read from there.
            assert self._zip.fp
            frames = io.BytesIO(self._zip.fp.read(min(member.compress_size, base.MAX_BYTES)))
        return zstd.ZstdFile(frames).read(member.file_size + 1)

    def _damaged(self) -> FairtrialError:
        return FairtrialError("is cut off or damaged", "Copy or download it again.", self.path)
