"""Write a first fairtrial.yaml from what can be detected."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from fairtrial.config.settings import CONFIG_NAME
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.candidates import CommitTree
from fairtrial.features.setup.schema import config_schema
from fairtrial.files.text import write_atomically
from fairtrial.languages.registry import detect_language
from fairtrial.project import Project

_ARMS = {
    "ANTHROPIC_API_KEY": ("claude-code", "claude-sonnet-4-5", "claude-haiku-4-5"),
    "OPENAI_API_KEY": ("codex", "gpt-5", "gpt-5-mini"),
    "GEMINI_API_KEY": ("gemini-cli", "gemini-2.5-pro", "gemini-2.5-flash"),
}
_TEMPLATE = """\
# yaml-language-server: $schema=.fairtrial/schema.json

# The agents to compare. Each is a harness, a model and their settings.
arms:
  current: {{harness: {0}, model: {1}}}
  candidate: {{harness: {2}, model: {3}}}
  # Harnesses: claude-code, codex, gemini-cli, opencode, aider, mini-swe-agent.
  # Any program can be an arm. It gets the prompt on stdin.
  # in-house: {{command: /opt/agent/run, mounts: [/opt/agent]}}

# Goes of each arm at each task. More tasks help far more than more trials.
trials: 3

# Limits for one trial.
budget: {{turns: 250, cost_usd: 5}}
envelope:
  cpus: {{floor: 1, ceiling: 2}}
  memory: {{floor: 2GiB, ceiling: 6GiB}}
  timeout: 30m

# {4}
# tests: {{setup: make generate, env: {{APP_MODE: test}}}}
"""


@dataclass(frozen=True)
class InitResult:
    path: Path
    toolchain: str | None
    missing_keys: list[str]


def init(project: Project) -> InitResult:
    repository = project.repository
    path = repository.root / CONFIG_NAME
    for existing in (path, path.with_suffix(".yml")):
        if existing.exists():
            raise FairtrialError(
                "already exists", "Edit it, or delete it to start again.", existing
            )
    toolchain = (
        detect_language(CommitTree(repository, "HEAD"), "") if repository.resolve("HEAD") else None
    )
    keys = [name for name in _ARMS if os.environ.get(name)][:2] or list(_ARMS)[:1]
    first, last = _ARMS[keys[0]], _ARMS[keys[-1]]
    found = f"Detected: a {toolchain} project." if toolchain else "No tests were detected."
    note = f"{found} If its tests need more, say so here."
    write_atomically(project.make_state() / "schema.json", json.dumps(config_schema(), indent=1))
    write_atomically(path, _TEMPLATE.format(*first[:2], last[0], last[1 if keys[1:] else 2], note))
    return InitResult(path, toolchain, [name for name in keys if not os.environ.get(name)])
