"""Run pytest as a plan says, writing each result as a line of JSON as soon as it is known.

pytest is imported before the project's folder joins the path, so no file there can shadow it.
"""

from __future__ import annotations

import ast
import gc
import hashlib
import marshal
import os
import re
import signal
import sys
from functools import partial
from importlib.machinery import SourceFileLoader
from types import FunctionType
from typing import Any, Callable, Iterator

if getattr(sys.flags, "safe_path", False):  # PYTHONSAFEPATH keeps this folder off the path.
    sys.path.insert(0, os.path.dirname(__file__))

from _test_events import MAX_MESSAGE, SEED, EventWriter, read_plan  # type: ignore[import-not-found]

# Collecting garbage while modules load takes a fifth of a short run. Tests get it back.
gc.disable()

import pytest  # noqa: E402
from _pytest.assertion import rewrite  # noqa: E402


class BytecodeCache:
    """Bytecode by the content of its source, carried from one fresh sandbox to the next.

    `explained` holds the ids of the tests whose assertions pytest rewrites; None means all.
    """

    def __init__(self, path: str, workspace: str, explained: str | None) -> None:
        self.path = path
        self.workspace = workspace
        self.used: dict[bytes, bytes] = {}
        try:
            with open(path, "rb") as stream:
                self.stored: dict[bytes, bytes] = marshal.loads(stream.read())
        except (OSError, ValueError, EOFError):
            self.stored = {}
        compile_plainly = SourceFileLoader.source_to_code
        rewritten: Any = getattr(rewrite, "_rewrite_test", None)

        def source_to_code(loader: Any, data: Any, file: Any, *args: Any, **options: Any) -> Any:
            compile_ = partial(compile_plainly, loader, data, file, *args, **options)
            return self.code("plain", file, data, compile_)

        def rewrite_test(file: Any, config: Any) -> Any:
            with open(file, "rb") as stream:
                source = stream.read()
            # The first item is only for writing a .pyc, which is off until `save`.
            if explained is None:
                return None, self.code("test", file, source, lambda: rewritten(file, config)[1])
            compile_ = partial(_rewrite_some_tests, source, str(file), config, explained)
            return None, self.code("test of " + explained, file, source, compile_)

        swaps: list[Any] = [(SourceFileLoader, "source_to_code", source_to_code)]
        if rewritten and rewritten.__code__.co_varnames[:2] == ("fn", "config"):
            swaps += [(sys, "dont_write_bytecode", True), (rewrite, "_rewrite_test", rewrite_test)]
        self.swapped = [(owner, name, getattr(owner, name)) for owner, name, _ in swaps]
        for swap in swaps:
            setattr(*swap)

    def code(self, kind: str, file: object, source: object, compile_: Callable[[], Any]) -> Any:
        """Return a file's bytecode, from the cache if it is there."""
        if not (isinstance(source, bytes) and str(file).startswith(self.workspace)):
            return compile_()
        made_by = (sys.version, pytest.__version__, kind, str(file))
        key = hashlib.sha256(ascii(made_by).encode() + source).digest()
        self.used[key] = self.stored.get(key) or marshal.dumps(compile_())
        return marshal.loads(self.used[key])

    def save(self) -> None:
        """Store only what this run used, so that a run on the base keeps nothing of the fix."""
        for swap in self.swapped:
            setattr(*swap)
        with open(self.path, "wb") as stream:
            marshal.dump(self.used, stream)


def _rewrite_some_tests(source: bytes, file: str, config: Any, explained: str) -> Any:
    """Compile a test file, rewriting only the named tests' assertions: that is the slow part."""
    tree = ast.parse(source, file)
    inner = [node for top in tree.body if isinstance(top, ast.ClassDef) for node in top.body]
    plain = [
        (node, node.body)
        for node in tree.body + inner
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))
        and _is_other_test(node.name, explained)
    ]
    for node, _ in plain:
        node.body = []
    rewrite.rewrite_asserts(tree, source, file, config)
    for node, body in plain:
        node.body = body
    return compile(tree, file, "exec", dont_inherit=True)


def _is_other_test(name: str, selected_ids: str) -> bool:
    return name.startswith("test") and name not in selected_ids


class Reporter(EventWriter):  # type: ignore[misc]
    """The pytest plug-in that selects the plan's tests and writes their results."""

    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__(plan)
        self.exit_code: int | None = None
        self.canary_ids: dict[str, str] = {}
        names = None if plan["only"] is None else sorted([*plan["only"], *plan["canary_positions"]])
        # The names of a family's functions may be generated too.
        self.selected_ids = None if names is None or plan["families"] else " ".join(names)
        self.has_own_seed = False
        explained = "" if names is None and plan["plain_asserts"] else self.selected_ids
        if plan["functions"] is not None:
            self.selected_ids = " ".join(plan["functions"])
        self.bytecode = BytecodeCache(plan["bytecode_cache"], plan["workspace"], explained)

    def emit(self, **fields: Any) -> None:
        """Write one event. A canary is named without the parameters that a fixture gave it."""
        for key in {"test", "started", "ended"} & fields.keys():
            fields[key] = self.canary_ids.get(fields[key], fields[key])
        super().emit(**fields)

    def pytest_load_initial_conftests(self, args: list[str]) -> None:
        self.has_own_seed = bool(re.search(r"--randomly-seed[= ]-?\d", " ".join(args)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> None:
        """Turn off settings that stop early, shuffle or spread the tests, and fix random seeds.

        The plug-ins stay loaded, since the project's settings and tests may use them.
        """
        neutral = {"maxfail": 0, "numprocesses": 0, "dist": "no", "tx": [], "lf": False}
        neutral.update(stepwise=False, usepdb=False, looponfail=False, cov_fail_under=0)
        neutral.update(randomly_reorganize=False, random_order_bucket="none")
        if not self.has_own_seed:
            neutral.update(randomly_seed=SEED)
        if getattr(config.option, "hypothesis_seed", None) is None:
            neutral.update(hypothesis_seed=str(SEED))
        for name, value in neutral.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str, obj: Any) -> list[Any] | None:
        """Do not collect tests that will not run, since expanding their cases takes time."""
        is_function = self.selected_ids is not None and isinstance(obj, FunctionType)
        return [] if is_function and _is_other_test(name, self.selected_ids or "") else None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        """Keep the selected tests, and put each canary at its position among them, or last."""
        positions = self.plan["canary_positions"]
        skip = set(self.plan["skip"])
        only = None if self.plan["only"] is None else set(self.plan["only"])
        if only is not None:
            for family in self.plan["families"]:
                only.update(item.nodeid for item in items if re.fullmatch(family, item.nodeid))
        if self.plan["functions"] is not None:
            only = {item.nodeid for item in items if _function_of(item) in self.plan["functions"]}
        # A fixture with parameters multiplies every test. One case of a canary is enough, and
        # one with a target's parameters is known to run.
        target_parameters = {test.partition("[")[2] for test in only or ()}
        cases = [item for item in items if item.nodeid.partition("[")[0] in positions]
        cases.sort(key=lambda item: item.nodeid.partition("[")[2] in target_parameters)
        planted = {item.nodeid.partition("[")[0]: item for item in cases}
        self.canary_ids = {item.nodeid: name for name, item in planted.items()}
        items[:] = [
            item
            for item in items
            if (only is None or item.nodeid in only)
            and item.nodeid not in skip
            and item not in cases
        ]
        for name, item in planted.items():
            if positions[name] is None:
                items.append(item)
                continue
            file = item.nodeid.partition("::")[0]
            near = [i for i, other in enumerate(items) if other.nodeid.partition("::")[0] == file]
            # Only between classes, so that no class's set-up runs twice.
            gaps = [i for i in near if i == near[0] or not _same_class(items[i - 1], items[i])]
            gaps.append(near[-1] + 1 if near else len(items))
            items.insert(gaps[int(positions[name] * len(gaps))], item)

    def pytest_collection_finish(self) -> None:
        self.bytecode.save()
        gc.freeze()  # What is loaded by now stays, and need not be searched again.
        gc.enable()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool | None:
        """Run the tests in several rounds, keeping the session's fixtures, such as a database."""
        if self.plan["rounds"] == 1:
            return None
        items = session.items * self.plan["rounds"]
        for index, item in enumerate(items, 1):
            # pytest ends the fixtures that the next test does not share.
            after_round = session if index < len(items) else None
            following = items[index] if index % len(session.items) else after_round
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        return True

    def pytest_sessionfinish(self, exitstatus: Any) -> None:
        self.exit_code = exitstatus

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        if self.exit_code is not None:
            self.finish(int(self.exit_code))

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.emit(broken=report.nodeid, message=_message(report))
        elif report.skipped:
            self.emit(skipped=report.nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self.emit(started=item.nodeid)
        limit = self.plan["test_timeout"]
        if limit:
            signal.signal(signal.SIGALRM, lambda *_: pytest.fail("no result after %.0f s" % limit))
            signal.setitimer(signal.ITIMER_REAL, limit, 1)
        yield
        if limit:
            signal.setitimer(signal.ITIMER_REAL, 0)
        self.emit(ended=item.nodeid)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome not in ("passed", "failed", "skipped"):
            return  # A plug-in will try the test again.
        is_subtest = hasattr(report, "context")
        if report.failed or (report.skipped and hasattr(report, "wasxfail") and not is_subtest):
            status = "failed" if report.when == "call" else "error"
        elif is_subtest or (report.passed and report.when != "call"):
            return
        else:
            status = "passed" if report.passed else "skipped"
        self.emit(test=report.nodeid, status=status, message=_message(report), time=report.duration)


def _function_of(item: Any) -> str:
    return str(item.nodeid.partition("::")[2].partition("[")[0].rpartition("::")[2])


def _same_class(first: Any, second: Any) -> bool:
    return getattr(first, "cls", None) is not None and first.cls is getattr(second, "cls", None)


def _message(report: Any) -> str:
    if report.passed:
        return ""
    crash = getattr(report.longrepr, "reprcrash", None)
    text = str(crash.message if crash else report.longrepr)
    if len(text) <= MAX_MESSAGE:
        return text
    mark = f"[{len(text) - MAX_MESSAGE:,} characters left out]"
    return f"{text[:MAX_MESSAGE]}\n{mark}" if crash else f"{mark}\n{text[-MAX_MESSAGE:]}"


def main() -> None:
    """Run the plan whose path is the first argument."""
    plan = read_plan(["bytecode_cache"])
    sys.path[0] = os.getcwd()
    sys.argv[:] = ["pytest", *plan["arguments"]]
    reporter = Reporter(plan)
    reporter.finish(int(pytest.main(plan["arguments"], plugins=[reporter])))


if __name__ == "__main__":
    main()
