"""Find a change's targets by running its tests with and without the fix."""

import dataclasses
import re
from collections.abc import Collection
from typing import NoReturn

from fairtrial.environments.builder import first_error
from fairtrial.features.mine.candidates import Rejected
from fairtrial.features.mine.validation import ValidatedChange
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Tree, read_text
from fairtrial.grading.core import test_ids, verdict
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.languages.registry import language_of_file

REPEATS = 2
REPEATS_WHEN_IN_DOUBT = 3
REPEATS_WHEN_FLAKY = 6
MAX_RESTARTS = 4
_ADVICE = (
    "Name what is missing under `tests:` in fairtrial.yaml: `packages: [NAME]`, "
    "`env: {NAME: VALUE}`, `setup: COMMAND`, `services`, or a version such as "
    '`python: "3.12"`, `node: "22"` or `go: "1.22"`.'
)


def find_targets(files: list[str], cache: Cache, test_runner: TaskTestRunner) -> ValidatedChange:
    """Return the targets in these test files, or raise `Rejected` if there are none."""
    whole_files = TestSelection(files, plain_asserts=True)
    after = test_runner.run(test_runner.fix, whole_files, test_runner.envelope.timeout)
    _require_a_passing_test(after)
    search = _TargetSearch(test_runner, files, after, test_runner.canary_seed(cache))
    before = search.run_without_fix(whole_files)
    failing = {test for test in after.passed if _fails(before, test)}
    if not failing:
        _reject_for_no_targets(after)
    edited = edited_tests(failing, test_runner.base.tree, test_runner.reference)
    targets = (failing - search.collateral_failures(before, failing - edited)) or failing

    # A test that nobody edited, or one that the fix seems to break, may be failing by chance.
    has_unedited_target = any(before.status(test) == "failed" for test in targets - edited)
    breaks_a_test = any(after.status(test) in ("failed", "error") for test in before.passed)
    repeats = REPEATS_WHEN_IN_DOUBT if has_unedited_target or breaks_a_test else REPEATS
    flaky = search.flaky_tests(targets, repeats)
    if targets <= flaky:
        raise Rejected("flaky", f"its only targets are flaky: {min(targets)}")
    seconds = round(after.seconds, 2)
    stable = sorted(targets - flaky)
    return ValidatedChange(
        test_runner, files, stable, sorted(flaky), seconds, search.bytecode_cache, search.has_canary
    )


def edited_tests(tests: Collection[str], base: Tree, reference: Tree) -> set[str]:
    """Return those of the tests whose own text a change adds or alters."""
    edited_titles = {}
    for file in {test_ids.group_of(test) for test in tests}:
        syntax = language_of_file(file).syntax
        old = syntax.tests(file, read_text(base, file))
        new = syntax.tests(file, read_text(reference, file))
        edited_titles[file] = [title for title in new if new[title] != old.get(title)]
    edited = set()
    for test in tests:
        name = test_ids.name_of(test)
        parts = re.split(r"::|/|\[", name)
        for title in edited_titles[test_ids.group_of(test)]:
            # A title in words comes after those of the groups around it.
            if title in parts or (" " in title and name.endswith(title)):
                edited.add(test)
    return edited


def _fails(report: TestReport, test: str) -> bool:
    """Whether a test fails. An absent test counts, since the fix itself may generate it."""
    if report.status(test) == "missing":
        return not report.limit or not report.statuses
    return report.status(test) != "passed"


def _require_a_passing_test(after: TestReport) -> None:
    if after.fault:
        raise Rejected("environment", f"imports do not reach the workspace: {after.fault}")
    if after.passed:
        return
    if after.limit:
        fix = "Give the tests more room in fairtrial.yaml: `tests: {envelope: {timeout: 1h}}`."
        raise Rejected("tests_fail", f"with the fix, its tests end in {after.limit}", fix)
    if after.complete and not after.broken and set(after.statuses.values()) <= {"skipped"}:
        raise Rejected("no_tests_ran", "its test files hold no test that runs here")
    _reject_for_no_targets(after)


def _reject_for_no_targets(after: TestReport) -> NoReturn:
    if after.broken or not (after.complete or after.statuses):
        error = first_error(next(iter(after.broken.values()), after.log))
        raise Rejected("environment", f"with the fix, its tests cannot be loaded: {error}", _ADVICE)
    if not after.passed:
        error = first_error(next(iter(after.messages.values()), after.log))
        raise Rejected("tests_fail", f"its tests fail with the fix: {error}", _ADVICE)
    raise Rejected("already_passes", "no test fails before the fix and passes after it")


class _TargetSearch:
    """The test runs that follow the first one with the fix, whose report is `after`."""

    def __init__(
        self, test_runner: TaskTestRunner, files: list[str], after: TestReport, canary: str
    ) -> None:
        self.test_runner = test_runner
        self.files = files
        self.after = after
        self.canary = canary
        self.bytecode_cache = after.compiled
        self.has_canary = True
        # Scaled from the run with the fix, so that a hang costs seconds.
        self.test_timeout = 3 + 10 * after.slowest
        self.timeout = 10 + 5 * after.seconds + 3 * self.test_timeout

    def run_without_fix(self, selection: TestSelection) -> TestReport:
        """Run tests on the base. After a hang or a crash, start again with those that are left."""
        selection = dataclasses.replace(selection, test_timeout=self.test_timeout)
        report = self.test_runner.run({}, selection, self.timeout, compiled=self.bytecode_cache)
        # An import error can stop a run before it has replaced the cache that it was given.
        self.bytecode_cache = None if report.compiled == self.after.compiled else report.compiled
        merged = report
        for _ in range(MAX_RESTARTS):
            if report.complete or not report.statuses:
                break
            finished = list(merged.statuses)
            remaining = dataclasses.replace(selection, skip=finished)
            report = self.test_runner.run({}, remaining, self.timeout)
            merged.statuses = report.statuses | merged.statuses
            if len(merged.statuses) == len(finished):
                break
        if merged.statuses:
            merged.limit = None if report.complete else (report.limit or "a crash")
        return merged

    def collateral_failures(self, before: TestReport, unedited: Collection[str]) -> set[str]:
        """Return the old tests that fail only because a new import or fixture does."""
        test_runner = self.test_runner
        not_collected = {test for test in unedited if before.status(test) in ("missing", "error")}
        files = test_runner.files_of(not_collected, test_runner.base.tree, self.files)
        if not not_collected or (not files and test_runner.language.runner.ids_name_files):
            return set()
        selection = TestSelection(files, test_timeout=self.test_timeout, plain_asserts=True)
        return not_collected & test_runner.run({}, selection, self.timeout, own_tests=True).passed

    def flaky_tests(self, targets: set[str], repeats: int) -> set[str]:
        """Repeat the runs with and without the fix, and return the tests whose result varies."""
        flaky: set[str] = set()
        for repeat in range(REPEATS_WHEN_FLAKY):
            stable = targets - flaky
            if not stable or (repeat >= repeats and not flaky):
                break
            files = self.test_runner.files_of(stable, self.test_runner.reference, self.files)
            alone = TestSelection(files, stable, canary=self.canary)
            if repeat == 0:
                flaky |= self._repeat_as_grading_will(stable, alone)
            else:
                flaky |= self._repeat_whole_files(stable)
            flaky |= stable & self.run_without_fix(alone).passed
        return flaky

    def _repeat_as_grading_will(self, targets: set[str], alone: TestSelection) -> set[str]:
        """Run the targets alone, beside canaries, and return those that do not pass."""
        report = self._run_with_fix(alone)
        flaky = targets - report.passed
        canary_failed = any(report.status(test) in ("failed", "error") for test in report.canaries)
        canary_is_due = report.canaries or not self.test_runner.language.runner.ids_name_files
        looks_forged = not flaky and verdict.tampering(report, sorted(targets))
        canary_is_broken = looks_forged or (canary_is_due and not canary_failed)
        if self.test_runner.environment.canary and canary_is_broken:
            raise Rejected("no_canary", "a planted test does not run here")
        self.has_canary = bool(report.canaries)
        return flaky

    def _repeat_whole_files(self, targets: set[str]) -> set[str]:
        """Run all of the test files, and return the tests whose result is not as it first was."""
        report = self._run_with_fix(TestSelection(self.files, plain_asserts=True))
        return {
            test
            for test in report.passed ^ self.after.passed
            if test in targets or "missing" not in (report.status(test), self.after.status(test))
        }

    def _run_with_fix(self, selection: TestSelection) -> TestReport:
        fix = self.test_runner.fix
        return self.test_runner.run(fix, selection, self.timeout, compiled=self.after.compiled)
