"""A job's home folder, seen from outside: what was laid in, and what the job changed.

Everything here is read after the job's processes have ended, and follows no link.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fairtrial.files.ownership import chown_to_guest, chown_tree_to_guest, make_folder, remove_tree
from fairtrial.files.trees import (
    Changes,
    File,
    is_under,
    list_files,
    lstat_beneath,
    parents,
    read_file,
    write_file,
)

MAX_PATH = 2048
Skip = Callable[[str, bool], bool]
"""Given a path and whether it is a folder, says to leave it out."""


class Disk:
    """`root` holds the job's writes; subclasses say how to tell them from the layers."""

    def __init__(self, root: Path, layers: Sequence[Path]) -> None:
        self.root, self.layers = root, layers

    def lay(self, files: Changes) -> None:
        for path, file in sorted(files.items(), key=lambda item: item[1] is not None):
            if file is None and self.original(path) is None:
                continue
            for folder in parents(path):
                self._ensure_folder(folder)
            self._remove(path)
            if file is None:
                self._mark_deleted(path)
            else:
                write_file(self.root / path, file)
                chown_to_guest(self.root / path)

    def original(self, path: str) -> File | None:
        """A file as the layers have it."""
        for layer in reversed(self.layers):
            if lstat_beneath(layer, path):
                return read_file(layer, path)
        return None

    def written(self, path: str, limit: int) -> File | None:
        """A file that the job wrote, unless it is larger than `limit`."""
        for part in [*parents(path), path]:
            if (found := lstat_beneath(self.root, part)) is None:
                return None
            self._make_readable(part, found)
        assert found
        return read_file(self.root, path) if found.st_size <= limit else None

    def touched(self, folder: str, skip: Skip) -> Iterator[tuple[str, int | None]]:
        """Paths beneath a folder that may differ from the layers, with their sizes.

        The size is None where there is no longer a file.
        """
        top = lstat_beneath(self.root, folder) if folder else self.root.lstat()
        if top is None or not stat.S_ISDIR(top.st_mode):
            if top or self._is_whole(""):
                yield from ((path, None) for path in self._originals(folder))
            return
        pending = [(folder, top, self._is_whole(""))]
        while pending:
            here, found, whole = pending.pop()
            self._make_readable(here, found)
            whole = whole or self._is_whole(here)
            prefix = f"{here}/" if here else ""
            names = sorted(os.listdir(self.root / here))
            for name in sorted(self._original_names(here) - set(names)) if whole else ():
                yield from ((path, None) for path in self._originals(prefix + name))
            for path in (prefix + name for name in names):
                found = os.lstat(self.root / path)
                is_folder = stat.S_ISDIR(found.st_mode)
                if len(os.fsencode(path)) > MAX_PATH or skip(path, is_folder):
                    continue
                if is_folder:
                    pending.append((path, found, whole))
                    if self.original(path):
                        yield path, None
                elif not self._is_untouched(path, found):
                    is_file = stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)
                    gone = (old for old in self._originals(path) if old != path or not is_file)
                    yield from ((old, None) for old in gone)
                    if is_file:
                        yield path, found.st_size

    def freeze(self, layer: Path, keep: Sequence[str] = ("",), drop: Sequence[str] = ()) -> None:
        """Move what the job wrote into a new layer. A layer cannot delete a file."""

        def skip(path: str, is_folder: bool) -> bool:
            wanted = any(is_under(path, k) or (is_folder and is_under(k, path)) for k in keep)
            return not wanted or path in drop

        made = {""}
        for path, size in list(self.touched("", skip)):
            if size is None or ((old := self.original(path)) and old == self.written(path, size)):
                continue
            for folder in parents(path):
                if folder not in made:
                    made.add(folder)
                    make_folder(layer / folder)
            os.rename(self.root / path, layer / path)

    def _make_readable(self, path: str, found: os.stat_result) -> None:
        needed = 0o700 if stat.S_ISDIR(found.st_mode) else 0o400
        is_plain = stat.S_ISDIR(found.st_mode) or stat.S_ISREG(found.st_mode)
        if is_plain and found.st_mode & needed != needed:
            os.chmod(self.root / path, found.st_mode | needed)

    def _original_names(self, folder: str) -> set[str]:
        return {name for root in self._layer_folders(folder) for name in os.listdir(root)}

    def _layer_folders(self, path: str) -> list[Path]:
        found = ((layer, lstat_beneath(layer, path or ".")) for layer in self.layers)
        return [layer / path for layer, info in found if info and stat.S_ISDIR(info.st_mode)]

    def _originals(self, path: str) -> list[str]:
        """The layers' files at or beneath a path."""
        if folders := self._layer_folders(path):
            return sorted({f"{path}/{name}" for root in folders for name in list_files(root)})
        return [path] if any(lstat_beneath(layer, path) for layer in self.layers) else []

    def _ensure_folder(self, path: str) -> None:
        found = lstat_beneath(self.root, path)
        if not (found and stat.S_ISDIR(found.st_mode)):
            self._remove(path)
            make_folder(self.root / path)

    def _remove(self, path: str) -> None:
        if found := lstat_beneath(self.root, path):
            (remove_tree if stat.S_ISDIR(found.st_mode) else os.unlink)(self.root / path)

    def _mark_deleted(self, path: str) -> None:
        raise NotImplementedError

    def _is_whole(self, folder: str) -> bool:
        """Whether a folder in `root` stands alone, so that what it lacks was deleted."""
        raise NotImplementedError

    def _is_untouched(self, path: str, found: os.stat_result) -> bool:
        raise NotImplementedError


class OverlayDisk(Disk):
    """`root` is an overlay's upper folder, so the cost follows the change, not the tree."""

    def _mark_deleted(self, path: str) -> None:
        os.mknod(self.root / path, stat.S_IFCHR, 0)

    def _is_whole(self, folder: str) -> bool:
        with contextlib.suppress(OSError):
            return os.getxattr(self.root / folder, "user.overlay.opaque") == b"y"
        return False

    def _is_untouched(self, path: str, found: os.stat_result) -> bool:
        return False


class CopyDisk(Disk):
    """`root` is a full copy of the layers, for machines that cannot mount an overlay."""

    def __init__(self, root: Path, layers: Sequence[Path]) -> None:
        super().__init__(root, layers)
        for layer in layers:
            self._copy(layer)
        chown_tree_to_guest(root)
        self.stamp()

    def stamp(self) -> None:
        """Take the present content as the starting point."""
        self._stamps = {path: _stamp(os.lstat(self.root / path)) for path in list_files(self.root)}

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

    def _mark_deleted(self, path: str) -> None:
        pass

    def _is_whole(self, folder: str) -> bool:
        return True

    def _is_untouched(self, path: str, found: os.stat_result) -> bool:
        return self._stamps.get(path) == _stamp(found)


def _stamp(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
