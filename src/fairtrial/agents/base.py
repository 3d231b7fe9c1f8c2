"""The Harness seam."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from fairtrial.files.trees import Changes, File
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import Ending, Usage
from fairtrial.records.transcript import Step
from fairtrial.sandbox.base import HOME

INSTALLED = "/opt/agent-tools"
PROMPT_FILE = ".request.md"
PROMPT_PATH = f"{HOME}/{PROMPT_FILE}"
PROGRAM_SETTINGS = ("model", "provider", "effort", "version", "args", "env", "files", "mounts")


@dataclass(frozen=True)
class Package:
    """A program from npm or PyPI. `as_of` pins a PyPI package's dependencies by date."""

    registry: Literal["npm", "pypi"]
    name: str
    version: str
    program: str
    also: tuple[str, ...] = ()
    as_of: str | None = None


@dataclass(frozen=True)
class Brief:
    """What a harness is told. `url` and `key` are the gateway's, for the arm's `api`.

    `reference` and `luck` are for the built-in controls; no real agent may be shown them.
    """

    arm: Arm
    prompt: str
    api: str | None
    url: str
    key: str
    login: str | None = field(default=None, repr=False)
    reference: Changes = field(default_factory=dict, repr=False)
    luck: tuple[str, str] = ("", "")
    cloud: str | None = None


@dataclass(frozen=True)
class Launch:
    """A command, run in the workspace with the prompt on stdin. `files` go in the home folder.

    `litter` names the files and folders that the program itself leaves in the workspace.
    """

    command: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Changes = field(default_factory=dict)
    litter: Sequence[str] = ()


class Harness(Protocol):
    @property
    def package(self) -> Package | None:
        """What to install. Its programs appear in INSTALLED/bin."""

    @property
    def apis(self) -> Sequence[str]:
        """The model APIs that it speaks, the usual one first."""

    @property
    def settings(self) -> Collection[str]:
        """The arm settings that it honours. Any other is an error."""

    def objection(self, arm: Arm, api: str | None) -> tuple[str, str] | None:
        """A setting whose value it cannot honour, and what to do about it."""

    def launch(self, brief: Brief) -> Launch: ...


@dataclass
class SelfReport:
    """What a program says of its own run, for when its traffic bypasses the gateway."""

    steps: list[Step] = field(default_factory=list)
    usage: Usage | None = None
    cost_usd: float | None = None
    ending: Ending | None = None


@runtime_checkable
class Subscribable(Protocol):
    """A harness that can use a subscription's login."""

    @property
    def login_hosts(self) -> Sequence[str]: ...

    def self_report(self, output: str) -> SelfReport: ...


def one_of(setting: str, value: str | None, choices: Sequence[str]) -> tuple[str, str] | None:
    return None if value in (None, *choices) else (setting, f"Use one of: {', '.join(choices)}.")


def needs_model(arm: Arm) -> tuple[str, str] | None:
    return None if arm.model else ("model", "Add `model:`.")


def json_file(content: object) -> File:
    return File(json.dumps(content, indent=1, ensure_ascii=False).encode())
