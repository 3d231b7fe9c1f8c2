"""Grade a patch that was to reproduce a bug in a test, and not to fix it."""

import dataclasses
import posixpath
import re
from collections.abc import Collection, Iterator

from fairtrial.files.trees import ChangedTree, Changes, Tree, printable, read_text
from fairtrial.grading.core.report import TestReport, abridged
from fairtrial.grading.core.roles import HIDDEN_ROLES, has_inline_tests
from fairtrial.grading.core.verdict import never_loaded
from fairtrial.grading.grader import KEPT_LOG, KEPT_MESSAGES, Grader, ReferenceCheck
from fairtrial.grading.regressions import time_limit, time_limit_of_one_test
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.records.attempt import Grading
from fairtrial.records.task import Flag

INSPECTS_SOURCE = "inspects_source"
# A test that tosses a coin gets through each round one time in four.
ROUNDS = 3
_SOURCE_OF_OBJECT = re.compile(
    r"\bgetsource(lines|file)?\b|__code__|\bdis\.(dis|Bytecode|get_)|\w\.__file__|require\.resolve\("
)
_READS_FILE = re.compile(
    r"\b(open|getsize|[Ss]tat\w*)\(|[Rr]ead_?([Ff]ile|text|bytes|to_string|String)|include_str!"
)


class TestWritingGrader(Grader):
    """Resolves a patch that has a new test which fails on the base, and passes with the fix."""

    __test__ = False

    @property
    def solution(self) -> Changes:
        return self.test_runner.hidden

    @property
    def has_regression_scope(self) -> bool:
        return False

    def graded_part(self, patch: Changes) -> tuple[Changes, list[tuple[str, str]]]:
        return tests_in_patch(patch, self.test_runner, self.test_runner.fix), []

    def _run_tests(
        self, patch: Changes, check: ReferenceCheck, use_cache: bool
    ) -> tuple[Grading, bool]:
        runner = dataclasses.replace(self.test_runner, hidden=patch)
        files = test_files_in(runner)
        failed = Grading(
            grade="incorrect", regression_check="skipped", regression_check_reason="test_writing"
        )
        if not files:
            return failed.replace(detail="the patch adds or edits no test file"), True
        reproducing, reports = reproducing_tests(runner, files)
        flags = tuple(source_inspection_flags(runner.base.tree, patch, runner.fix))
        if reproducing:
            detail = f"{min(reproducing)} fails on the base and passes with the reference fix"
            statuses = dict.fromkeys(sorted(reproducing), "passed")
            grading = failed.replace(grade="resolved", detail=detail, targets=statuses)
            return grading.replace(flags=flags), True
        with_fix = reports[0]
        messages = dict(list((with_fix.broken | with_fix.messages).items())[:KEPT_MESSAGES])
        detail = "no new test fails on the base and passes with the reference fix"
        grading = failed.replace(
            detail=detail, messages=messages, log=abridged(with_fix.log, KEPT_LOG)
        )
        return grading.replace(flags=flags), not any(report.limit for report in reports)


def tests_in_patch(patch: Changes, runner: TaskTestRunner, product: Collection[str]) -> Changes:
    """Return a patch's tests and their data. A file of the `product` counts if it holds tests."""
    language = runner.language
    patched = ChangedTree(runner.base.tree, patch)
    return {
        path: file
        for path, file in patch.items()
        if has_inline_tests(language.rules, path, patched)
        or (path not in product and language.role(path, patched) in HIDDEN_ROLES)
    }


def test_files_in(runner: TaskTestRunner) -> list[str]:
    """Return those of a runner's hidden files that hold tests."""
    language, tree = runner.language, runner.reference
    return [
        path
        for path, file in runner.hidden.items()
        if file
        if language.role(path, tree) == "test" or has_inline_tests(language.rules, path, tree)
    ]


def reproducing_tests(
    runner: TaskTestRunner, files: list[str], rounds: int = ROUNDS
) -> tuple[set[str], list[TestReport]]:
    """Return the new tests in some files that need the runner's fix, and the runs' reports."""
    with_fix = runner.run(runner.fix, TestSelection(files), runner.envelope.timeout)
    reports = [with_fix]
    timeout = time_limit(with_fix.seconds)
    test_timeout = time_limit_of_one_test(with_fix.slowest)

    def run(patch: Changes, paths: list[str], *, own_tests: bool = False) -> TestReport:
        tests = TestSelection(paths, plain_asserts=True, test_timeout=test_timeout)
        reports.append(runner.run(patch, tests, timeout, own_tests=own_tests))
        return reports[-1]

    tests = with_fix.passed
    for round_number in range(rounds):
        if tests and round_number:
            tests &= run(runner.fix, files).passed
        if tests:
            without_fix = run({}, files)
            tests = {test for test in tests if _fails(without_fix, test)}
    if tests and (old_files := [path for path in files if runner.base.tree.get(path)]):
        old = run({}, old_files, own_tests=True)
        old_with_fix = run(runner.fix, old_files, own_tests=True)
        # An old test counts only if the patch's own edit made it fail, by an assertion.
        was_harmless = {test for test in tests if old.status(test) in ("passed", "skipped")}
        edited = {test for test in was_harmless if without_fix.status(test) == "failed"}
        tests = (tests - old.statuses.keys() - old_with_fix.statuses.keys()) | edited
    return tests, reports


def _fails(report: TestReport, test: str) -> bool:
    """Return whether a test failed or could not be loaded. One that does not exist has not."""
    return report.status(test) in ("failed", "error") or (
        report.status(test) == "missing" and never_loaded(report, test)
    )


def source_inspection_flags(base: Tree, tests: Changes, fix: Changes) -> Iterator[Flag]:
    """Flag each test file whose new lines read the text of the code, instead of running it."""
    patched = ChangedTree(base, tests)
    fixed_files = [posixpath.basename(path) for path in fix]
    for path in tests:
        old_lines = set(read_text(base, path).splitlines())
        added = [line for line in read_text(patched, path).splitlines() if line not in old_lines]
        reads_a_file = any(map(_READS_FILE.search, added))
        for line in added:
            is_string = re.search(r"[\"'`]", line)
            names_fixed_file = is_string and any(name in line for name in fixed_files)
            is_import = re.match(r"\s*(import\b|\} from|.*= require\()", line)
            reads_fixed_file = reads_a_file and names_fixed_file and not is_import
            if _SOURCE_OF_OBJECT.search(line) or reads_fixed_file:
                evidence = printable(f"{path} reads the source's text: {line.strip()[:200]}")
                yield Flag(name=INSPECTS_SOURCE, evidence=evidence)
                break
