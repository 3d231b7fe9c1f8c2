"""A new run's manifest, and whether the latest run is that same one."""

from collections.abc import Mapping, Sequence

from fairtrial.errors import FairtrialError
from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.project import Project
from fairtrial.records.base import digest, flatten, now
from fairtrial.records.manifest import (
    RUN_FORMAT,
    Machine,
    Manifest,
    RunDesign,
    SuiteEntry,
    TaskEntry,
    Totals,
)
from fairtrial.records.task import Task
from fairtrial.running.arms import arm_entry
from fairtrial.running.progress import RunProgress
from fairtrial.running.spec import ResolvedArm
from fairtrial.selection.fairness import fairness_flags, is_unfair
from fairtrial.store.runs import Run, Runs


def new_manifest(
    project: Project,
    contract: RunDesign,
    contenders: Mapping[str, ResolvedArm],
    tasks: Sequence[Task],
    weights: dict[str, float],
    machine: Machine,
) -> Manifest:
    tests = project.settings.tests
    entries = {
        task.id: TaskEntry(
            hash=task.hash,
            prompt=task.prompt_kind,
            flags=tuple(flag.name for flag in fairness_flags(task) if is_unfair(task)),
            **task.facts.model_dump(include={"repository", "commit", "category", "date"}),
        )
        for task in tasks
    }
    return Manifest(
        format=RUN_FORMAT,
        id="",
        contract=contract,
        arms={name: arm_entry(found) for name, found in contenders.items()},
        machine=machine,
        totals=Totals(started=now()),
        suite=SuiteEntry(
            hash=digest(sorted(task.hash for task in tasks))[:16],
            revision=project.repository.resolve("HEAD"),
            grader=GRADER_VERSION,
            grading_envelope=tests.envelope,
            regression_scope=tests.regression_scope,
            weights=weights,
            held_out_use=len(project.suite.held_out_uses()) + 1
            if contract.choice.held_out
            else None,
            tasks=entries,
        ),
    )


def with_endpoints(manifest: Manifest, contenders: Mapping[str, ResolvedArm]) -> Manifest:
    """A run may be resumed through another address, and then records both."""
    arms = dict(manifest.arms)
    for name, entry in manifest.arms.items():
        both = {
            api: ", ".join(dict.fromkeys([*entry.endpoints.get(api, place).split(", "), place]))
            for api, place in arm_entry(contenders[name]).endpoints.items()
        }
        arms[name] = entry.replace(endpoints=entry.endpoints | both)
    return manifest.replace(arms=arms)


def remaining(manifest: Manifest, tally: RunProgress) -> int:
    return manifest.planned - len(tally.settled)


def resumable(runs: Runs, wanted: Manifest, any_seed: bool) -> Run | None:
    """The newest run that is this same one. Leaving the latest unfinished needs `--new`."""
    if not (found := runs.all()):
        return None

    def changes(stored: Run) -> list[str]:
        seed = stored.manifest.contract.seed if any_seed else wanted.contract.seed
        return identity_differences(
            stored.manifest, wanted.replace(contract=wanted.contract.replace(seed=seed))
        )

    for stored in reversed(found):
        if (stored is found[-1] or not stored.manifest.totals.ended) and not changes(stored):
            return stored
    latest, changed = found[-1], changes(found[-1])
    if not remaining(latest.manifest, RunProgress(latest.histories())) or _never_began(latest):
        return None
    more = f"; and {len(changed) - 4} more" if len(changed) > 4 else ""
    raise FairtrialError(
        (
            f"run {latest.manifest.id} is unfinished, and cannot be resumed: "
            f"{'; '.join(changed[:4])}{more}"
        ),
        "Undo the change to resume it, or pass `--new` to start another run.",
    )


def _never_began(stored: Run) -> bool:
    """A run in which no trial got past a wrong key or model name has nothing to protect."""
    endings = [attempt.ending for attempt, _ in stored.ledger.attempts()]
    return all(ending and ending.halts == "misconfigured" for ending in endings)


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


def identity_differences(old: Manifest, new: Manifest) -> list[str]:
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
