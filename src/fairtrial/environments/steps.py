"""Build steps, and the builder that runs them in the sandbox.

Only these jobs have a network, and this machine's proxies, package indexes and credentials.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from fairtrial.environments.runtimes import Runtime, RuntimeProbe
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import Changes
from fairtrial.sandbox.base import Mount

DOWNLOADS = "/var/cache/downloads"
"""A folder that outlives a step, for package managers' caches."""


@dataclass(frozen=True)
class BuildStep:
    """A shell script that installs something, with advice for the user in case it fails.

    Its layer keeps what it writes beneath `keep` (by default everything), except for `drop`.
    Those paths, like `files`, are relative to the home folder.
    """

    description: str
    script: str
    advice: str
    layers: Sequence[Path] = ()
    files: Changes = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    folder: str = HOME
    keep: Sequence[str] = ("",)
    drop: Sequence[str] = ()


@dataclass(frozen=True)
class HostTool:
    """A program of this machine that jobs need.

    For an image in which it cannot run, the step `install` writes another at `installed_path`.
    """

    mount: Mount
    install: BuildStep
    installed_path: str


class StepExecutor(Protocol):
    """Carries out an installer's steps: `Builder` runs them, and an export writes them down."""

    @property
    def in_image(self) -> bool:
        """Whether steps use an image's programs, and not this machine's."""

    def runtimes(self, probe: RuntimeProbe) -> list[Runtime]:
        """Return the runtimes that steps can use, in order of preference."""

    def mounts(self, runtime: Runtime, *tools: HostTool) -> list[Mount]:
        """Return what a job must mount in order to use a runtime and some tools."""

    def key(self, *inputs: object) -> str:
        """Return the cache key of a step that depends on these inputs alone."""

    def layer(self, cache_section: str, key: str, step: BuildStep) -> Path:
        """Carry out a step, once for each key, and return its layer for later steps to name."""
