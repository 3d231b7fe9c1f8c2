"""What a language's installer is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Protocol

from fairtrial.config.settings import TestSettings
from fairtrial.environments.builder import Builder
from fairtrial.files.trees import ChangedTree, Changes, FolderTree, Tree
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import PROJECT, Mount


@dataclass(frozen=True)
class Checkout:
    """A commit's files, as a sandbox layer."""

    commit: str
    layer: Path

    @cached_property
    def tree(self) -> Tree:
        return FolderTree(self.layer / PROJECT)


@dataclass(frozen=True)
class EnvironmentRequest:
    """A change whose environment is wanted. `wide` asks for optional packages too."""

    base: Checkout
    changes: Changes
    path: str
    date: datetime
    version: Callable[[], str]
    settings: TestSettings
    wide: bool = False

    @cached_property
    def reference(self) -> Tree:
        return ChangedTree(self.base.tree, self.changes)


@dataclass(frozen=True)
class BuiltEnvironment:
    """An environment ready to use. Its layers go on top of the base commit's."""

    key: str
    layers: Sequence[Path] = ()
    mounts: Sequence[Mount] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


class Installer(Protocol):
    """Pins and installs a project's packages."""

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        """Pin what the reference needs."""

    def build(
        self, builder: Builder, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        """Install the packages and the project. Of the reference, only its manifests are given."""
