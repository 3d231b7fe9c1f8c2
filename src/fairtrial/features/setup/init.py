"""Write a first fairtrial.yaml from what can be detected."""

import json
import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial import model_names
from fairtrial.config.settings import CONFIG_NAME, TestSettings
from fairtrial.errors import FairtrialError, SandboxError
from fairtrial.features.mine import projects
from fairtrial.features.mine.candidates import CommitTree, Rejected
from fairtrial.features.mine.hints.setups import Setup
from fairtrial.features.mine.working_setup import WorkingSetup, find_working_setup
from fairtrial.features.setup.schema import config_schema
from fairtrial.files.redaction import is_secret_name
from fairtrial.files.text import write_atomically
from fairtrial.files.yaml import dump
from fairtrial.languages.detection import detect_language
from fairtrial.output.blocks import Block, Paragraph, escape_controls, next_step
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.project import Project
from fairtrial.running.local_context import open_builder

# For each API key: a harness, a model, and a smaller model to compare that with.
_AGENTS_BY_KEY = {
    "ANTHROPIC_API_KEY": ("claude-code", model_names.CLAUDE, model_names.SMALL_CLAUDE),
    "OPENAI_API_KEY": ("codex", model_names.GPT, model_names.SMALL_GPT),
    "GEMINI_API_KEY": ("gemini-cli", model_names.GEMINI, model_names.SMALL_GEMINI),
}
_COMMENT_WIDTH = 96
_SERVICES_ADVICE = (
    "These servers are started because your CI starts them. If your tests do not use them, "
    "write `services: {}` under `tests:` in fairtrial.yaml, in place of any services there. "
    "That saves time in every trial."
)
_TEMPLATE = """\
# yaml-language-server: $schema=.fairtrial/schema.json

# The agents to compare. Each is a harness, a model and their settings.
arms:
  current: {{harness: {harness}, model: {model}}}
  candidate: {{harness: {candidate_harness}, model: {candidate_model}}}
  # Harnesses: claude-code, codex, gemini-cli, copilot, opencode, pi, aider, mini-swe-agent.
  # Any program can be an arm. It gets the prompt on stdin.
  # in-house: {{command: /opt/agent/run, mounts: [/opt/agent]}}
  # To rehearse for free: {{harness: simulated, solve_rate: 0.6, simulated_cost_usd: 0.5}}

# What `fairtrial gate` asks of the candidate. Decide it before you run.
# gate: {{baseline: current, candidate: candidate, require: no_worse, margin: 10%}}

# How often each arm tries each task. More tasks help far more than more trials.
trials: 3

# Limits for one trial.
budget: {{turns: 250, cost_usd: 5}}
envelope:
  cpus: {{floor: 1, ceiling: 2}}
  memory: {{floor: 2GiB, ceiling: 6GiB}}
  timeout: 30m

{tests}"""
_NO_TESTS_SETTINGS = """\
# If the tests need more, say so here.
# tests: {services: {postgres: "16"}, prepare: make migrate, env: {APP_MODE: test}}
"""


@json_keys("path toolchain missing_keys setups problems", toolchain="language")
@dataclass(frozen=True)
class InitResult:
    """The new config's path, the detected language, and the API keys that it needs and lacks.

    `setups` describes the set-ups that were seen to work, and `problems` says why others did not.
    `advice` says how the set-ups could be made quicker.
    """

    path: Path
    language: str | None
    missing_keys: list[str]
    setups: list[str]
    problems: list[str]
    is_repository: bool
    advice: list[str]


def write_first_config(project: Project, progress: Progress) -> InitResult:
    """Write fairtrial.yaml and its schema, with arms for the API keys that are set."""
    # A folder of tasks that have their own images needs no repository.
    path = project.state.parent / CONFIG_NAME
    for config in (path, path.with_suffix(".yml")):
        if config.exists():
            raise FairtrialError("already exists", "Edit it, or delete it to start again.", config)
    language = None
    if project.is_repository and project.repository.resolve("HEAD"):
        language = detect_language(CommitTree(project.repository, "HEAD").with_code_read, "")
    keys = [name for name in _AGENTS_BY_KEY if os.environ.get(name)] or ["ANTHROPIC_API_KEY"]
    harness, model, candidate_model = _AGENTS_BY_KEY[keys[0]]
    candidate_harness = harness
    if len(keys) > 1:
        candidate_harness, candidate_model, _ = _AGENTS_BY_KEY[keys[1]]
    setups, problems = _try_projects(project, progress) if language else ([], [])
    text = _TEMPLATE.format(
        harness=harness,
        model=model,
        candidate_harness=candidate_harness,
        candidate_model=candidate_model,
        tests=_tests_section(setups, is_only_project=len(setups) + len(problems) == 1),
    )
    schema = json.dumps(config_schema(), indent=1)
    write_atomically(project.make_state_folder() / "schema.json", schema)
    write_atomically(path, text)
    missing_keys = [name for name in keys if not os.environ.get(name)]
    descriptions = [setup.description for setup in setups]
    return InitResult(
        path, language, missing_keys, descriptions, problems, project.is_repository, _advice(setups)
    )


def _advice(setups: Sequence[WorkingSetup]) -> list[str]:
    return [_SERVICES_ADVICE] if any(each.may_not_need_its_services for each in setups) else []


def _try_projects(project: Project, progress: Progress) -> tuple[list[WorkingSetup], list[str]]:
    """Run a few tests of each project at HEAD. Return the set-ups that work, and the errors."""
    repository = project.repository
    head = repository.log("-1", "HEAD", "--")
    templates = projects.environment_templates(repository, project.config)
    setups: list[WorkingSetup] = []
    problems = []
    progress.stage("Finding a set-up that works", len(templates))
    try:
        with open_builder(project, None, progress) as builder:
            for validator in projects.validators(repository, builder, templates, TestSettings()):
                try:
                    setups += filter(None, [find_working_setup(validator, head)])
                except Rejected as rejected:
                    problems.append(str(FairtrialError(rejected.reason, rejected.fix)))
                progress.step()
    except SandboxError as error:
        problems.append(str(error))
    return setups, problems


def _tests_section(setups: Sequence[WorkingSetup], *, is_only_project: bool) -> str:
    """Return what the config says about tests. Its keys hold for every project and commit."""
    comments = [*(working.description for working in setups), *_advice(setups)]
    settings = _settings_of(setups[0].setup) if setups and is_only_project else {}
    if setups:
        comments.append("Versions, and whatever else a commit needs, are read from its own files.")
    # A test's name may hold anything, and YAML ends a line at more characters than "\n".
    comments = [escape_controls(" ".join(text.split())) for text in comments]
    lines = [line for text in comments for line in textwrap.wrap(text, _COMMENT_WIDTH)]
    section = dump({"tests": settings}) if settings else _NO_TESTS_SETTINGS
    return "".join(f"# {line}\n" for line in lines) + section


def _settings_of(setup: Setup) -> dict[str, object]:
    # An empty `env` keeps a service from adding variables that the tests were not tried with.
    services = {
        name: {**service.model_dump(exclude_defaults=True, exclude={"server"}), "env": {}}
        for name, service in setup.services.items()
    }
    # Under `env`, an example's password would be taken for a secret, and removed from patches.
    variables = {name: value for name, value in setup.variables.items() if not is_secret_name(name)}
    settings = {"services": services, "env": variables, "prepare": list(setup.prepare)}
    return {key: value for key, value in settings.items() if value}


def init_blocks(result: InitResult) -> list[Block]:
    """Return where the config was written, and what it still lacks."""
    warnings = [
        CodedWarning(WarningCode.MISSING_KEY, f"{name} is not set; `fairtrial run` will need it.")
        for name in result.missing_keys
    ]
    if result.is_repository and not result.language:
        text = "No tests were detected, and tasks are made from tests."
        warnings.append(CodedWarning(WarningCode.NO_TESTS, text))
    warnings += [CodedWarning(WarningCode.NO_SETUP, problem) for problem in result.problems]
    is_one_project = result.language and len(result.setups) + len(result.problems) <= 1
    project = f" for this {result.language} project" if is_one_project else ""
    summary = f"Wrote {result.path}{project}. Edit its arms to name the agents to compare."
    paragraphs = map(Paragraph, [*result.setups, *result.advice, summary])
    # Without a repository there is nothing to mine: its tasks have their own images.
    step = "fairtrial mine" if result.is_repository else "fairtrial check"
    return [*paragraphs, *warning_blocks(warnings), next_step(step)]
