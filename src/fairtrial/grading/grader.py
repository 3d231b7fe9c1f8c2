"""Grade patches for one task: first its targets, then the tests that must keep passing."""

import dataclasses
import fnmatch
import time
from collections.abc import Collection, Sequence
from functools import cached_property

from fairtrial.environments.builder import first_error
from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Changes, is_under, printable
from fairtrial.grading.core import verdict
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.records.attempt import Grading
from fairtrial.records.base import Record, digest
from fairtrial.records.task import Flag, Task

GRADER_VERSION = 1
TRIES = 3
KEPT_LOG = 20_000
KEPT_MESSAGES = 20
# With a slower regression scope, suspected regressions are confirmed on their own files.
QUICK_SCOPE_SECONDS = 60


class ReferenceCheck(Record):
    """The targets that the reference fix passes on this machine, or why it does not resolve."""

    targets: tuple[str, ...] = ()
    problem: str | None = None
    seconds: float = 0.0


class ReferenceSuiteResult(Record):
    """The tests in the regression scope that pass with the reference fix."""

    passed: frozenset[str]
    seconds: float
    complete: bool


class Grader:
    """Grades patches for one task by the rules in `core`, and caches the results.

    `scope` holds the folders or patterns of the tests that must keep passing; None means all.
    """

    def __init__(
        self, task: Task, test_runner: TaskTestRunner, cache: Cache, scope: Sequence[str] | None
    ) -> None:
        self.task = task
        self.test_runner = test_runner
        self.cache = cache
        self.scope = scope
        isolation = test_runner.sandbox.isolation
        set_up = (test_runner.built.key, isolation.image or isolation.kind, test_runner.envelope)
        self.key = digest(task.graded_hash, *set_up, GRADER_VERSION)
        self._canary = test_runner.canary_seed(cache)

    @cached_property
    def reference_check(self) -> ReferenceCheck:
        """The cached check of the reference, or else a new one. A failure gets a second try."""
        if stored := self.cache.read("proofs", self.key):
            return ReferenceCheck.model_validate_json(stored)
        check = self.check_reference()
        return self.check_reference() if check.problem else check

    def check_reference(self) -> ReferenceCheck:
        """Check that the targets pass with the reference fix, and do not all pass without it."""
        runner = self.test_runner
        facts = self.task.facts
        targets = facts.targets
        seconds = facts.seconds
        if self.task.fix is not None:
            report = self._run_targets(runner.fix, targets, runner.envelope.timeout)
            # A target that skips with the reference too cannot be held against an agent.
            targets = tuple(target for target in targets if report.status(target) != "skipped")
            if not targets or report.fault:
                problem = report.fault or "every target is skipped on this machine"
                return ReferenceCheck(problem=problem)
            grading = _grade_targets(report, targets)
            if grading.grade != "resolved":
                error = first_error(next(iter(grading.messages.values()), report.log))
                return ReferenceCheck(problem=f"with the reference fix, {grading.detail} ({error})")
            seconds = report.seconds
        limit = 3 + 10 * seconds
        tests = dataclasses.replace(self.selection_of(targets), test_timeout=limit)
        before = runner.run({}, tests, time_limit(seconds))
        if before.passed >= set(targets):
            return ReferenceCheck(problem="its targets pass without any fix")
        return self.cache_check(ReferenceCheck(targets=targets, seconds=seconds), before.compiled)

    def cache_check(self, check: ReferenceCheck, compiled: bytes | None) -> ReferenceCheck:
        """Cache a passed check of the reference, and compiled code that speeds up later runs.

        That code must come from a run without the fix, since every patch's run is given it.
        """
        self.cache.write("warm", self.key, compiled or b"")
        self.cache.write("proofs", self.key, check.model_dump_json().encode())
        return check

    def grade(self, patch: Changes, *, use_cache: bool = True) -> Grading:
        """Grade a patch. Without `use_cache`, even the reference fix is checked for regressions."""
        if not patch:
            return Grading(grade="no_change", detail="the agent changed nothing")
        graded, flagged = self.test_runner.files.graded_part(patch)
        flags = tuple(Flag(name=name, evidence=printable(path)) for name, path in flagged)
        key = digest(self.key, self.scope, sorted(graded.items()))
        if use_cache and (stored := self.cache.read("grades", key)):
            return Grading.model_validate_json(stored).replace(cached=True, flags=flags)
        started = time.monotonic()
        check_regressions = not (use_cache and graded == self.test_runner.fix)
        for _ in range(TRIES):
            reports: list[TestReport] = []
            try:
                grading = self._grade(graded, reports, check_regressions)
            except SandboxError as error:
                grading = Grading(grade="grader_error", detail=error.cause)
            if grading.grade != "grader_error":
                break
        log = reports[-1].log[-KEPT_LOG:] if reports and grading.grade != "resolved" else ""
        grading = grading.replace(seconds=round(time.monotonic() - started, 3), log=log)
        if use_cache and grading.grade != "grader_error" and not any(r.limit for r in reports):
            self.cache.write("grades", key, grading.model_dump_json().encode())
        return grading.replace(flags=flags)

    def _grade(self, patch: Changes, reports: list[TestReport], check_regressions: bool) -> Grading:
        """Grade the graded part of a patch, and add the reports of its runs to `reports`."""
        check = self.reference_check
        if check.problem:
            return Grading(grade="grader_error", detail=check.problem)
        timeout = time_limit(max(check.seconds, self.task.facts.seconds))
        reports.append(self._run_targets(patch, check.targets, timeout))
        grading = _grade_targets(reports[0], check.targets)
        if grading.grade != "resolved" or not (check_regressions and self.has_regression_scope):
            return grading
        broken = sorted(self._find_regressions(patch, reports))
        if not broken:
            return grading
        return grading.replace(
            grade="regression",
            detail=f"{grading.detail}, but {len(broken)} other tests no longer do",
            regressions=tuple(broken),
            messages=_messages(reports[-1], broken),
        )

    def selection_of(self, targets: Sequence[str]) -> TestSelection:
        """Return the tests to run for some targets: they, their prerequisites and canaries."""
        facts = self.task.facts
        canary = self._canary if self.test_runner.environment.canary else None
        return TestSelection(facts.test_files, (*targets, *facts.prerequisites), canary=canary)

    def _run_targets(self, patch: Changes, targets: Sequence[str], timeout: float) -> TestReport:
        selection = self.selection_of(targets)
        compiled = self.cache.read("warm", self.key)
        return self.test_runner.run(patch, selection, timeout, compiled=compiled)

    @property
    def has_regression_scope(self) -> bool:
        """Whether any tests beside the targets are run. A task with a check script has none."""
        return self.scope != () and not self.task.check

    @cached_property
    def _whole_scope(self) -> TestSelection:
        facts = self.task.facts
        if self.scope is None:
            return TestSelection(skip=facts.quarantined)
        files = [
            path
            for path in self.test_runner.reference.paths
            if any(is_under(path, s.rstrip("/")) or fnmatch.fnmatch(path, s) for s in self.scope)
            and is_under(path, facts.environment.path)
            and self.test_runner.language.role(path, self.test_runner.reference) == "test"
        ]
        return TestSelection(sorted({*files, *facts.test_files}), skip=facts.quarantined)

    @cached_property
    def reference_suite(self) -> ReferenceSuiteResult:
        """The result of running the regression scope with the reference fix."""

        def measure() -> bytes:
            runner = self.test_runner
            report = runner.run(runner.fix, self._whole_scope, runner.envelope.timeout)
            result = ReferenceSuiteResult(
                passed=frozenset(report.passed),
                seconds=report.seconds,
                complete=report.complete and not report.limit,
            )
            return result.model_dump_json().encode()

        stored = self.cache.get_or_compute("baselines", digest(self.key, self.scope), measure)
        return ReferenceSuiteResult.model_validate_json(stored)

    @property
    def regression_tests(self) -> TestSelection:
        """The tests to run. Where the reference hangs or crashes, only those that it passed."""
        suite = self.reference_suite
        return dataclasses.replace(self._whole_scope, only=None if suite.complete else suite.passed)

    @property
    def other_tests(self) -> frozenset[str]:
        """The tests that pass with the reference fix, other than targets and flaky ones."""
        facts = self.task.facts
        return self.reference_suite.passed - {*facts.targets, *facts.quarantined}

    def _find_regressions(self, patch: Changes, reports: list[TestReport]) -> set[str]:
        seconds = self.reference_suite.seconds

        def run(changes: Changes, suspects: Collection[str] | None) -> TestReport:
            selection = self.regression_tests
            if suspects and seconds > QUICK_SCOPE_SECONDS:
                files = self.test_runner.files_of(suspects, self.test_runner.reference)
                selection = dataclasses.replace(selection, files=files)
            report = self.test_runner.run(changes, selection, time_limit(seconds))
            if changes is patch and not suspects:
                reports.append(report)
            return report

        return verdict.find_regressions(
            self.other_tests,
            with_patch=lambda suspects: run(patch, suspects),
            with_reference=lambda suspects: run(self.test_runner.fix, suspects),
            passing_on_base=self.passing_on_base,
        )

    def passing_on_base(self, tests: Collection[str]) -> set[str]:
        """Return those of some tests that pass with no fix."""
        runner = self.test_runner
        timeout = time_limit(self.reference_suite.seconds)
        files = runner.files_of(tests, runner.reference)
        report = runner.run({}, TestSelection(files, skip=self.task.facts.targets), timeout)
        passed = report.passed
        # A hidden test file may import something that the base lacks; then ask the base's own.
        unknown = {test for test in tests if report.status(test) in ("missing", "error")}
        files = runner.files_of(unknown, runner.base.tree)
        if files or (unknown and not runner.language.runner.ids_name_files):
            passed |= unknown & runner.run({}, TestSelection(files), timeout, own_tests=True).passed
        return passed & set(tests)


def time_limit(reference_seconds: float) -> float:
    """Return the time that a patch's tests get, given how long they took with the reference."""
    return 30 + 10 * reference_seconds


def _grade_targets(report: TestReport, targets: Sequence[str]) -> Grading:
    grade, detail, _ = verdict.grade_targets(report, targets)
    statuses = {target: report.status(target) for target in targets}
    messages = _messages(report, [test for test in targets if statuses[test] != "passed"])
    return Grading(grade=grade, detail=detail, targets=statuses, messages=messages)


def _messages(report: TestReport, tests: Collection[str]) -> dict[str, str]:
    """Return the first few errors of files that did not load, and then of these tests."""
    of_tests = {test: report.messages[test] for test in tests if test in report.messages}
    return dict(list((report.broken | of_tests).items())[:KEPT_MESSAGES])
