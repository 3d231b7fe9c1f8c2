"""Take an agent's changes from its disk, without trusting the workspace's .git."""

import contextlib
import functools
import posixpath
from collections.abc import Collection
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.files.trees import File, Tree, is_under, lstat_beneath, parents, printable, text_of
from fairtrial.languages.installer import Checkout
from fairtrial.languages.registry import ignored_output
from fairtrial.records.task import Flag
from fairtrial.sandbox.disk import Disk
from fairtrial.units import MIB, format_size

MAX_FILE = 20 * MIB
MAX_TOTAL = 50 * MIB
MAX_FILES = 5000


@dataclass(frozen=True)
class Captured:
    """An agent's changes, with a flag if the limits of size left some out."""

    changes: dict[str, File | None]
    flags: tuple[Flag, ...] = ()


def capture(
    disk: Disk, base: Checkout, always: Collection[str], never: Collection[str] = ()
) -> Captured:
    """Return the changes that `git add -A` would see.

    Paths in `always` are taken even where git ignores them, and those in `never` are not taken.
    """
    ignore_rules = _IgnoreRules(disk, base.tree)

    def is_tracked(path: str) -> bool:
        return lstat_beneath(base.layer / PROJECT, path) is not None

    def skip(path_in_home: str, is_folder: bool) -> bool:
        path = path_in_home.removeprefix(f"{PROJECT}/")
        if posixpath.basename(path).lower() == ".git" or path in never:
            return True
        if is_tracked(path) or any(is_under(needed, path) for needed in always):
            return False
        # What the build made is made again for grading, so it is not the agent's work.
        is_build_output = not is_folder and bool(disk.read_original(path_in_home))
        return is_build_output or ignore_rules.ignore(path, is_folder)

    sizes = [(p.removeprefix(f"{PROJECT}/"), size) for p, size in disk.touched_paths(PROJECT, skip)]
    # If the limits are reached, large new files are left out first.
    sizes.sort(key=lambda entry: (not is_tracked(entry[0]), entry[1] or 0))
    changes: dict[str, File | None] = {}
    left_out = []
    total = 0
    for path, size in sizes:
        if size is None:
            if base.tree.get(path) and path not in never:
                changes.setdefault(path, None)
        elif size > MAX_FILE or total + size > MAX_TOTAL or len(changes) >= MAX_FILES:
            left_out.append(path)
        else:
            file = disk.read_written(f"{PROJECT}/{path}", size)
            if file != disk.read_original(f"{PROJECT}/{path}"):
                total += size
                if file != base.tree.get(path):
                    changes[path] = file
    if not left_out:
        return Captured(changes)
    evidence = (
        f"{len(left_out)} left out, such as {printable(left_out[-1])}: a patch holds up to "
        f"{MAX_FILES} files of {format_size(MAX_FILE)} each and {format_size(MAX_TOTAL)} in all"
    )
    return Captured(changes, (Flag(name="files_left_out", evidence=evidence),))


class _IgnoreRules:
    """The workspace's .gitignore files as the agent left them, and the output of usual tools."""

    def __init__(self, disk: Disk, base: Tree) -> None:
        self.disk = disk
        self.base = base
        self._tool_output = GitIgnoreSpec.from_lines(ignored_output())
        self._rules_in = functools.cache(self._read_rules)

    def ignore(self, path: str, is_folder: bool) -> bool:
        entry = f"{path}/" if is_folder else path
        if self._tool_output.match_file(entry):
            return True
        if is_folder and self.disk.read_written(f"{PROJECT}/{path}/pyvenv.cfg", MIB):
            return True
        for prefix in reversed(["", *(f"{folder}/" for folder in parents(path))]):
            if rules := self._rules_in(prefix):
                is_ignored = rules.check_file(entry.removeprefix(prefix)).include
                if is_ignored is not None:
                    return is_ignored
        return False

    def _read_rules(self, prefix: str) -> GitIgnoreSpec | None:
        path = f"{prefix}.gitignore"
        file = self.disk.read_written(f"{PROJECT}/{path}", MIB) or self.base.get(path)
        if file:
            with contextlib.suppress(ValueError):
                return GitIgnoreSpec.from_lines(text_of(file.data).splitlines())
        return None
