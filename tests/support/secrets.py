"""The forms that a secret may take in a file, and a search for it in any of them."""

import base64
import html
import io
import json
import shlex
import tarfile
import zipfile
from urllib.parse import quote, quote_plus

FORMS = {
    "plain": str,
    "json": json.dumps,
    "json within json": lambda text: json.dumps(json.dumps(text)),
    "python": ascii,
    "shell": shlex.quote,
    "url": quote,
    "form": quote_plus,
    "html": html.escape,
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64 for urls": lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
    "hexadecimal": lambda text: text.encode().hex(),
}


def holds(data, word):
    """Whether some bytes, or any archive in them, hold a word of letters and digits."""
    raw = word.encode()
    shifted = [raw[start:][: (len(raw) - start) // 3 * 3] for start in range(3)]
    forms = [raw, raw.hex().encode(), *map(base64.b64encode, shifted)]
    unwrapped = data.replace(b"\\n", b"").replace(b"\n", b"")
    if any(form in data or form in unwrapped for form in forms):
        return True
    return any(holds(member, word) for member in _members(data))


def _members(data):
    if data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from map(archive.read, archive.namelist())
    elif data.startswith(b"\x1f\x8b"):
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            yield from (archive.extractfile(each).read() for each in archive if each.isfile())
