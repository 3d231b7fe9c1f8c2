"""One attempt at one trial, from an empty workspace to a grade."""

import dataclasses
import posixpath
from collections.abc import Mapping

from fairtrial.agents.base import PROMPT_FILE, PROMPT_PATH, Brief, Launch
from fairtrial.agents.logins import read_login, secrets_in
from fairtrial.agents.registry import CONTROLS, harness_named
from fairtrial.environments.services import run_with_services
from fairtrial.errors import Cancelled, DiskFull, SandboxError
from fairtrial.files.json_access import get_dict, parse_json
from fairtrial.files.trees import Changes, File, prefix_paths, text_of
from fairtrial.git import GitError, apply_patch, make_patch
from fairtrial.grading.audit import audit
from fairtrial.grading.capture import capture
from fairtrial.records.attempt import Attempt, Ending, Event, Metering
from fairtrial.records.grade import Grading
from fairtrial.records.transcript import Step, Transcript
from fairtrial.running.connection import Connection, account, connect
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.sandbox.base import PROJECT, WORKSPACE, FinishedJob, Job
from fairtrial.store.atif import read_atif, write_atif
from fairtrial.store.runs import LOG, PATCH, TRANSCRIPT


def run_trial(spec: TrialSpec, site: TrialContext, save: Save) -> Attempt:
    grader = site.grader(spec.task, spec.rules)
    attempt, changes = spec.attempt, None
    if spec.patch is None:
        try:
            attempt, changes, files = _work(spec, site, save)
        except SandboxError as error:
            attempt = attempt.replace(ending=Ending(stop="sandbox_error", detail=error.cause))
            save(attempt, "done", {})
            return attempt
        # The paid part is safe from here on: a resume only has to grade it.
        save(attempt, "worked", files)
    try:
        if changes is None:
            changes = apply_patch(grader.bench.base.tree, spec.patch or b"")
        grading = grader.grade(changes)
    except GitError as error:
        grading = Grading(grade="grader_error", detail=f"the stored patch does not apply: {error}")
    attempt = attempt.replace(grading=grading)
    save(attempt, "done", {})
    return attempt


def _work(
    spec: TrialSpec, site: TrialContext, save: Save
) -> tuple[Attempt, Changes, Mapping[str, bytes]]:
    task, contender, arm = spec.task, spec.contender, spec.contender.arm
    bench, view = site.grader(task, spec.rules).bench, site.view(task, contender, spec.rules)
    login = read_login(arm.login) if arm.login else None

    def on_spend(so_far: Metering) -> None:
        save(spec.attempt.replace(metering=so_far.replace(cost_complete=False)), "running", {})

    with connect(spec, site, on_spend) as connection:
        launch = _launch(spec, bench.fix, connection, login)
        try:
            with run_with_services(
                site.sandbox, _job(spec, site, connection, launch), bench.environment.services
            ) as done:
                captured = capture(
                    done.disk, bench.base, bench.fix, {*contender.files, *launch.litter}
                )
        except (Cancelled, SandboxError, DiskFull):
            so_far = connection.meter.metering()
            so_far = so_far.replace(
                cost_complete=so_far.cost_complete and not (login or connection.meter.in_flight)
            )
            save(
                spec.attempt.replace(metering=so_far),
                "running",
                {TRANSCRIPT: _transcript(spec, connection, so_far)},
            )
            raise
    ending, metering = account(spec, connection, done)
    attempt = spec.attempt.replace(
        seconds=round(done.seconds, 3),
        ending=ending,
        metering=metering,
        resources=done.resources,
        events=(*connection.meter.events(), *_events(done)),
        flags=view.flags + captured.flags,
    )
    secrets = secrets_in(login) if login else []
    changes = {
        p: f and File(_without(secrets, f.data), f.mode) for p, f in captured.changes.items()
    }
    files = {
        PATCH: make_patch(bench.base.tree, changes),
        TRANSCRIPT: _without(secrets, _transcript(spec, connection, metering)),
        LOG: _without(secrets, done.output),
    }
    if arm.harness not in CONTROLS:
        said = read_atif(get_dict(parse_json(files[TRANSCRIPT])))
        attempt = attempt.replace(
            flags=attempt.flags + audit(said, text_of(files[PATCH]), task, attempt.events)
        )
    detail = _without(secrets, ending.detail.encode(errors="replace")).decode()
    return attempt.replace(ending=ending.replace(detail=detail)), changes, files


def _launch(spec: TrialSpec, fix: Changes, connection: Connection, login: str | None) -> Launch:
    task, contender = spec.task, spec.contender
    luck = f"{spec.rules.seed} {task.id}"
    brief = Brief(
        contender.arm,
        task.prompt,
        contender.api,
        connection.url,
        connection.key,
        login,
        reference=fix if contender.arm.harness in CONTROLS else {},
        luck=(luck, f"{luck} {contender.name} {spec.attempt.trial + spec.rules.earlier_trials}"),
        cloud=contender.cloud,
    )
    return harness_named(contender.arm.harness).launch(brief)


def _job(spec: TrialSpec, site: TrialContext, connection: Connection, launch: Launch) -> Job:
    task, contender, arm = spec.task, spec.contender, spec.contender.arm
    bench, view = site.grader(task, spec.rules).bench, site.view(task, contender, spec.rules)
    prompt = f"{task.prompt}\n".encode()
    job = Job(
        launch.command,
        arm.envelope,
        layers=[bench.base.layer, site.history(task), *bench.built.layers],
        files={PROMPT_FILE: File(prompt), **launch.files, **prefix_paths(PROJECT, contender.files)},
        variables={
            **bench.built.variables,
            "PROMPT_FILE": PROMPT_PATH,
            **launch.variables,
            **connection.variables,
            **arm.env,
        },
        folder=posixpath.join(WORKSPACE, task.facts.environment.path).rstrip("/"),
        mounts=view.mounts,
        hidden=view.hidden,
        stdin=prompt,
        network=arm.envelope.network == "open",
        doors=connection.doors,
        should_stop=connection.should_stop,
    )
    # With a login, the program's output is the only record, so all of it is kept.
    return dataclasses.replace(job, kept_output=2 * arm.envelope.output) if arm.login else job


def _events(done: FinishedJob) -> list[Event]:
    """Limits that were hit without ending the agent."""
    hits = {
        "out_of_memory": done.resources.memory_kills,
        "process_limit": done.resources.refused_forks,
    }
    return [
        Event(kind=kind, count=count)
        for kind, count in hits.items()
        if count and kind != done.limit
    ]


def _transcript(spec: TrialSpec, connection: Connection, metering: Metering) -> bytes:
    arm, attempt, conversation = spec.contender.arm, spec.attempt, connection.meter.conversation
    package, steps = harness_named(arm.harness).package, conversation.steps
    if not any(step.source == "user" for step in steps):
        steps = [Step("user", spec.task.prompt), *steps]
    transcript = Transcript(
        agent=arm.harness,
        version=arm.version or (package.version if package else "unknown"),
        model=arm.model,
        steps=steps,
        tools=list(conversation.tools.values()),
        notes="self-reported by the program" if metering.self_reported else None,
    )
    return write_atif(transcript, f"{attempt.arm}/{attempt.task}/{attempt.trial}.{attempt.number}")


def _without(secrets: list[str], data: bytes) -> bytes:
    for secret in secrets:
        data = data.replace(secret.encode(), b"[token]")
    return data
