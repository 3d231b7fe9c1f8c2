"""Grade patches for one task: targets first, then the regression scope."""

import dataclasses
import fnmatch
import time
from collections.abc import Collection, Sequence
from functools import cached_property

from fairtrial.environments.builder import first_error
from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Changes, is_under
from fairtrial.grading.core import verdict
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.records.base import Record, digest
from fairtrial.records.grade import Grading
from fairtrial.records.task import Task

GRADER_VERSION = 1
TRIES = 3
KEPT_LOG = 20_000
QUICK_SCOPE_SECONDS = 60


class ReferenceCheck(Record):
    """Whether the reference resolves a task here, and the targets that can be seen passing."""

    targets: tuple[str, ...] = ()
    problem: str | None = None
    seconds: float = 0.0


class ReferenceSuiteResult(Record):
    """What passes in the regression scope with the reference."""

    passed: frozenset[str]
    seconds: float
    complete: bool


class Grader:
    def __init__(
        self, task: Task, bench: TaskTestRunner, cache: Cache, scope: Sequence[str] | None
    ) -> None:
        self.task, self.bench, self.cache, self.scope = task, bench, cache, scope
        kind = bench.sandbox.isolation.image or bench.sandbox.isolation.kind
        self.key = digest(task.graded_hash, bench.built.key, kind, bench.envelope, GRADER_VERSION)
        self._canary = bench.canary(cache)

    @cached_property
    def proof(self) -> ReferenceCheck:
        if stored := self.cache.read("proofs", self.key):
            return ReferenceCheck.model_validate_json(stored)
        proof = self.prove()
        return self.prove() if proof.problem else proof

    def prove(self) -> ReferenceCheck:
        """See the targets pass with the reference, and not all pass without it."""
        targets, seconds = self.task.facts.targets, self.task.facts.seconds
        if self.task.fix is not None:
            report = self._run_targets(self.bench.fix, targets, self.bench.envelope.timeout)
            # A target that skips with the reference too cannot be held against an agent.
            targets = tuple(target for target in targets if report.status(target) != "skipped")
            grading, seconds = verdict.grade_targets(report, targets), report.seconds
            if not targets or report.fault:
                return ReferenceCheck(
                    problem=report.fault or "every target is skipped on this machine"
                )
            if grading.grade != "resolved":
                said = first_error(next(iter(grading.messages.values()), report.log))
                return ReferenceCheck(problem=f"with the reference fix, {grading.detail} ({said})")
        selection = TestSelection(
            self.task.facts.test_files, targets, (), self._canary, 3 + 10 * seconds
        )
        before = self.bench.run({}, selection, time_limit(seconds))
        if before.passed >= set(targets):
            return ReferenceCheck(problem="its targets pass without any fix")
        return self.keep(ReferenceCheck(targets=targets, seconds=seconds), before.warm)

    def keep(self, proof: ReferenceCheck, warm: bytes | None) -> ReferenceCheck:
        """`warm` must come from a run without the fix, since every patch's run is given it."""
        self.cache.write("warm", self.key, warm or b"")
        self.cache.write("proofs", self.key, proof.model_dump_json().encode())
        return proof

    def grade(self, patch: Changes, *, use_cache: bool = True) -> Grading:
        if not patch:
            return Grading(grade="no_change", detail="the agent changed nothing")
        graded, flags = self.bench.graded_part(patch)
        key = digest(self.key, self.scope, sorted(graded.items()))
        if use_cache and (stored := self.cache.read("grades", key)):
            return Grading.model_validate_json(stored).replace(cached=True, flags=tuple(flags))
        started = time.monotonic()
        for _ in range(TRIES):
            reports: list[TestReport] = []
            try:
                grading = self._grade(graded, reports, trusted=use_cache)
            except SandboxError as error:
                grading = Grading(grade="grader_error", detail=error.cause)
            if grading.grade != "grader_error":
                break
        log = reports[-1].log[-KEPT_LOG:] if reports and grading.grade != "resolved" else ""
        grading = grading.replace(seconds=round(time.monotonic() - started, 3), log=log)
        if use_cache and grading.grade != "grader_error" and not any(r.limit for r in reports):
            self.cache.write("grades", key, grading.model_dump_json().encode())
        return grading.replace(flags=tuple(flags))

    def _grade(self, patch: Changes, reports: list[TestReport], *, trusted: bool) -> Grading:
        """Unless the reference is `trusted`, it too is run on the regression scope."""
        proof = self.proof
        if proof.problem:
            return Grading(grade="grader_error", detail=proof.problem)
        limit = time_limit(max(proof.seconds, self.task.facts.seconds))
        reports.append(self._run_targets(patch, proof.targets, limit))
        grading = verdict.grade_targets(reports[0], proof.targets)
        if grading.grade != "resolved" or self.scope == () or self.task.check:
            return grading
        if trusted and patch == self.bench.fix:
            return grading
        if not (broken := sorted(self._regressions(patch, reports))):
            return grading
        return grading.replace(
            grade="regression",
            detail=f"{grading.detail}, but {len(broken)} other tests no longer do",
            regressions=tuple(broken),
            messages=verdict.messages(reports[-1], broken),
        )

    def _run_targets(self, patch: Changes, targets: Sequence[str], limit: float) -> TestReport:
        selection = TestSelection(self.task.facts.test_files, targets, canary=self._canary)
        return self.bench.run(patch, selection, limit, warm=self.cache.read("warm", self.key))

    @cached_property
    def regression_tests(self) -> TestSelection:
        facts, reference = self.task.facts, self.bench.reference
        if self.scope is None:
            return TestSelection(skip=facts.quarantined)
        files = [
            path
            for path in reference.paths
            if any(is_under(path, s.rstrip("/")) or fnmatch.fnmatch(path, s) for s in self.scope)
            and is_under(path, facts.environment.path)
            and self.bench.language.role(path, reference) == "test"
        ]
        return TestSelection(sorted({*files, *facts.test_files}), skip=facts.quarantined)

    @cached_property
    def baseline(self) -> ReferenceSuiteResult:
        def measure() -> bytes:
            report = self.bench.run(
                self.bench.fix, self.regression_tests, self.bench.envelope.timeout
            )
            found = ReferenceSuiteResult(
                passed=frozenset(report.passed),
                seconds=report.seconds,
                complete=report.complete and not report.limit,
            )
            return found.model_dump_json().encode()

        stored = self.cache.remember("baselines", digest(self.key, self.scope), measure)
        return ReferenceSuiteResult.model_validate_json(stored)

    def _regressions(self, patch: Changes, reports: list[TestReport]) -> set[str]:
        """Tests that pass on base and reference, then keep failing while the reference passes."""
        baseline, facts = self.baseline, self.task.facts
        suspects = set(baseline.passed) - {*facts.targets, *facts.quarantined}
        limit = time_limit(baseline.seconds)
        # Where the reference itself hangs or crashes, only what it got through is run.
        scope = dataclasses.replace(
            self.regression_tests, only=None if baseline.complete else baseline.passed
        )
        for _ in range(2):
            if suspects:
                reports.append(self.bench.run(patch, scope, limit))
                suspects = verdict.no_longer_passing(reports[-1], suspects)
        if suspects:
            suspects &= self.bench.run(self.bench.fix, scope, limit).passed
        if suspects:
            suspects = self.passing_on_base(suspects, limit)
        # On a busy machine, one of many flaky tests gets this far by chance.
        if suspects and baseline.seconds > QUICK_SCOPE_SECONDS:
            scope = dataclasses.replace(
                scope, files=self.bench.files_of(suspects, self.bench.reference)
            )
        for _ in range(verdict.CONFIRMATIONS):
            if suspects:
                suspects = verdict.no_longer_passing(self.bench.run(patch, scope, limit), suspects)
            if suspects:
                suspects &= self.bench.run(self.bench.fix, scope, limit).passed
        return suspects

    def passing_on_base(self, tests: Collection[str], limit: float) -> set[str]:
        bench = self.bench
        selection = TestSelection(
            bench.files_of(tests, bench.reference), skip=self.task.facts.targets
        )
        report = bench.run({}, selection, limit)
        # A hidden test file may import something that the base lacks; then ask the base's own.
        unknown = {test for test in tests if report.status(test) in ("missing", "error")}
        files, passed = bench.files_of(unknown, bench.base.tree), report.passed
        if files or (unknown and bench.environment.runner == "command"):
            passed |= (
                unknown & self.bench.run({}, TestSelection(files), limit, own_tests=True).passed
            )
        return passed & set(tests)


def time_limit(reference_seconds: float) -> float:
    return 30 + 10 * reference_seconds
