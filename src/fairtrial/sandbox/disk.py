"""A job's home folder, seen from outside: what was put in, and what the job changed.

Everything here is read after the job's processes have ended, and follows no link.
"""

import contextlib
import os
import posixpath
import shutil
import stat
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from fairtrial.files import ownership, trees
from fairtrial.files.trees import Changes, File, is_under, list_files, lstat_beneath, parents
from fairtrial.sandbox.grace import Grace
from fairtrial.sandbox.inside.protocol import MAX_PATH, fingerprint

Skip = Callable[[str, bool], bool]
"""Given a path and whether it is a folder, says to leave it out."""


class Disk:
    """The files of a job's home folder: read-only `layers`, and the job's writes in `root`."""

    def __init__(self, root: Path, layers: Sequence[Path]) -> None:
        self.root = root
        self.layers = layers
        self._fingerprints: dict[str, tuple[int, ...]] = {}  # of files in `root` before the job
        self.grace = Grace(threading.Event())  # A sandbox replaces it with one that it can end.
        self._readable_folders = {""}
        self._last_written_folder = ""

    def write_files(self, files: Changes) -> None:
        """Write files into `root`, and delete those given as None. Deletions go first."""
        for path, file in sorted(files.items(), key=lambda item: (item[1] is not None, item[0])):
            if file is None and self.read_original(path) is None:
                continue
            for folder in parents(path):
                if not is_under(self._last_written_folder, folder):
                    self._ensure_folder(folder)
            self._last_written_folder = posixpath.dirname(path)
            self._remove(path)
            if file is None:
                self._mark_deleted(path)
            else:
                trees.write_file(self.root / path, file)
                ownership.chown_to_sandbox(self.root / path)

    def read_original(self, path: str) -> File | None:
        """Return a file as the layers have it."""
        for layer in reversed(self.layers):
            if lstat_beneath(layer, path):
                return trees.read_file(layer, path)
        return None

    def read_written(self, path: str, limit: int) -> File | None:
        """Return a file that the job wrote, unless it is larger than `limit`."""
        self.grace.check()
        parent, name = posixpath.split(path)
        for folder in parents(path):
            if folder not in self._readable_folders:
                status = self._status(folder)
                if status is None or not stat.S_ISDIR(status.st_mode):
                    return None
                self._make_readable(folder, status)
        status = self._status(path)
        if status is None or status.st_size > limit:
            return None
        self._make_readable(path, status)
        return trees.read_file(self.root / parent, name)

    def touched_paths(self, folder: str, skip: Skip) -> Iterator[tuple[str, int | None]]:
        """Yield the paths beneath a folder that may differ from the layers, with their sizes.

        The size is None where there is no longer a file. `skip` is asked only about what is there
        now, and about a folder before its contents.
        """
        top = lstat_beneath(self.root, folder) if folder else self.root.lstat()
        if top is None or not stat.S_ISDIR(top.st_mode):
            if top or self._is_whole(""):
                yield from ((path, None) for path in self._originals(folder))
            return
        pending = [(folder, top, self._is_whole(""))]
        while pending:
            parent, status, is_whole = pending.pop()
            self._make_readable(parent, status)
            is_whole = is_whole or self._is_whole(parent)
            prefix = f"{parent}/" if parent else ""
            names = sorted(os.listdir(self.root / parent))
            if is_whole:
                before = {name for root in self._layer_folders(parent) for name in os.listdir(root)}
                for name in sorted(before - set(names)):
                    yield from ((path, None) for path in self._originals(prefix + name))
            for path in (prefix + name for name in names):
                self.grace.check()
                status = os.lstat(f"{self.root}/{path}")
                is_folder = stat.S_ISDIR(status.st_mode)
                if skip(path, is_folder) or len(os.fsencode(path)) > MAX_PATH:
                    continue
                if is_folder:
                    pending.append((path, status, is_whole))
                    if self.read_original(path):
                        yield path, None
                elif self._fingerprints.get(path) != fingerprint(status):
                    is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
                    for replaced in self._originals(path):
                        if replaced != path or not is_file:
                            yield replaced, None
                    if is_file:
                        yield path, status.st_size

    def deleted_paths(self) -> set[str]:
        """Return the layers' files that the job removed."""
        return {path for path, size in self.touched_paths("", lambda *_: False) if size is None}

    def save_as_layer(
        self, layer: Path, keep: Sequence[str] = ("",), drop: Sequence[str] = ()
    ) -> None:
        """Move what the job wrote into a new layer. A layer cannot delete a file."""

        kept_folders = []

        def skip(path: str, is_folder: bool) -> bool:
            is_kept = any(is_under(path, root) for root in keep) and path not in drop
            holds_kept = is_folder and any(is_under(root, path) for root in keep)
            if is_folder and is_kept and not any(is_under(dropped, path) for dropped in drop):
                kept_folders.append(path)
            return path in drop or not (is_kept or holds_kept)

        created = {""}

        def create(folders: Sequence[str]) -> None:
            for folder in folders:
                if folder not in created:
                    created.add(folder)
                    ownership.make_folder(layer / folder)

        for path, size in list(self.touched_paths("", skip)):
            original = self.read_original(path)
            if size is None or (original and original == self.read_written(path, size)):
                continue
            create(parents(path))
            os.rename(self.root / path, layer / path)
        # Programs expect their empty folders, such as a database's or one for uploads.
        for path in kept_folders:
            if len(os.fsencode(path)) <= MAX_PATH and not self._layer_folders(path):
                create([*parents(path), path])

    def _status(self, path: str) -> os.stat_result | None:
        """Return the status of a path in `root`, whose parent is known to be a real folder."""
        with contextlib.suppress(OSError):
            return os.lstat(f"{self.root}/{path}")
        return None

    def _make_readable(self, path: str, status: os.stat_result) -> None:
        needed = stat.S_IRWXU if stat.S_ISDIR(status.st_mode) else stat.S_IRUSR
        is_plain = stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)
        if is_plain and status.st_mode & needed != needed:
            os.chmod(self.root / path, status.st_mode | needed)
        if stat.S_ISDIR(status.st_mode):
            self._readable_folders.add(path)

    def _layer_folders(self, path: str) -> list[Path]:
        return [layer / path for layer in self.layers if _is_folder(layer, path or ".")]

    def _originals(self, path: str) -> list[str]:
        """Return the layers' files at or beneath a path."""
        if folders := self._layer_folders(path):
            return sorted({f"{path}/{name}" for root in folders for name in list_files(root)})
        return [path] if any(lstat_beneath(layer, path) for layer in self.layers) else []

    def _ensure_folder(self, path: str) -> None:
        status = self._status(path)
        if status is None or not stat.S_ISDIR(status.st_mode):
            self._remove(path)
            ownership.make_folder(self.root / path)

    def _remove(self, path: str) -> None:
        status = self._status(path)
        if status and stat.S_ISDIR(status.st_mode):
            ownership.remove_tree(self.root / path)
        elif status:
            os.unlink(self.root / path)

    def _mark_deleted(self, path: str) -> None:
        """Hide a layer's file from the job, where removing it from `root` is not enough."""

    def _is_whole(self, folder: str) -> bool:
        """Say whether a folder in `root` stands alone, so that what it lacks was deleted."""
        return False


class OverlayDisk(Disk):
    """A disk whose `root` is an overlay's upper folder, so its cost follows the changes alone."""

    def _mark_deleted(self, path: str) -> None:
        os.mknod(self.root / path, stat.S_IFCHR, 0)

    def _is_whole(self, folder: str) -> bool:
        with contextlib.suppress(OSError):
            return os.getxattr(self.root / folder, "user.overlay.opaque") == b"y"
        return False


class CopyDisk(Disk):
    """A disk whose `root` is a full copy of the layers, where no overlay can be mounted."""

    def __init__(self, root: Path, layers: Sequence[Path]) -> None:
        super().__init__(root, layers)
        for layer in layers:
            self._copy(layer)
        ownership.chown_tree_to_sandbox(root)
        self.remember_files()

    def remember_files(self) -> None:
        """Take the present content as the starting point."""
        for path in list_files(self.root):
            self._fingerprints[path] = fingerprint(os.lstat(self.root / path))

    def _copy(self, layer: Path) -> None:
        pending = [""]
        while pending:
            prefix = pending.pop()
            for entry in list(os.scandir(layer / prefix)):
                path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    self._ensure_folder(path)
                    pending.append(path + "/")
                else:
                    if os.path.lexists(self.root / path):
                        self._remove(path)
                    shutil.copy2(entry.path, self.root / path, follow_symlinks=False)

    def _is_whole(self, folder: str) -> bool:
        return True


def link_other_files(source: Path, layer: Path, left_out: Collection[str]) -> None:
    """Give a layer the files of another that it lacks, as hard links, which take no space."""
    folders = {""}
    for path in list_files(source):
        if path in left_out:
            continue
        for folder in parents(path) if posixpath.dirname(path) not in folders else ():
            if not _is_folder(layer, folder):
                ownership.make_folder(layer / folder)
            folders.add(folder)
        if not os.path.lexists(layer / path):
            os.link(source / path, layer / path, follow_symlinks=False)


def _is_folder(root: Path, path: str) -> bool:
    status = lstat_beneath(root, path)
    return status is not None and stat.S_ISDIR(status.st_mode)
