"""Find a change's targets by running its tests with and without the fix."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fairtrial.environments.builder import first_error
from fairtrial.features.mine.candidates import Rejected
from fairtrial.files.trees import read_text
from fairtrial.grading.core import verdict
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection

REPEATS = 2
REPEATS_WHEN_IN_DOUBT = 6
MAX_RESTARTS = 4
_ADVICE = (
    "Name what is missing under `tests:` in fairtrial.yaml: `packages: [NAME]`, `env: {NAME: "
    "VALUE}`, "
    '`setup: COMMAND`, `services`, or a version such as `python: "3.12"`, `node: "22"` or '
    '`go: "1.22"`.'
)
_DEFINITION = re.compile(
    r"^\s*(?:(?:async )?def (\w+)|func (\w+)|(?:it|test)(?:\.\w+)?\(\s*[\"'`](.+?)[\"'`],|class |@)"
)


@dataclass(frozen=True)
class Targets:
    targets: list[str]
    quarantined: list[str]
    seconds: float
    warm: bytes | None
    has_canary: bool = True


def find_targets(bench: TaskTestRunner, files: Sequence[str], canary: str) -> Targets:
    whole = TestSelection(files, terse=True)
    after = bench.run(bench.fix, whole, bench.envelope.timeout)
    _require_working(after)
    search = _Search(bench, files, after, canary)
    before = search.without_fix(whole)
    failing = {test for test in after.passed if _fails(before, test)}
    if not failing:
        _explain_nothing_fails(after)
    edited = {test for test in failing if search.is_edited(test)}
    targets = failing - search.bystanders(before, failing - edited) or failing
    # A test that nobody edited, or one that the fix seems to break, may be failing by chance.
    in_doubt = any(before.status(test) == "failed" for test in targets - edited) or any(
        after.status(test) in ("failed", "error") for test in before.passed
    )
    flaky, rounds = set[str](), 0
    while targets - flaky and rounds < (REPEATS_WHEN_IN_DOUBT if flaky else REPEATS + in_doubt):
        flaky |= search.repeat(targets - flaky, whole_files=rounds > 0)
        rounds += 1
    if not targets - flaky:
        raise Rejected("flaky", f"its only targets are flaky: {sorted(targets)[0]}")
    return Targets(
        sorted(targets - flaky),
        sorted(flaky),
        round(after.seconds, 2),
        search.warm,
        search.has_canary,
    )


def _fails(report: TestReport, test: str) -> bool:
    """A test that is merely absent may be one that the fix itself generates; it counts too."""
    if report.status(test) == "missing":
        return not report.limit or not report.statuses
    return report.status(test) != "passed"


def _require_working(after: TestReport) -> None:
    if after.fault:
        raise Rejected("environment", f"imports do not reach the workspace: {after.fault}")
    if after.passed:
        return
    if after.limit:
        fix = "Give the tests more room in fairtrial.yaml: `tests: {envelope: {timeout: 1h}}`."
        raise Rejected("tests_fail", f"with the fix, its tests end in {after.limit}", fix)
    if after.broken or not after.complete:
        _explain_nothing_fails(after)
    if not set(after.statuses.values()) - {"skipped"}:
        raise Rejected("no_tests_ran", "its test files hold no test that runs here")
    _explain_nothing_fails(after)


def _explain_nothing_fails(after: TestReport) -> None:
    if after.broken or not (after.complete or after.statuses):
        said = first_error(next(iter(after.broken.values()), after.log))
        reason = f"with the fix, its tests cannot be loaded: {said}"
        raise Rejected("environment", reason, _ADVICE)
    if not after.passed:
        said = first_error(next(iter(after.messages.values()), after.log))
        raise Rejected("tests_fail", f"its tests fail with the fix: {said}", _ADVICE)
    raise Rejected("already_passes", "no test fails before the fix and passes after it")


class _Search:
    def __init__(
        self, bench: TaskTestRunner, files: Sequence[str], after: TestReport, canary: str
    ) -> None:
        self.bench, self.files, self.after, self.canary = bench, files, after, canary
        self.warm, self.has_canary = after.warm, True
        # Scaled from the run with the fix, so that a hang costs seconds.
        self.test_limit = 3 + 10 * after.slowest
        self.limit = 10 + 5 * after.seconds + 3 * self.test_limit
        self._edited: dict[str, set[str]] = {}

    def without_fix(self, selection: TestSelection) -> TestReport:
        """After a hang or a crash, run the tests that it kept from running."""
        selection = dataclasses.replace(selection, test_timeout=self.test_limit)
        merged = report = self.bench.run({}, selection, self.limit, warm=self.warm)
        # An import error can stop a run before it has replaced what it was given.
        self.warm = None if report.warm == self.after.warm else report.warm
        for _ in range(MAX_RESTARTS):
            if report.complete or not report.statuses:
                break
            seen = len(merged.statuses)
            report = self.bench.run(
                {}, dataclasses.replace(selection, skip=[*merged.statuses]), self.limit
            )
            merged.statuses = report.statuses | merged.statuses
            if len(merged.statuses) == seen:
                break
        if merged.statuses:
            merged.limit = None if report.complete else report.limit or "a crash"
        return merged

    def is_edited(self, test: str) -> bool:
        file, _, name = test.partition("::")
        if file not in self._edited:
            old = _definitions(read_text(self.bench.base.tree, file))
            new = _definitions(read_text(self.bench.reference, file))
            self._edited[file] = {title for title in new if new[title] != old.get(title)}
        words = {*re.split(r"::|/|\[", name)}
        return any(t in words or (" " in t and name.endswith(t)) for t in self._edited[file])

    def bystanders(self, before: TestReport, unedited: Collection[str]) -> set[str]:
        """Tests that were fine on the base, and fail only because a new import or fixture does."""
        swept = {test for test in unedited if before.status(test) in ("missing", "error")}
        files = self.bench.files_of(swept, self.bench.base.tree, self.files)
        if not files and not (swept and self.bench.environment.runner == "command"):
            return set()
        selection = TestSelection(files, test_timeout=self.test_limit, terse=True)
        return swept & self.bench.run({}, selection, self.limit, own_tests=True).passed

    def repeat(self, targets: set[str], whole_files: bool) -> set[str]:
        """Run both sides again, and return the tests that behaved differently.

        The first repeat runs the targets alone, beside canaries, just as grading will.
        """
        alone = TestSelection(
            self.bench.files_of(targets, self.bench.reference, self.files),
            targets,
            canary=self.canary,
        )
        if whole_files:
            again = self.bench.run(
                self.bench.fix,
                TestSelection(self.files, terse=True),
                self.limit,
                warm=self.after.warm,
            )
            flaky = again.passed ^ self.after.passed
            flaky = {
                t
                for t in flaky
                if t in targets or "missing" not in (again.status(t), self.after.status(t))
            }
        else:
            again = self.bench.run(self.bench.fix, alone, self.limit, warm=self.after.warm)
            flaky = targets - again.passed
            is_unseen = not any(
                again.status(canary) in ("failed", "error") for canary in again.canaries
            )
            is_doubtful = bool(again.canaries) or self.bench.environment.runner == "command"
            problem = not flaky and verdict.tampering(again, sorted(targets))
            if self.bench.environment.canary and (problem or (is_unseen and is_doubtful)):
                raise Rejected("no_canary", "a planted test does not run here")
            self.has_canary = bool(again.canaries)
        return flaky | (targets & self.without_fix(alone).passed)


def _definitions(text: str) -> dict[str, list[str]]:
    """The lines of each test in a file, in any of our languages, its decorators included."""
    found: dict[str, list[str]] = defaultdict(list)
    lines: list[str] = []
    depth, is_named = 0, True
    for line in filter(str.strip, text.splitlines()):
        indent = len(line) - len(line.lstrip())
        start = _DEFINITION.match(line)
        name = start and (start[1] or start[2] or start[3])
        is_inside = is_named and lines and indent > depth
        if start and not is_inside:
            lines = [] if is_named else lines
            depth, is_named = indent, not line.lstrip().startswith("@")
            if name:
                found[name] += lines
                lines = found[name]
            elif is_named:
                depth = 1000
        elif is_named and indent <= depth and line.lstrip()[0] not in ")]}":
            lines, depth = [], 1000
        lines.append(line.rstrip())
    return found
