"""Write a first fairtrial.yaml from what can be detected."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from fairtrial import model_names
from fairtrial.config.settings import CONFIG_NAME
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.candidates import CommitTree
from fairtrial.features.setup.schema import config_schema
from fairtrial.files.text import write_atomically
from fairtrial.languages.detection import detect_language
from fairtrial.output.blocks import Block, Paragraph, next_step
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.project import Project

# For each API key: a harness, a model, and a smaller model to compare that with.
_AGENTS_BY_KEY = {
    "ANTHROPIC_API_KEY": ("claude-code", model_names.CLAUDE, model_names.SMALL_CLAUDE),
    "OPENAI_API_KEY": ("codex", model_names.GPT, model_names.SMALL_GPT),
    "GEMINI_API_KEY": ("gemini-cli", model_names.GEMINI, model_names.SMALL_GEMINI),
}
_TEMPLATE = """\
# yaml-language-server: $schema=.fairtrial/schema.json

# The agents to compare. Each is a harness, a model and their settings.
arms:
  current: {{harness: {harness}, model: {model}}}
  candidate: {{harness: {candidate_harness}, model: {candidate_model}}}
  # Harnesses: claude-code, codex, gemini-cli, copilot, opencode, pi, aider, mini-swe-agent.
  # Any program can be an arm. It gets the prompt on stdin.
  # in-house: {{command: /opt/agent/run, mounts: [/opt/agent]}}

# How often each arm tries each task. More tasks help far more than more trials.
trials: 3

# Limits for one trial.
budget: {{turns: 250, cost_usd: 5}}
envelope:
  cpus: {{floor: 1, ceiling: 2}}
  memory: {{floor: 2GiB, ceiling: 6GiB}}
  timeout: 30m

# {detection} If its tests need more, say so here.
# tests: {{setup: make generate, env: {{APP_MODE: test}}}}
"""


@json_keys("path toolchain missing_keys", toolchain="language")
@dataclass(frozen=True)
class InitResult:
    """The new config's path, the detected language, and the API keys that it needs and lacks."""

    path: Path
    language: str | None
    missing_keys: list[str]


def write_first_config(project: Project) -> InitResult:
    """Write fairtrial.yaml and its schema, with arms that suit the API keys that are set."""
    repository = project.repository
    path = repository.root / CONFIG_NAME
    for config in (path, path.with_suffix(".yml")):
        if config.exists():
            raise FairtrialError("already exists", "Edit it, or delete it to start again.", config)
    has_commits = repository.resolve("HEAD")
    language = detect_language(CommitTree(repository, "HEAD"), "") if has_commits else None
    keys = [name for name in _AGENTS_BY_KEY if os.environ.get(name)] or ["ANTHROPIC_API_KEY"]
    harness, model, candidate_model = _AGENTS_BY_KEY[keys[0]]
    candidate_harness = harness
    if len(keys) > 1:
        candidate_harness, candidate_model, _ = _AGENTS_BY_KEY[keys[1]]
    text = _TEMPLATE.format(
        harness=harness,
        model=model,
        candidate_harness=candidate_harness,
        candidate_model=candidate_model,
        detection=f"Detected: a {language} project." if language else "No tests were detected.",
    )
    schema = json.dumps(config_schema(), indent=1)
    write_atomically(project.make_state_folder() / "schema.json", schema)
    write_atomically(path, text)
    return InitResult(path, language, [name for name in keys if not os.environ.get(name)])


def init_blocks(result: InitResult) -> list[Block]:
    """Return where the config was written, and what it still lacks."""
    warnings = [
        CodedWarning(WarningCode.MISSING_KEY, f"{name} is not set; `fairtrial run` will need it.")
        for name in result.missing_keys
    ]
    if not result.language:
        text = "No tests were detected, and tasks are made from tests."
        warnings.append(CodedWarning(WarningCode.NO_TESTS, text))
    project = f" for this {result.language} project" if result.language else ""
    summary = f"Wrote {result.path}{project}. Edit its arms to name the agents to compare."
    return [Paragraph(summary), *warning_blocks(warnings), next_step("fairtrial mine")]
