"""A quick shell project, and a way to alter what its test runs report."""

import pytest

from fairtrial.grading.test_runner import TaskTestRunner
from support.projects import BREAK, FIX, shell

RIGHT = "sed -i 's/a - b/b + a/' calc.sh"
BREAKING = f"{FIX}; {BREAK}".format(source="calc.sh")
TESTS = {"runner": "command", "command": "sh run-all.sh"}


@pytest.fixture
def task(repo, tmp_path, monkeypatch):
    """The id of the only task of a shell project, which has a cache of its own."""
    monkeypatch.setenv("FAIRTRIAL_CACHE", str(tmp_path / "cache"))
    shell(repo)
    repo.configure(tests=TESTS)
    (mined,) = repo.mine().tasks
    return mined.id


@pytest.fixture
def after_each_run(monkeypatch):
    """Pass every test run's selection and report to a function, which may alter the report."""
    real = TaskTestRunner.run

    def install(alter):
        def run(runner, patch, selection, *args, **options):
            report = real(runner, patch, selection, *args, **options)
            alter(selection, report)
            return report

        monkeypatch.setattr(TaskTestRunner, "run", run)

    return install


def configure(repo, command=RIGHT, trials=1, **tests):
    arms = {"a": {"command": command}, "b": {"command": f"{command}; echo '#' >>calc.sh"}}
    repo.configure(arms=arms, trials=trials, tests=TESTS | tests)
