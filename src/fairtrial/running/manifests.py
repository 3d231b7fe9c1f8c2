"""Write a new run's manifest, and bring it up to date as the run goes on."""

from collections.abc import Mapping

from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.project import Project
from fairtrial.records.base import digest, now
from fairtrial.records.manifest import (
    RUN_FORMAT,
    Isolation,
    Manifest,
    SuiteEntry,
    TaskEntry,
    Totals,
)
from fairtrial.records.task import Task
from fairtrial.running.arms import arm_entry
from fairtrial.running.engine import Engine
from fairtrial.running.machine import describe_machine
from fairtrial.running.progress import RunProgress
from fairtrial.running.request import RunRequest
from fairtrial.running.spec import ResolvedArm
from fairtrial.selection.fairness import fairness_flags, is_unfair


def new_manifest(
    project: Project, request: RunRequest, isolation: Isolation, engine: Engine
) -> Manifest:
    """Return the manifest of a run that is not yet stored, and so has no id."""
    jobs = engine.capacity.jobs
    if worker_jobs := sum(worker.jobs for worker in engine.workers.values()):
        jobs = min(jobs, worker_jobs)
    held_out_use = None
    if request.design.choice.held_out:
        held_out_use = len(project.suite.held_out_uses()) + 1
    return Manifest(
        format=RUN_FORMAT,
        id="",
        contract=request.design,
        arms={name: arm_entry(resolved) for name, resolved in request.arms.items()},
        machine=describe_machine(isolation, jobs),
        totals=Totals(started=now()),
        suite=SuiteEntry(
            hash=digest(sorted(task.hash for task in request.tasks))[:16],
            revision=project.repository.resolve("HEAD"),
            grader=GRADER_VERSION,
            grading_envelope=project.settings.tests.envelope,
            regression_scope=project.settings.tests.regression_scope,
            weights=request.weights,
            held_out_use=held_out_use,
            tasks={task.id: _task_entry(task) for task in request.tasks},
        ),
    )


def _task_entry(task: Task) -> TaskEntry:
    flags = fairness_flags(task) if is_unfair(task) else []
    return TaskEntry(
        hash=task.hash,
        repository=task.facts.repository,
        commit=task.facts.commit,
        category=task.facts.category,
        prompt=task.prompt_kind,
        date=task.facts.date,
        flags=tuple(flag.name for flag in flags),
    )


def with_endpoints(manifest: Manifest, arms: Mapping[str, ResolvedArm]) -> Manifest:
    """Return the manifest with the arms' present endpoints added to those that it records.

    A run may be resumed through another address. The stored form joins the addresses with commas.
    """
    entries = {}
    for name, entry in manifest.arms.items():
        endpoints = dict(entry.endpoints)
        for api, address in arm_entry(arms[name]).endpoints.items():
            recorded = endpoints.setdefault(api, address)
            if address not in recorded.split(", "):
                endpoints[api] = f"{recorded}, {address}"
        entries[name] = entry.replace(endpoints=endpoints)
    return manifest.replace(arms=entries)


def with_totals(manifest: Manifest, state: RunProgress) -> Manifest:
    """Return the manifest with what has been spent and observed, and the time if it has ended."""
    entries = {}
    for name, entry in manifest.arms.items():
        observed = {key: tuple(sorted(values)) for key, values in state.observed[name].items()}
        entries[name] = entry.replace(observed=observed)
    totals = Totals(
        started=manifest.totals.started,
        ended=None if state.remaining(manifest) else now(),
        attempts=state.attempts,
        usage=state.usage,
        cost_usd=round(state.spent, 6) if state.has_cost else None,
        cost_complete=state.cost_complete,
    )
    return manifest.replace(arms=entries, totals=totals)
