"""The Harness protocol, and the helpers with which harnesses build their commands."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from fairtrial.files.json_access import Json
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import Changes, File
from fairtrial.records.arm import Arm

INSTALLED = "/opt/agent-tools"
# A shell's exit codes for a program that cannot be run, and for one that is not found.
COULD_NOT_START = (126, 127)
PROMPT_FILE = ".request.md"
PROMPT_PATH = f"{HOME}/{PROMPT_FILE}"
PROGRAM_SETTINGS = ("model", "provider", "effort", "version", "args", "env", "files", "mounts")
# For the programs that load a repository's instructions and skills by themselves.
INSTRUCTION_SETTINGS = ("instructions", "omit_section")
ALL_APIS = ("anthropic", "openai", "google")
ALL_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# What most programs expect at the end of each API's base URL.
API_PATHS = {"anthropic": "", "openai": "/v1", "google": "/v1beta"}
_LITELLM_NAMES = {"anthropic": "anthropic", "openai": "openai", "google": "gemini"}


@dataclass(frozen=True)
class Package:
    """A program from npm or PyPI.

    `as_of` pins a PyPI package's dependencies by date. `min_node` is the oldest Node.js on which
    an npm package runs, if that is later than 20. `needs_old_python` rules out 3.13 and later.
    `needs_ripgrep` is for a program that would download it, which it cannot do in a trial.
    """

    registry: Literal["npm", "pypi"]
    name: str
    version: str
    program: str
    also: tuple[str, ...] = ()
    as_of: str | None = None
    min_node: str | None = None
    needs_old_python: bool = False
    needs_ripgrep: bool = False


@dataclass(frozen=True)
class Brief:
    """What a harness is told. The URL and the key are the gateway's, for the arm's API.

    Only the built-in controls may use `reference`, the fix, and `luck`, the random seeds of the
    task and of the trial. No real agent may be shown them. `mcp` holds the arm's servers as
    .mcp.json would, and `added_files` are the absolute paths of the files that the arm brings.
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
    provider_models: tuple[str, ...] = ()
    mcp: Mapping[str, Json] = field(default_factory=dict, repr=False)
    added_files: Sequence[str] = ()


@dataclass(frozen=True)
class Launch:
    """A command, run in the workspace with the prompt on stdin. `files` go in the home folder.

    `litter` names the files and folders that the program itself leaves in the workspace.
    `applies_reference` is for the controls: in a task's own image, its solution runs instead.
    """

    command: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Changes = field(default_factory=dict)
    litter: Sequence[str] = ()
    applies_reference: bool = False


class Harness(Protocol):
    """An agent program."""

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
        """Return a setting whose value it cannot honour, with advice, or None."""

    def launch(self, brief: Brief) -> Launch:
        """Return how to start the program for one attempt."""


def check_choice(setting: str, value: str | None, choices: Sequence[str]) -> tuple[str, str] | None:
    """Return an objection if a setting's value is not among its choices."""
    return None if value in (None, *choices) else (setting, f"Use one of: {', '.join(choices)}.")


def check_model_and_effort(
    arm: Arm, efforts: Sequence[str] = ALL_EFFORTS
) -> tuple[str, str] | None:
    """Return an objection if an arm names no model, or an effort that is not one of these."""
    return check_has_model(arm) or check_choice("effort", arm.effort, efforts)


def check_has_model(arm: Arm) -> tuple[str, str] | None:
    """Return an objection if an arm names no model."""
    return None if arm.model else ("model", "Add `model:`.")


def option(flag: str, value: str | None) -> list[str]:
    """Return a command-line option with its value, or nothing if it has none."""
    return [flag, value] if value else []


def json_file(content: object) -> File:
    """Return a file that holds a value as JSON."""
    return File(json.dumps(content, indent=1, ensure_ascii=False).encode())


def litellm_model(brief: Brief) -> str:
    """Return the arm's model, with the prefix by which LiteLLM chooses an API."""
    return f"{_LITELLM_NAMES[brief.api or 'anthropic']}/{brief.arm.model}"


def litellm_variables(brief: Brief) -> dict[str, str]:
    """Return the variables that point LiteLLM at the gateway."""
    api = brief.api or "anthropic"
    prefix = _LITELLM_NAMES[api].upper()
    return {
        f"{prefix}_API_BASE": brief.url + API_PATHS[api],
        f"{prefix}_API_KEY": brief.key,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
