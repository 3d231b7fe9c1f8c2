"""A trial of a task that has its own image: the final state of the agent's container is graded."""

import dataclasses

from fairtrial.gateway.caps import Claim
from fairtrial.records.attempt import Attempt, Ending, Grading
from fairtrial.records.envelope import Resources
from fairtrial.running.agent_run import (
    agent_job,
    launch_agent,
    open_connection,
    record_of,
    saving_if_interrupted,
)
from fairtrial.running.context import TrialContext
from fairtrial.running.image_runner import Verification
from fairtrial.running.spec import Save, TrialSpec


def run_image_trial(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None
) -> None:
    """Run the agent in a fresh container, and then the task's verifier."""
    spec = dataclasses.replace(spec, attempt=spec.attempt.replace(has_patch=False))
    runner = context.image_runner(spec.task, spec.settings)
    envelope = spec.arm.envelope
    mounts = context.view(spec.task, spec.resolved_arm, spec.settings).mounts
    with runner.start(envelope, mounts) as container:
        with (
            open_connection(spec, context, save, claim) as connection,
            saving_if_interrupted(spec, connection, save),
        ):
            launch = launch_agent(spec, context, connection, {})
            if launch.applies_reference:
                finished = runner.run_solution(container, envelope)
            else:
                finished = runner.run_agent(container, agent_job(spec, context, connection, launch))
        attempt, files = record_of(spec, context, connection, finished)
        if spec.is_preflight or attempt.is_cut_off:
            return save(attempt, "done" if spec.is_preflight else "interrupted", files)
        # The container cannot be stored, so an attempt that is interrupted from here on is lost.
        save(attempt, "running", files)
        verification = runner.verify(container, envelope)
    attempt = attempt.replace(grading=_grading(spec, context, verification))
    return save(_with_verifiers_memory(attempt, verification.resources), "done", {})


def _with_verifiers_memory(attempt: Attempt, used: Resources) -> Attempt:
    """Count what the verifier used, since it runs the agent's programs under the task's limits."""
    own = attempt.resources
    peak = max(own.peak_memory or 0, used.peak_memory or 0) or None
    kills = own.memory_kills + used.memory_kills
    attempt = attempt.replace(resources=own.replace(peak_memory=peak, memory_kills=kills))
    if used.memory_kills and attempt.stop == "finished" and attempt.grade != "resolved":
        detail = "a process ran out of memory while the work was verified"
        return attempt.replace(ending=Ending(stop="out_of_memory", detail=detail))
    return attempt


def _grading(spec: TrialSpec, context: TrialContext, verification: Verification) -> Grading:
    """Return a verifier's grade, unless it failed without a host that it had in the proof."""
    grading = verification.grading
    never_reached = context.image_proof(spec.task, spec.settings).unreachable_hosts
    lost = [host for host in verification.unreachable_hosts if host not in never_reached]
    if lost and grading.grade != "resolved":
        detail = f"{grading.detail}, but it could not reach {lost[0]}"
        return grading.replace(grade="grader_error", detail=detail)
    return grading
