"""Find the installed versions of a language's runtime, and choose one for a commit."""

import functools
import glob
import os
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.environments.conda import Program
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, read_text


@dataclass(frozen=True)
class Runtime:
    """An installed interpreter or compiler. Its prefix is the folder that a job must mount.

    The paths are as jobs see them. A `download` lies elsewhere on this machine.
    """

    version: str
    program: Path
    prefix: Path
    download: Program | None = None

    def has_version(self, version: str) -> bool:
        """Return whether this runtime's version begins with the numbers of another."""
        numbers = version_numbers(version)
        return self.numbers[: len(numbers)] == numbers

    @property
    def numbers(self) -> tuple[int, ...]:
        """The version, in a form that can be compared."""
        return version_numbers(self.version)

    @property
    def series(self) -> str:
        """The major and minor version, such as 3.12."""
        return ".".join(self.version.split(".")[:2])


@dataclass(frozen=True)
class RuntimeProbe:
    """How to find a language's runtimes: run each candidate, and parse the lines that it prints.

    Asking the program itself sees through the shims of version managers.
    """

    host_programs: Sequence[Path]
    image_programs: Sequence[str]
    arguments: tuple[str, ...]
    parse: Callable[[Sequence[str]], Runtime | None]


def version_numbers(version: str) -> tuple[int, ...]:
    """Return up to three leading numbers of a version."""
    release = version.partition("-")[0]
    return tuple(map(int, re.findall(r"\d+", release)[:3]))


def find_programs(name: str, folder_patterns: Iterable[str]) -> list[Path]:
    """Return the programs of this name on the path, then those in the matching folders."""
    folders = os.get_exec_path()
    for pattern in folder_patterns:
        folders += sorted(glob.glob(os.path.expanduser(pattern)))
    paths = dict.fromkeys(Path(folder, name) for folder in folders)
    return [path for path in paths if os.access(path, os.X_OK) and path.is_file()]


@functools.cache
def host_output(program: Path, arguments: tuple[str, ...]) -> str:
    """Return what a program of this machine prints, or nothing if it cannot be started."""
    try:
        process = subprocess.run([program, *arguments], capture_output=True, cwd="/")
    except OSError:
        return ""
    return os.fsdecode(process.stdout)


def declared_version(tree: Tree, folder: str, patterns: Mapping[str, str]) -> str | None:
    """Return the first version that a pattern finds in its file, in this folder or above."""
    for parent in folder_and_parents(folder):
        for name, pattern in patterns.items():
            if match := re.search(pattern, read_text(tree, in_folder(parent, name))):
                return match[1]
    return None


def newest_runtime(installed: Sequence[Runtime]) -> Runtime:
    """Return the runtime with the highest version."""
    return max(installed, key=lambda runtime: runtime.numbers)


def choose_runtime(installed: Sequence[Runtime], fits: Callable[[Runtime], bool]) -> Runtime:
    """Return the first runtime that fits, or else the newest: the tests show whether it will do."""
    return next(filter(fits, installed), newest_runtime(installed))
