"""The per-user cache of things that are built once and named by their content."""

import fcntl
import os
import uuid
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from fairtrial.errors import FairtrialError
from fairtrial.files.ownership import make_folder, remove_tree
from fairtrial.files.text import write_atomically

_KEY_LENGTH = 32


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

    def has(self, kind: str, key: str) -> bool:
        """Say whether `entry` has already built this folder."""
        return self._path(kind, key).is_dir()

    def lock(self, kind: str, key: str) -> FileLock:
        """Return the lock that lets one process at a time build an entry."""
        return FileLock(self.folder("locks") / f"{kind}-{key[:_KEY_LENGTH]}")

    def entry(self, kind: str, key: str, build: Callable[[Path], None]) -> Path:
        """Return the folder for a key, filled by `build` once. It is named only when complete."""
        path = self._path(kind, key)
        if not path.is_dir():
            with self.lock(kind, key):
                if not path.is_dir():
                    draft = self.folder(kind) / f"{path.name}.part"
                    remove_tree(draft)
                    try:
                        build(make_folder(draft))
                        draft.rename(path)
                    finally:
                        remove_tree(draft)
        os.utime(path)
        return path

    def read(self, kind: str, key: str) -> bytes | None:
        path = self._path(kind, key)
        try:
            os.utime(path)  # Pruning goes by the last use.
            return path.read_bytes() or None
        except FileNotFoundError:
            return None

    def write(self, kind: str, key: str, data: bytes) -> None:
        write_atomically(self.folder(kind) / key[:_KEY_LENGTH], data)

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

    def _path(self, kind: str, key: str) -> Path:
        return self.root / kind / key[:_KEY_LENGTH]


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

    def close(self) -> None:
        if self._lock is not None:
            remove_tree(self.path)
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
