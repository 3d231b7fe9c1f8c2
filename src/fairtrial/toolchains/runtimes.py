"""The versions of a language's runtime on this machine, and which one suits a commit."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fairtrial.errors import BuildError
from fairtrial.records.files import Tree, read_text
from fairtrial.toolchains.roles import upwards, within


class Runtime(NamedTuple):
    version: str
    program: Path

    @property
    def prefix(self) -> Path:
        return self.program.parent.parent


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version.partition("-")[0])[:3]))


def programs(name: str, folders: Sequence[str]) -> Iterator[str]:
    """Those on the path first, then those of version managers."""
    managed = (
        found for folder in folders for found in sorted(glob.glob(os.path.expanduser(folder)))
    )
    for folder in dict.fromkeys([*os.get_exec_path(), *managed]):
        if os.access(path := os.path.join(folder, name), os.X_OK) and os.path.isfile(path):
            yield path


def stated_in(tree: Tree, folder: str, patterns: dict[str, str]) -> str | None:
    """The first version found in these files, here or above."""
    texts = (
        (pattern, read_text(tree, within(up, name)))
        for up in upwards(folder)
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
