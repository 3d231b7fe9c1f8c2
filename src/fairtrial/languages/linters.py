"""The commands with which a project checks its own style and types."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fairtrial.environments.builder import StepExecutor
from fairtrial.files.trees import Tree
from fairtrial.records.task import Environment


class Checks(NamedTuple):
    """Shell commands that exit 0 on clean code, by name, and layers that hold their programs."""

    commands: dict[str, str]
    layers: Sequence[Path] = ()


class Linters:
    """Finds a project's lint, format and type commands. This base class finds none."""

    def checks(self, executor: StepExecutor, environment: Environment, tree: Tree) -> Checks:
        """Return the checks that a project's files ask for, with any missing program installed."""
        return Checks({})
