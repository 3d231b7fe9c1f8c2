"""Rules for any language. Exported graders copy this module: use only the standard library."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fairtrial.files.sandbox_paths import CHECK_SCRIPT, PROJECT
from fairtrial.files.trees import Changes, Tree, in_folder, read_text
from fairtrial.grading.core.inline_tests import InlineTests
from fairtrial.grading.core.report import CommandOutput, TestReport, abridged
from fairtrial.grading.core.report_formats import read_junit, read_tap
from fairtrial.grading.core.roles import FileRules, Role, files_in, is_code, is_prose

# The runners that run the user's own `tests.command`, or a task's check script.
USER_RUNNERS = ("command", "script")
_TEST_NAME = re.compile(
    r"(test[_-].*|.*([_.-](tests?|spec)|[a-z\d](Tests?|Spec|IT))|tests?)\.\w+|.*\.(bats|t)"
)
_CONVENTIONAL_PLACE = re.compile(
    r"^specs?/|(^|/)(unit|integration|functional|e2e)?[_-]?tests?/", re.I
)
_MANIFEST = re.compile(
    r"(GNU)?[Mm]akefile|CMakeLists\.txt|pom\.xml|(build|settings)\.(gradle(\.kts)?|sbt)"
    r"|Cargo\.(toml|lock)|Gemfile(\.lock)?|composer\.(json|lock)|mix\.(exs|lock)|.*\.csproj"
)
# tape names a test in a comment, and each of its assertions in a line.
_TAPE = re.compile(r"(?m)^# tests \d+\n# pass  \d+$")
_NO_REPORT = "the command wrote no JUnit XML and printed no TAP. It ended with: "
# A shell's exit codes for a program that cannot be run, or is not found.
_COULD_NOT_START = (126, 127)


class GenericRules(FileRules):
    """What the files of a project are for, going by the names that most languages use."""

    def role(self, path: str, tree: Tree, in_test_folder: bool) -> Role:
        name = posixpath.basename(path)
        is_runnable = is_code(name) and not name.endswith(".h")
        if in_test_folder or _is_in_t_folder(path, tree):
            return "test" if is_runnable or _TEST_NAME.fullmatch(name) else "support"
        if is_prose(path):
            return "other"
        if _TEST_NAME.fullmatch(name) and (is_runnable or name.endswith((".t", ".bats"))):
            return "test"
        return "manifest" if _MANIFEST.fullmatch(name) else "source"

    def holds_tests(self, path: str, tree: Tree) -> bool:
        # Nothing is known of these files but their names and places.
        if "src/main/" in path:
            return False
        return bool(_CONVENTIONAL_PLACE.search(path)) or super().holds_tests(path, tree)

    def runner_settings(self, path: str, tree: Tree) -> object:
        # Any line of a build file can change what the tests report.
        return read_text(tree, path) if _MANIFEST.fullmatch(posixpath.basename(path)) else None


def _is_in_t_folder(path: str, tree: Tree) -> bool:
    """Return whether a file is in a top-level `t` of scripts, where Perl and git keep tests."""
    scripts = (".t", ".sh", ".bats")
    return path.startswith("t/") and any(other.endswith(scripts) for other in files_in(tree, "t"))


@dataclass(frozen=True)
class ConfiguredRules(FileRules):
    """A language's rules, adjusted to a task's runner and to the user's `tests` settings.

    `test_patterns` holds those of `tests.files` as regular expressions, and whether each includes.
    """

    inner: FileRules
    runner: str
    folder: str
    command: str
    test_patterns: Sequence[tuple[str, bool]]

    def role(self, path: str, tree: Tree, in_test_folder: bool) -> Role:
        if self.runner == "script":
            return "source"  # Writing tests may be the very task.
        if self._is_listed_as_test(path):
            return "test"
        role = self.inner.role(path, tree, in_test_folder)
        if role == "source" and self.runner == "command":
            role = GenericRules().role(path, tree, in_test_folder)
            if role == "source" and self._is_run_by_command(path, tree):
                return "hook"
        if role == "test" and self.test_patterns and not in_test_folder:
            return "source"
        return role

    def holds_tests(self, path: str, tree: Tree) -> bool:
        return any(rules.holds_tests(path, tree) for rules in self._all_rules)

    def imports(self, importer: str, text: str, path: str, tree: Tree) -> bool:
        return any(rules.imports(importer, text, path, tree) for rules in self._all_rules)

    def inline_tests(self, path: str) -> InlineTests | None:
        # Where nothing is put back, such tests could not be hidden.
        return self.inner.inline_tests(path) if self.restores_settings else None

    def is_settled(self, path: str) -> bool:
        return self.runner == "script" or self._is_listed_as_test(path)

    @property
    def _all_rules(self) -> list[FileRules]:
        """A user's command may run tests in other languages than the project's own."""
        return [self.inner, GenericRules()] if self.runner == "command" else [self.inner]

    def runner_settings(self, path: str, tree: Tree) -> object:
        return self.inner.runner_settings(path, tree)

    def restored_parts(self, folder: str, reference: Tree, patched: Tree) -> Changes:
        if not self.restores_settings:
            return {}
        return self.inner.restored_parts(folder, reference, patched)

    def only_adds_fixtures(self, path: str, added_text: str) -> bool:
        return self.inner.only_adds_fixtures(path, added_text)

    @property
    def restores_settings(self) -> bool:
        return self.runner not in USER_RUNNERS

    def _is_listed_as_test(self, path: str) -> bool:
        """Match as git does: the last pattern wins, but excluding a folder spares named files."""
        is_listed = False
        named_the_file = False
        for pattern, includes in self.test_patterns:
            if match := re.search(pattern, path):
                names_a_folder = any(match.groupdict().values())
                if includes or not (names_a_folder and named_the_file):
                    is_listed = includes
                    named_the_file = not names_a_folder
        return is_listed

    @cached_property
    def _paths_in_command(self) -> set[str]:
        words = re.findall(r"[\w./-]+\.\w+|\./[\w./-]+", self.command)
        return {posixpath.normpath(in_folder(self.folder, word)) for word in words}

    def _is_run_by_command(self, path: str, tree: Tree) -> bool:
        if path not in self._paths_in_command:
            return False
        return path.endswith(".sh") or read_text(tree, path).startswith("#!")


@dataclass(frozen=True)
class CommandReportReader:
    """Reads JUnit XML or TAP from the files that a command wrote, or else from what it printed.

    `reports` holds the patterns of `tests.reports`, which are relative to `folder`.
    """

    folder: str
    reports: Sequence[str]
    canaries: Sequence[str]

    def read(self, output: CommandOutput) -> TestReport:
        report = TestReport()
        were_whole = []
        for path in filter(self._is_report, output.written()):
            data = output.read(path)
            if b"<testsuite" in data[:20_000]:
                were_whole.append(read_junit(data, report, path))
            elif self.reports or path.endswith(".tap"):
                were_whole.append(read_tap(data.decode(errors="replace"), report))
        is_whole = all(were_whole) if were_whole else _read_printed_report(output.log, report)
        report.complete = is_whole and output.exit_code is not None
        if not report.statuses and not report.complete:
            report.broken.setdefault("", _NO_REPORT + abridged(output.log))
        report.match_canaries_by_title(self.canaries)
        return report

    def _is_report(self, path: str) -> bool:
        prefix = posixpath.join(PROJECT, self.folder, "")
        patterns = [prefix + pattern.removeprefix("./") for pattern in self.reports]
        # `**/` also stands for no folder at all.
        patterns += [pattern.replace("**/", "") for pattern in patterns]
        return any(fnmatch.fnmatch(path, pattern) for pattern in patterns or ("*.xml", "*.tap"))


def _read_printed_report(log: str, report: TestReport) -> bool:
    if "<testsuite" not in log:
        return read_tap(log, report, titled=bool(_TAPE.search(log)))
    end = log.find(">", log.rfind("</testsuite")) + 1
    return read_junit(log[log.index("<testsuite") : end].encode(), report, "output")


@dataclass(frozen=True)
class CheckScriptReader:
    """Reports a check script as one test, which passes if the script exits with 0."""

    def read(self, output: CommandOutput) -> TestReport:
        report = TestReport(complete=output.exit_code is not None)
        message = abridged(output.log)
        report.add(CHECK_SCRIPT, "passed" if output.exit_code == 0 else "failed", message)
        if output.exit_code in _COULD_NOT_START:
            report.broken[CHECK_SCRIPT] = message
        return report
