"""Finding the lint and type checks that a Python project uses."""

import pytest
from support.mining import MemoryTree

from fairtrial.languages.python.linters import PythonLinters
from fairtrial.records.task import Environment


@pytest.mark.parametrize("source, checked", [("api/src/shop.py", "src"), ("src/index.js", ".")])
def test_mypy_checks_the_sources_in_the_project_s_own_folder(source, checked):
    tree = MemoryTree({"api/mypy.ini": "[mypy]", source: ""})
    environment = Environment(toolchain="python", runner="pytest", path="api", packages=("mypy",))
    checks = PythonLinters().checks(None, environment, tree)
    assert checks.commands == {"mypy": f"python -m mypy {checked}"}
