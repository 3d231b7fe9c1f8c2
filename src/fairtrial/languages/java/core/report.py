"""Read JUnit XML from Maven or Gradle, and give each test an id that starts with its file."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import ParseError

from fairtrial.files.sandbox_paths import PROJECT, WORKSPACE
from fairtrial.files.trees import parents, printable
from fairtrial.grading.core.report import CommandOutput, TestReport, abridged
from fairtrial.grading.core.report_formats import Case, junit_cases
from fairtrial.grading.core.test_ids import SEPARATOR, group_of, name_of, short_name_of

GRADLE_REPORTS = "build/test-events"
"""The folder of each Gradle project in which our listener writes."""
WHOLE_CLASS = "(class)"
"""Stands for a method in the result of a class's own set-up or tear-down."""

_REPORT = re.compile(r"(.*/)?TEST-(?P<suite>[^/]+)\.xml")
# Copies of test data, TestNG's second report, and Gradle's own, which names no methods.
_NOT_A_REPORT = re.compile(r"/(test-classes|classes|resources|junitreports|build/test-results)/")
_CLASS_RESULTS = ("", "initializationError", "classMethod", "executionError")
# `sum`, `sum()`, `sum(int, int)[2]`, `sum{int}[2]`, `sum[2: label]` or TestNG's `sum[1, 2](3)`.
_METHOD = re.compile(
    r"(?P<name>[\w$]+)(\([^)]*\)|\{[^}]*\})?\s?(?P<case>\[.*\])?(\(\d+\))?", re.DOTALL
)
# Surefire tells of a JVM that ended early only on the console. This never makes a test pass.
_CRASH = re.compile(
    r"(?m)^\[ERROR\].*(The forked VM terminated|timeout (or other error )?in the fork"
    r"|error in the forked process)|Process 'Gradle Test Executor \d+' finished with non-zero"
    r"|^\s*> Timeout has been exceeded"
)
_ERROR = re.compile(r"^\[(ERROR|FATAL)\] +\S|: error: |^e: |^\* What went wrong")


@dataclass(frozen=True)
class JavaReportReader:
    """Reads the reports of a build tool.

    `files` gives the files that define a top-level class: modules can repeat a name. `expected`
    are the files that were to run. With `crash_is_result`, a JVM that ends early has failed the
    tests that are left, and has not cut the run short.
    """

    files: Mapping[str, Sequence[str]]
    expected: Sequence[str]
    canaries: Sequence[str] = ()
    crash_is_result: bool = False

    def read(self, output: CommandOutput) -> TestReport:
        has_crashed = bool(_CRASH.search(output.log))
        is_cut_short = output.exit_code is None or (has_crashed and not self.crash_is_result)
        report = TestReport(complete=not is_cut_short)
        for path in output.written():
            if (match := _REPORT.fullmatch(path)) and not _NOT_A_REPORT.search(path):
                self._read_file(output.read(path), path, match["suite"], report)
        # Without this, the tests of a file that did not run would seem only to have been renamed.
        silent = sorted(set(self.expected) - set(map(group_of, report.statuses)))
        if output.exit_code == 0 and not has_crashed:
            report.skipped_files.update(silent)
        else:
            report.broken |= dict.fromkeys(silent, _errors_in(output.log))
        return report

    def _read_file(self, data: bytes, path: str, suite: str, report: TestReport) -> None:
        try:
            cases = list(junit_cases(data))
        except (ParseError, ValueError, LookupError) as error:
            if file := self._file_of(suite, path):
                report.broken[file] = f"not a readable JUnit report: {error}"
            return
        for case in cases:
            if test := self._id_of(case, suite, path):
                report.add(test, case.status, printable(case.message))
                if case.status != "passed" and test.endswith(WHOLE_CLASS):
                    report.skipped_files.add(group_of(test))
            # Time is limited for a whole JVM and not for each test, so their sum is what counts.
            report.slowest += case.seconds

    def _id_of(self, case: Case, suite: str, report_path: str) -> str | None:
        class_name = group_of(case.id)
        # Some reports give a class's display name, but the report's own name is never one.
        if not self._file_of(class_name, report_path):
            class_name = suite
        file = self._file_of(class_name, report_path)
        if file is None:
            return None
        outer, *nested = class_name.rpartition(".")[2].split("$")
        is_named_after_file = outer == posixpath.basename(file).partition(".")[0]
        classes = nested if is_named_after_file else [outer, *nested]
        method = _method_in(name_of(case.id), class_name)
        # A canary's name is unique in its file. It may run for each set of a class's parameters,
        # or be reported under a nested class that inherits it.
        for canary in self.canaries:
            if (group_of(canary), short_name_of(canary)) == (file, method.partition("[")[0]):
                return canary
        return printable(SEPARATOR.join([file, *classes, method]))

    def _file_of(self, class_name: str, report_path: str) -> str | None:
        """Return the file that defines a class, in the module nearest to its report."""
        place = report_path.removeprefix(f"{PROJECT}/")
        candidates = self.files.get(class_name.partition("$")[0], ())
        return max(candidates, key=lambda file: _shared_depth(file, place), default=None)


def _shared_depth(first: str, second: str) -> int:
    return len(set(parents(first)) & set(parents(second)))


def _method_in(name: str, class_name: str) -> str:
    """Return a test's method and case, as `sum[2]`, however the runner's version spells them."""
    if name in _CLASS_RESULTS or name == class_name:
        return WHOLE_CLASS
    match = _METHOD.fullmatch(name)
    return match["name"] + (match["case"] or "") if match else name


def _errors_in(log: str) -> str:
    """Return a build's output from its first error on, or its last lines if it names none."""
    lines = log.replace(f"{WORKSPACE}/", "").splitlines()
    first = next((number for number, line in enumerate(lines) if _ERROR.search(line)), None)
    excerpt = lines[-20:] if first is None else lines[first : first + 40]
    errors = [line for line in excerpt if not line.startswith(("[INFO]", "[WARNING]"))]
    return abridged(printable("\n".join(errors)))
