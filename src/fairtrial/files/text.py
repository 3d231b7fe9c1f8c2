"""Read and write text files as editors and spreadsheets really save them."""

import math
import os
import re
import uuid
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.units import format_size

PARQUET = b"PAR1"
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
# gzip, Zstandard, xz, bzip2, Parquet and an old Excel workbook.
_PACKED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", PARQUET, b"\xd0\xcf\x11\xe0")
# The encodings that users bring. Where several fit, the lowest number wins: the library's own
# ranking goes by how much a text looks like prose, and takes a short table for Chinese UTF-16.
_ENCODINGS = {"utf_32": 0, "utf_16": 0, "utf_8": 1, "cp1252": 2, "utf_16_le": 3, "utf_16_be": 3}


def read_bytes(path: Path, limit: int) -> bytes:
    """Return a file's bytes, refusing more than `limit` of them and Git LFS pointers."""
    try:
        size = path.stat().st_size
        with open(path, "rb") as stream:
            # A pipe has no size, so the read is bounded too.
            data = b"" if size > limit else stream.read(size + 1 if size else limit + 1)
    except OSError as error:
        raise FairtrialError(f"cannot be read ({error.strerror})", file=path) from error
    if max(size, len(data)) > limit:
        fix = "Check that it is the right file, or split it."
        raise FairtrialError(f"is larger than the limit of {format_size(limit)}", fix, path)
    if data.startswith(b"version https://git-lfs"):
        cause = "is a Git LFS pointer, not the file itself"
        raise FairtrialError(cause, "Run `git lfs pull`.", path)
    return data


def decode(data: bytes, path: Path) -> str:
    """Return a file's bytes as text with Unix line ends, or refuse them if they are not text."""
    from charset_normalizer import from_bytes

    matches = from_bytes(
        data,
        cp_isolation=list(_ENCODINGS),
        threshold=math.inf,  # Logs and tables may look as messy as they like.
        preemptive_behaviour=False,  # A file may only be talking about `charset=`.
        steps=1,
        chunk_size=256,
    )
    candidates = [candidate for match in matches for candidate in (match, *match.submatch)]
    for match in sorted(candidates, key=lambda match: _ENCODINGS[match.encoding]):
        text = str(match)
        # Almost any bytes are valid UTF-16, so without a byte order mark it must start in Latin.
        is_accident = match.encoding in ("utf_16_le", "utf_16_be") and text[0] > "\xff"
        if not is_accident and "\0" not in text:
            if match.encoding == "cp1252":
                _refuse_damaged_utf8(data, text, path)
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise FairtrialError("is not a text file", "Save it as UTF-8 text.", path)


def _refuse_damaged_utf8(data: bytes, as_cp1252: str, path: Path) -> None:
    """Refuse UTF-8 that has a bad byte, which cp1252 would accept and turn into "cafÃ©"."""
    if data.decode(errors="ignore").isascii():  # This is quick, and true of nearly all cp1252.
        return
    from ftfy.badness import is_bad

    try:
        data.decode()
    except UnicodeDecodeError as error:
        if is_bad(as_cp1252):
            cause = f"is UTF-8 text with a byte that is not (0x{data[error.start]:02X})"
            line = data.count(b"\n", 0, error.start) + 1
            fix = "Correct that character, and save the file as UTF-8."
            raise FairtrialError(cause, fix, path, line) from None


def read_text_file(path: Path, limit: int) -> str:
    """Return the text of a file of at most `limit` bytes."""
    return decode(read_bytes(path, limit), path)


def strip_code_fence(text: str) -> str:
    """Remove the code fence that a copy from a web page or a chat brings."""
    if text.lstrip()[:3] != "```":
        return text
    return re.sub(r"\A(\s*)```.*|```\s*\Z", r"\1", text)


def write_atomically(path: Path, data: str | bytes, *, durable: bool = False) -> None:
    """Replace a file so that readers see the old content or the new, even after a crash."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as stream:
            stream.write(data.encode() if isinstance(data, str) else data)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def is_zip(start: bytes) -> bool:
    """Say whether these bytes begin a ZIP file: a bundle, an Inspect log or a workbook."""
    return start.startswith(_ZIP)


def is_packed(start: bytes) -> bool:
    """Say whether these bytes begin a compressed file or a binary table."""
    return start.startswith(_ZIP + _PACKED)


def canonical_key(key: str) -> str:
    """Return a key in lower case, with underscores in place of spaces and hyphens."""
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def with_home_expanded(path: str | Path) -> Path:
    """Return a path with `~` expanded. Unlike pathlib's, this allows for an unknown user."""
    return Path(os.path.expanduser(path))
