"""Find which of Ruff, Black, Flake8 and mypy a Python project uses, and install them apart."""

import re

from fairtrial.environments.builder import StepExecutor
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import Tree, folder_and_parents, in_folder, read_text
from fairtrial.languages.linters import Checks, Linters
from fairtrial.languages.python import install, interpreters
from fairtrial.languages.python.requirements import requirement_name
from fairtrial.records.task import Environment

_FOLDER = ".lint-tools"
_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", ".pre-commit-config.yaml", "Makefile")
_OWN_FILES = ("ruff.toml", ".ruff.toml", ".flake8", "mypy.ini", ".mypy.ini")
# Each check's package, the sign that a project uses it, and its arguments.
_CHECKS = {
    "ruff check": ("ruff", r"\[tool\.ruff|ruff\.toml|id: ruff\b|ruff check", "check --no-fix ."),
    "ruff format": ("ruff", r"ruff[-. ]format", "format --check ."),
    "black": ("black", r"\[tool\.black\]|id: black\b", "--check ."),
    "flake8": ("flake8", r"\[flake8\]|\.flake8\b|id: flake8\b", "."),
    "mypy": ("mypy", r"\[(tool\.)?mypy\]|mypy\.ini", ""),
}


class PythonLinters(Linters):
    """Runs each tool on the whole project, at the version that the project had then."""

    def checks(self, executor: StepExecutor, environment: Environment, tree: Tree) -> Checks:
        folders = folder_and_parents(environment.path)
        paths = [in_folder(each, name) for each in folders for name in (*_SETTINGS, *_OWN_FILES)]
        text = "\n".join(f"{path}\n{read_text(tree, path)}" for path in paths if tree.get(path))
        used = {name: check for name, check in _CHECKS.items() if re.search(check[1], text)}
        installed = set(map(requirement_name, environment.packages))
        missing = sorted({package for package, _, _ in used.values()} - installed)
        commands = {}
        for name, (package, _, arguments) in used.items():
            if package == "mypy" and not re.search(r"(?m)^(files|packages) *=", text):
                sources = in_folder(environment.path, "src") + "/"
                arguments = "src" if any(path.startswith(sources) for path in tree.paths) else "."
            tools = f"PYTHONPATH={HOME}/{_FOLDER} " if package in missing else ""
            commands[name] = f"{tools}python -m {package} {arguments}".strip()
        if not missing:
            return Checks(commands)
        locks = "".join(read_text(tree, in_folder(each, "uv.lock")) for each in folders)
        pins = [_pinned(package, text, locks) for package in missing]
        python = interpreters.python_of(executor, environment)
        return Checks(commands, [install.tools_layer(executor, environment, python, pins, _FOLDER)])


def _pinned(package: str, settings: str, lock: str) -> str:
    """Return a package at the version that pre-commit or uv's lock file names, if one does."""
    hook = rf"repo: \S*/(?:mirrors-)?{package}(?:-pre-commit)?(?:-mirror)?\s+rev: ['\"]?"
    version = re.search(rf"{hook}(?:\w{{40}} +# frozen: )?v?(\d+\.[\d.]+)", settings)
    version = version or re.search(rf'(?m)^name = "{package}"\nversion = "([\d.]+)"', lock)
    return f"{package}=={version[1]}" if version else package
