"""Run tests with pytest, and read the driver's report."""

import configparser
import functools
import json
import posixpath
import random
from collections.abc import Collection
from importlib import resources

from fairtrial.files.trees import File, Tree, folder_and_parents, in_folder, prefix_paths, read_text
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.reports.events import parse_events
from fairtrial.languages.base import WORK, Outputs, TestCommand, TestSelection
from fairtrial.languages.canary import plant
from fairtrial.languages.python.canary import python_canaries
from fairtrial.languages.python.project import own_packages, read_toml
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, PROJECT

OWN_SETTINGS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SHARED_SETTINGS = {"pyproject.toml": "", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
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
    for folder in folder_and_parents(start):
        for name in (*OWN_SETTINGS, *SHARED_SETTINGS):
            path = in_folder(folder, name)
            if reference.get(path) and (
                name in OWN_SETTINGS or settings_in(path, reference) is not None
            ):
                copy = path if name in OWN_SETTINGS else in_folder(folder, f".{name}")
                return copy, read_text(reference, path).encode()
    return in_folder(project, ".pytest.ini"), b"[pytest]\n"


def invoke(environment: Environment, reference: Tree, selection: TestSelection) -> TestCommand:
    project = environment.path

    def local(test: str) -> str:
        return test.removeprefix(f"{project}/") if project else test

    settings, content = _settings_file(reference, project, selection.files)
    files = {settings: File(content)}
    canaries: dict[str, list[str]] = {}
    if selection.canary:
        planted, canaries = plant(reference, selection, python_canaries)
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
        "terse": selection.terse,
        "test_timeout": selection.test_timeout,
        "report": f"{WORK}/report",
        "warm": f"{WORK}/warm",
        "workspace": PROJECT,
        "packages": own_packages(reference, project),
    }
    ours = {"main.py": File(_driver()), "plan": File(json.dumps(plan).encode())}
    return TestCommand(
        command=["python", f"{HOME}/{WORK}/main.py", f"{HOME}/{WORK}/plan"],
        read=functools.partial(_read, project, selection.only),
        files=prefix_paths(PROJECT, files) | prefix_paths(WORK, ours),
        canaries=canaries,
        warm=f"{WORK}/warm",
    )


def _read(project: str, only: Collection[str] | None, left: Outputs) -> TestReport:
    return parse_events(left.read(f"{WORK}/report"), project, only)


@functools.cache
def _driver() -> bytes:
    return (resources.files("fairtrial.languages.python.inside") / "driver.py").read_bytes()
