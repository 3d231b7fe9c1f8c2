"""Find a change's targets by running its tests with and without the fix."""

import dataclasses
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection

from fairtrial.environments.logs import first_error
from fairtrial.features.mine.candidates import Rejected
from fairtrial.features.mine.failures import errors_in, why_none_passed
from fairtrial.features.mine.generated_ids import GeneratedIds
from fairtrial.features.mine.validation import ValidatedChange, changed_tests
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Tree, read_text
from fairtrial.grading.core import test_ids, verdict
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.regressions import time_limit_of_one_test
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection

REPEATS = 2
REPEATS_WHEN_IN_DOUBT = 3
REPEATS_WHEN_FLAKY = 6
MAX_RESTARTS = 4
# With slower files only the targets are repeated. Grading confirms any other test's failure.
SLOW_FIRST_RUN_SECONDS = 15
_DRAWS_A_NUMBER = re.compile(r"\b(random[.(]|rand(\.|::)|new Random\(\)|ThreadLocalRandom)")


def find_targets(files: list[str], cache: Cache, test_runner: TaskTestRunner) -> ValidatedChange:
    """Return the targets in these test files, or raise `Rejected` if there are none."""
    files, after = _run_with_needed_files(files, test_runner)
    return targets_among(TestSelection(files, plain_asserts=True), after, cache, test_runner)


def targets_among(
    tests: TestSelection, after: TestReport, cache: Cache, test_runner: TaskTestRunner
) -> ValidatedChange:
    """Return the targets among some tests, whose report with the fix is `after`."""
    _require_a_passing_test(after, test_runner, cache)
    one_round = dataclasses.replace(tests, rounds=1)
    search = _TargetSearch(test_runner, one_round, after, test_runner.canary_seed(cache))
    before = search.run_without_fix(tests)
    if before.prepare_error and not after.prepare_error:
        # Every test would seem to be a target, and no prompt would ask for what the step needs.
        error = first_error(before.prepare_error)
        raise Rejected("environment", f"a step that prepares its tests needs the fix: {error}")
    failing = {test for test in after.passed if _fails(before, test)}
    if not failing:
        raise _no_targets(after, test_runner, cache)
    edited = edited_tests(failing, test_runner.base.tree, test_runner.reference)
    targets = (failing - search.collateral_failures(before, failing - edited)) or failing

    # A test that nobody edited, or one that the fix seems to break, may be failing by chance.
    has_unedited_target = any(before.status(test) == "failed" for test in targets - edited)
    breaks_a_test = any(after.status(test) in ("failed", "error") for test in before.passed)
    repeats = REPEATS_WHEN_IN_DOUBT if has_unedited_target or breaks_a_test else REPEATS
    targets = search.with_families(targets, search.generated.families(targets, before), before)
    if targets <= before.passed:
        raise Rejected("already_passes", "the fix only adds cases to tests that pass without it")
    if (targets & before.passed_once) - before.passed or _draws_unseeded_numbers(test_runner):
        repeats = REPEATS_WHEN_FLAKY
    elif repeats == REPEATS and tests.rounds > REPEATS and before.complete:
        repeats = 0  # The first two runs have made them.
    targets, flaky = search.repeat(targets, before, repeats)
    flaky |= cases_among_flaky_ones(after.statuses, flaky) & targets
    if targets - flaky <= before.passed:
        example = min(targets & flaky, default="their ids change from run to run")
        raise Rejected("flaky", f"its only targets are flaky: {example}")
    stable = targets - flaky
    return ValidatedChange(
        test_runner,
        tests.files,
        sorted(stable),
        sorted(flaky),
        round(search.seconds, 2),
        search.bytecode_cache,
        search.has_canary,
        sorted(search.prerequisites - stable),
        errors_in(after),
        sorted(tests.functions or ()),
    )


def _run_with_needed_files(
    files: list[str], test_runner: TaskTestRunner
) -> tuple[list[str], TestReport]:
    """Run test files with the fix, and return the files that were run and the report.

    The files beside them are added if an edited test passes only then.
    """
    reference = test_runner.reference

    def run(paths: list[str]) -> TestReport:
        selection = TestSelection(paths, plain_asserts=True)
        return test_runner.run(test_runner.fix, selection, test_runner.envelope.timeout)

    report = run(files)
    failed = report.failed
    if test_runner.language.runner.ids_name_files:
        failed = list(edited_tests(failed, test_runner.base.tree, reference))
    elif not test_runner.selects_files:
        failed = []  # The command has run all its tests already.
    if not failed:
        return files, report
    folders = set(map(posixpath.dirname, files))
    beside = [path for path in reference.paths if posixpath.dirname(path) in folders]
    tests_beside = [path for path in beside if test_runner.language.role(path, reference) == "test"]
    if set(tests_beside) <= set(files):
        return files, report
    more_files = sorted({*files, *tests_beside})
    wider = run(more_files)
    helps = wider.complete and not wider.passed.isdisjoint(failed)
    return (more_files, wider) if helps else (files, report)


def edited_tests(tests: Collection[str], base: Tree, reference: Tree) -> set[str]:
    """Return those of the tests whose own text a change adds or alters."""
    files = {test_ids.group_of(test) for test in tests}
    edited_titles = {file: changed_tests(file, base, reference) for file in files}
    edited = set()
    for test in tests:
        name = test_ids.name_of(test)
        parts = re.split(r"::|/|\[", name)
        for title in edited_titles[test_ids.group_of(test)]:
            # A title in words comes after those of the groups around it.
            if title in parts or (" " in title and name.endswith(title)):
                edited.add(test)
    return edited


def _draws_unseeded_numbers(test_runner: TaskTestRunner) -> bool:
    """Return whether the hidden tests' new lines draw random numbers that will vary in grading."""
    if test_runner.language.runner.fixes_random_seed:
        return False
    for path in test_runner.hidden:
        old = set(read_text(test_runner.base.tree, path).splitlines())
        new = set(read_text(test_runner.reference, path).splitlines())
        if any(map(_DRAWS_A_NUMBER.search, new - old)):
            return True
    return False


def cases_among_flaky_ones(tests: Collection[str], flaky: Collection[str]) -> set[str]:
    """Return the cases of each test most of whose cases are flaky. The rest were only lucky."""
    cases = defaultdict(set)
    for test in tests:
        cases[test_ids.parameterised_family(test) or test].add(test)
    mostly_flaky = [each for each in cases.values() if 2 * len(each & set(flaky)) > len(each)]
    return set().union(*mostly_flaky)


def _fails(report: TestReport, test: str) -> bool:
    """Whether a test fails. An absent test counts, since the fix itself may generate it."""
    if report.status(test) == "missing":
        return not report.limit or not report.statuses
    return report.status(test) != "passed"


def _failed_undisturbed(targets: set[str], before: TestReport) -> bool:
    """Return whether a target failed without the fix before any other test could disturb it."""
    first = next(iter(before.statuses), None)
    return first is None or (first in targets and first not in before.passed_once)


def _require_a_passing_test(after: TestReport, test_runner: TaskTestRunner, cache: Cache) -> None:
    if after.passed and not after.fault:
        return
    if after.limit and not after.fault:
        fix = "Give the tests more room in fairtrial.yaml: `tests: {envelope: {timeout: 1h}}`."
        rejected = Rejected("tests_fail", f"with the fix, its tests end in {after.limit}", fix)
    elif after.complete and not (after.broken or after.fault or after.failed):
        rejected = Rejected("no_tests_ran", "its test files hold no test that runs here")
    else:
        rejected = _with_the_fix(why_none_passed(after, test_runner, cache))
    rejected.errors = errors_in(after)
    raise rejected


def _no_targets(after: TestReport, test_runner: TaskTestRunner, cache: Cache) -> Rejected:
    """Return the rejection for a change none of whose passing tests fails without it."""
    # The very tests that would have been targets may fail for want of something.
    edited = edited_tests(after.failed, test_runner.base.tree, test_runner.reference)
    if edited or after.broken:
        return _with_the_fix(why_none_passed(after, test_runner, cache, sorted(edited)))
    rejected = Rejected("already_passes", "no test fails before the fix and passes after it")
    rejected.errors = errors_in(after)
    return rejected


def _with_the_fix(rejected: Rejected) -> Rejected:
    if rejected.reason.startswith("its tests"):
        rejected.reason = f"with the fix, {rejected.reason}"
    return rejected


class _TargetSearch:
    """The test runs that follow the first one with the fix, whose report is `after`."""

    def __init__(
        self, test_runner: TaskTestRunner, tests: TestSelection, after: TestReport, canary: str
    ) -> None:
        self.test_runner = test_runner
        self.tests = tests
        self.files = tests.files
        self.after = after
        self.canary = canary
        self.bytecode_cache = after.compiled
        self.has_canary = True
        self.seconds = after.seconds
        self.prerequisites: set[str] = set()
        self.generated = GeneratedIds(
            test_runner.base.tree,
            test_runner.reference,
            test_runner.fix,
            tests.files,
            test_runner.language.role,
        )
        # Scaled from the run with the fix, so that a hang costs seconds.
        self.test_timeout = time_limit_of_one_test(after.slowest)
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
            merged.passed_once |= report.passed_once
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
        selection = dataclasses.replace(self.tests, files=files, test_timeout=self.test_timeout)
        return not_collected & test_runner.run({}, selection, self.timeout, own_tests=True).passed

    def with_families(
        self, targets: set[str], families: dict[str, str], before: TestReport
    ) -> set[str]:
        """Replace targets by the `families` given for them, and add those to both first reports."""
        for report in (before, self.after):
            report.add_families(set(families.values()))
        usable = self.after.passed.intersection(families.values())
        # If the reference fails a family, only cases that the fix cannot have named can stay.
        kept = {
            test
            for test, family in families.items()
            if family not in usable and not before.cases_of(family)
        }
        return targets.difference(families) | usable | kept

    def repeat(
        self, targets: set[str], before: TestReport, repeats: int
    ) -> tuple[set[str], set[str]]:
        """Repeat the runs with and without the fix. Return the targets, and the flaky tests."""
        report = self._run_with_fix(self._alone(targets))
        vanished = [test for test in targets if report.status(test) == "missing"]
        cases = {test: self.generated.case_of(test) for test in vanished if report.complete}
        if renamed := {test: case.family for test, case in cases.items() if case}:
            targets = self.with_families(targets, renamed, before)
            report = self._run_with_fix(self._alone(targets))
        self._check_canaries(targets, report)
        self.seconds = min(self.seconds, report.seconds)
        if not repeats and targets <= report.passed and _failed_undisturbed(targets, before):
            return targets, set()
        flaky = self._unlike_first_runs(targets, before, report)
        # An old test that passes alone with and without the fix was only upset by a failing one.
        edited = edited_tests(flaky, self.test_runner.base.tree, self.test_runner.reference)
        upset = (flaky & report.passed) - edited
        if flaky - upset:
            flaky = upset | self._find_prerequisites(targets - upset, before, flaky - upset)
            repeats = REPEATS_WHEN_FLAKY
        for repeat in range(1, REPEATS_WHEN_FLAKY):
            stable = targets - flaky
            if not stable or (repeat >= repeats and not flaky):
                break
            if self.after.seconds > SLOW_FIRST_RUN_SECONDS:
                flaky |= stable - self._run_with_fix(self._alone(stable)).passed
            else:
                flaky |= self._repeat_first_run(stable)
            flaky |= self._passing_without_fix(stable, before)
        return targets, flaky

    def _alone(self, targets: set[str]) -> TestSelection:
        """Return the tests that grading will run for some targets."""
        tests = targets | self.prerequisites
        files = self.test_runner.files_of(tests, self.test_runner.reference, self.files)
        alone = TestSelection(files, targets, canary=self.canary, prerequisites=self.prerequisites)
        return dataclasses.replace(alone, functions=self.tests.functions)

    def _passing_without_fix(self, targets: set[str], before: TestReport) -> set[str]:
        """Run targets on the base, and return those that pass although at first they did not."""
        return targets & self.run_without_fix(self._alone(targets)).passed - before.passed

    def _unlike_first_runs(
        self, targets: set[str], before: TestReport, with_fix: TestReport | None = None
    ) -> set[str]:
        """Return the targets whose results change when they are run as grading will run them."""
        with_fix = with_fix or self._run_with_fix(self._alone(targets))
        return (targets - with_fix.passed) | self._passing_without_fix(targets, before)

    def _find_prerequisites(
        self, targets: set[str], before: TestReport, suspects: set[str]
    ) -> set[str]:
        """Look for earlier tests that some targets need, and return the targets that are flaky.

        The earlier tests of their own files are tried first, and then those of every file.
        """
        # A target that needs another test goes wrong every time that it runs without it.
        dependent = suspects & self._unlike_first_runs(targets, before)
        cases = {case for test in dependent for case in self.after.cases_of(test)}
        order = [test for test in self.after.statuses if not test_ids.is_family(test)]
        last = max((index for index, test in enumerate(order) if test in cases), default=0)
        families = self.generated.families(order[:last], before)
        earlier = {families.get(test, test) for test in order[:last]} - targets
        groups = set(map(test_ids.group_of, dependent))
        nearby = {test for test in earlier if test_ids.group_of(test) in groups}
        flaky = suspects
        best: set[str] = set()
        for candidates in filter(None, [nearby] if nearby == earlier else [nearby, earlier]):
            self.prerequisites = candidates
            remaining = (suspects - dependent) | self._unlike_first_runs(targets, before)
            if len(remaining) < len(flaky):
                flaky, best = remaining, candidates
            if flaky.isdisjoint(dependent):
                break
        self.prerequisites = best
        return flaky

    def _check_canaries(self, targets: set[str], report: TestReport) -> None:
        """Raise `Rejected` if the canaries of a run with the fix did not fail as they must."""
        canary_failed = any(report.status(test) in ("failed", "error") for test in report.canaries)
        canary_is_due = report.canaries or not self.test_runner.language.runner.ids_name_files
        looks_forged = targets <= report.passed and verdict.tampering(report, sorted(targets))
        canary_is_broken = looks_forged or (canary_is_due and not canary_failed)
        if self.test_runner.environment.canary and canary_is_broken:
            raise Rejected("no_canary", "a planted test does not run here")
        self.has_canary = bool(report.canaries)

    def _repeat_first_run(self, targets: set[str]) -> set[str]:
        """Repeat the first run, and return the tests whose result is not as it was then."""
        report = self._run_with_fix(self.tests)
        report.add_families(targets)
        return {
            test
            for test in report.passed ^ self.after.passed
            if test in targets or "missing" not in (report.status(test), self.after.status(test))
        }

    def _run_with_fix(self, selection: TestSelection) -> TestReport:
        fix = self.test_runner.fix
        return self.test_runner.run(fix, selection, self.timeout, compiled=self.after.compiled)
