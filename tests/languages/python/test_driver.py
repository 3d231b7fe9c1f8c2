"""The program that runs pytest in the sandbox."""

import json
import subprocess
import sys

from support.mining import MemoryTree

from fairtrial.files.sandbox_paths import HOME, PROJECT
from fairtrial.languages.base import TestSelection
from fairtrial.languages.python.core import REPORT
from fairtrial.languages.python.runner import PytestRunner
from fairtrial.records.task import Environment


def test_tests_run_in_a_project_that_sets_a_safe_path(tmp_path):
    tree = MemoryTree({"test_a.py": "def test_it():\n    pass\n"})
    environment = Environment(toolchain="python", runner="pytest")
    command = PytestRunner().command(environment, tree, tree, TestSelection(["test_a.py"]))
    for path, file in {f"{PROJECT}/test_a.py": tree.get("test_a.py"), **command.files}.items():
        if file:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(file.data)
    arguments = [word.replace(HOME, str(tmp_path)) for word in command.command[1:]]
    variables = {
        "HOME": str(tmp_path),
        "PYTHONSAFEPATH": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    subprocess.run([sys.executable, *arguments], cwd=tmp_path / PROJECT, env=variables, check=True)
    events = [json.loads(line) for line in (tmp_path / REPORT).read_text().splitlines()]
    assert [event["status"] for event in events if "status" in event] == ["passed"]
