"""When a run may be resumed: everything that can change a result must be the same."""

from __future__ import annotations

from fairtrial.records.base import flatten
from fairtrial.records.manifest import Manifest

IDENTITY_VERSION = 1


def identity(manifest: Manifest) -> dict[str, str]:
    """Scheduling (jobs, the run's dollar cap) and labels (categories) are left out on purpose."""
    suite = manifest.suite
    stopping_rule = {
        **manifest.contract.model_dump(mode="json", include={"bar"}),
        "weights": suite.weights,
    }
    return flatten(
        {
            "identity version": IDENTITY_VERSION,
            "arms": ", ".join(sorted(manifest.arms)),
            "arm": {
                name: entry.model_dump(
                    mode="json",
                    include={"settings", "harness_version", "provider_model", "contents"},
                )
                for name, entry in manifest.arms.items()
            },
            "trials": manifest.contract.trials,
            "seed": manifest.contract.seed,
            "stop_early": manifest.contract.stop_early,
            "stopping rule": stopping_rule if manifest.contract.stop_early else None,
            "task": {name: entry.hash[:12] for name, entry in suite.tasks.items()},
            "sandbox": manifest.machine.sandbox.kind,
            "image": manifest.machine.sandbox.image,
            "grader": suite.model_dump(
                mode="json", include={"grader", "grading_envelope", "regression_scope"}
            ),
        }
    )


def differences(old: Manifest, new: Manifest) -> list[str]:
    before, after = identity(old), identity(new)
    shared = tuple(f"arm.{name}." for name in old.arms.keys() & new.arms.keys())
    return [
        (
            f"{key.replace('.settings.', '.')} was {before.get(key, 'absent')}, is "
            f"{after.get(key, 'absent')}"
        )
        for key in {**before, **after}
        if before.get(key) != after.get(key)
        and (not key.startswith("arm.") or key.startswith(shared))
    ]
