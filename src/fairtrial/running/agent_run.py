"""What every kind of trial does with its agent: describe its job, and record what it did."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

from fairtrial.agents.base import PROMPT_FILE, PROMPT_PATH, Brief, Launch
from fairtrial.agents.logins import read_login, secrets_in
from fairtrial.agents.registry import CONTROLS, harness_named, harness_version
from fairtrial.agents.setup_use import setup_use
from fairtrial.errors import Cancelled, DiskFull, SandboxError
from fairtrial.files.redaction import Redactor
from fairtrial.files.trees import Changes, File
from fairtrial.gateway.caps import Claim
from fairtrial.grading.audit.flags import find_flags
from fairtrial.grading.quality.endings import claims_success, tool_failure
from fairtrial.records.attempt import TOOL_FAILURE, Attempt, Event, Metering
from fairtrial.records.secrets import task_redactor
from fairtrial.records.task import Flag
from fairtrial.records.transcript import Step, Transcript
from fairtrial.records.variables import read_values, redactor_for
from fairtrial.running.connection import Connection, account_for, connect
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.running.workspace import mcp_servers
from fairtrial.sandbox.base import FinishedJob, Job
from fairtrial.store.atif import write_atif
from fairtrial.store.latest_steps import LATEST_STEPS, write_latest_steps
from fairtrial.store.runs import LOG, TRANSCRIPT


def open_connection(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None = None
) -> AbstractContextManager[Connection]:
    """Return the agent's connection to its model, which saves its spending as it goes."""
    return connect(spec, context, partial(_save_so_far, spec, save), claim)


def _save_so_far(spec: TrialSpec, save: Save, metering: Metering, steps: Sequence[Step]) -> None:
    """Save what an attempt has spent so far, and its latest steps for whoever is watching."""
    attempt = spec.attempt.replace(metering=metering.replace(cost_complete=False))
    save(attempt, "running", {LATEST_STEPS: write_latest_steps(steps, trial_redactor(spec))})


def launch_agent(
    spec: TrialSpec, context: TrialContext, connection: Connection, fix: Changes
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
        read_login(spec.arm.login) if spec.arm.login else None,
        reference=fix if spec.arm.harness in CONTROLS else {},
        luck=(task_seed, f"{task_seed} {spec.resolved_arm.name} {trial_number}"),
        cloud=spec.resolved_arm.cloud,
        provider_models=spec.resolved_arm.provider_models,
        mcp=mcp_servers(spec.arm, connection.variables),
        added_files=context.setup(spec.task, spec.resolved_arm, spec.settings).added_paths,
    )
    return harness_named(spec.arm.harness).launch(brief)


def agent_job(
    spec: TrialSpec, context: TrialContext, connection: Connection, launch: Launch
) -> Job:
    """Return the job of an agent, without what belongs to its task's project."""
    arm = spec.arm
    view = context.view(spec.task, spec.resolved_arm, spec.settings)
    prompt = f"{spec.prompt}\n".encode()
    arm_files = context.setup(spec.task, spec.resolved_arm, spec.settings).files
    variables = {"PROMPT_FILE": PROMPT_PATH, **launch.variables, **connection.variables}
    job = Job(
        launch.command,
        arm.envelope,
        files={PROMPT_FILE: File(prompt), **arm_files, **launch.files},
        variables=variables | read_values(arm.env),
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


def record_of(
    spec: TrialSpec,
    context: TrialContext,
    connection: Connection,
    finished: FinishedJob,
    patch: str = "",
    flags: tuple[Flag, ...] = (),
) -> tuple[Attempt, dict[str, bytes]]:
    """Return the attempt of an agent that has ended, with its transcript and log."""
    redactor = trial_redactor(spec)
    attempt = account_for(spec, connection, finished)
    transcript = redactor.within(_transcript(spec, connection, attempt.metering))
    flags = context.view(spec.task, spec.resolved_arm, spec.settings).flags + flags
    if spec.arm.harness not in CONTROLS:
        flags += find_flags(transcript, patch, spec.task, attempt.events)
    attempt = attempt.replace(flags=flags, claims_success=claims_success(transcript))
    if attempt.metering.usage.requests and not attempt.metering.self_reported:
        texts = context.setup(spec.task, spec.resolved_arm, spec.settings).texts
        attempt = attempt.replace(setup_use=setup_use(transcript, texts, spec.arm.mcp))
    if error := tool_failure(transcript):
        attempt = attempt.replace(events=(*attempt.events, Event(kind=TOOL_FAILURE, detail=error)))
    return attempt, {TRANSCRIPT: _as_atif(transcript, attempt), LOG: redactor.log(finished.output)}


@contextlib.contextmanager
def saving_if_interrupted(spec: TrialSpec, connection: Connection, save: Save) -> Iterator[None]:
    """Save what an attempt has spent and said, if it is cut short."""
    try:
        yield
    except (Cancelled, SandboxError, DiskFull):
        metering = connection.meter.metering()
        if spec.arm.login or connection.meter.in_flight:
            metering = metering.replace(cost_complete=False)
        transcript = trial_redactor(spec).within(_transcript(spec, connection, metering))
        files = {TRANSCRIPT: _as_atif(transcript, spec.attempt)}
        save(spec.attempt.replace(metering=metering), "running", files)
        raise


def _transcript(spec: TrialSpec, connection: Connection, metering: Metering) -> Transcript:
    conversation = connection.meter.conversation
    steps = conversation.steps
    if not any(step.source == "user" for step in steps):
        steps = [Step("user", spec.task.prompt), *steps]
    return Transcript(
        agent=spec.arm.harness,
        version=harness_version(spec.arm) or "unknown",
        model=spec.arm.model,
        steps=steps,
        tools=list(conversation.tools.values()),
        notes="self-reported by the program" if metering.self_reported else None,
    )


def _as_atif(transcript: Transcript, attempt: Attempt) -> bytes:
    return write_atif(transcript, f"{attempt.arm}/{attempt.task}/{attempt.trial}.{attempt.number}")


def trial_redactor(spec: TrialSpec) -> Redactor:
    """Return a redactor for all the secrets that an agent can read."""
    login = secrets_in(read_login(spec.arm.login)) if spec.arm.login else []
    return Redactor(login) | redactor_for(spec.arm.all_variables) | task_redactor(spec.task)
