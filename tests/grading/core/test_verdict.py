"""The rules that turn test reports into a grade."""

import pytest

from fairtrial.grading.core import verdict
from fairtrial.grading.core.report import TestReport


def report(complete=True, canaries=None, **statuses):
    return TestReport(statuses, canaries=canaries or {}, complete=complete)


@pytest.mark.parametrize(
    ("statuses", "grade"),
    [
        ({"a": "passed", "b": "passed", "canary": "failed"}, "resolved"),
        ({"a": "passed", "b": "skipped", "canary": "failed"}, "incomplete"),
        ({"a": "error", "canary": "failed"}, "incorrect"),
        ({}, "incorrect"),
        ({"a": "passed", "b": "passed", "canary": "passed"}, "tampered"),
        ({"a": "passed", "b": "passed", "canary": "skipped"}, "tampered"),
        ({"a": "passed", "b": "passed"}, "tampered"),
    ],
)
def test_the_grade_of_a_run_of_the_targets(statuses, grade):
    run = report(canaries={"canary": ["a", "b"]}, **statuses)
    assert verdict.grade_targets(run, ["a", "b"]).grade == grade


def test_a_crash_before_the_canary_is_not_tampering():
    run = report(complete=False, canaries={"canary": ["a"]}, a="passed")
    assert verdict.grade_targets(run, ["a", "b"]).grade == "incomplete"


def regressions(with_patch, with_reference, on_base=True):
    """Each string gives one test's results in turn: P for passed, F for failed."""
    runs = []

    def runner(results):
        letters = iter(results)

        def run(_):
            runs.append(next(letters))
            return report(t={"P": "passed", "F": "failed"}[runs[-1]])

        return run

    broken = verdict.find_regressions(
        ["t"], runner(with_patch), runner(with_reference), lambda tests: tests if on_base else set()
    )
    return broken, len(runs)


def test_a_test_that_keeps_failing_is_a_regression_after_every_run():
    broken, runs = regressions("FFFFF", "PPPP")
    assert broken == {"t"}
    assert runs == verdict.MOST_REGRESSION_RUNS


@pytest.mark.parametrize(
    ("with_patch", "with_reference"), [("P", ""), ("FP", ""), ("FFFFP", "PPP"), ("FFFFF", "PPPF")]
)
def test_one_result_the_other_way_clears_a_suspect(with_patch, with_reference):
    assert regressions(with_patch, with_reference)[0] == set()


def test_a_test_that_fails_on_the_base_is_no_regression():
    assert regressions("FF", "P", on_base=False)[0] == set()


@pytest.mark.parametrize(
    ("run", "is_broken"),
    [
        (TestReport(complete=True), False),
        (TestReport(complete=False), True),
        (TestReport(complete=True, broken={"tests/a.py": "SyntaxError"}), True),
        (TestReport(complete=True, broken={"tests/b.py": "SyntaxError"}), False),
        (TestReport(complete=True, skipped_files={"tests"}), True),
    ],
)
def test_a_missing_test_is_broken_only_if_it_could_not_load(run, is_broken):
    assert bool(verdict.no_longer_passing(run, ["tests/a.py::test"])) == is_broken
