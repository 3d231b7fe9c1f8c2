"""Python, as a language."""

from fairtrial.languages.base import Language
from fairtrial.languages.python.canary import python_canaries_by_style
from fairtrial.languages.python.cheats import HACK_PATTERNS, PythonCheats
from fairtrial.languages.python.core import PythonRules
from fairtrial.languages.python.install import PythonInstaller
from fairtrial.languages.python.runner import PytestRunner
from fairtrial.languages.python.syntax import SYNTAX

PYTHON = Language(
    name="python",
    title="Python",
    extensions=(".py", ".pyi"),
    project_files=("pyproject.toml", "setup.py", "requirements.txt"),
    rules=PythonRules(),
    installer=PythonInstaller(),
    runner=PytestRunner(),
    syntax=SYNTAX,
    write_canaries=python_canaries_by_style,
    cheats=PythonCheats(),
    hack_patterns=HACK_PATTERNS,
    ignored_output=(
        "__pycache__/",
        "*.py[co]",
        ".pytest_cache/",
        ".mypy_cache/",
        ".ruff_cache/",
        ".hypothesis/",
        ".tox/",
        ".nox/",
        ".venv/",
        "*.egg-info/",
        ".coverage",
        ".coverage.*",
    ),
)
