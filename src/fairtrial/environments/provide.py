"""Get a runtime of a given version: an installed one if there is one, or else a download."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.environments.builder import StepExecutor
from fairtrial.environments.conda import NotProvided, Program
from fairtrial.environments.runtimes import Runtime
from fairtrial.errors import BuildError


@dataclass(frozen=True)
class RuntimeKind:
    """A runtime or build tool. `package` is its name on conda-forge, and `program` its path there.

    `config_key` chooses its version under `tests`. `installed` lists those on this machine.
    """

    title: str
    config_key: str | None
    package: str
    program: str
    installed: Callable[[StepExecutor], Sequence[Runtime]]

    def require(self, executor: StepExecutor, version: str, pins: Sequence[str] = ()) -> Runtime:
        """Return a runtime whose version begins with `version`, or raise a BuildError.

        `pins` are a task's `programs`. What it was mined with comes before what is installed.
        """
        installed = self.installed(executor)
        fitting = [runtime for runtime in installed if runtime.has_version(version)]
        pinned = pinned_version(pins, self.package)
        if fitting and not pinned:
            return fitting[0]
        try:
            return self.download(executor, pinned or version.lstrip("v"))
        except BuildError as error:
            if fitting:
                return fitting[0]
            raise self._missing(version, installed, error) from None

    def first_available(self, executor: StepExecutor, versions: Sequence[str]) -> Runtime | None:
        """Return an installed runtime of one of these versions, or else the first to be had."""
        for runtime in self.installed(executor):
            if any(map(runtime.has_version, versions)):
                return runtime
        return self.first_download(executor, versions)

    def first_download(self, executor: StepExecutor, versions: Sequence[str]) -> Runtime | None:
        """Return the first of some versions that can be downloaded, if any can."""
        for version in versions:
            try:
                return self.download(executor, version)
            except BuildError:
                continue
        return None

    def download(self, executor: StepExecutor, version: str = "") -> Runtime:
        """Return the newest download whose version begins with `version`, or raise a BuildError."""
        return self.as_runtime(executor.provide(self.package, version))

    def as_runtime(self, program: Program) -> Runtime:
        """Return a download of this kind as a runtime."""
        prefix = Path(program.prefix)
        return Runtime(program.version, prefix / self.program, prefix, program)

    def _missing(self, version: str, installed: Sequence[Runtime], why: BuildError) -> BuildError:
        cause = f"{self.title} {version}".strip() + " is not installed"
        if not isinstance(why, NotProvided):
            cause = f"{cause}, and {why.cause}"
        fix = why.fix or "Install it."
        if installed and self.config_key:
            versions = ", ".join(runtime.version for runtime in installed)
            example = f'`tests: {{{self.config_key}: "{installed[0].series}"}}`'
            fix += f" Installed are {versions}. To use one, write {example} and mine again."
        return BuildError(cause, fix)


def pinned_version(pins: Sequence[str], package: str) -> str | None:
    """Return the version of a package among a task's `programs`."""
    versions = dict(pin.split("=", 1) for pin in pins if "=" in pin)
    return versions.get(package)


def pins_of(*runtimes: Runtime) -> tuple[str, ...]:
    """Return what a task records as `programs`, for those of its runtimes that were downloaded."""
    return tuple(runtime.download.pin for runtime in runtimes if runtime.download)
