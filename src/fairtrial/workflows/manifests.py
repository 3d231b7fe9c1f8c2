"""A new run's manifest, and whether the latest run is that same one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fairtrial.errors import FairtrialError
from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.records.base import digest, now
from fairtrial.records.fairness import fairness_flags, is_unfair
from fairtrial.records.manifest import (
    RUN_FORMAT,
    Contract,
    Machine,
    Manifest,
    SuiteEntry,
    TaskEntry,
    Totals,
)
from fairtrial.records.task import Task
from fairtrial.running.identity import differences
from fairtrial.running.spec import Contender
from fairtrial.running.tally import Tally
from fairtrial.store.runs import Run, Runs
from fairtrial.workflows.contenders import arm_entry
from fairtrial.workflows.project import Project


def new_manifest(
    project: Project,
    contract: Contract,
    contenders: Mapping[str, Contender],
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


def with_endpoints(manifest: Manifest, contenders: Mapping[str, Contender]) -> Manifest:
    """A run may be resumed through another address, and then records both."""
    arms = dict(manifest.arms)
    for name, entry in manifest.arms.items():
        both = {
            api: ", ".join(dict.fromkeys([*entry.endpoints.get(api, place).split(", "), place]))
            for api, place in arm_entry(contenders[name]).endpoints.items()
        }
        arms[name] = entry.replace(endpoints=entry.endpoints | both)
    return manifest.replace(arms=arms)


def remaining(manifest: Manifest, tally: Tally) -> int:
    return manifest.planned - len(tally.settled)


def resumable(runs: Runs, wanted: Manifest, any_seed: bool) -> Run | None:
    """The newest run that is this same one. Leaving the latest unfinished needs `--new`."""
    if not (found := runs.all()):
        return None

    def changes(stored: Run) -> list[str]:
        seed = stored.manifest.contract.seed if any_seed else wanted.contract.seed
        return differences(
            stored.manifest, wanted.replace(contract=wanted.contract.replace(seed=seed))
        )

    for stored in reversed(found):
        if (stored is found[-1] or not stored.manifest.totals.ended) and not changes(stored):
            return stored
    latest, changed = found[-1], changes(found[-1])
    if not remaining(latest.manifest, Tally(latest.histories())) or _never_began(latest):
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
