"""`--sandbox none`: a private copy of the files and the same limits, but no isolation."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from fairtrial.files.cache import Cache
from fairtrial.files.trees import list_files
from fairtrial.records.manifest import Isolation
from fairtrial.sandbox.base import BASE_VARIABLES, HOME, Job
from fairtrial.sandbox.disk import CopyDisk, Disk
from fairtrial.sandbox.local import LaunchPlan, LocalSandbox

_MOVED = ".moved"
_MAX_TEXT = 1 << 17


class Unconfined(LocalSandbox):
    def __init__(self, cache: Cache) -> None:
        super().__init__(cache)
        enforced = self.enforced(network=False)
        self.isolation = Isolation(kind="none", workspace="copy", isolated=False, enforced=enforced)

    def prepare(self, job: Job, folder: Path) -> tuple[Disk, LaunchPlan]:
        home, temporary = folder / "rw/home", folder / "rw/tmp"
        home.mkdir()
        temporary.mkdir()
        disk = _MovedDisk(home, job.layers)
        disk.lay(job.files)
        # Nothing can be mounted, so the paths that a job was promised are rewritten.
        places = {mount.target: str(mount.source) for mount in job.mounts} | {HOME: str(home)}
        names = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![\w.-])(?:{names})(?![\w.-])")

        def moved(text: str) -> str:
            return pattern.sub(lambda match: places[match[0]], text)

        variables = {
            name: moved(text) for name, text in {**BASE_VARIABLES, **job.variables}.items()
        }
        variables["PATH"] += os.pathsep + os.environ.get("PATH", "")
        return disk, LaunchPlan(
            command=["/bin/sh", "-c", 'exec "$@"', "sh", *map(moved, job.command)],
            variables=variables | {"TMPDIR": str(temporary)},
            folder=moved(job.folder),
        )


class _MovedDisk(CopyDisk):
    """Installers write absolute paths, so a layer's text files are rewritten for each job."""

    def __init__(self, root: Path, layers: Sequence[Path]) -> None:
        super().__init__(root, layers)
        for layer in layers:
            if (layer / _MOVED).exists():
                for path in filter(None, (layer / _MOVED).read_bytes().split(b"\0")):
                    _replace(root / os.fsdecode(path), HOME, str(root))
        self.stamp()

    def freeze(self, layer: Path, keep: Sequence[str] = ("",), drop: Sequence[str] = ()) -> None:
        super().freeze(layer, keep, drop)
        moved = [p for p in list_files(layer) if _replace(layer / p, str(self.root), HOME)]
        (layer / _MOVED).write_bytes(b"\0".join(map(os.fsencode, moved)))


def _replace(path: Path, old: str, new: str) -> bool:
    if path.is_symlink():
        if found := old in (target := os.readlink(path)):
            path.unlink()
            path.symlink_to(target.replace(old, new))
        return found
    data = path.read_bytes() if path.is_file() and path.stat().st_size < _MAX_TEXT else b""
    if found := b"\0" not in data and os.fsencode(old) in data:
        path.chmod(path.stat().st_mode | 0o200)
        path.write_bytes(data.replace(os.fsencode(old), os.fsencode(new)))
    return found
