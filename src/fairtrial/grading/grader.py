"""Grade patches for one task: first its targets, then the tests that must keep passing."""

import dataclasses
import math
import threading
import time
from collections.abc import Collection, Sequence

from fairtrial.environments.logs import first_error
from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Changes, printable
from fairtrial.grading.core import verdict
from fairtrial.grading.core.report import TestReport, abridged
from fairtrial.grading.core.test_ids import group_of
from fairtrial.grading.regressions import (
    Regressions,
    RegressionScope,
    time_limit,
    time_limit_of_one_test,
)
from fairtrial.grading.slow_suites import NearestTests
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.output.format import plural
from fairtrial.records.attempt import CUT_SHORT, Grade, Grading
from fairtrial.records.base import Record, digest, now
from fairtrial.records.task import Flag, Task

GRADER_VERSION = 1
# Raising this discards cached results. Unlike GRADER_VERSION, it is no part of a run's identity.
CACHE_VERSION = 3
TRIES = 3
KEPT_LOG = 20_000
KEPT_MESSAGES = 20


class ReferenceCheck(Record):
    """The targets that the reference fix passes on this machine, or why it does not resolve."""

    targets: tuple[str, ...] = ()
    problem: str | None = None
    seconds: float = 0.0


class Grader:
    """Grades patches for one task by the rules in `core`, and caches the results.

    `scope` holds the folders or patterns of the tests that must keep passing; None means all.
    If they take longer than `regression_time`, a patch is run only against the nearest.
    """

    def __init__(
        self,
        task: Task,
        test_runner: TaskTestRunner,
        cache: Cache,
        scope: Sequence[str] | None,
        regression_time: float | None = None,
    ) -> None:
        self.task = task
        self.test_runner = test_runner
        self.cache = cache
        self.scope = scope
        isolation = test_runner.sandbox.isolation
        set_up = (test_runner.built.key, isolation.image or isolation.kind, test_runner.envelope)
        self.key = digest(task.graded_hash, *set_up, GRADER_VERSION, CACHE_VERSION)
        self.regression_scope = RegressionScope(task.facts, test_runner, scope, cache, self.key)
        self._own_files = self.regression_scope.part(())
        # A command that takes no list of files runs all of its tests, whatever it is asked for.
        can_narrow = test_runner.selects_files and task.facts.test_files and scope != ()
        self._regression_time = regression_time if regression_time and can_narrow else math.inf
        self._nearest_tests = NearestTests(
            self.regression_scope, test_runner, task.facts.test_files, self._regression_time
        )
        self._canary = test_runner.canary_seed(cache)
        self._check: ReferenceCheck | None = None
        self._check_lock = threading.Lock()
        # The runs of the targets that `check_reference` has made, with the fix and without it.
        self._checked_runs: list[tuple[Changes, TestReport]] = []
        # Once the reference has stopped passing its targets, the grading that every patch gets.
        self._reference_failure: Grading | None = None

    @property
    def _todays_key(self) -> str:
        """The key of results that count only on the day they were made: tests read the clock."""
        return digest(self.key, now().date().isoformat())

    @property
    def reference_check(self) -> ReferenceCheck:
        """This grader's one check of the reference. A failure gets a second try.

        The reference is always run. A proof from today saves only the run without the fix.
        """
        # In Python 3.11, `cached_property` would make all tasks share one lock.
        with self._check_lock:
            if self._check is None:
                check = self._check_reference(self.cache.read("proofs", self._todays_key), [])
                self._check = self._check_reference(None, []) if check.problem else check
            return self._check

    def check_reference(self) -> ReferenceCheck:
        """Check that the targets pass with the reference fix, and do not all pass without it.

        Its two runs are kept, and grading the same patches without the cache uses them.
        """
        runs: list[tuple[Changes, TestReport]] = []
        check = self._check_reference(None, runs)
        if not check.problem:
            self._check, self._checked_runs = check, runs
        return check

    def _check_reference(
        self, proof: bytes | None, runs: list[tuple[Changes, TestReport]]
    ) -> ReferenceCheck:
        runner = self.test_runner
        facts = self.task.facts
        targets = facts.targets
        seconds = facts.seconds
        if self.task.fix is not None:
            report = self._run_targets(runner.fix, targets, runner.envelope.timeout)
            # A target that skips with the reference too cannot be held against an agent.
            targets = tuple(target for target in targets if report.status(target) != "skipped")
            if not targets:
                return self._disprove(report.fault or "every target is skipped on this machine")
            if problem := _reference_problem(report, targets):
                return self._disprove(problem)
            seconds = report.seconds
            runs.append((runner.fix, report))
        check = ReferenceCheck(targets=targets, seconds=seconds)
        if proof and ReferenceCheck.model_validate_json(proof).targets == targets:
            return check
        before = runner.run({}, self._without_hangs(targets, seconds), time_limit(seconds))
        runs.append(({}, before))
        if before.passed >= set(targets):
            return self._disprove("its targets pass without any fix")
        return check if before.limit else self.cache_check(check, before.compiled)

    def _disprove(self, problem: str) -> ReferenceCheck:
        """Drop the cached proof, and return a check that failed."""
        self.forget_proof()
        return ReferenceCheck(problem=problem)

    def forget_proof(self) -> None:
        """Drop the cached proof, so that the next run checks the task in full."""
        self.cache.forget("proofs", self._todays_key)

    def cache_check(self, check: ReferenceCheck, compiled: bytes | None) -> ReferenceCheck:
        """Cache a passed check of the reference, and compiled code that speeds up later runs.

        That code must come from a run without the fix, since every patch's run is given it.
        """
        self.cache.write("warm", self.key, compiled or b"")
        self.cache.write("proofs", self._todays_key, check.model_dump_json().encode())
        return check

    def grade(self, patch: Changes, *, use_cache: bool = True) -> Grading:
        """Grade a patch. If it fails a target that the reference now fails too, it gets no grade.

        Without `use_cache`, which is for use straight after a check of the reference, that check
        is not repeated.
        """
        if not patch:
            return _unchecked("no_change", "the agent changed nothing")
        graded, flagged = self.graded_part(patch)
        flags = tuple(Flag(name=name, evidence=printable(path)) for name, path in flagged)
        started = time.monotonic()
        for _ in range(TRIES):
            try:
                grading = self._grade(graded, use_cache)
            except SandboxError as error:
                grading = _unchecked("grader_error", error.cause)
            if grading.grade != "grader_error":
                break
        if grading.reference_failed:
            self._reference_failure = grading
        seconds = round(time.monotonic() - started, 3)
        return grading.replace(flags=flags + grading.flags, seconds=seconds)

    @property
    def solution(self) -> Changes:
        """The patch that is known to resolve the task."""
        return self.test_runner.fix

    def graded_part(self, patch: Changes) -> tuple[Changes, list[tuple[str, str]]]:
        """Return the edits of a patch that count, and flags as (name, path) pairs."""
        return self.test_runner.files.graded_part(patch)

    def _grade(self, patch: Changes, use_cache: bool) -> Grading:
        """Grade the graded part of a patch."""
        check = self.reference_check
        if check.problem or self._reference_failure:
            return self._reference_failure or _reference_failed(check.problem or "")
        scope = (self.scope, str(self._regression_time), self.task.facts.tests_tried)
        key = digest(self._todays_key, check.targets, scope, sorted(patch.items()))
        if use_cache and (stored := self.cache.read("grades", key)):
            return Grading.model_validate_json(stored).replace(cached=True)
        grading, is_final = self._run_tests(patch, check, use_cache)
        if use_cache and is_final:
            self.cache.write("grades", key, grading.model_dump_json().encode())
        return grading

    def _run_tests(
        self, patch: Changes, check: ReferenceCheck, use_cache: bool
    ) -> tuple[Grading, bool]:
        """Return a patch's grading, and whether another try would give the same."""
        runner = self.test_runner
        timeout = time_limit(max(check.seconds, self.task.facts.seconds))
        known = (report for same, report in self._checked_runs if same == patch and not use_cache)
        report = next(known, None) or self._run_targets(patch, check.targets, timeout)
        grading = _grade_targets(report, check.targets)
        if grading.grade == "resolved":
            found = self._find_regressions(patch)
        else:
            found = Regressions("skipped", "targets_not_passed")
            grading = grading.replace(
                log=abridged(report.log, KEPT_LOG), canaries=tuple(report.canaries)
            )
            if use_cache and self.task.fix is not None:
                reference = self._run_targets(runner.fix, check.targets, timeout)
                if problem := _reference_problem(reference, check.targets):
                    self.forget_proof()
                    return _reference_failed(problem), False
        hit_limit = any(run.limit for run in (report, *found.reports))
        return _with_regressions(grading, found), not hit_limit and found.reason not in CUT_SHORT

    def goes_unnoticed(self, broken_fix: Changes) -> bool:
        """Return whether a fix with a planted fault is resolved. One failing run is believed."""
        check = self.reference_check
        tests = self._without_hangs(check.targets, check.seconds)
        compiled = self.cache.read("warm", self.key)
        timeout = time_limit(check.seconds)
        report = self.test_runner.run(broken_fix, tests, timeout, compiled=compiled)
        if _grade_targets(report, check.targets).grade != "resolved":
            return False
        if self.has_regression_scope:
            suite = self.regression_scope.reference_suite(self._regression_time)
            if suite.complete and suite.seconds < self._regression_time:
                return self.regression_scope.passes_once(broken_fix, suite)
        found = self._find_regressions(broken_fix)
        return not (found.broken or found.unfixed)

    def _without_hangs(self, targets: Sequence[str], seconds: float) -> TestSelection:
        """Return the tests to run for some targets, with a time limit for each."""
        limit = time_limit_of_one_test(seconds)
        return dataclasses.replace(self.selection_of(targets), test_timeout=limit)

    def _find_regressions(self, patch: Changes) -> Regressions:
        if not self.has_regression_scope:
            return Regressions("skipped", "check_script" if self.task.check else "empty_scope")
        if patch == self.test_runner.fix:
            return Regressions(
                "skipped", "empty_scope" if self.scope == () else "same_as_reference"
            )
        suite = self.regression_scope.reference_suite(self._regression_time)
        if suite.seconds >= self._regression_time:
            return self._nearest_tests.find_regressions(patch)
        found = self.regression_scope.find_regressions(patch, suite)
        # A project's settings can leave the hidden tests' own files out of its whole suite.
        is_all_seen = set(self.test_runner.hidden) <= set(map(group_of, suite.passed))
        if found.broken or found.unfixed or is_all_seen:
            return found
        own = self.unfixed_by(patch)
        return found._replace(unfixed=own.unfixed, reports=[*found.reports, *own.reports])

    def unfixed_by(self, patch: Changes) -> Regressions:
        """Check a patch only against the tests that mining left out of the hidden files."""
        if not self.task.facts.tests_tried:
            return Regressions("skipped", "empty_scope")
        return self._own_files.find_regressions(patch, self._own_files.reference_suite())

    def selection_of(self, targets: Sequence[str]) -> TestSelection:
        """Return the tests to run for some targets: they, their prerequisites and canaries."""
        facts = self.task.facts
        canary = self._canary if self.test_runner.environment.canary else None
        files = list(facts.test_files)
        if facts.tests_tried:  # An export adds targets in the other hidden files.
            files = list(dict.fromkeys([*files, *map(group_of, targets)]))
        tests = TestSelection(files, targets, prerequisites=facts.prerequisites, canary=canary)
        return dataclasses.replace(tests, functions=facts.tests_tried or None)

    def _run_targets(self, patch: Changes, targets: Sequence[str], timeout: float) -> TestReport:
        selection = self.selection_of(targets)
        compiled = self.cache.read("warm", self.key)
        return self.test_runner.run(patch, selection, timeout, compiled=compiled)

    @property
    def has_regression_scope(self) -> bool:
        """Whether any tests beside the targets are run. A task with a check script has none."""
        return (self.scope != () or bool(self.task.facts.tests_tried)) and not self.task.check


def _unchecked(grade: Grade, detail: str) -> Grading:
    """Return a grading that rests on no run of the tests."""
    grading = Grading(grade=grade, detail=detail)
    return _with_regressions(grading, Regressions("skipped", "targets_not_passed"))


def _reference_failed(problem: str) -> Grading:
    return _unchecked("grader_error", problem).replace(reference_failed=True)


def _reference_problem(report: TestReport, targets: Sequence[str]) -> str | None:
    """Return why a run with the reference fix does not resolve the task, if it does not."""
    grading = _grade_targets(report, targets)
    if report.fault or grading.grade == "resolved":
        return report.fault
    error = first_error(next(iter(grading.messages.values()), report.log))
    return f"with the reference fix, {grading.detail} ({error})"


def _with_regressions(grading: Grading, found: Regressions) -> Grading:
    """Return the targets' grading with the outcome of the regression check added."""
    grading = grading.replace(regression_check=found.check, regression_check_reason=found.reason)
    if not (found.broken or found.unfixed):
        return grading
    report = found.reports[-1]
    messages = _messages(report, [*found.unfixed, *found.broken])
    grading = grading.replace(messages=messages, log=abridged(report.log, KEPT_LOG))
    if found.unfixed:
        detail = f"{grading.detail}, but not {len(found.unfixed)} more that the reference fixes"
        return grading.replace(grade="incomplete", detail=detail)
    verb = "does" if len(found.broken) == 1 else "do"
    detail = f"{grading.detail}, but {plural(len(found.broken), 'other test')} no longer {verb}"
    return grading.replace(grade="regression", detail=detail, regressions=tuple(found.broken))


def _grade_targets(report: TestReport, targets: Sequence[str]) -> Grading:
    grade, detail, _ = verdict.grade_targets(report, targets)
    statuses = {target: report.status(target) for target in targets}
    messages = _messages(report, [test for test in targets if statuses[test] != "passed"])
    grading = Grading(grade=grade, detail=detail, targets=statuses, messages=messages)
    if report.reinstall_error:
        cause = first_error(report.reinstall_error)
        evidence = f"the patched project did not install, so the base's install was used: {cause}"
        return grading.replace(flags=(Flag(name="reinstall_failed", evidence=evidence),))
    return grading


def _messages(report: TestReport, tests: Collection[str]) -> dict[str, str]:
    """Return the first few errors of files that did not load, and then of these tests."""
    of_tests = {test: report.messages[test] for test in tests if test in report.messages}
    return dict(list((report.broken | of_tests).items())[:KEPT_MESSAGES])
