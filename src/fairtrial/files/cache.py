"""The per-user cache of things that are built once and named by their content.

Each entry has a seal in the folder `seals`: a value's checksum, or the size of each file of a
folder. An entry that does not match its seal counts as absent, and so is made again.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import uuid
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from fairtrial.errors import FairtrialError
from fairtrial.files.ownership import make_folder, remove_tree
from fairtrial.files.text import write_atomically
from fairtrial.files.trees import list_files, read_file

_KEY_LENGTH = 32
_SEALS = "seals"
# Package managers keep changing these, and check them themselves.
_NEVER_SEALED = ("downloads",)
# The first release wrote no seals. Its entries are kept where making them again would need money
# or the network, and its JSON values only if they still parse.
_KEPT_FOLDERS = ("packages", "projects", "harnesses", "images", "histories")
_KEPT_VALUES = ("repositories", "resolutions", "secrets")
_KEPT_JSON = ("judgements", "tickets")
_checked_paths: set[Path] = set()


class Cache:
    """Folders and small values, each stored under a kind and a hash of what it was made from."""

    def __init__(self, root: Path | None = None) -> None:
        chosen = root or os.environ.get("FAIRTRIAL_CACHE")
        self.root = Path(chosen or platformdirs.user_cache_dir("fairtrial")).resolve()

    def folder(self, kind: str) -> Path:
        """Return the folder for one kind of entry, creating it if needed."""
        folder = self.root / kind
        try:
            # It holds copies of private repositories.
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            fix = "Set FAIRTRIAL_CACHE to a folder that you can write."
            raise FairtrialError(f"cannot make the cache ({error.strerror})", fix, folder) from None
        return folder

    def path(self, kind: str, key: str) -> Path:
        """Return where an entry is kept, whether or not it is there."""
        return self.root / kind / key[:_KEY_LENGTH]

    def has(self, kind: str, key: str) -> bool:
        """Say whether an entry is there, with no file lost or cut. A process checks each once."""
        path = self.path(kind, key)
        if not os.path.lexists(path):
            return False
        if path in _checked_paths or kind in _NEVER_SEALED:
            return True
        seal = self._read_seal(kind, key)
        if seal is None and kind in _KEPT_FOLDERS and path.is_dir():
            self.seal(kind, key)
        elif seal is None or not _has_sizes(path, seal):
            return False
        _checked_paths.add(path)
        return True

    def seal(self, kind: str, key: str, draft: Path | None = None) -> None:
        """Record the sizes that `has` expects: the entry's own, or those of its draft."""
        path = draft or self.path(kind, key)
        is_folder = path.is_dir() and not path.is_symlink()
        names = [f"/{name}" for name in list_files(path)] if is_folder else [""]
        sizes = {name: os.lstat(f"{path}{name}").st_size for name in names}
        self._write_seal(kind, key, json.dumps(sizes).encode())

    def remove_unused_seals(self) -> None:
        """Remove the seals of entries that are gone."""
        for seal in self.folder(_SEALS).iterdir():
            kind, _, key = seal.name.partition(".")
            if not (kind and os.path.lexists(self.path(kind, key))):
                seal.unlink()

    def lock(self, kind: str, key: str) -> FileLock:
        """Return the lock that lets one process at a time build an entry."""
        return FileLock(self.folder("locks") / f"{kind}-{key[:_KEY_LENGTH]}")

    def entry(self, kind: str, key: str, build: Callable[[Path], None]) -> Path:
        """Return the folder for a key, filled by `build` once. It is named only when complete."""
        path = self.path(kind, key)
        if not self.has(kind, key):
            with self.lock(kind, key):
                if not self.has(kind, key):
                    self._build(kind, key, build)
        os.utime(path)
        return path

    def read(self, kind: str, key: str) -> bytes | None:
        """Return a value, or None if it is absent, empty, cut or altered."""
        path = self.path(kind, key)
        try:
            os.utime(path)  # Pruning goes by the last use.
            data = path.read_bytes()
        except OSError:
            return None
        if seal := self._read_seal(kind, key):
            is_whole = seal == _checksum(data)
        else:
            is_whole = kind in _KEPT_VALUES or (kind in _KEPT_JSON and _is_json(data))
        return data if data and is_whole else None

    def write(self, kind: str, key: str, data: bytes) -> Path:
        """Store a value, in place of any that the key had, and return its file."""
        self._write_seal(kind, key, _checksum(data))
        write_atomically(self.folder(kind) / key[:_KEY_LENGTH], data)
        return self.path(kind, key)

    def forget(self, kind: str, key: str) -> None:
        """Remove a value, if there is one."""
        self.path(kind, key).unlink(missing_ok=True)

    def get_or_compute(self, kind: str, key: str, compute: Callable[[], bytes]) -> bytes:
        """Return the value for a key, computing and storing it if it is absent."""
        if data := self.read(kind, key):
            return data
        with self.lock(kind, key):
            data = self.read(kind, key)
            if data is None:
                data = compute()
                self.write(kind, key, data)
        return data

    def _build(self, kind: str, key: str, build: Callable[[Path], None]) -> None:
        path = self.path(kind, key)
        draft = self.folder(kind) / f"{path.name}.part"
        remove_tree(draft)
        try:
            build(make_folder(draft))
            self.seal(kind, key, draft)
            if not _is_same_folder(path, draft):  # If it is, another process may be using it.
                remove_tree(path)
                draft.rename(path)
            _checked_paths.add(path)
        finally:
            remove_tree(draft)

    def _read_seal(self, kind: str, key: str) -> bytes | None:
        with contextlib.suppress(OSError):
            return (self.root / _SEALS / _seal_name(kind, key)).read_bytes()
        return None

    def _write_seal(self, kind: str, key: str, seal: bytes) -> None:
        write_atomically(self.folder(_SEALS) / _seal_name(kind, key), seal)


def _seal_name(kind: str, key: str) -> str:
    return f"{kind}.{key[:_KEY_LENGTH]}"


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except ValueError:
        return False
    return True


def _has_sizes(path: Path, seal: bytes) -> bool:
    """Say whether each file that a seal lists is there, with its size."""
    try:
        sizes = json.loads(seal)
        return all(os.lstat(f"{path}{name}").st_size == size for name, size in sizes.items())
    except (OSError, ValueError, AttributeError):
        return False


def _is_same_folder(first: Path, second: Path) -> bool:
    """Say whether two folders hold the same files, byte for byte."""
    if not first.is_dir() or (paths := list_files(first)) != list_files(second):
        return False
    return all(read_file(first, path) == read_file(second, path) for path in paths)


class Scratch:
    """A process's working folder. Its lock tells the next process whether it is a leftover."""

    def __init__(self, cache: Cache, sweep: Callable[[Path], None]) -> None:
        parent = cache.folder("scratch")
        with cache.lock("scratch", "all"):
            for folder in parent.iterdir():
                lock = _try_lock(folder)
                if lock is not None:
                    sweep(folder)
                    remove_tree(folder)
                    os.close(lock)
            self.path = parent / uuid.uuid4().hex[:12]
            self.path.mkdir()
            self._lock = _try_lock(self.path)

    def close(self, should_stop: Callable[[], bool] | None = None) -> None:
        """Remove the folder. What is left when `should_stop` says so, the next process sweeps."""
        if self._lock is not None:
            remove_tree(self.path, should_stop)
            os.close(self._lock)
            self._lock = None


def _try_lock(folder: Path) -> int | None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
