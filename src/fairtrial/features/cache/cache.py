"""Measure, show and free the cache's disk use. Everything that is pruned can be made again."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fairtrial.errors import FairtrialError, SandboxError
from fairtrial.files.cache import Cache, Scratch
from fairtrial.files.ownership import remove_tree
from fairtrial.output.blocks import Block, Paragraph, TableBlock, next_step
from fairtrial.output.json import json_keys
from fairtrial.sandbox.container.tool import CONTAINER_TOOLS, ContainerTool, sweep_leftovers
from fairtrial.units import MIB

_BYTES_PER_BLOCK = 512
# Judges' answers are not listed, and never pruned, since they were paid for.
_TITLES_BY_FOLDER = {
    "harnesses": "agent programs",
    "packages": "tasks' packages",
    "programs": "runtimes and servers",
    "projects": "built projects",
    "downloads": "package managers' downloads",
    "snapshots": "commits' files",
    "histories": "commits' history",
    "received": "commits sent to this worker",
    "blobs": "files that no commit uses now",
    **dict.fromkeys(("grades", "proofs", "baselines", "warm"), "test results"),
    **dict.fromkeys(("resolutions", "listings", "logs", "tickets"), "other"),
    **dict.fromkeys(("images", "volumes", "scratch"), "other"),
}


@json_keys("folder bytes parts freed_bytes", bytes="total_bytes", parts="bytes_by_title")
@dataclass
class CacheUsage:
    """The cache's size, and what was freed if it has just been pruned."""

    folder: Path
    bytes_by_title: dict[str, int]
    freed_bytes: int | None = None

    @property
    def total_bytes(self) -> int:
        return sum(self.bytes_by_title.values())


def measure_cache() -> CacheUsage:
    """Return the disk space that the cache uses. A file with several hard links counts once."""
    root = Cache().root
    linked_inodes = set()
    sizes = dict.fromkeys(_TITLES_BY_FOLDER.values(), 0)
    for folder, title in _TITLES_BY_FOLDER.items():
        for status in _file_statuses(root / folder):
            if status.st_ino not in linked_inodes:
                sizes[title] += status.st_blocks * _BYTES_PER_BLOCK
            if status.st_nlink > 1:
                linked_inodes.add(status.st_ino)
    return CacheUsage(root, sizes)


def prune_cache(unused_seconds: float) -> CacheUsage:
    """Remove the entries that have gone unused for that long, and return what is left."""
    bytes_before = measure_cache().total_bytes
    cache = Cache()
    Scratch(cache, sweep_leftovers).close()
    # Held throughout, so that no command can start meanwhile.
    with cache.lock("scratch", "all"):
        if any(cache.folder("scratch").iterdir()):
            raise FairtrialError("another fairtrial is using the cache", "Wait for it to end.")
        for folder in _TITLES_BY_FOLDER:
            for entry in cache.folder(folder).iterdir():
                if _is_unused(entry, folder, unused_seconds):
                    _remove(entry, folder)
        cache.remove_unused_seals()
    usage = measure_cache()
    usage.freed_bytes = bytes_before - usage.total_bytes
    return usage


def _is_unused(entry: Path, folder: str, unused_seconds: float) -> bool:
    status = entry.lstat()
    if folder == "blobs":
        return status.st_nlink == 1  # No snapshot links to it any more.
    if folder == "volumes" or entry.suffix == ".part":
        return True
    return folder != "scratch" and time.time() - status.st_mtime >= unused_seconds


def _remove(entry: Path, folder: str) -> None:
    if folder == "volumes":
        match entry.read_text(errors="replace").split():
            case [tool, volume, *_] if tool in CONTAINER_TOOLS:
                with contextlib.suppress(SandboxError):
                    ContainerTool(tool).call("volume", "rm", volume)
    if entry.is_symlink() or not entry.is_dir():
        entry.unlink()
    else:
        # Renamed first, or a half-removed entry could be taken for a whole one.
        remove_tree(entry.rename(entry.with_name(f"{entry.name}.gone.part")))


def _file_statuses(root: Path) -> Iterator[os.stat_result]:
    for folder, _, names in os.walk(root):
        for name in names:
            with contextlib.suppress(OSError):
                yield os.lstat(f"{folder}/{name}")


def usage_blocks(usage: CacheUsage) -> list[Block]:
    """Return the size of each part of the cache, the total, and what was freed."""
    rows = [[title, _mebibytes(size)] for title, size in usage.bytes_by_title.items() if size]
    table = [TableBlock(["what", "size"], rows, "lr")] if rows else []
    summary = f"{_mebibytes(usage.total_bytes)} in {usage.folder}."
    advice = "fairtrial cache prune"
    if usage.freed_bytes is not None:
        advice += " --all"
        if usage.freed_bytes or usage.total_bytes:
            summary += f" {_mebibytes(usage.freed_bytes)} were freed."
    return [*table, Paragraph(summary), next_step(advice if rows else "fairtrial mine")]


def _mebibytes(size: int) -> str:
    return f"{size / MIB:,.0f} MiB"
