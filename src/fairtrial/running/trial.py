"""One attempt at one trial, from an empty workspace to a grade."""

import contextlib
import dataclasses
import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import partial

from fairtrial.agents.base import PROMPT_FILE, PROMPT_PATH, Brief, Launch
from fairtrial.agents.logins import read_login, secrets_in
from fairtrial.agents.registry import CONTROLS, harness_named
from fairtrial.agents.setup_use import setup_use
from fairtrial.environments.preparation import prepared_files, with_clean_status, with_preparation
from fairtrial.environments.services import run_with_services
from fairtrial.errors import Cancelled, DiskFull, FairtrialError, SandboxError
from fairtrial.files.redaction import Redactor
from fairtrial.files.sandbox_paths import PROJECT, WORKSPACE
from fairtrial.files.trees import Changes, File, Tree, text_of
from fairtrial.gateway.caps import Claim
from fairtrial.git import GitError, apply_patch, make_patch
from fairtrial.grading.audit import find_flags
from fairtrial.grading.capture import capture
from fairtrial.grading.quality.endings import claims_success, tool_failure
from fairtrial.grading.quality.patches import measure_patch
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.records.attempt import (
    REDACTED_PATCH,
    TOOL_FAILURE,
    Attempt,
    Ending,
    Event,
    Grading,
    Metering,
)
from fairtrial.records.secrets import attempt_without_secrets, task_redactor
from fairtrial.records.transcript import Step, Transcript
from fairtrial.records.variables import read_values, redactor_for
from fairtrial.running.connection import Connection, account_for, connect
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.running.workspace import mcp_servers
from fairtrial.sandbox.base import Job
from fairtrial.store.atif import write_atif
from fairtrial.store.latest_steps import LATEST_STEPS, write_latest_steps
from fairtrial.store.ledger import State
from fairtrial.store.runs import LOG, PATCH, TRANSCRIPT

_READ_BY_AGENTS = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE_(API|GENAI)|AIDER|COPILOT|OPENCODE|LITELLM"
    r"|MSWEA)_"
)
_KEY_PREFIXES = {
    "anthropic": ("ANTHROPIC", "CLAUDE"),
    "openai": ("OPENAI", "CODEX"),
    "google": ("GEMINI", "GOOGLE"),
}


def run_trial(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None = None
) -> Attempt:
    """Run the agent, grade its changes in a fresh sandbox, and return the saved attempt."""
    grader = context.grader(spec.task, spec.settings)
    attempt = spec.attempt
    redactor = _redactor(spec)

    def save_latest(latest: Attempt, state: State, files: Mapping[str, bytes]) -> None:
        nonlocal attempt
        # What it has spent is kept if it then fails.
        attempt = attempt_without_secrets(latest, redactor)
        save(attempt, state, files)

    if spec.patch is None:
        try:
            if spec.is_preflight:
                _run_preflight(spec, context, save_latest)
                return attempt
            changes = _run_agent(spec, context, redactor, save_latest, claim)
        except SandboxError as error:
            ending = Ending(stop="sandbox_error", detail=error.cause)
            save_latest(attempt.replace(ending=ending), "done", {})
            return attempt
        if attempt.is_cut_off:
            return attempt
    try:
        if spec.patch is not None:
            changes = apply_patch(grader.test_runner.base.tree, spec.patch)
        grading = grader.grade(changes)
        if spec.patch is not None and attempt.has_redacted_patch and grading.grade != "resolved":
            detail = f"its stored patch is {grading.grade}, but a secret was taken out of it"
            grading = Grading(grade="grader_error", detail=detail)
    except GitError as error:
        grading = Grading(grade="grader_error", detail=f"the stored patch does not apply: {error}")
    quality = None
    if grading.grade == "resolved" and _is_an_agents_fix(spec):
        # A measure that cannot be taken is unknown, and must not cost the trial its grade.
        with contextlib.suppress(FairtrialError):
            checks = context.checks(spec.task, spec.settings)
            quality = measure_patch(changes, grader.test_runner, checks)
    save_latest(attempt.replace(grading=grading, quality=quality), "done", {})
    return attempt


def _is_an_agents_fix(spec: TrialSpec) -> bool:
    return (
        spec.task.facts.kind == "fix" and not spec.task.check and spec.arm.harness not in CONTROLS
    )


def run_ungraded(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None = None
) -> Changes:
    """Run an agent on work that has no grader, and return its changes without any secret."""
    redactor = _redactor(spec)
    changes = _run_agent(spec, context, redactor, save, claim)
    base = context.grader(spec.task, spec.settings).test_runner.base.tree
    return _without_secrets(changes, base, redactor)


def _run_preflight(spec: TrialSpec, context: TrialContext, save: Save) -> None:
    """Run the agent until its model has answered once, and save only how that went."""
    login = read_login(spec.arm.login) if spec.arm.login else None
    with connect(spec, context, partial(_save_progress, spec, save)) as connection:
        job = _job(spec, context, connection, _launch(spec, context, connection, login, {}))
        with context.sandbox.run(job) as finished:
            pass
    save(account_for(spec, connection, finished), "done", {})


def _save_progress(spec: TrialSpec, save: Save, metering: Metering, steps: Sequence[Step]) -> None:
    """Save what an attempt has spent so far, and its latest steps for whoever is watching."""
    attempt = spec.attempt.replace(metering=metering.replace(cost_complete=False))
    save(attempt, "running", {LATEST_STEPS: write_latest_steps(steps, _redactor(spec))})


def _run_agent(
    spec: TrialSpec, context: TrialContext, redactor: Redactor, save: Save, claim: Claim | None
) -> Changes:
    """Run the agent in a sandbox, save all that it did, and return its changes."""
    grader = context.grader(spec.task, spec.settings)
    test_runner = grader.test_runner
    view = context.view(spec.task, spec.resolved_arm, spec.settings)
    setup = context.setup(spec.task, spec.resolved_arm, spec.settings)
    login = read_login(spec.arm.login) if spec.arm.login else None

    # Let the agent work, and take its changes before the sandbox is discarded.
    with connect(spec, context, partial(_save_progress, spec, save), claim) as connection:
        launch = _launch(spec, context, connection, login, grader.solution)
        job = _job(spec, context, connection, launch)
        not_by_agent = {*setup.workspace, *launch.litter}
        environment = test_runner.environment
        steps = [*filter(None, [environment.build]), *environment.prepare]
        has_output = any((layer / PROJECT).exists() for layer in test_runner.built.layers)
        if spec.arm.harness not in CONTROLS and (steps or setup.workspace or has_output):
            job = with_clean_status(job)
        job = with_preparation(job, steps)
        try:
            with run_with_services(context.sandbox, job, test_runner.built.services) as finished:
                not_by_agent |= prepared_files(finished.disk)
                captured = capture(finished.disk, test_runner.base, grader.solution, not_by_agent)
        except (Cancelled, SandboxError, DiskFull):
            _save_interrupted(spec, connection, redactor, save)
            raise
    attempt = account_for(spec, connection, finished)

    # The changes are graded as they are, but no secret is stored or quoted.
    stored_changes = _without_secrets(captured.changes, test_runner.base.tree, redactor)
    if stored_changes != captured.changes:
        attempt = attempt.replace(events=(*attempt.events, Event(kind=REDACTED_PATCH)))
    patch = make_patch(test_runner.base.tree, stored_changes)
    transcript = redactor.within(_transcript(spec, connection, attempt.metering))
    flags = view.flags + captured.flags
    if spec.arm.harness not in CONTROLS:
        flags += find_flags(transcript, text_of(patch), spec.task, attempt.events)
    attempt = attempt.replace(flags=flags, claims_success=claims_success(transcript))
    if attempt.metering.usage.requests and not attempt.metering.self_reported:
        attempt = attempt.replace(setup_use=setup_use(transcript, setup.texts, spec.arm.mcp))
    if error := tool_failure(transcript):
        attempt = attempt.replace(events=(*attempt.events, Event(kind=TOOL_FAILURE, detail=error)))

    # The paid part is safe from here on: a resume only has to grade it.
    log = redactor.log(finished.output)
    state: State = "interrupted" if attempt.is_cut_off else "worked"
    save(attempt, state, {PATCH: patch, TRANSCRIPT: _as_atif(transcript, attempt), LOG: log})
    return captured.changes


def _launch(
    spec: TrialSpec, context: TrialContext, connection: Connection, login: str | None, fix: Changes
) -> Launch:
    """Ask the harness how to start its agent. Only the controls are given the reference fix."""
    task_seed = f"{spec.settings.seed} {spec.task.id}"
    trial_number = spec.attempt.trial + spec.settings.earlier_trials
    brief = Brief(
        spec.arm,
        spec.prompt,
        spec.resolved_arm.api,
        connection.url,
        connection.key,
        login,
        reference=fix if spec.arm.harness in CONTROLS else {},
        luck=(task_seed, f"{task_seed} {spec.resolved_arm.name} {trial_number}"),
        cloud=spec.resolved_arm.cloud,
        provider_models=spec.resolved_arm.provider_models,
        mcp=mcp_servers(spec.arm, connection.variables),
        added_files=context.setup(spec.task, spec.resolved_arm, spec.settings).added_paths,
    )
    return harness_named(spec.arm.harness).launch(brief)


def _job(spec: TrialSpec, context: TrialContext, connection: Connection, launch: Launch) -> Job:
    """Describe the agent's sandbox: the base commit and its environment, without hidden tests."""
    task, arm = spec.task, spec.arm
    test_runner = context.grader(task, spec.settings).test_runner
    view = context.view(task, spec.resolved_arm, spec.settings)
    prompt = f"{spec.prompt}\n".encode()
    arm_files = context.setup(task, spec.resolved_arm, spec.settings).files
    variables = {**_project_variables(spec, test_runner), "PROMPT_FILE": PROMPT_PATH}
    variables |= launch.variables
    job = Job(
        launch.command,
        arm.envelope,
        layers=[test_runner.base.layer, context.history(task), *test_runner.built.layers],
        files={PROMPT_FILE: File(prompt), **arm_files, **launch.files},
        variables={**variables, **connection.variables, **read_values(arm.env)},
        folder=posixpath.join(WORKSPACE, task.facts.environment.path).rstrip("/"),
        mounts=view.mounts,
        hidden=view.hidden,
        stdin=prompt,
        network=arm.envelope.network == "open",
        forwarded_ports=connection.ports,
        should_stop=connection.should_stop,
        extra_seconds=lambda: connection.meter.held_seconds,
    )
    # With a login, the program's output is the only record, so all of it is kept.
    return dataclasses.replace(job, max_output_kept=2 * arm.envelope.output) if arm.login else job


def _project_variables(spec: TrialSpec, test_runner: TaskTestRunner) -> dict[str, str]:
    """Return the tests' variables, without the repository's own examples that would steer an agent.

    An application that calls a model has examples such as ANTHROPIC_MODEL and OPENAI_BASE_URL.
    """
    environment = test_runner.environment
    variables = test_runner.variables_for(test_runner.base.tree)
    from_files = variables.keys() - test_runner.built.variables.keys()
    learned = {*environment.learned_variables, *from_files} - environment.variables.keys()
    own_prefixes = _KEY_PREFIXES.get(spec.resolved_arm.api or "", ())

    def steers(name: str) -> bool:
        is_key_of_another = name.endswith("_API_KEY") and not name.startswith(own_prefixes)
        is_harmless = is_key_of_another and not spec.arm.login
        return name in learned and bool(_READ_BY_AGENTS.match(name)) and not is_harmless

    return {name: value for name, value in variables.items() if not steers(name)}


def _save_interrupted(
    spec: TrialSpec, connection: Connection, redactor: Redactor, save: Save
) -> None:
    """Save what an attempt that was cut short has spent and said."""
    metering = connection.meter.metering()
    if spec.arm.login or connection.meter.in_flight:
        metering = metering.replace(cost_complete=False)
    transcript = _as_atif(redactor.within(_transcript(spec, connection, metering)), spec.attempt)
    save(spec.attempt.replace(metering=metering), "running", {TRANSCRIPT: transcript})


def _transcript(spec: TrialSpec, connection: Connection, metering: Metering) -> Transcript:
    conversation = connection.meter.conversation
    package = harness_named(spec.arm.harness).package
    steps = conversation.steps
    if not any(step.source == "user" for step in steps):
        steps = [Step("user", spec.task.prompt), *steps]
    return Transcript(
        agent=spec.arm.harness,
        version=spec.arm.version or (package.version if package else "unknown"),
        model=spec.arm.model,
        steps=steps,
        tools=list(conversation.tools.values()),
        notes="self-reported by the program" if metering.self_reported else None,
    )


def _as_atif(transcript: Transcript, attempt: Attempt) -> bytes:
    return write_atif(transcript, f"{attempt.arm}/{attempt.task}/{attempt.trial}.{attempt.number}")


def _redactor(spec: TrialSpec) -> Redactor:
    """Return a redactor for all the secrets that an agent can read."""
    login = secrets_in(read_login(spec.arm.login)) if spec.arm.login else []
    return Redactor(login) | redactor_for(spec.arm.all_variables) | task_redactor(spec.task)


def _without_secrets(changes: Changes, base: Tree, redactor: Redactor) -> Changes:
    """Return changes without secrets. A value that a file held before the change is none."""
    if not redactor.secrets:
        return changes
    cleaned = dict(changes)
    for path, file in changes.items():
        if file:
            before = base.get(path)
            for_file = redactor.except_those_in(before.data) if before else redactor
            cleaned[path] = File(for_file.file(file.data), file.mode)
    return cleaned
