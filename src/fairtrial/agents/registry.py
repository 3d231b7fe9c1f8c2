"""The harnesses that we know. Other packages add theirs through the entry point group."""

import functools

from fairtrial.agents.aider import Aider
from fairtrial.agents.base import Harness, Package
from fairtrial.agents.builtin import Command, Noop, Reference, Simulated
from fairtrial.agents.claude_code import ClaudeCode
from fairtrial.agents.codex import Codex
from fairtrial.agents.copilot import Copilot
from fairtrial.agents.gemini_cli import GeminiCli
from fairtrial.agents.mini_swe_agent import MiniSweAgent
from fairtrial.agents.opencode import OpenCode
from fairtrial.agents.pi import Pi
from fairtrial.entry_points import load_plugins
from fairtrial.records.arm import Arm

CONTROLS = ("reference", "noop", "simulated")
_BUILT_IN: dict[str, Harness] = {
    "claude-code": ClaudeCode(),
    "codex": Codex(),
    "copilot": Copilot(),
    "gemini-cli": GeminiCli(),
    "opencode": OpenCode(),
    "pi": Pi(),
    "aider": Aider(),
    "mini-swe-agent": MiniSweAgent(),
    "command": Command(),
    "reference": Reference(),
    "noop": Noop(),
    "simulated": Simulated(),
}


@functools.cache
def harnesses() -> dict[str, Harness]:
    """Return every harness by name: ours, and those that other packages add."""
    added = {name: make() for name, make in load_plugins("fairtrial.harnesses")}
    return _BUILT_IN | added


def harness_named(name: str) -> Harness:
    """Return a harness, without loading plug-ins if it is one of ours."""
    return _BUILT_IN.get(name) or harnesses()[name]


def harness_version(arm: Arm) -> str | None:
    """Return the version that an arm names, or else the one that its harness installs."""
    package = harness_named(arm.harness).package
    return arm.version or (package.version if package else None)


def is_built_in(package: Package) -> bool:
    """Return whether a package, at any version, is that of one of our own harnesses."""
    return any(each.package and each.package.name == package.name for each in _BUILT_IN.values())
