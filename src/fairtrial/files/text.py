"""Read and write text files as editors and spreadsheets really save them."""

import codecs
import os
import re
import uuid
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.units import format_size


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        size = path.stat().st_size
        with open(path, "rb") as stream:
            # A pipe has no size, so the read is bounded too.
            data = b"" if size > limit else stream.read(size + 1 if size else limit + 1)
    except OSError as error:
        raise FairtrialError(f"cannot be read ({error.strerror})", file=path) from error
    if max(size, len(data)) > limit:
        raise FairtrialError(
            f"is larger than the limit of {format_size(limit)}",
            "Check that it is the right file, or split it.",
            path,
        )
    if data.startswith(b"version https://git-lfs"):
        raise FairtrialError(
            "is a Git LFS pointer, not the file itself", "Run `git lfs pull`.", path
        )
    return data


def decode(data: bytes, path: Path) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:200]:
        encodings = ["utf-16-le" if data[1:2] == b"\0" else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise FairtrialError("is not a text file", "Save it as UTF-8 text.", path)


def read_text_file(path: Path, limit: int) -> str:
    return decode(read_bytes(path, limit), path)


def unfenced(text: str) -> str:
    """Without the code fence that a copy from a web page or a chat brings."""
    if text.lstrip()[:3] != "```":
        return text
    return re.sub(r"\A(\s*)```.*|```\s*\Z", r"\1", text)


def write_atomically(path: Path, data: str | bytes, *, durable: bool = False) -> None:
    """Readers see the old content or the new, whenever the process dies."""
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


PARQUET = b"PAR1"
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_OTHERS = {
    "gzip": b"\x1f\x8b",
    "Zstandard": b"\x28\xb5\x2f\xfd",
    "xz": b"\xfd7zXZ",
    "bzip2": b"BZh9",
    "Parquet": PARQUET,
    "an old Excel workbook": b"\xd0\xcf\x11\xe0",
}


def is_zip(start: bytes) -> bool:
    """Bundles, Inspect logs and workbooks are all ZIP files."""
    return start.startswith(_ZIP)


def is_packed(start: bytes) -> bool:
    return is_zip(start) or start.startswith(tuple(_OTHERS.values()))


def canonical_key(key: str) -> str:
    return key.strip().lower().replace("-", "_").replace(" ", "_")
