"""How much disk the cache uses, and giving it back. All of it can be made again."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from fairtrial.errors import FairtrialError, SandboxError
from fairtrial.files.cache import Cache, Scratch
from fairtrial.files.ownership import remove_tree
from fairtrial.output.blocks import Block, Paragraph, TableBlock
from fairtrial.sandbox.container.engine import ENGINES, ContainerTool, sweep_leftovers
from fairtrial.units import MIB

KINDS = {
    "harnesses": "agent programs",
    "packages": "tasks' packages",
    "projects": "built projects",
    "downloads": "package managers' downloads",
    "snapshots": "commits' files",
    "histories": "commits' history",
    "received": "commits sent to this worker",
    "blobs": "files that no commit uses now",
    **dict.fromkeys(("grades", "proofs", "baselines", "warm"), "test results"),
    **dict.fromkeys(("resolutions", "logs", "tickets", "images", "volumes", "scratch"), "other"),
}
"""Judges' answers are not listed, and never pruned, since they were paid for."""


def usage(cache: Cache) -> dict[str, int]:
    """Bytes by what they hold. A file with several names counts once."""
    seen, sizes = set[int](), dict.fromkeys(KINDS.values(), 0)
    for kind, title in KINDS.items():
        for found in _stats(cache.root / kind):
            if found.st_nlink < 2 or found.st_ino not in seen:
                sizes[title] += found.st_blocks * 512
            if found.st_nlink > 1:
                seen.add(found.st_ino)
    return sizes


def prune(cache: Cache, unused_for: float) -> None:
    Scratch(cache, sweep_leftovers).close()
    # Held throughout, so that no command can start meanwhile.
    with cache.lock("scratch", "all"):
        if any(cache.folder("scratch").iterdir()):
            raise FairtrialError("another fairtrial is using the cache", "Wait for it to end.")
        for kind in (kind for kind in KINDS if kind != "scratch"):
            for entry in cache.folder(kind).iterdir():
                found = entry.lstat()
                is_stale = time.time() - found.st_mtime >= unused_for or entry.suffix == ".part"
                if found.st_nlink == 1 if kind == "blobs" else is_stale or kind == "volumes":
                    _remove(entry, kind)


def _remove(entry: Path, kind: str) -> None:
    if kind == "volumes" and (words := entry.read_text().split())[:1] and words[0] in ENGINES:
        with contextlib.suppress(SandboxError):
            ContainerTool(words[0]).call("volume", "rm", words[1])
    if entry.is_symlink() or not entry.is_dir():
        return entry.unlink()
    # Renamed first, or a half-removed entry could be taken for a whole one.
    doomed = entry.with_name(f"{entry.name}.gone.part")
    return remove_tree(entry.rename(doomed))


def _stats(root: Path) -> Iterator[os.stat_result]:
    for folder, _, names in os.walk(root):
        for name in names:
            with contextlib.suppress(OSError):
                yield os.lstat(f"{folder}/{name}")


def usage_view(folder: Path, sizes: Mapping[str, int], freed: int | None) -> list[Block]:
    rows = [[title, _mebibytes(size)] for title, size in sizes.items() if size]
    said = f"{_mebibytes(sum(sizes.values()))} in {folder}."
    if freed is not None:
        said += f" {_mebibytes(freed)} were freed."
    parts = [TableBlock(["what", "size"], rows, "lr")] if rows else []
    return [*parts, Paragraph(said)]


def _mebibytes(size: int) -> str:
    return f"{size / MIB:,.0f} MiB"
