"""The Language seam. Paths are relative to the repository's root, unless it is said otherwise."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from fairtrial.files.trees import Changes, Tree
from fairtrial.grading.core.report import ReportReader
from fairtrial.grading.core.roles import FileRules, Role, guess_role
from fairtrial.grading.core.test_ids import group_of, short_name_of
from fairtrial.languages.canary import CanaryWriter
from fairtrial.languages.cheats import Cheats
from fairtrial.languages.generic.syntax import GenericSyntax
from fairtrial.languages.installer import Installer
from fairtrial.languages.linters import Linters
from fairtrial.languages.syntax import Syntax
from fairtrial.records.task import Environment


@dataclass(frozen=True)
class TestSelection:
    """Which tests to run, and how. A runner that cannot narrow its tests may run more."""

    __test__ = False

    files: Sequence[str] = ()  # None of them means the whole suite.
    only: Collection[str] | None = None
    skip: Collection[str] = ()
    canary: str | None = None  # The seed of tests that must fail, to be planted among `only`.
    test_timeout: float | None = None
    plain_asserts: bool = False  # The runner may save time by not saying why an assertion failed.
    prerequisites: Collection[str] = ()  # They run with `only`, which needs what they leave.
    # Run only the tests with these names or titles. Beside `only`, which then chooses the tests,
    # it says that they are known to pass without the rest of their files.
    functions: Collection[str] | None = None
    rounds: int = 1  # How often one process runs them all. Each gets the worst of its results.

    @property
    def chosen_functions(self) -> list[str] | None:
        """The names of the functions to run, if it is they that choose the tests."""
        return None if self.functions is None or self.only is not None else sorted(self.functions)

    @property
    def selected(self) -> list[str] | None:
        """All the tests to run, or None for every test in the files."""
        return None if self.only is None else sorted({*self.only, *self.prerequisites})


@dataclass(frozen=True)
class TestCommand:
    """A command that runs tests, and how to read its report."""

    __test__ = False

    command: Sequence[str]
    reader: ReportReader
    files: Changes = field(default_factory=dict)  # Written first, relative to the home folder.
    variables: Mapping[str, str] = field(default_factory=dict)
    # Each planted test, with the targets that it vouches for.
    canaries: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # A file in the home folder that the command may write to speed up later runs, which get it.
    cache_file: str | None = None
    # A shell command that runs first if a patch changes a path that matches `rebuild_for`.
    rebuild: str | None = None
    rebuild_for: re.Pattern[str] | None = None
    # Added to the time limit, since a patch may need more compiled than the reference did.
    build_seconds: float = 0.0

    def needs_rebuild(self, path: str) -> bool:
        """Return whether a change to a file takes effect only after `rebuild` has run."""
        return bool(self.rebuild_for and self.rebuild_for.fullmatch(path))


class TestRunner(Protocol):
    """Starts a language's tests. A subclass whose ids start with their file needs no `file_of`."""

    names: Sequence[str] = ()
    """The values of `tests.runner` that choose this runner."""
    ids_name_files: bool = True
    """Whether `file_of` can tell where a test is."""
    makes_rounds: bool = False
    """Whether it follows the `rounds` of a selection."""
    shares_between_commits: bool = False
    """Whether one commit's `cache_file` can safely speed up a run on another."""
    fixes_random_seed: bool = False
    """Whether targets that draw random numbers get the same ones in every run."""

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        """Return the command that tests `patched` under the runner settings of `reference`."""

    def selects_functions(self, environment: Environment) -> bool:
        """Return whether it follows the `functions` of a selection."""
        return False

    def file_of(self, test: str, tree: Tree) -> str | None:
        """Return the file that holds a test, or None if that cannot be told."""
        return group_of(test) if self.ids_name_files else None

    def obstacle(self, path: str, tree: Tree) -> str | None:
        """Return why a test file can never be run here, as when it drives a browser."""
        return None

    def function_name(self, test: str) -> str | None:
        """Return a name such as `test_sum` or `TestSum`, or None for a test that has a title."""
        name = re.split(r"[\[/]", short_name_of(test))[0]  # Without parameters or subtests.
        return name if re.fullmatch(r"[Tt]est[A-Z_]\w+", name) else None


@dataclass(frozen=True, kw_only=True)
class Language:
    """All that is known about one programming language. The parts with a default are optional."""

    name: str  # A task's environment stores it as `toolchain`.
    title: str
    extensions: Sequence[str]
    project_files: Sequence[str]  # A folder with one of these declares a project in the language.
    # Whether such a folder's tests are run from there, and not from the project around it.
    runs_own_tests: Callable[[Tree, str], bool] = lambda tree, folder: True
    # Whether a project with `tests.command` gets its environment without naming `tests.runner`.
    installs_for_command: bool = True
    rules: FileRules
    installer: Installer
    runner: TestRunner
    # Other spellings of the runner's names.
    runner_aliases: Mapping[str, str] = field(default_factory=dict)
    syntax: Syntax = field(default_factory=GenericSyntax)
    # Used for this language's files when the tests run by the user's own command.
    write_canaries: CanaryWriter | None = None
    cheats: Cheats = field(default_factory=Cheats)
    linters: Linters = field(default_factory=Linters)
    # Signs of cheating in source code: a regular expression for each flag of the audit.
    hack_patterns: Mapping[str, str] = field(default_factory=dict)
    # Matches of those that are common in the commands and tests of honest work.
    harmless_in_transcripts: Sequence[str] = ()
    # A regular expression for the commands that run its tests, by which CI jobs are recognised.
    test_commands: str = r"\b(test|tests|check)\b"
    # Each captures the runtime's version in a line of CI, such as `image: node:22` or `go: 1.22`.
    version_hints: Sequence[str] = ()
    # The project that is the test runner itself, where patching the runner is honest work.
    runner_project: str | None = None
    # The programs that install packages, and regular expressions for commands that download one.
    package_managers: Sequence[str] = ()
    download_commands: Sequence[str] = ()
    # What its tools write into a project, as .gitignore patterns. None of it is an agent's work.
    ignored_output: Sequence[str] = ()

    def role(self, path: str, tree: Tree) -> Role:
        """Return what a file seems to be for by its name. `Roles` weighs the evidence too."""
        return guess_role(self.rules, path, tree)
