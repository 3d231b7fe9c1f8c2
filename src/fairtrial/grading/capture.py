"""Take an agent's changes from its disk, without trusting the workspace's .git."""

import contextlib
import posixpath
from collections.abc import Collection
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from fairtrial.files.trees import File, Tree, is_under, lstat_beneath, parents, printable, text_of
from fairtrial.languages.installer import Checkout
from fairtrial.records.task import Flag
from fairtrial.sandbox.base import PROJECT
from fairtrial.sandbox.disk import Disk
from fairtrial.units import MIB, format_size

MAX_FILE, MAX_TOTAL, MAX_FILES = 20 * MIB, 50 * MIB, 5000
BUILD_OUTPUT = GitIgnoreSpec.from_lines(
    """__pycache__/ *.py[co] .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ .nox/
    .venv/ *.egg-info/ .coverage .coverage.* node_modules/ .nyc_output/ .DS_Store""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Captured:
    changes: dict[str, File | None]
    flags: tuple[Flag, ...] = ()


def capture(
    disk: Disk, base: Checkout, wanted: Collection[str], left_out: Collection[str] = ()
) -> Captured:
    """What `git add -A` would see, and `wanted` paths even where they are ignored."""
    rules = _IgnoreRules(disk, base.tree)

    def skip(in_home: str, is_folder: bool) -> bool:
        path = in_home.removeprefix(f"{PROJECT}/")
        if posixpath.basename(path).lower() == ".git" or path in left_out:
            return True
        if lstat_beneath(base.layer, in_home) or any(is_under(kept, path) for kept in wanted):
            return False
        # What the build made is made again for grading, so it is not the agent's work.
        return rules.ignore(path, is_folder) or (not is_folder and bool(disk.original(in_home)))

    changes: dict[str, File | None] = {}
    total, dropped = 0, []
    touched = [
        (path.removeprefix(f"{PROJECT}/"), size) for path, size in disk.touched(PROJECT, skip)
    ]
    # When the caps bite, strays go first.
    touched.sort(key=lambda row: (not lstat_beneath(base.layer / PROJECT, row[0]), row[1] or 0))
    for path, size in touched:
        if size is None:
            if base.tree.get(path) and path not in left_out:
                changes.setdefault(path, None)
        elif size > MAX_FILE or total + size > MAX_TOTAL or len(changes) >= MAX_FILES:
            dropped.append(path)
        elif (file := disk.written(f"{PROJECT}/{path}", size)) != disk.original(
            f"{PROJECT}/{path}"
        ):
            total += size
            if file != base.tree.get(path):
                changes[path] = file
    if not dropped:
        return Captured(changes)
    evidence = (
        f"{len(dropped)} left out, such as {printable(dropped[-1])}: a patch holds up to "
        f"{MAX_FILES} files of {format_size(MAX_FILE)} each and {format_size(MAX_TOTAL)} in all"
    )
    return Captured(changes, (Flag(name="files_left_out", evidence=evidence),))


class _IgnoreRules:
    def __init__(self, disk: Disk, base: Tree) -> None:
        self.disk, self.base = disk, base
        self._specs: dict[str, GitIgnoreSpec | None] = {}

    def ignore(self, path: str, is_folder: bool) -> bool:
        entry = path + "/" * is_folder
        if BUILD_OUTPUT.match_file(entry):
            return True
        if is_folder and self.disk.written(f"{PROJECT}/{path}/pyvenv.cfg", MIB):
            return True
        for folder in reversed(["", *(f"{above}/" for above in parents(path))]):
            spec = self._spec(folder)
            if spec and (found := spec.check_file(entry.removeprefix(folder)).include) is not None:
                return found
        return False

    def _spec(self, folder: str) -> GitIgnoreSpec | None:
        if folder not in self._specs:
            path = f"{folder}.gitignore"
            file = self.disk.written(f"{PROJECT}/{path}", MIB) or self.base.get(path)
            self._specs[folder] = None
            with contextlib.suppress(ValueError):
                if file:
                    self._specs[folder] = GitIgnoreSpec.from_lines(text_of(file.data).splitlines())
        return self._specs[folder]
