"""`--sandbox none`: jobs run as ordinary processes, with limits but with no isolation."""

import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from fairtrial.files.cache import Cache
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import list_files, lstat_beneath, read_file
from fairtrial.records.manifest import Isolation
from fairtrial.sandbox.base import BASE_VARIABLES, Job
from fairtrial.sandbox.disk import CopyDisk, Disk
from fairtrial.sandbox.inside.protocol import SHELL_EXEC
from fairtrial.sandbox.local import LaunchPlan, LocalSandbox

_MOVED = ".moved"  # In a layer, lists the files that name the home folder.
_MAX_TEXT = 1 << 17


class Unconfined(LocalSandbox):
    """Runs jobs as ordinary processes, each with its own copy of the home folder."""

    def __init__(self, cache: Cache) -> None:
        super().__init__(cache)
        enforced = self.enforced(network=False)
        self.isolation = Isolation(kind="none", workspace="copy", isolated=False, enforced=enforced)

    def prepare(self, job: Job, folder: Path) -> tuple[Disk, LaunchPlan]:
        home = folder / "rw/home"
        home.mkdir()
        (folder / "rw/tmp").mkdir()
        disk = _RelocatedDisk(home, job.layers)
        disk.write_files(job.files)
        # Nothing can be mounted, so the paths that a job was promised are rewritten.
        real_paths = {mount.target: str(mount.source) for mount in job.mounts} | {HOME: str(home)}
        names = "|".join(map(re.escape, sorted(real_paths, key=len, reverse=True)))
        pattern = re.compile(rf"(?<![\w.-])(?:{names})(?![\w.-])")

        def relocate(text: str) -> str:
            return pattern.sub(lambda match: real_paths[match[0]], text)

        variables = BASE_VARIABLES | dict(job.variables)
        variables = {name: relocate(value) for name, value in variables.items()}
        variables["PATH"] += os.pathsep + os.environ.get("PATH", "")
        return disk, LaunchPlan(
            command=[*SHELL_EXEC, *map(relocate, job.command)],
            variables=variables | {"TMPDIR": str(folder / "rw/tmp")},
            folder=relocate(job.folder),
        )


class _RelocatedDisk(CopyDisk):
    """A copy of the layers, with the absolute paths that installers wrote changed to its own."""

    def __init__(self, root: Path, layers: Sequence[Path]) -> None:
        super().__init__(root, layers)
        for layer in layers:
            if (layer / _MOVED).exists():
                for path in filter(None, (layer / _MOVED).read_bytes().split(b"\0")):
                    _replace(root / os.fsdecode(path), HOME, str(root))
        self.remember_files()

    def save_as_layer(
        self, layer: Path, keep: Sequence[str] = ("",), drop: Sequence[str] = ()
    ) -> None:
        super().save_as_layer(layer, keep, drop)
        home = str(self.root)
        changed = [path for path in list_files(layer) if _replace(layer / path, home, HOME)]
        (layer / _MOVED).write_bytes(b"\0".join(map(os.fsencode, changed)))


def _replace(path: Path, old: str, new: str) -> bool:
    """Replace a string in a small text file or a link's target. Say whether it was there."""
    status = lstat_beneath(path.parent, path.name)
    file = read_file(path.parent, path.name) if status and status.st_size < _MAX_TEXT else None
    if file is None or b"\0" in file.data or os.fsencode(old) not in file.data:
        return False
    data = file.data.replace(os.fsencode(old), os.fsencode(new))
    if path.is_symlink():
        path.unlink()
        path.symlink_to(os.fsdecode(data))
    else:
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
        path.write_bytes(data)
    return True
