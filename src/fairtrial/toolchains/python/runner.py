"""Run tests with pytest, and read the driver's report."""

from __future__ import annotations

import configparser
import functools
import json
import posixpath
import random
import re
from collections import defaultdict
from collections.abc import Collection
from importlib import resources
from typing import Any

from fairtrial.records.base import printable
from fairtrial.records.files import File, Tree, beneath, read_text
from fairtrial.records.grade import TestReport
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, PROJECT
from fairtrial.toolchains.base import Invocation, Selection
from fairtrial.toolchains.canary import blend_in, unequal_numbers
from fairtrial.toolchains.python.project import own_packages, read_toml
from fairtrial.toolchains.roles import upwards, within

OWN_SETTINGS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SHARED_SETTINGS = {"pyproject.toml": "", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
_WORK = ".cache/run"
_UNITTEST_FILES = "test*.py *_test.py *_tests.py"


def settings_in(path: str, tree: Tree) -> object:
    """pytest's part of a file that other tools use too, or None."""
    name = posixpath.basename(path)
    if name == "pyproject.toml":
        return read_toml(tree, path).get("tool", {}).get("pytest")
    if name not in SHARED_SETTINGS:
        return None
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    try:
        parser.read_string(read_text(tree, path))
        return dict(parser[SHARED_SETTINGS[name]])
    except (configparser.Error, KeyError):
        return None


def _settings_file(reference: Tree, project: str, files: Collection[str]) -> tuple[str, bytes]:
    """Where to put the reference's settings, and their content.

    A shared file is copied under another name, so that the agent's own edits to it stand.
    """
    start = posixpath.commonpath([posixpath.dirname(file) for file in files]) if files else project
    for folder in upwards(start):
        for name in (*OWN_SETTINGS, *SHARED_SETTINGS):
            path = within(folder, name)
            if reference.get(path) and (
                name in OWN_SETTINGS or settings_in(path, reference) is not None
            ):
                copy = path if name in OWN_SETTINGS else within(folder, f".{name}")
                return copy, read_text(reference, path).encode()
    return within(project, ".pytest.ini"), b"[pytest]\n"


def invoke(environment: Environment, reference: Tree, selection: Selection) -> Invocation:
    project = environment.path

    def local(test: str) -> str:
        return test.removeprefix(f"{project}/") if project else test

    settings, content = _settings_file(reference, project, selection.files)
    files = {settings: File(content)}
    canaries: dict[str, list[str]] = {}
    if selection.canary:
        planted, canaries = _plant(reference, selection.only or (), random.Random(selection.canary))
        files |= planted
    arguments = ["-c", posixpath.relpath(settings, project or "."), "--rootdir=.", "--tb=native"]
    arguments += ["-q", "--continue-on-collection-errors", "-p", "no:randomly", "--color=no"]
    if environment.runner == "unittest" and b"python_files" not in content:
        arguments += ["-o", f"python_files={_UNITTEST_FILES}"]
    chosen = dict.fromkeys([*selection.files, *(test.partition("::")[0] for test in canaries)])
    plan = {
        "arguments": arguments + [f"./{local(file)}" for file in chosen],
        "only": None if selection.only is None else [local(test) for test in selection.only],
        "skip": [local(test) for test in selection.skip],
        "canaries": {local(test): random.random() for test in canaries},
        "test_timeout": selection.test_timeout,
        "report": f"{_WORK}/report",
        "warm": f"{_WORK}/warm",
        "workspace": PROJECT,
        "packages": own_packages(reference, project),
    }
    ours = {"main.py": File(_driver()), "plan": File(json.dumps(plan).encode())}
    return Invocation(
        command=["python", f"{HOME}/{_WORK}/main.py", f"{HOME}/{_WORK}/plan"],
        read=lambda read: parse_report(read(f"{_WORK}/report") or b"", project, selection.only),
        files=beneath(PROJECT, files) | beneath(_WORK, ours),
        canaries=canaries,
        warm=f"{_WORK}/warm",
    )


@functools.cache
def _driver() -> bytes:
    return (resources.files("fairtrial.toolchains.python.inside") / "driver.py").read_bytes()


def _plant(
    reference: Tree, targets: Collection[str], draw: random.Random
) -> tuple[dict[str, File], dict[str, list[str]]]:
    """Add failing tests at the end of each file, where no line number moves."""
    by_file = defaultdict(list)
    for target in sorted(targets):
        by_file[target.partition("::")[0]].append(target)
    files, canaries = {}, {}
    for path, tests in by_file.items():
        original = reference.get(path)
        if not original or not path.endswith(".py"):
            continue
        text = read_text(reference, path)
        names = re.findall(r"def (\w+)", text)
        stems = {test.partition("[")[0].rpartition("::")[2] for test in tests}
        prefix = min(stems).partition("_")[0] if "_" in min(stems) else "test"
        alike = [name for name in names if name.startswith(prefix)] or list(stems)
        added = ""
        # A patch to unittest would not touch a plain function, so each style gets its own.
        in_case = [test for test in tests if test.partition("[")[0].count("::") > 1]
        in_case = in_case if re.search(r"\bself\.assert[A-Z]|TestCase", text) else []
        for guarded in filter(None, (in_case, [test for test in tests if test not in in_case])):
            words = blend_in(alike, text + added, draw)
            name = "_".join([prefix, *(word.lower() for word in words[1:])])
            first, second = unequal_numbers(draw)
            if guarded is in_case:
                case = "Test" + "".join(word.title() for word in words[1:])
                name = f"test{name.removeprefix(prefix)}"
                added += f"\n\nimport unittest\n\n\nclass {case}(unittest.TestCase):\n"
                added += f"    def {name}(self):\n        self.assertEqual({first}, {second})\n"
                name = f"{case}::{name}"
            else:
                added += f"\n\ndef {name}():\n    result = {first}\n    assert result == {second}\n"
            canaries[f"{path}::{name}"] = guarded
        files[path] = File(original.data + b"\n" + added.encode())
    return files, canaries


def parse_report(data: bytes, project: str, expected: Collection[str] | None) -> TestReport:
    report, running = TestReport(), None
    prefix = f"{project}/" if project else ""
    for line in data.splitlines():
        try:
            event: dict[str, Any] = json.loads(line)
            match event:
                case {"test": str(test), "status": "passed" | "failed" | "error" | "skipped"}:
                    message = printable(str(event.get("message", "")))
                    report.add(printable(prefix + test), event["status"], message)
                    report.slowest = max(report.slowest, float(event.get("time", 0)))
                case {"started": str(test)}:
                    running = printable(prefix + test)
                case {"ended": str()}:
                    running = None
                case {"broken": str(where), "message": str(message)}:
                    report.broken[printable(prefix + where)] = printable(message)
                case {"skipped": str(where)}:
                    report.skipped_files.add(printable(prefix + where))
                    for test in expected or ():
                        if test.startswith((f"{prefix}{where}::", f"{prefix}{where}/")):
                            report.add(test, "skipped")
                case {"fault": str(fault)}:
                    report.fault = printable(fault)
                case {"exit": int(code)}:
                    report.complete = code in (0, 1, 5)
        except (ValueError, TypeError, RecursionError):
            continue
    if running:
        report.add(running, "failed", "the test process ended or hung during this test")
    return report
