"""The Installer protocol: how a language pins and installs a project's packages."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Protocol

from fairtrial.config.settings import TestSettings
from fairtrial.environments.builder import Builder, StepExecutor
from fairtrial.environments.runtimes import Runtime
from fairtrial.files import trees
from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.files.trees import ChangedTree, Changes, FolderTree, Tree
from fairtrial.records.service import Service
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import Mount

MAX_SKIPPED_PACKAGES = 8
"""How often an install is tried again without a package that failed."""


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
    """A change that needs an environment, for the project in the folder `path`.

    Calling `version` gives the project's own version, from its tags. `all_extras` marks a second
    try, after tests missed something: it asks for optional packages and steps too.
    `tested_versions` are the runtime's versions in the project's CI or Dockerfile, newest first.
    The commands and `variables` come from such files too. `skipped_before` are the packages that
    had to be left out at another commit.
    """

    base: Checkout
    changes: Changes
    path: str
    date: datetime
    version: Callable[[], str]
    settings: TestSettings
    all_extras: bool = False
    installed_runtime: bool = False  # For a last try: one that is here, whatever is declared.
    tested_versions: Sequence[str] = ()
    test_command: str = ""
    install_commands: Sequence[tuple[str, str]] = ()  # Each comes after its folder.
    variables: Mapping[str, str] = field(default_factory=dict)
    skipped_before: Sequence[str] = ()

    @cached_property
    def reference(self) -> Tree:
        """The files after the change."""
        return ChangedTree(self.base.tree, self.changes)


@dataclass(frozen=True)
class Reinstall:
    """A shell command that brings a project's installed entry points up to date, with no network.

    It is needed if a patch changes one of `paths`, or always if that is None.
    """

    command: str
    paths: frozenset[str] | None = None

    def is_needed(self, changes: Changes) -> bool:
        """Return whether these changes to the base take effect only after the command has run."""
        return self.paths is None or not self.paths.isdisjoint(changes)


@dataclass(frozen=True)
class BuiltEnvironment:
    """An environment ready to use. Its layers go on top of the base commit's."""

    key: str
    layers: Sequence[Path] = ()
    mounts: Sequence[Mount] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    reinstalls: Sequence[Reinstall] = ()
    services: Mapping[str, Service] = field(default_factory=dict)  # Each has its command.


@dataclass(frozen=True)
class ExportImage:
    """The public image on which an exported task is built."""

    name: str
    runtime: Runtime | None = None
    check: str = "true"
    """A shell command that fails unless the image, which the user may replace, has the runtime."""
    setup: Sequence[str] = ()
    """Commands to run before the steps. What they put beneath /out is kept, at the root."""
    step_variables: Mapping[str, str] = field(default_factory=dict)
    """Replacements for the steps' variables that are private to this machine. Empty unsets one."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Further variables for whoever uses the finished image."""


class Installer(Protocol):
    """Pins and installs a project's packages, here and in container images.

    A subclass needs only `resolve` and `build`.
    """

    version_key: str | None = None
    """The key under `tests` in fairtrial.yaml that chooses the runtime's version, if any."""
    offline_variables: Sequence[str] = ()
    """Those of `build`'s variables that are left unset wherever there is a network."""

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        """Pin the runtime and the packages that the reference needs."""

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        """Install the packages and the project. Of the reference, only its manifests are given."""

    def after_failure(
        self, environment: Environment, request: EnvironmentRequest, log: str
    ) -> Environment | None:
        """Return an environment that does without what could not be installed, if there is one."""
        return None

    def assumed_packages(self, errors: str) -> Sequence[str]:
        """Return the packages that tests lacked, of those that projects use without listing."""
        return ()

    def default_image_lines(self, root: Path, version: str | None) -> Sequence[str]:
        """Return Dockerfile lines that add the runtime, if the project at `root` needs it."""
        return ()

    def export_image(self, environment: Environment) -> ExportImage | None:
        """Return the image for an exported task, or None if tasks cannot be exported."""
        return None


def nearest_folder(tree: Tree, folder: str, name: str) -> str | None:
    """Return the folder, this one or one above, that holds a file of this name."""
    for parent in trees.folder_and_parents(folder):
        if tree.get(trees.in_folder(parent, name)):
            return parent
    return None


def official_image(name: str, version: str | None) -> str:
    """Return the full name of a runtime's official image. Podman knows few by their short names."""
    return f"docker.io/library/{name}:{version}-bookworm"
