"""A trial of a task that starts from a commit: the agent's changes are graded somewhere else."""

import contextlib
import dataclasses
import posixpath

from fairtrial.agents.base import Launch
from fairtrial.agents.registry import CONTROLS
from fairtrial.agents.variables import would_steer_agent
from fairtrial.environments.preparation import prepared_files, with_clean_status, with_preparation
from fairtrial.environments.services import run_with_services
from fairtrial.errors import FairtrialError
from fairtrial.files.redaction import Redactor
from fairtrial.files.sandbox_paths import PROJECT, WORKSPACE
from fairtrial.files.trees import Changes, File, Tree, text_of
from fairtrial.gateway.caps import Claim
from fairtrial.git import GitError, apply_patch, make_patch
from fairtrial.grading.capture import capture
from fairtrial.grading.quality.patches import measure_patch
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.records.attempt import (
    REDACTED_PATCH,
    Attempt,
    Event,
    Grading,
)
from fairtrial.running.agent_run import (
    agent_job,
    launch_agent,
    open_connection,
    record_of,
    saving_if_interrupted,
    trial_redactor,
)
from fairtrial.running.connection import Connection, account_for
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.sandbox.base import Job
from fairtrial.store.runs import PATCH


def run_patch_trial(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None
) -> None:
    """Run the agent, unless its patch is stored, and grade its changes in a fresh sandbox."""
    grader = context.grader(spec.task, spec.settings)
    attempt = spec.attempt
    if spec.is_preflight:
        return _run_preflight(spec, context, save)
    if spec.patch is None:
        attempt, changes = _run_agent(spec, context, save, claim)
        if attempt.is_cut_off:
            return None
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
    return save(attempt.replace(grading=grading, quality=quality), "done", {})


def _is_an_agents_fix(spec: TrialSpec) -> bool:
    return (
        spec.task.facts.kind == "fix" and not spec.task.check and spec.arm.harness not in CONTROLS
    )


def run_ungraded(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None = None
) -> Changes:
    """Run an agent on work that has no grader, and return its changes without any secret."""
    _, changes = _run_agent(spec, context, save, claim)
    base = context.grader(spec.task, spec.settings).test_runner.base.tree
    return _without_secrets(changes, base, trial_redactor(spec))


def _run_preflight(spec: TrialSpec, context: TrialContext, save: Save) -> None:
    """Run the agent until its model has answered once, and save only how that went."""
    with open_connection(spec, context, save) as connection:
        job = _job(spec, context, connection, launch_agent(spec, context, connection, {}))
        with context.sandbox.run(job) as finished:
            pass
    save(account_for(spec, connection, finished), "done", {})


def _run_agent(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None
) -> tuple[Attempt, Changes]:
    """Run the agent in a sandbox, save all that it did, and return that with its changes."""
    grader = context.grader(spec.task, spec.settings)
    test_runner = grader.test_runner
    setup = context.setup(spec.task, spec.resolved_arm, spec.settings)

    # Let the agent work, and take its changes before the sandbox is discarded.
    with open_connection(spec, context, save, claim) as connection:
        launch = launch_agent(spec, context, connection, grader.solution)
        job = _job(spec, context, connection, launch)
        not_by_agent = {*setup.workspace, *launch.litter}
        environment = test_runner.environment
        steps = [*filter(None, [environment.build]), *environment.prepare]
        has_output = any((layer / PROJECT).exists() for layer in test_runner.built.layers)
        if spec.arm.harness not in CONTROLS and (steps or setup.workspace or has_output):
            job = with_clean_status(job)
        job = with_preparation(job, steps)
        with (
            saving_if_interrupted(spec, connection, save),
            run_with_services(context.sandbox, job, test_runner.built.services) as finished,
        ):
            not_by_agent |= prepared_files(finished.disk)
            captured = capture(finished.disk, test_runner.base, grader.solution, not_by_agent)

    # The changes are graded as they are, but no secret is stored or quoted.
    stored_changes = _without_secrets(captured.changes, test_runner.base.tree, trial_redactor(spec))
    patch = make_patch(test_runner.base.tree, stored_changes)
    attempt, files = record_of(spec, context, connection, finished, text_of(patch), captured.flags)
    if stored_changes != captured.changes:
        attempt = attempt.replace(events=(*attempt.events, Event(kind=REDACTED_PATCH)))

    # The paid part is safe from here on: a resume only has to grade it.
    save(attempt, "interrupted" if attempt.is_cut_off else "worked", {PATCH: patch, **files})
    return attempt, captured.changes


def _job(spec: TrialSpec, context: TrialContext, connection: Connection, launch: Launch) -> Job:
    """Describe the agent's sandbox: the base commit and its environment, without hidden tests."""
    task = spec.task
    test_runner = context.grader(task, spec.settings).test_runner
    job = agent_job(spec, context, connection, launch)
    return dataclasses.replace(
        job,
        layers=[test_runner.base.layer, context.history(task), *test_runner.built.layers],
        variables={**_project_variables(spec, test_runner), **job.variables},
        folder=posixpath.join(WORKSPACE, task.facts.environment.path).rstrip("/"),
    )


def _project_variables(spec: TrialSpec, test_runner: TaskTestRunner) -> dict[str, str]:
    """Return the tests' variables, without the repository's own examples that would steer an agent.

    An application that calls a model has examples such as ANTHROPIC_MODEL and OPENAI_BASE_URL.
    """
    environment = test_runner.environment
    variables = test_runner.variables_for(test_runner.base.tree)
    from_files = variables.keys() - test_runner.built.variables.keys()
    learned = {*environment.learned_variables, *from_files} - environment.variables.keys()
    api, has_login = spec.resolved_arm.api, bool(spec.arm.login)
    steering = {name for name in learned if would_steer_agent(name, api, has_login=has_login)}
    return {name: value for name, value in variables.items() if name not in steering}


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
