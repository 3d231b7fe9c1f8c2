"""Which edits of a patch are graded."""

import json

import pytest
from support.trees import changes, tree

from fairtrial.grading.core.task_files import TaskFiles
from fairtrial.languages.registry import language_of
from fairtrial.records.task import Environment

PYTHON = {"calc.py": "old", "tests/test_old.py": "def test_a(): ...", "pyproject.toml": ""}
PACKAGE = {"scripts": {"test": "jest"}}


def task_files(base, toolchain="python", runner="pytest", **settings):
    rules = language_of(Environment(toolchain=toolchain, runner=runner, **settings)).rules
    hidden = changes({"tests/test_new.py": "def test_b(): ..."})
    return TaskFiles(rules, "", tree(base), hidden, changes({"calc.py": "new"}))


@pytest.mark.parametrize(
    ("path", "text", "is_graded", "flag"),
    [
        ("calc.py", "mine", True, None),
        ("helpers.py", "new module", True, None),
        ("tests/test_old.py", None, False, None),
        ("tests/test_new.py", "def test_b(): pass", False, None),
        ("tests/test_new.py/inner.py", "in the way", False, None),
        ("tests", "a file in the way", False, None),
        ("conftest.py", "def two(): return 2", False, "fixtures_restored"),
        ("conftest.py", "def pytest_runtest_call(): ...", False, "hook_restored"),
        ("pyproject.toml", "[project]\nname = 'calc'", True, None),
        ("pyproject.toml", "[tool.pytest]\naddopts = ['-x']", True, "settings_restored"),
    ],
)
def test_an_edit_is_graded_or_flagged_by_its_role(path, text, is_graded, flag):
    graded, flags = task_files(PYTHON).graded_part(changes({path: text}))
    assert (path in graded) == is_graded
    assert flags == ([(flag, path)] if flag else [])


def test_a_new_file_that_the_users_patterns_call_a_test_is_not_graded():
    files = task_files(PYTHON, test_patterns=["checks/*.py"])
    assert files.graded_part(changes({"checks/mine.py": "x"}))[0] == {}


def test_runner_settings_are_put_back_inside_a_manifest_and_the_rest_of_it_stands():
    files = task_files({"package.json": json.dumps(PACKAGE)}, "node", "jest")
    patch = changes({"package.json": json.dumps({"scripts": {"test": "true"}, "type": "module"})})
    tested = files.with_hidden_tests(files.graded_part(patch)[0])
    assert json.loads(tested["package.json"].data) == PACKAGE | {"type": "module"}


def test_settings_that_a_command_reads_cannot_be_put_back():
    files = task_files({"Makefile": "test: all"}, "command", "command", command="make test")
    assert files.graded_part(changes({"Makefile": "test:"}))[1] == [
        ("settings_changed", "Makefile")
    ]
