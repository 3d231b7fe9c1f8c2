"""Run Django's own test runner as a plan says, writing each result as a line of JSON.

Django is imported before the project's folder joins the path, so no file there can shadow it.
"""

from __future__ import annotations

import os
import re
import runpy
import signal
import sys
import time
import traceback
import types
import unittest
from typing import Any, Iterator

if getattr(sys.flags, "safe_path", False):  # PYTHONSAFEPATH keeps this folder off the path.
    sys.path.insert(0, os.path.dirname(__file__))

import django.core.management  # type: ignore[import-not-found]
from _test_events import MAX_MESSAGE, EventWriter, read_plan  # type: ignore[import-not-found]
from migrated_database import MigratedDatabases  # type: ignore[import-not-found]

RUNNER_MODULE = "_project_test_runner"


class Reporter(EventWriter):  # type: ignore[misc]
    """Selects the plan's tests and writes their results."""

    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__(plan)
        self.folder = os.path.realpath(os.getcwd())
        self.ids: dict[str, str] = {}

    def file_of(self, module: str) -> str:
        """Return the file of a module, relative to the project's folder."""
        file = getattr(sys.modules.get(module), "__file__", None)
        if file:
            return os.path.relpath(os.path.realpath(file), self.folder)
        ending = "/" + module.replace(".", "/") + ".py"
        return next((path for path in self.plan["files"] if f"/{path}".endswith(ending)), "")

    def select(self, suite: Any) -> list[Any]:
        """Return the tests to run, and report the files that could not be imported."""
        only, skip = self.plan["only"], set(self.plan["skip"])
        chosen = []
        for test in _flattened(suite):
            kind = type(test)
            if kind.__module__ == "unittest.loader":
                file = self.file_of(test._testMethodName)
                if hasattr(test, "_exception"):
                    text = str(test._exception)
                    mark = "[the start is left out]\n" if len(text) > MAX_MESSAGE else ""
                    self.emit(broken=file, message=mark + text[-MAX_MESSAGE:])
                else:
                    self.emit(skipped=file)
                continue
            name = getattr(test, "_testMethodName", str(test))
            test_id = f"{self.file_of(kind.__module__)}::{kind.__name__}::{name}"
            self.ids[test.id()] = test_id
            if self.plan["functions"] is not None and name not in self.plan["functions"]:
                continue
            if test_id not in skip and (only is None or _is_among(test_id, only, self.plan)):
                chosen.append(test)
        return chosen

    def record(self, test: Any, status: str, message: str = "", seconds: float = 0) -> None:
        """Write the result of a test, or of every test of a class or module whose set-up ended."""
        name = getattr(test, "test_case", test).id()
        if name in self.ids:
            self.emit(test=self.ids[name], status=status, message=message, time=seconds)
        elif name.startswith("setUp"):  # As in `setUpClass (shop.tests.CartTests)`.
            prefix = name.partition("(")[2].rstrip(")") + "."
            for test_id in (self.ids[key] for key in self.ids if key.startswith(prefix)):
                self.emit(test=test_id, status=status, message=message)


def _is_among(test_id: str, only: list[str], plan: dict[str, Any]) -> bool:
    return test_id in only or any(re.fullmatch(family, test_id) for family in plan["families"])


def _flattened(suite: Any) -> Iterator[Any]:
    for item in suite:
        if isinstance(item, unittest.TestCase):
            yield item
        else:
            yield from _flattened(item)


def _message(error: Any) -> str:
    return "".join(traceback.format_exception_only(*error[:2]))[:MAX_MESSAGE]


class Result(unittest.TestResult):
    """Hands each of unittest's results to the reporter."""

    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self.reporter = reporter
        self.clock = time.perf_counter
        self.began = self.clock()

    def startTest(self, test: Any) -> None:
        super().startTest(test)
        self.reporter.emit(started=self.reporter.ids.get(test.id(), test.id()))
        self.began = self.clock()
        limit = self.reporter.plan["test_timeout"]
        if limit:
            signal.signal(signal.SIGALRM, lambda *_: test.fail("no result after %.0f s" % limit))
            signal.setitimer(signal.ITIMER_REAL, limit, 1)

    def stopTest(self, test: Any) -> None:
        if self.reporter.plan["test_timeout"]:
            signal.setitimer(signal.ITIMER_REAL, 0)
        self.reporter.emit(ended=self.reporter.ids.get(test.id(), test.id()))

    def addSuccess(self, test: Any) -> None:
        self.reporter.record(test, "passed", seconds=max(0, min(self.clock() - self.began, 3600)))

    def addFailure(self, test: Any, err: Any) -> None:
        self.reporter.record(test, "failed", _message(err))

    def addError(self, test: Any, err: Any) -> None:
        # Only an error outside the test itself says that its class or its set-up is at fault.
        method = getattr(test, "_testMethodName", None)
        calls = [frame.f_code.co_name for frame, _ in traceback.walk_tb(err[2])]
        is_in_setup = method is None or (method not in calls and "setUp" in calls)
        self.reporter.record(test, "error" if is_in_setup else "failed", _message(err))

    def addSkip(self, test: Any, reason: str) -> None:
        if not hasattr(test, "test_case"):  # One skipped subtest does not skip the test.
            self.reporter.record(test, "skipped", reason)

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        self.reporter.record(test, "failed", _message(err))

    def addUnexpectedSuccess(self, test: Any) -> None:
        self.reporter.record(test, "failed", "it passed, but is marked as an expected failure")

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self.reporter.record(test, "failed", _message(err))


def runner_class(reporter: Reporter) -> Any:
    """Return the project's own test runner, changed to run the plan's tests one after another."""
    from django.conf import settings  # type: ignore[import-not-found]
    from django.test.utils import get_runner  # type: ignore[import-not-found]

    base: Any = get_runner(settings)

    class Runner(base):  # type: ignore[misc]
        def build_suite(self, *args: Any, **options: Any) -> Any:
            self.parallel = 0
            return unittest.TestSuite(reporter.select(super().build_suite(*args, **options)))

        def setup_databases(self, **options: Any) -> Any:
            plan = reporter.plan
            # Before Python 3.8 there is no way to see which files a migration reads.
            if not plan["databases"] or not hasattr(sys, "addaudithook"):
                return super().setup_databases(**options)
            with MigratedDatabases(plan["databases"], plan["workspace"]).in_use():
                return super().setup_databases(**options)

        def run_suite(self, suite: Any, **options: Any) -> None:
            tests = list(suite)
            for _ in range(reporter.plan["rounds"]):
                unittest.TestSuite(tests).run(Result(reporter))
            reporter.finish(0)

    return Runner


def label_of(path: str) -> str:
    """Return the name by which a test file is imported, from the deepest folder on the path."""
    file = os.path.abspath(path)
    roots = [root for root in map(os.path.abspath, sys.path) if file.startswith(root + os.sep)]
    outside_packages = [root for root in roots if not os.path.exists(f"{root}/__init__.py")]
    root = max(outside_packages or roots, key=len, default=os.getcwd())
    name = os.path.splitext(os.path.relpath(file, root))[0]
    return re.sub(r"\.__init__$", "", name.replace(os.sep, "."))


def main() -> None:
    """Run the plan whose path is the first argument."""
    plan = read_plan(["databases"])
    reporter = Reporter(plan)

    def make_runner(**options: Any) -> Any:
        runner = runner_class(reporter)(**options)
        run_tests = runner.run_tests
        # Labels wait until now, since manage.py and the settings may add folders to the path.
        labels = [label_of(path) for path in plan["files"]]
        runner.run_tests = lambda _, **more: run_tests(labels, **more)
        return runner

    module = types.ModuleType(RUNNER_MODULE)
    vars(module)["Runner"] = make_runner
    sys.modules[RUNNER_MODULE] = module
    manage = plan["manage"]
    sys.path[0] = os.path.abspath(os.path.dirname(manage or ""))
    sys.argv[:] = [manage or "django-admin", "test", "--noinput"]
    sys.argv += [f"--testrunner={RUNNER_MODULE}.Runner"]
    if manage:
        runpy.run_path(manage, run_name="__main__")
    else:
        django.core.management.execute_from_command_line(sys.argv)


if __name__ == "__main__":
    main()
