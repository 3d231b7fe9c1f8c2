"""The installed versions of Python, and which one suits a commit."""

import functools
import os
import sys
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from fairtrial.environments.builder import StepExecutor
from fairtrial.environments.provide import RuntimeKind, pinned_version
from fairtrial.environments.runtimes import Runtime, RuntimeProbe, version_numbers
from fairtrial.errors import BuildError
from fairtrial.languages.python.project import PythonProject
from fairtrial.records.task import Environment

OUR_SERIES = f"3.{sys.version_info.minor}"
_SUPPORTED_SERIES = [f"3.{minor}" for minor in range(8, 21)]
_PRINT_VERSION = (
    "import sys; "
    "print(sys.implementation.name, sys.version.split()[0], sys.executable, sys.base_prefix, "
    "sep='\\n')"
)


def supported_from(python: Runtime) -> date:
    """Return the day when most packages had releases for a Python: half a year after its own."""
    return date(2012 + python.numbers[1], 4, 1)


def find_python(executor: StepExecutor, series: str) -> Runtime | None:
    """Return the preferred Python of a series such as 3.12, if one is installed."""
    return _installed_pythons(executor, [series]).get(series)


def require_python(executor: StepExecutor, version: str, pins: Sequence[str] = ()) -> Runtime:
    """Return an installed or downloaded Python of this version's series, or raise a BuildError."""
    series = ".".join(version.split(".")[:2])
    if not pinned_version(pins, PYTHON.package) and (python := find_python(executor, series)):
        return python
    return PYTHON.require(executor, series, pins)


def python_of(executor: StepExecutor, environment: Environment) -> Runtime:
    """Return the Python that an environment has pinned, or raise a BuildError."""
    return require_python(executor, environment.runtime or "3", environment.programs)


def choose_python(
    executor: StepExecutor, project: PythonProject, day: date, tested: Sequence[str] = ()
) -> Runtime:
    """Return the pinned Python; else one that the project is `tested` with; else one of its day."""
    pinned = project.pinned_python
    if pinned and (3, 8) <= version_numbers(pinned) < (4,):
        return require_python(executor, pinned)
    try:
        allowed = SpecifierSet(project.requires_python)
    except InvalidSpecifier:
        allowed = SpecifierSet()
    installed = PYTHON.installed(executor)
    fitting = [python for python in installed if allowed.contains(python.version, prereleases=True)]
    # A series is allowed if its first or its last release is.
    possible = [s for s in _SUPPORTED_SERIES if any(allowed.filter([f"{s}.0", f"{s}.99"]))]
    wanted = [series for series in possible if series in tested]
    if as_tested := [python for python in fitting if python.series in wanted]:
        fitting = as_tested
    elif wanted and (python := PYTHON.first_available(executor, wanted[:1])):
        return python
    if not fitting:
        if not possible:
            fix = 'Name another in fairtrial.yaml: `tests: {python: "3.8"}`.'
            raise BuildError(f"the project needs Python {allowed}, and 3.8 is our oldest", fix)
        return PYTHON.download(executor, possible[0])
    fitting.sort(key=lambda python: python.numbers)
    contemporary = [python for python in fitting if supported_from(python) <= day] or fitting[:1]
    return max(contemporary, key=lambda python: (python.series == OUR_SERIES, python.numbers))


def _installed_pythons(executor: StepExecutor, host_series: Sequence[str]) -> dict[str, Runtime]:
    """Return the preferred Python of each series. On this machine only `host_series` are tried."""

    def parse(lines: Sequence[str]) -> Runtime | None:
        if len(lines) != 4:
            return None
        implementation, version, program, prefix = lines
        is_usable = implementation == "cpython" or executor.in_image
        return Runtime(version, Path(program), Path(prefix)) if is_usable else None

    programs = [path for series, path in host_programs() if series in host_series]
    names = ["python3", *(f"python{series}" for series in _SUPPORTED_SERIES)]
    probe = RuntimeProbe(programs, names, ("-I", "-S", "-c", _PRINT_VERSION), parse)
    pythons: dict[str, Runtime] = {}
    for python in executor.runtimes(probe):
        pythons.setdefault(python.series, python)
    return pythons


PYTHON = RuntimeKind(
    "Python",
    "python",
    "python",
    "bin/python3",
    lambda executor: list(_installed_pythons(executor, _SUPPORTED_SERIES).values()),
)


@functools.cache
def host_programs() -> list[tuple[str, Path]]:
    """Return each python3.N with its series: our own, the path's, then version managers'.

    `uv python list` would miss the versions that pyenv, mise and asdf have not made active.
    """
    home = Path.home()
    folders = [Path(sys.base_prefix, "bin"), *map(Path, os.get_exec_path())]
    for root in (
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR", home / ".local/share/uv/python")),
        Path(os.environ.get("PYENV_ROOT", home / ".pyenv"), "versions"),
        home / ".local/share/mise/installs/python",
        home / ".asdf/installs/python",
    ):
        folders += sorted(root.glob("*/bin"), key=str, reverse=True)
    programs = []
    for folder in folders:
        if folder.name != "shims" and os.access(folder, os.R_OK | os.X_OK):
            for path in folder.glob("python3.*"):
                series = path.name.removeprefix("python")
                if series in _SUPPORTED_SERIES:
                    programs.append((series, path.resolve()))
    return programs
