"""The Python interpreters on this machine, and which one suits a commit."""

import functools
import glob
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from fairtrial.environments.builder import Builder
from fairtrial.errors import BuildError
from fairtrial.languages.python.project import PythonProject

OLDEST = 8
_ASK = "import sys;print(sys.implementation.name,sys.version.split()[0],sys.base_prefix,sep='\\n')"


class Interpreter(NamedTuple):
    version: str
    prefix: Path
    program: Path

    @property
    def minor(self) -> int:
        return int(self.version.split(".")[1])

    @property
    def series(self) -> str:
        return f"3.{self.minor}"

    @property
    def supported_from(self) -> date:
        """When most packages had releases for it: half a year after its own."""
        return date(2012 + self.minor, 4, 1)


def _candidates() -> Iterator[Path]:
    home = Path.home()
    folders = [Path(sys.base_prefix, "bin"), *map(Path, os.get_exec_path())]
    for root in (
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR", home / ".local/share/uv/python")),
        Path(os.environ.get("PYENV_ROOT", home / ".pyenv"), "versions"),
        home / ".local/share/mise/installs/python",
        home / ".asdf/installs/python",
    ):
        folders += map(Path, sorted(glob.glob(f"{glob.escape(str(root))}/*/bin"), reverse=True))
    for folder in folders:
        if folder.name != "shims" and os.access(folder, os.R_OK | os.X_OK):
            yield from folder.glob("python3.*")


@functools.cache
def _by_series() -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in _candidates():
        if (match := re.fullmatch(r"python(3\.(\d+))", path.name)) and int(match[2]) >= OLDEST:
            found.setdefault(match[1], []).append(path.resolve())
    return found


@functools.cache
def _find(series: str) -> Interpreter | None:
    for program in _by_series().get(series, []):
        try:
            answer = subprocess.run([program, "-I", "-S", "-c", _ASK], capture_output=True).stdout
            name, version, prefix = answer.decode().splitlines()
        except (OSError, ValueError):
            continue
        if name == "cpython":
            return Interpreter(version, Path(prefix), program)
    return None


def _in_image(builder: Builder) -> dict[str, Interpreter]:
    ask = "import sys; print(sys.version.split()[0], sys.base_prefix, sys.executable)"
    lines = builder.ask_image(
        f'for name in python3 $(seq -f python3.%g {OLDEST} 20); do $name -I -c "{ask}"; done'
    )
    found = [
        Interpreter(version, Path(prefix), Path(program))
        for version, prefix, program in map(str.split, lines)
    ]
    return {python.series: python for python in reversed(found)}


def _known(builder: Builder | None) -> list[str]:
    return list(_in_image(builder) if builder and builder.in_image else _by_series())


def find(builder: Builder | None, series: str) -> Interpreter | None:
    return _in_image(builder).get(series) if builder and builder.in_image else _find(series)


def interpreter(builder: Builder, version: str) -> Interpreter:
    series, known = ".".join(version.split(".")[:2]), _known(builder)
    if found := find(builder, series):
        return found
    first = "Use an image that has it" if builder.in_image else f"Run `uv python install {series}`"
    raise BuildError(
        f"Python {series} is not installed",
        f"{first}, or name one of {', '.join(sorted(known))} in fairtrial.yaml and mine again: "
        f'`tests: {{python: "{next(iter(known), "3.12")}"}}`.',
    )


def choose(builder: Builder, project: PythonProject, day: date) -> Interpreter:
    """The pinned version; else our own if the commit could have used it; else the nearest."""
    pinned = project.pinned_python
    if pinned and pinned.startswith("3.") and int(pinned[2:]) >= OLDEST:
        return interpreter(builder, pinned)
    try:
        allowed = SpecifierSet(project.requires_python)
    except InvalidSpecifier:
        allowed = SpecifierSet()
    installed = sorted(
        filter(None, (find(builder, series) for series in _known(builder))),
        key=lambda found: found.minor,
    )
    fitting = [found for found in installed if allowed.contains(found.version, prereleases=True)]
    if not fitting:
        raise BuildError(
            f"the project needs Python {allowed}, and none is installed",
            f"Run `uv python install '{allowed}'`.",
        )
    existed = [found for found in fitting if found.supported_from <= day] or fitting[:1]
    return next((found for found in existed if found.minor == sys.version_info[1]), existed[-1])
