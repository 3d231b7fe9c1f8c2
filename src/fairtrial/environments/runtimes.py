"""The versions of a language's runtime on this machine, and which one suits a commit."""

import functools
import glob
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from fairtrial.environments.builder import Builder
from fairtrial.errors import BuildError
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, read_text


class Runtime(NamedTuple):
    version: str
    program: Path

    @property
    def prefix(self) -> Path:
        return self.program.parent.parent


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version.partition("-")[0])[:3]))


def answers(
    builder: Builder, name: str, question: tuple[str, ...], folders: tuple[str, ...]
) -> list[tuple[str, str]]:
    """The two lines that each copy of a program prints, on the path and then in `folders`."""
    found = (
        [builder.ask_image(shlex.join([name, *question]))]
        if builder.in_image
        else _ask_here(name, question, folders)
    )
    return list(
        dict.fromkeys((lines[0], lines[1]) for lines in found if len(lines) == 2 and lines[0])
    )


@functools.cache
def _ask_here(name: str, question: tuple[str, ...], folders: tuple[str, ...]) -> list[list[str]]:
    managed = (
        found for folder in folders for found in sorted(glob.glob(os.path.expanduser(folder)))
    )
    paths = dict.fromkeys(os.path.join(folder, name) for folder in (*os.get_exec_path(), *managed))
    programs = (path for path in paths if os.access(path, os.X_OK) and os.path.isfile(path))
    return [
        subprocess.run([p, *question], capture_output=True, text=True, cwd="/").stdout.splitlines()
        for p in programs
    ]


def stated_in(tree: Tree, folder: str, patterns: dict[str, str]) -> str | None:
    """The first version found in these files, here or above."""
    texts = (
        (pattern, read_text(tree, in_folder(up, name)))
        for up in folder_and_parents(folder)
        for name, pattern in patterns.items()
    )
    return next((found[1] for pattern, text in texts if (found := re.search(pattern, text))), None)


def choose(
    installed: Sequence[Runtime], fits: Callable[[tuple[int, ...]], bool]
) -> tuple[Runtime, bool]:
    """The first that fits; else the newest, since the tests will show whether that will do."""
    found = next((runtime for runtime in installed if fits(numbers(runtime.version))), None)
    return found or max(installed, key=lambda runtime: numbers(runtime.version)), found is not None


def named(installed: Sequence[Runtime], version: str, language: str) -> Runtime:
    wanted = numbers(version)
    for runtime in installed:
        if numbers(runtime.version)[: len(wanted)] == wanted:
            return runtime
    others = ", ".join(runtime.version for runtime in installed)
    raise BuildError(
        f"{language} {version} is not installed",
        (
            f"Install it, or name one of {others} in fairtrial.yaml and mine again: `tests: "
            f'{{{language}: "{installed[0].version}"}}`.'
        ),
    )
