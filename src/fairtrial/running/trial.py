"""One attempt at one trial, from an empty workspace to a grade."""

from collections.abc import Mapping

from fairtrial.errors import SandboxError
from fairtrial.gateway.caps import Claim
from fairtrial.records.attempt import Attempt, Ending
from fairtrial.records.secrets import attempt_without_secrets
from fairtrial.running.agent_run import trial_redactor
from fairtrial.running.context import TrialContext
from fairtrial.running.image_trial import run_image_trial
from fairtrial.running.patch_trial import run_patch_trial
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.store.ledger import State


def run_trial(
    spec: TrialSpec, context: TrialContext, save: Save, claim: Claim | None = None
) -> Attempt:
    """Run the agent, grade its work, and return the saved attempt."""
    attempt = spec.attempt
    state: State = "running" if spec.patch is None else "worked"
    redactor = trial_redactor(spec)

    def save_latest(latest: Attempt, latest_state: State, files: Mapping[str, bytes]) -> None:
        nonlocal attempt, state
        # What it has spent is kept if it then fails.
        attempt, state = attempt_without_secrets(latest, redactor), latest_state
        save(attempt, state, files)

    run = run_image_trial if spec.task.has_image else run_patch_trial
    try:
        run(spec, context, save_latest, claim)
    except SandboxError as error:
        if state != "running":
            raise  # Its work is stored, and must not be paid for again.
        ending = Ending(stop="sandbox_error", detail=error.cause)
        save_latest(attempt.replace(ending=ending), "done", {})
    return attempt
