"""Run tests with pytest, through the driver in `inside`."""

import functools
import json
import posixpath
import random
from collections.abc import Collection
from importlib import resources

from fairtrial.files.sandbox_paths import HOME, PROJECT, RUN_FOLDER
from fairtrial.files.trees import (
    File,
    Tree,
    folder_and_parents,
    from_folder,
    in_folder,
    prefix_paths,
    read_text,
)
from fairtrial.grading.core.test_ids import group_of
from fairtrial.languages.base import TestCommand, TestRunner, TestSelection
from fairtrial.languages.canary import plant_canaries
from fairtrial.languages.python import install
from fairtrial.languages.python.canary import python_canaries
from fairtrial.languages.python.core import REPORT, SHARED_SETTINGS, PytestReportReader, PythonRules
from fairtrial.languages.python.project import NEEDS_BUILD, PythonProject, own_packages
from fairtrial.records.task import Environment

_OWN_SETTINGS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_UNITTEST_FILES = "test*.py *_test.py *_tests.py"
_BYTECODE_CACHE = f"{RUN_FOLDER}/bytecode"


class PytestRunner(TestRunner):
    """Runs pytest's and unittest's tests."""

    names = ("pytest", "unittest")

    def command(
        self, environment: Environment, reference: Tree, patched: Tree, selection: TestSelection
    ) -> TestCommand:
        folder = environment.path

        def relative(tests: Collection[str]) -> list[str]:
            return [test.removeprefix(f"{folder}/") for test in tests]

        settings_path, settings = _settings_file(reference, folder, selection.files)
        files, canaries = plant_canaries(
            reference, selection.only, selection.canary, python_canaries
        )
        files[settings_path] = File(settings.encode())
        arguments = ["-c", from_folder(folder, settings_path), "--rootdir=.", "--tb=native", "-q"]
        arguments += ["--continue-on-collection-errors", "-p", "no:randomly", "--color=no"]
        if environment.runner == "unittest" and "python_files" not in settings:
            arguments += ["-o", f"python_files={_UNITTEST_FILES}"]
        test_files = dict.fromkeys([*selection.files, *map(group_of, canaries)])
        plan = {
            "arguments": arguments + [f"./{path}" for path in relative(test_files)],
            "only": None if selection.only is None else relative(selection.only),
            "skip": relative(selection.skip),
            "canary_positions": {test: random.random() for test in relative(canaries)},
            "plain_asserts": selection.plain_asserts,
            "test_timeout": selection.test_timeout,
            "report": REPORT,
            "bytecode_cache": _BYTECODE_CACHE,
            "workspace": PROJECT,
            "packages": own_packages(reference, folder),
        }
        driver = {"main.py": _driver(), "plan": File(json.dumps(plan).encode())}
        is_compiled = PythonProject(reference, folder).is_compiled
        return TestCommand(
            command=["python", f"{HOME}/{RUN_FOLDER}/main.py", f"{HOME}/{RUN_FOLDER}/plan"],
            reader=PytestReportReader(folder, selection.only),
            files=prefix_paths(PROJECT, files) | prefix_paths(RUN_FOLDER, driver),
            canaries=canaries,
            cache_file=_BYTECODE_CACHE,
            rebuild=install.rebuild(environment) if is_compiled else None,
            rebuild_for=NEEDS_BUILD,
        )


def _settings_file(reference: Tree, project: str, files: Collection[str]) -> tuple[str, str]:
    """Return where to put the reference's pytest settings, and their text.

    A file that other tools share is copied under another name, so the agent's edits to it stand.
    """
    start = posixpath.commonpath([posixpath.dirname(file) for file in files]) if files else project
    for folder in folder_and_parents(start):
        for name in _OWN_SETTINGS:
            if reference.get(path := in_folder(folder, name)):
                return path, read_text(reference, path)
        for name in SHARED_SETTINGS:
            path = in_folder(folder, name)
            if PythonRules().runner_settings(path, reference) is not None:
                return in_folder(folder, f".{name}"), read_text(reference, path)
    return in_folder(project, ".pytest.ini"), "[pytest]\n"


@functools.cache
def _driver() -> File:
    return File((resources.files("fairtrial.languages.python.inside") / "driver.py").read_bytes())
