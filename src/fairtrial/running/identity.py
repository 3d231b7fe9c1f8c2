"""A run's identity: all that can change its results. Only a run with the same one is resumed."""

from fairtrial.errors import FairtrialError
from fairtrial.records.base import flatten
from fairtrial.records.manifest import Manifest
from fairtrial.running.progress import RunProgress
from fairtrial.store.runs import Run, Runs

IDENTITY_VERSION = 1
_DIFFERENCES_SHOWN = 4


def find_resumable(runs: Runs, requested: Manifest, any_seed: bool) -> Run | None:
    """Return the newest stored run with the requested identity: the latest, or an unfinished one.

    If there is none and the latest run is unfinished, raise, since leaving it needs `--new`.
    """
    stored_runs = runs.all()
    if not stored_runs:
        return None
    latest = stored_runs[-1]
    for run in reversed(stored_runs):
        is_open = run is latest or not run.manifest.totals.ended
        if is_open and not identity_differences(run.manifest, requested, any_seed):
            return run
    if not RunProgress(latest.histories()).remaining(latest.manifest) or _never_began(latest):
        return None
    differences = identity_differences(latest.manifest, requested, any_seed)
    summary = "; ".join(differences[:_DIFFERENCES_SHOWN])
    if len(differences) > _DIFFERENCES_SHOWN:
        summary += f"; and {len(differences) - _DIFFERENCES_SHOWN} more"
    raise FairtrialError(
        f"run {latest.manifest.id} is unfinished, and cannot be resumed: {summary}",
        "Undo the change to resume it, or pass `--new` to start another run.",
    )


def _never_began(run: Run) -> bool:
    """Return whether no trial got past a wrong key or model name, so that nothing can be lost."""
    endings = [attempt.ending for attempt, _ in run.ledger.attempts()]
    return all(ending and ending.halts == "misconfigured" for ending in endings)


def identity_differences(old: Manifest, new: Manifest, any_seed: bool) -> list[str]:
    """Describe each part of the identity that differs between two manifests."""
    # An arm that only one run has is one difference, not one for each of its settings.
    shared_arms = old.arms.keys() & new.arms.keys()
    before, after = _identity(old, shared_arms), _identity(new, shared_arms)
    if any_seed:
        after["seed"] = before["seed"]
    differences = []
    for key in before | after:
        if before.get(key) != after.get(key):
            label = key.replace(".settings.", ".")
            was, is_now = before.get(key, "absent"), after.get(key, "absent")
            differences.append(f"{label} was {was}, is {is_now}")
    return differences


def _identity(manifest: Manifest, detailed_arms: set[str]) -> dict[str, str]:
    """Return the parts of a run's identity as text, by dotted name.

    Scheduling (jobs, the run's dollar cap) and labels (categories) are left out on purpose.
    """
    design, suite = manifest.contract, manifest.suite
    stopping_rule = design.model_dump(mode="json", include={"bar"}) | {"weights": suite.weights}
    arm_fields = {"settings", "harness_version", "provider_model", "contents"}
    grader_fields = {"grader", "grading_envelope", "regression_scope"}
    return flatten(
        {
            "identity version": IDENTITY_VERSION,
            "arms": sorted(manifest.arms),
            "arm": {
                name: entry.model_dump(mode="json", include=arm_fields)
                for name, entry in manifest.arms.items()
                if name in detailed_arms
            },
            "trials": design.trials,
            "seed": design.seed,
            "stop_early": design.stop_early,
            "stopping rule": stopping_rule if design.stop_early else None,
            "task": {name: entry.hash[:12] for name, entry in suite.tasks.items()},
            "sandbox": manifest.machine.sandbox.kind,
            "image": manifest.machine.sandbox.image,
            "grader": suite.model_dump(mode="json", include=grader_fields),
        }
    )
