"""A bundle: a ZIP archive of a run and its git objects, with an index of their hashes."""

import contextlib
import hashlib
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated

from pydantic import Field, ValidationError

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import get_dict, get_int, parse_json
from fairtrial.files.text import is_zip
from fairtrial.files.trees import is_inside, list_files, parents
from fairtrial.records.base import Record
from fairtrial.store.bundle.commits import GitBundle
from fairtrial.store.bundle.run import check_run
from fairtrial.store.runs import Run
from fairtrial.store.versions import require_readable
from fairtrial.units import MIB

BUNDLE_FORMAT = 1
INDEX, RUN, ARM_FILES = "fairtrial-bundle.json", "run", "files"
MAX_INDEX, MAX_FILES, MAX_DEPTH = 128 * MIB, 500_000, 20
ALWAYS_ALLOWED, MAX_EXPANSION = 256 * MIB, 100
_AGAIN = "Get the bundle again, or make it again with `fairtrial export bundle`."
# What zipfile raises for bytes that are not as it wrote them.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


class BundleAltered(FairtrialError):
    """A bundle's content is not what its hashes say."""


class Index(Record):
    """`files` gives the SHA-256 of every other member of the archive."""

    format: int
    histories: Annotated[tuple[GitBundle, ...], Field(min_length=1)]
    files: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]]


@dataclass(frozen=True)
class Bundle:
    """A verified bundle, unpacked in `root`."""

    root: Path
    index: Index
    run: Run


def sha256_of(path: Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_bundle(root: Path, histories: tuple[GitBundle, ...], path: Path) -> None:
    """Pack all that is in `root`."""
    files = {name: sha256_of(root / name) for name in list_files(root)}
    index = Index(format=BUNDLE_FORMAT, histories=histories, files=files)
    for method in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
        with zipfile.ZipFile(path, "w", method, strict_timestamps=False) as archive:
            archive.writestr(INDEX, index.model_dump_json(indent=1))
            for name in files:
                archive.write(root / name, name)
        # Repetitive logs can shrink so far that a reader would refuse them.
        if not _expands_hugely(archive, path):
            break
    _check_members(archive, path)


def is_bundle(path: Path) -> bool:
    """By its content. The index comes first, so a truncated bundle is recognised too."""
    if not path.is_file():
        return False
    with open(path, "rb") as stream:
        start = stream.read(30 + len(INDEX))
    if not is_zip(start):
        return False
    if start.endswith(INDEX.encode()):
        return True
    with contextlib.suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
        return INDEX in archive.namelist()
    return False


@contextlib.contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Verify a bundle, and unpack it into a temporary folder. None of its code is run."""
    with tempfile.TemporaryDirectory(prefix="fairtrial-") as name:
        root = Path(name)
        with _archive(path) as archive:
            _check_members(archive, path)
            index = _read_index(archive, path)
            _extract(archive, index, root, path)
        run = Run(root / RUN)
        try:
            changed = check_run(run)
        except FairtrialError as error:
            raise FairtrialError(f"its run cannot be read: {error.cause}", _AGAIN, path) from None
        if changed:
            raise BundleAltered(f"task {changed[0]} is not the task that was run", _AGAIN, path)
        yield Bundle(root, index, run)


def _archive(path: Path) -> zipfile.ZipFile:
    if not path.is_file():
        cause = "is not a file" if path.exists() else "there is no such file"
        raise FairtrialError(cause, "Name the archive that `fairtrial export bundle` wrote.", path)
    try:
        return zipfile.ZipFile(path)
    except _DAMAGE:
        cause = "is truncated or damaged" if is_bundle(path) else "is not a bundle"
        raise FairtrialError(cause if path.stat().st_size else "is empty", _AGAIN, path) from None


def _expands_hugely(archive: zipfile.ZipFile, path: Path) -> bool:
    # zipfile yields no more of a member than its stated size.
    size = sum(member.file_size for member in archive.infolist())
    return size > max(ALWAYS_ALLOWED, MAX_EXPANSION * path.stat().st_size)


def _check_members(archive: zipfile.ZipFile, path: Path) -> None:
    if len(archive.infolist()) > MAX_FILES:
        raise FairtrialError(f"holds more than the limit of {MAX_FILES:,} files", None, path)
    if _expands_hugely(archive, path):
        raise FairtrialError(f"expands to over {MAX_EXPANSION} times its size", _AGAIN, path)
    for member in archive.infolist():
        name, kind = member.filename.removesuffix("/"), stat.S_IFMT(member.external_attr >> 16)
        if not is_inside(name) or "\\" in name:
            cause = "leaves the folder"
        elif kind not in (0, stat.S_IFREG, stat.S_IFDIR):
            cause = "is a link or a special file"
        elif name.count("/") > MAX_DEPTH:
            cause = f"is more than {MAX_DEPTH} folders deep"
        elif member.flag_bits & 1 or member.compress_type not in (0, zipfile.ZIP_DEFLATED):
            cause = "is encrypted, or not compressed with deflate"
        else:
            continue
        kind_of = "cannot be used" if INDEX in archive.namelist() else "is not a bundle"
        raise FairtrialError(f"{kind_of}: '{name[:200]}' {cause}", _AGAIN, path)


@contextlib.contextmanager
def _member(archive: zipfile.ZipFile, name: str, path: Path) -> Iterator[IO[bytes]]:
    try:
        with archive.open(name) as stream:
            yield stream
    except _DAMAGE:
        raise BundleAltered(f"{name} is damaged or altered", _AGAIN, path) from None


def _read_index(archive: zipfile.ZipFile, path: Path) -> Index:
    if INDEX not in archive.namelist():
        is_wrapped = any(name.endswith((INDEX, ".zip")) for name in archive.namelist())
        fix = (
            "It seems to hold one. Use the archive just as `export` wrote it."
            if is_wrapped
            else _AGAIN
        )
        raise FairtrialError(f"is not a bundle: it has no {INDEX}", fix, path)
    if archive.getinfo(INDEX).file_size > MAX_INDEX:
        raise FairtrialError(f"its index is over the limit of {MAX_INDEX // MIB}MiB", _AGAIN, path)
    with _member(archive, INDEX, path) as stream:
        document = parse_json(stream.read(MAX_INDEX))
    require_readable(get_int(get_dict(document), "format"), BUNDLE_FORMAT, path)
    try:
        return Index.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"its index is not valid ({'.'.join(map(str, first['loc']))}: {first['msg']})"
        raise FairtrialError(cause.replace("(: ", "("), _AGAIN, path) from None


def _extract(archive: zipfile.ZipFile, index: Index, root: Path, path: Path) -> None:
    present = {name for name in archive.namelist() if not name.endswith("/")} - {INDEX}
    wanted = index.files.keys() | {history.file for history in index.histories}
    if odd := sorted((present ^ index.files.keys()) | (wanted - present)):
        cause = "is not in its index" if odd[0] in present else "is missing"
        raise BundleAltered(f"{odd[0]} {cause}", _AGAIN, path)
    if both := sorted(present & {folder for name in present for folder in parents(name)}):
        raise FairtrialError(f"{both[0]} is both a file and a folder", _AGAIN, path)
    for name, expected in index.files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with _member(archive, name, path) as stream, open(root / name, "xb") as copy:
            while chunk := stream.read(MIB):
                copy.write(chunk)
        if sha256_of(root / name) != expected:
            raise BundleAltered(f"{name} does not match its hash", _AGAIN, path)
