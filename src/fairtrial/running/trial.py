"""One attempt at one trial, from an empty workspace to a grade."""

import dataclasses
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

from fairtrial.agents.base import PROMPT_FILE, PROMPT_PATH, Brief, Launch
from fairtrial.agents.logins import read_login, secrets_in
from fairtrial.agents.registry import CONTROLS, harness_named
from fairtrial.environments.services import run_with_services
from fairtrial.errors import Cancelled, DiskFull, SandboxError
from fairtrial.files.sandbox_paths import PROJECT, WORKSPACE
from fairtrial.files.trees import Changes, File, prefix_paths, text_of
from fairtrial.gateway.caps import Claim
from fairtrial.git import GitError, apply_patch, make_patch
from fairtrial.grading.audit import find_flags
from fairtrial.grading.capture import capture
from fairtrial.records.attempt import Attempt, Ending, Grading, Metering
from fairtrial.records.transcript import Step, Transcript
from fairtrial.running.connection import Connection, account_for, connect
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.sandbox.base import Job
from fairtrial.store.atif import write_atif
from fairtrial.store.ledger import State
from fairtrial.store.runs import LOG, PATCH, TRANSCRIPT

Value = TypeVar("Value")


def run_trial(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None = None
) -> Attempt:
    """Run the agent, grade its changes in a fresh sandbox, and return the saved attempt."""
    grader = context.grader(spec.task, spec.settings)
    attempt = spec.attempt

    def save_latest(latest: Attempt, state: State, files: Mapping[str, bytes]) -> None:
        nonlocal attempt
        attempt = latest  # What it has spent is kept if it then fails.
        save(latest, state, files)

    if spec.patch is None:
        try:
            attempt, changes = _run_agent(spec, context, save_latest, claim)
        except SandboxError as error:
            attempt = attempt.replace(ending=Ending(stop="sandbox_error", detail=error.cause))
            save(attempt, "done", {})
            return attempt
        if attempt.is_cut_off:
            return attempt
    try:
        if spec.patch is not None:
            changes = apply_patch(grader.test_runner.base.tree, spec.patch)
        grading = grader.grade(changes)
    except GitError as error:
        grading = Grading(grade="grader_error", detail=f"the stored patch does not apply: {error}")
    attempt = attempt.replace(grading=grading)
    save(attempt, "done", {})
    return attempt


def _run_agent(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None
) -> tuple[Attempt, Changes]:
    """Run the agent in a sandbox, save all that it did, and return the attempt and its changes."""
    test_runner = context.grader(spec.task, spec.settings).test_runner
    view = context.view(spec.task, spec.resolved_arm, spec.settings)
    login = read_login(spec.arm.login) if spec.arm.login else None

    def save_spending(metering: Metering) -> None:
        save(spec.attempt.replace(metering=metering.replace(cost_complete=False)), "running", {})

    # Let the agent work, and take its changes before the sandbox is discarded.
    with connect(spec, context, save_spending, claim) as connection:
        launch = _launch(spec, connection, login, test_runner.fix)
        job = _job(spec, context, connection, launch)
        not_by_agent = {*spec.resolved_arm.files, *launch.litter}
        services = test_runner.environment.services
        try:
            with run_with_services(context.sandbox, job, services) as finished:
                captured = capture(finished.disk, test_runner.base, test_runner.fix, not_by_agent)
        except (Cancelled, SandboxError, DiskFull):
            _save_interrupted(spec, connection, save)
            raise
    attempt = account_for(spec, connection, finished)

    # The agent could read its login, so that is removed from all that is stored or quoted.
    secrets = secrets_in(login) if login else []
    changes = {path: _redact(file, secrets) for path, file in captured.changes.items()}
    transcript = _redact(_transcript(spec, connection, attempt.metering), secrets)
    assert attempt.ending
    detail = _redact(attempt.ending.detail, secrets).encode(errors="replace").decode()

    patch = make_patch(test_runner.base.tree, changes)
    flags = view.flags + captured.flags
    if spec.arm.harness not in CONTROLS:
        flags += find_flags(transcript, text_of(patch), spec.task, attempt.events)
    attempt = attempt.replace(ending=attempt.ending.replace(detail=detail), flags=flags)

    # The paid part is safe from here on: a resume only has to grade it.
    log = _redact(finished.output, secrets)
    state: State = "interrupted" if attempt.is_cut_off else "worked"
    save(attempt, state, {PATCH: patch, TRANSCRIPT: _as_atif(transcript, attempt), LOG: log})
    return attempt, changes


def _launch(spec: TrialSpec, connection: Connection, login: str | None, fix: Changes) -> Launch:
    """Ask the harness how to start its agent. Only the controls are given the reference fix."""
    task_seed = f"{spec.settings.seed} {spec.task.id}"
    trial_number = spec.attempt.trial + spec.settings.earlier_trials
    brief = Brief(
        spec.arm,
        spec.task.prompt,
        spec.resolved_arm.api,
        connection.url,
        connection.key,
        login,
        reference=fix if spec.arm.harness in CONTROLS else {},
        luck=(task_seed, f"{task_seed} {spec.resolved_arm.name} {trial_number}"),
        cloud=spec.resolved_arm.cloud,
    )
    return harness_named(spec.arm.harness).launch(brief)


def _job(spec: TrialSpec, context: TrialContext, connection: Connection, launch: Launch) -> Job:
    """Describe the agent's sandbox: the base commit and its environment, without hidden tests."""
    task, arm = spec.task, spec.arm
    test_runner = context.grader(task, spec.settings).test_runner
    view = context.view(task, spec.resolved_arm, spec.settings)
    prompt = f"{task.prompt}\n".encode()
    arm_files = prefix_paths(PROJECT, spec.resolved_arm.files)
    variables = {**test_runner.built.variables, "PROMPT_FILE": PROMPT_PATH, **launch.variables}
    job = Job(
        launch.command,
        arm.envelope,
        layers=[test_runner.base.layer, context.history(task), *test_runner.built.layers],
        files={PROMPT_FILE: File(prompt), **launch.files, **arm_files},
        variables={**variables, **connection.variables, **arm.env},
        folder=posixpath.join(WORKSPACE, task.facts.environment.path).rstrip("/"),
        mounts=view.mounts,
        hidden=view.hidden,
        stdin=prompt,
        network=arm.envelope.network == "open",
        forwarded_ports=connection.ports,
        should_stop=connection.should_stop,
    )
    # With a login, the program's output is the only record, so all of it is kept.
    return dataclasses.replace(job, max_output_kept=2 * arm.envelope.output) if arm.login else job


def _save_interrupted(spec: TrialSpec, connection: Connection, save: Save) -> None:
    """Save what an attempt that was cut short has spent and said."""
    metering = connection.meter.metering()
    if spec.arm.login or connection.meter.in_flight:
        metering = metering.replace(cost_complete=False)
    transcript = _as_atif(_transcript(spec, connection, metering), spec.attempt)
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


def _redact(value: Value, secrets: Sequence[str]) -> Value:
    """Return text, bytes, or data that holds them, with each secret replaced by `[token]`."""

    def replaced(secret: str, part: Any) -> Any:
        if isinstance(part, str):
            return part.replace(secret, "[token]")
        if isinstance(part, bytes):
            return part.replace(secret.encode(), b"[token]")
        if isinstance(part, File):
            return File(replaced(secret, part.data), part.mode)
        if isinstance(part, list):
            return [replaced(secret, item) for item in part]
        if isinstance(part, dict):
            return {replaced(secret, key): replaced(secret, item) for key, item in part.items()}
        if dataclasses.is_dataclass(part):
            fields = {name: replaced(secret, item) for name, item in vars(part).items()}
            return dataclasses.replace(cast(Any, part), **fields)
        return part

    for secret in secrets:
        value = replaced(secret, value)
    return value
