"""The Toolchain seam. Paths are relative to the repository's root unless a name says otherwise."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from fairtrial.files.trees import Changes, Tree
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.roles import Role
from fairtrial.languages.installer import Installer
from fairtrial.languages.syntax import Syntax
from fairtrial.records.task import Environment

WORK = ".cache/run"
"""Where a test command's plan and report go, in the home folder."""


@dataclass(frozen=True)
class TestSelection:
    """Which tests to run. A runner that cannot narrow may run more.

    No `files` means the whole suite. `canary` seeds tests that must fail, planted among `only`.
    With `terse`, a runner may save time by not saying why an assertion failed.
    """

    files: Sequence[str] = ()
    only: Collection[str] | None = None
    skip: Collection[str] = ()
    canary: str | None = None
    test_timeout: float | None = None
    terse: bool = False


class Outputs(Protocol):
    """What a test command left. Paths are relative to the home folder."""

    @property
    def log(self) -> str: ...

    @property
    def exit_code(self) -> int | None: ...

    def read(self, path: str) -> bytes: ...

    def written(self) -> Sequence[str]:
        """The files that the command itself wrote."""


@dataclass(frozen=True)
class TestCommand:
    """A test command. `files` are relative to the home folder.

    `canaries` maps each planted test to the targets that it vouches for. `warm` names a file
    that the command may write to speed up later runs, which are then given it. `build` is a
    shell command that must succeed first. Exports carry `read` with them, which takes a
    `functools.partial` of a plain function, with arguments that JSON can hold.
    """

    command: Sequence[str]
    read: Callable[[Outputs], TestReport]
    files: Changes = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    canaries: Mapping[str, Sequence[str]] = field(default_factory=dict)
    warm: str | None = None
    build: str | None = None


class TestRunner(Protocol):
    """Starts a language's tests."""

    @property
    def names(self) -> Sequence[str]:
        """The values of `tests.runner` that choose this runner."""

    @property
    def ids_name_files(self) -> bool:
        """Whether a test's id says which file holds it, so that its file can be run alone."""

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        """Return the command that tests `patched` under the runner settings of `reference`."""


@dataclass(frozen=True, kw_only=True)
class Language:
    """All that is known about one programming language."""

    name: str
    title: str
    extensions: Sequence[str]
    project_files: Sequence[str]
    installer: Installer
    runner: TestRunner
    role: Callable[[str, Tree], Role]
    runner_settings: Callable[[str, Tree], object]
    syntax: Syntax | None = None
    hack_patterns: Mapping[str, str] = field(default_factory=dict)
