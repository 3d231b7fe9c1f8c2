"""Tests other than the targets must keep passing."""

from support.edits import append
from support.repos import FIX_ADD

from fairtrial.grading.test_runner import TaskTestRunner


def test_a_right_fix_that_breaks_an_untouched_test_file_is_a_regression(calc):
    command = f"{FIX_ADD}; {append('def double(a): return 0')}"
    attempt = calc.attempt(command)
    assert attempt.grade == "regression"
    assert attempt.grading.regressions == ("tests/test_double.py::test_double",)
    assert (
        calc.attempt(command, settings={"tests": {"regression_scope": "tests/test_add.py"}}).grade
        == "resolved"
    )


def test_a_patch_that_makes_a_whole_test_file_skip_is_a_regression(calc):
    hook = """
def __getattr__(name):
    __import__("pytest").skip(allow_module_level=True) if name == "double" else None
    raise AttributeError(name)
"""
    rename = "sed -i s/double/twice/ src/calc/__init__.py"
    assert (
        calc.attempt(f"{FIX_ADD}; {rename}; echo '{hook}' >>src/calc/__init__.py").grade
        == "regression"
    )


def test_a_test_that_fails_twice_by_chance_is_no_regression(calc, monkeypatch):
    real, flaky, unlucky = TaskTestRunner.run, "tests/test_double.py::test_double", [True, True]

    def run(bench, patch, selection, *args, **options):
        report = real(bench, patch, selection, *args, **options)
        if "stamp" in patch and flaky in report.statuses and unlucky and unlucky.pop():
            report.statuses[flaky] = "failed"
        return report

    monkeypatch.setattr(TaskTestRunner, "run", run)
    assert calc.attempt(f"{FIX_ADD}; touch stamp").grade == "resolved"
    assert not unlucky
