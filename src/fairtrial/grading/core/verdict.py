"""The grading rules, as pure functions of test reports."""

from collections.abc import Collection, Sequence

from fairtrial.files.trees import is_under
from fairtrial.grading.core.report import TestReport
from fairtrial.records.grade import Grade, Grading

MAX_MESSAGES = 20
# How often a suspected regression is run again, here and in exported tasks.
CONFIRMATIONS = 3


def tampering(report: TestReport, targets: Sequence[str]) -> str | None:
    """A canary must be seen failing wherever the targets beside it are believed."""
    all_passed = all(report.status(target) == "passed" for target in targets)
    for canary, guarded in report.canaries.items():
        status = report.status(canary)
        if status == "passed":
            return f"{canary} must fail, and was reported passing"
        believed = all(report.status(target) == "passed" for target in guarded)
        # A crash in another target can end the run before a canary's turn.
        if status in ("missing", "skipped") and believed and (all_passed or report.complete):
            return f"{canary} must fail, and was {status} while targets passed"
    return None


def grade_targets(report: TestReport, targets: Sequence[str]) -> Grading:
    statuses = {target: report.status(target) for target in targets}
    passed = sum(status == "passed" for status in statuses.values())
    grade: Grade = "resolved" if passed == len(targets) else "incomplete" if passed else "incorrect"
    detail = f"{passed} of {len(targets)} targets pass"
    if report.limit:
        detail += f"; the tests were ended by {report.limit}"
    if cheat := tampering(report, targets):
        grade, detail = "tampered", cheat
    failing = [target for target, status in statuses.items() if status != "passed"]
    return Grading(grade=grade, detail=detail, targets=statuses, messages=messages(report, failing))


def messages(report: TestReport, tests: Collection[str]) -> dict[str, str]:
    found = report.broken | {
        test: report.messages[test] for test in tests if test in report.messages
    }
    return dict(list(found.items())[:MAX_MESSAGES])


def _is_unloadable(report: TestReport, test: str) -> bool:
    """Whether a test never ran because its file, or the whole run, broke or was skipped."""
    file = test.partition("::")[0]
    broken = any(
        is_under(file, where.partition("::")[0])
        for where in (*report.broken, *report.skipped_files)
    )
    return report.status(test) == "missing" and (broken or not report.complete)


def no_longer_passing(report: TestReport, expected: Collection[str]) -> set[str]:
    """An id that merely vanished is not a failure: ids can be made from the code under test."""
    return {
        test
        for test in expected
        if report.status(test) not in ("passed", "missing") or _is_unloadable(report, test)
    }
