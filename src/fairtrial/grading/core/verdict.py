"""From test reports to a grade: did the targets pass, and did anything else break?"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

from fairtrial.files.trees import is_under
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.test_ids import (
    ANY_CASE,
    SEPARATOR,
    group_of,
    is_family,
    parameterised_family,
)

# A suspected regression is run this many more times with the patch, and with the reference.
CONFIRMATIONS = 3
_FIRST_RUNS = 2

RunTests = Callable[[Collection[str] | None], TestReport]
"""Runs the regression scope. It may run only the tests that it is given, if it is given any."""


class TargetsVerdict(NamedTuple):
    """The grade that the targets give, the reason in words, and the targets that do not count."""

    grade: Literal["resolved", "incomplete", "incorrect", "tampered"]
    detail: str
    failed: Sequence[str]


def grade_targets(report: TestReport, targets: Sequence[str]) -> TargetsVerdict:
    """Grade a run of the targets. A target counts only when it is seen passing."""
    report.add_families(targets)
    if evidence := tampering(report, targets):
        return TargetsVerdict("tampered", evidence, targets)
    failed = [target for target in targets if report.status(target) != "passed"]
    detail = f"{len(targets) - len(failed)} of {len(targets)} targets pass"
    if len(targets) == 1:
        detail = "the only target does not pass" if failed else "the only target passes"
    if report.limit:
        detail += f"; the tests were ended by {report.limit}"
    if not failed:
        return TargetsVerdict("resolved", detail, failed)
    # A family may pass with no fix at all, so it shows progress only where there is nothing else.
    telling = [target for target in targets if not is_family(target)] or targets
    some_passed = not set(telling) <= set(failed)
    return TargetsVerdict("incomplete" if some_passed else "incorrect", detail, failed)


def tampering(report: TestReport, targets: Sequence[str]) -> str | None:
    """Return the evidence that a report was forged, if there is any.

    A canary must be seen failing wherever the targets that it vouches for are seen passing.
    """
    passed = report.passed
    # A crash in another target can end the run before a canary's turn.
    had_its_turn = report.complete or passed.issuperset(targets)
    for canary, vouched_for in report.canaries.items():
        status = report.status(canary)
        if status == "passed":
            return f"{canary} must fail, and was reported passing"
        if status in ("missing", "skipped") and passed.issuperset(vouched_for) and had_its_turn:
            return f"{canary} must fail, and was {status} while targets passed"
    return None


def find_regressions(
    tests: Collection[str],
    with_patch: RunTests,
    with_reference: RunTests,
    passing_on_base: Callable[[set[str]], set[str]],
) -> set[str]:
    """Return those of `tests` that a patch breaks.

    Such a test passes on the base, and keeps failing with the patch while the reference passes it.
    """
    vanished: set[str] = set()

    def failing_with_patch(suspects: set[str], only: Collection[str] | None) -> set[str]:
        report = with_patch(only)
        vanished.update(_vanished(report, suspects))
        return no_longer_passing(report, suspects)

    def passing_with_reference(suspects: set[str], only: Collection[str] | None) -> set[str]:
        report = with_reference(only)
        # The patch was judged by the other cases of a vanished test, so the reference is too.
        return (suspects - vanished) & report.passed | _with_passing_family(
            report, suspects & vanished
        )

    suspects = set(tests)
    for _ in range(_FIRST_RUNS):
        if suspects:
            suspects = failing_with_patch(suspects, None)
    if suspects:
        suspects = passing_with_reference(suspects, None)
    if suspects:
        suspects = passing_on_base(suspects)
    # On a busy machine, one of many flaky tests gets this far by chance.
    in_doubt = frozenset(suspects)
    for _ in range(CONFIRMATIONS):
        if suspects:
            suspects = failing_with_patch(suspects, in_doubt)
        if suspects:
            suspects = passing_with_reference(suspects, in_doubt)
    return suspects


MOST_REGRESSION_RUNS = _FIRST_RUNS + 1 + 2 * CONFIRMATIONS
"""How often `find_regressions` can run the tests, apart from runs on the base."""


def no_longer_passing(report: TestReport, tests: Collection[str]) -> set[str]:
    """Return the tests that failed, were skipped, or could not be loaded.

    Ids can be made from the code under test or the clock. So one that merely vanished counts only
    if a case that may have taken its place fails, or if its test is left with no passing case.
    """
    vanished = _vanished(report, tests)
    broken = set(tests) - report.passed - vanished
    known = set(tests)
    for family, members in _by_family(vanished).items():
        statuses = {case: report.status(case) for case in report.cases_of(family)}
        others = {status for case, status in statuses.items() if case not in known}
        is_emptied = parameterised_family(members[0]) and "passed" not in statuses.values()
        if is_emptied or others & {"failed", "error"}:
            broken.update(members)
    return broken


def passing_under_any_id(report: TestReport, tests: Collection[str]) -> set[str]:
    """Return the tests that passed, and those that vanished while the cases beside them passed."""
    return report.passed.intersection(tests) | _with_passing_family(
        report, _vanished(report, tests)
    )


def _with_passing_family(report: TestReport, tests: Collection[str]) -> set[str]:
    by_family = _by_family(tests)
    passing = [family for family in by_family if report.status_of_family(family) == "passed"]
    return {test for family in passing for test in by_family[family]}


def _by_family(tests: Collection[str]) -> dict[str, list[str]]:
    """Group tests by their family. A title may be generated anywhere, so its family is its file."""
    families = defaultdict(list)
    for test in tests:
        group = group_of(test) + SEPARATOR if SEPARATOR in test else ""
        families[parameterised_family(test) or group + ANY_CASE].append(test)
    return families


def _vanished(report: TestReport, tests: Collection[str]) -> set[str]:
    """Return the tests that were not seen, although their files ran."""
    missing = (test for test in tests if report.status(test) == "missing")
    return {test for test in missing if not never_loaded(report, test)}


def never_loaded(report: TestReport, test: str) -> bool:
    """Return whether a missing test's file, or the whole run, broke or was skipped."""
    places = (*report.broken, *report.skipped_files)
    return not report.complete or any(is_under(group_of(test), group_of(p)) for p in places)
