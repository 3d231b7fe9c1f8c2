"""Run the tests that a patch must not break, and say how fully that could be done."""

import dataclasses
import fnmatch
import json
import math
import threading
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from fairtrial.files.cache import Cache
from fairtrial.files.trees import Changes, is_under
from fairtrial.grading.core import verdict
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.roles import has_inline_tests
from fairtrial.grading.core.test_ids import group_of, is_named_in
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.records.attempt import RegressionCheck, RegressionCheckReason
from fairtrial.records.base import Record, digest, now
from fairtrial.records.task import TaskFacts

# With a slower regression scope, suspected regressions are confirmed on their own files.
QUICK_SCOPE_SECONDS = 60
# How often one process tries a task's regression scope that does not get to its end.
MOST_TRIES = 2
# One task's slow run may be a test that hangs. This many show that the project's suite is slow.
SLOW_TASKS_THAT_SETTLE_IT = 3


class ReferenceSuiteResult(Record):
    """The tests in the regression scope that pass with the reference fix."""

    passed: frozenset[str]
    seconds: float
    complete: bool


class Regressions(NamedTuple):
    """How fully a patch was checked, the tests that it breaks, and the reports of its runs.

    `unfixed` are tests that mining did not run, and that the reference fix turns green.
    """

    check: RegressionCheck
    reason: RegressionCheckReason | None = None
    broken: Sequence[str] = ()
    reports: Sequence[TestReport] = ()
    unfixed: Sequence[str] = ()


class RegressionScope:
    """One task's tests that must keep passing. No result that was cut short is cached.

    `patterns` holds their folders or globs; None means all. `key` stands for the task's set-up.
    """

    def __init__(
        self,
        facts: TaskFacts,
        runner: TaskTestRunner,
        patterns: Sequence[str] | None,
        cache: Cache,
        key: str,
    ) -> None:
        self._facts = facts
        self._runner = runner
        self._patterns = patterns
        self._cache = cache
        self._key = digest(key, patterns)
        self._cut_short: list[ReferenceSuiteResult] = []
        self._unavoidable_timeouts = 0
        self._lock = threading.Lock()

    def part(self, files: Sequence[str]) -> "RegressionScope":
        """Return the scope of some of its files."""
        return RegressionScope(self._facts, self._runner, files, self._cache, self._key)

    def reference_suite(self, seconds: float = math.inf) -> ReferenceSuiteResult:
        """Return the reference's result. One that was cut short is tried again by the next call.

        A scope that takes `seconds` or more is not run to its end.
        """
        earlier_tries = len(self._cut_short)
        with self._lock, self._cache.lock("baselines", self._key):
            if stored := self._cache.read("baselines", self._key):
                return ReferenceSuiteResult.model_validate_json(stored)
            # A thread that has waited for another's try shares its result.
            was_tried_meanwhile = len(self._cut_short) > earlier_tries
            if not was_tried_meanwhile and earlier_tries < MOST_TRIES:
                suite = self._run_unless_known_as_slow(seconds)
                if suite.complete:
                    self._cache.write("baselines", self._key, suite.model_dump_json().encode())
                if suite.complete or suite.seconds >= seconds:
                    return suite
                self._cut_short.append(suite)
            return max(self._cut_short, key=lambda suite: len(suite.passed))

    def _run_unless_known_as_slow(self, seconds: float) -> ReferenceSuiteResult:
        facts = self._facts
        project = (facts.repository, facts.environment.path, self._patterns)
        key = digest(project, str(seconds), now().date().isoformat(), "slow tasks")

        def slow_tasks() -> list[str]:
            return (self._cache.read("baselines", key) or b"").decode().split()

        if self._key in slow_tasks() or len(slow_tasks()) >= SLOW_TASKS_THAT_SETTLE_IT:
            return ReferenceSuiteResult(passed=frozenset(), seconds=seconds, complete=False)
        suite = self._run_reference(seconds)
        if suite.seconds >= seconds:
            with self._cache.lock("baselines", key):
                self._cache.write("baselines", key, " ".join([*slow_tasks(), self._key]).encode())
        return suite

    def selection(self, suite: ReferenceSuiteResult) -> TestSelection:
        """Return the tests to run. Where the reference was cut short, only those that it passed."""
        return dataclasses.replace(self._all_tests, only=None if suite.complete else suite.passed)

    def find_regressions(self, patch: Changes, suite: ReferenceSuiteResult) -> Regressions:
        """Return what a patch breaks, given the reference's result."""
        others = self._other_tests(suite)
        if not suite.complete and (not others or self._unavoidable_timeouts >= MOST_TRIES):
            return Regressions("skipped", "reference_cut_short")
        reports: list[TestReport] = []
        undecided: set[str] = set()
        turned_green: set[str] = set()

        def with_patch(suspects: Collection[str] | None) -> TestReport:
            reports.append(self._run(patch, suite, suspects))
            return reports[-1]

        def with_reference(suspects: Collection[str] | None) -> TestReport:
            report = self._run(self._runner.fix, suite, suspects)
            if report.limit or not report.complete:
                undecided.update(_unseen(report, suspects or others - reports[-1].passed))
            return report

        def counting(suspects: set[str]) -> set[str]:
            passed, unseen = self._run_base(suspects, suite)
            undecided.update(unseen)
            turned_green.update(self._untried(suspects - passed - unseen))
            return turned_green | self._in_scope(passed)

        failing = verdict.find_regressions(others, with_patch, with_reference, counting)
        broken, unfixed = sorted(failing - turned_green), sorted(failing & turned_green)
        found = Regressions("complete", None, broken, reports, unfixed)
        if self._patterns == ():
            return found._replace(check="skipped", reason="empty_scope")
        if not suite.complete:
            # A runner that cannot leave tests out gets stuck where the reference did.
            if reports[0].limit and not failing:
                self._unavoidable_timeouts += 1
            return found._replace(check="partial", reason="reference_cut_short")
        if undecided:
            return found._replace(check="partial", reason="confirmation_cut_short")
        return found

    def passes_once(self, patch: Changes, suite: ReferenceSuiteResult) -> bool:
        """Return whether, in one run, a patch passes every test that the reference does."""
        report = self._run(patch, suite, None)
        return not verdict.no_longer_passing(report, self._other_tests(suite))

    def passing_on_both(self, suite: ReferenceSuiteResult) -> tuple[list[str], bool]:
        """Return the other tests that pass on the base too, and whether that is all of them."""
        others = self._other_tests(suite)
        if not others:
            return [], suite.complete
        key = digest(self._key, sorted(others), "on the base too")
        if stored := self._cache.read("baselines", key):
            return json.loads(stored), suite.complete
        passed, unseen = self._run_base(others, suite)
        tests = sorted(self._in_scope(passed))
        is_complete = suite.complete and not unseen
        if is_complete:
            self._cache.write("baselines", key, json.dumps(tests).encode())
        return tests, is_complete

    def _untried(self, tests: Collection[str]) -> set[str]:
        """Return those that are in the hidden tests' files, and that mining left out."""
        tried = self._facts.tests_tried
        hidden = [test for test in tests if group_of(test) in self._runner.hidden]
        return {test for test in hidden if tried and not is_named_in(test, tried)}

    def _in_scope(self, passing_on_base: set[str]) -> set[str]:
        """Return those that must keep passing. The others were run only since mining had not."""
        files = self._scope_files
        if files is None or not self._facts.tests_tried:
            return passing_on_base
        return {test for test in passing_on_base if self._patterns and group_of(test) in files}

    @cached_property
    def _all_tests(self) -> TestSelection:
        facts, files = self._facts, self._scope_files
        if files is None:
            return TestSelection(skip=facts.quarantined)
        untried = self._runner.hidden if facts.tests_tried else ()
        return TestSelection(sorted({*files, *untried}), skip=facts.quarantined)

    @cached_property
    def test_files(self) -> set[str]:
        """The files of the scope that hold tests."""
        reference, language = self._runner.reference, self._runner.language
        patterns = self._patterns
        return {
            path
            for path in reference.paths
            if is_under(path, self._facts.environment.path)
            if patterns is None
            or any(is_under(path, p.rstrip("/")) or fnmatch.fnmatch(path, p) for p in patterns)
            if language.role(path, reference) == "test"
            or has_inline_tests(language.rules, path, reference)
        }

    @cached_property
    def _scope_files(self) -> set[str] | None:
        """The test files that match the patterns, and the targets' own. None means all."""
        return None if self._patterns is None else {*self.test_files, *self._facts.test_files}

    def _other_tests(self, suite: ReferenceSuiteResult) -> frozenset[str]:
        """Return the tests that pass with the reference fix, other than targets and flaky ones."""
        return suite.passed - {*self._facts.targets, *self._facts.quarantined}

    def _run_reference(self, seconds: float) -> ReferenceSuiteResult:
        runner = self._runner
        report = runner.run(runner.fix, self._all_tests, seconds)
        passed = frozenset(report.passed)
        # The scope holds the targets, so a run in which nothing passes never got to its tests.
        is_complete = report.complete and bool(passed) and not (report.limit or report.fault)
        return ReferenceSuiteResult(passed=passed, seconds=report.seconds, complete=is_complete)

    def _run(
        self, changes: Changes, suite: ReferenceSuiteResult, suspects: Collection[str] | None
    ) -> TestReport:
        selection = self.selection(suite)
        if suspects and suite.seconds > QUICK_SCOPE_SECONDS:
            files = self._runner.files_of(suspects, self._runner.reference)
            selection = dataclasses.replace(selection, files=files)
        return self._runner.run(changes, selection, time_limit(suite.seconds))

    def _run_base(
        self, tests: Collection[str], suite: ReferenceSuiteResult
    ) -> tuple[set[str], set[str]]:
        """Return the tests that pass with no fix, and those that a run ended too early to show."""
        runner = self._runner
        timeout = time_limit(suite.seconds)
        files = runner.files_of(tests, runner.reference)
        report = runner.run({}, TestSelection(files, skip=self._facts.targets), timeout)
        # After a run that was cut short, an id that another fix lacks looks like a broken test.
        passed = verdict.passing_under_any_id(report, tests) if suite.complete else report.passed
        unseen = _unseen(report, tests)
        was_cut_short = bool(report.limit)
        # A hidden test file may import something that the base lacks; then ask the base's own.
        unknown = {test for test in tests if report.status(test) in ("missing", "error")} - passed
        files = runner.files_of(unknown, runner.base.tree)
        if files or (unknown and not runner.language.runner.ids_name_files):
            own = runner.run({}, TestSelection(files), timeout, own_tests=True)
            passed |= unknown & own.passed
            unseen = _unseen(own, unknown)
            was_cut_short = was_cut_short or bool(own.limit) or not own.complete
        return passed & set(tests), unseen if was_cut_short else set()


def time_limit(reference_seconds: float) -> float:
    """Return the time that a patch's tests get, given how long they took with the reference."""
    return 30 + 10 * reference_seconds


def time_limit_of_one_test(reference_seconds: float) -> float:
    """Return the time after which one test is taken to hang, given how long the slowest took."""
    return 3 + 10 * reference_seconds


def _unseen(report: TestReport, tests: Collection[str]) -> set[str]:
    return {test for test in tests if report.status(test) == "missing"}
