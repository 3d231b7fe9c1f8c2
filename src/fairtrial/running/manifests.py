"""Write a run's manifest, keep it up to date, and find the stored run that it would resume."""

from collections.abc import Mapping
from functools import partial

from fairtrial.agents.instructions import is_text_for_a_model
from fairtrial.errors import FairtrialError
from fairtrial.files.trees import text_of
from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.project import Project
from fairtrial.records.base import digest, flatten, now
from fairtrial.records.manifest import (
    INSTRUCTIONS_HAVE_FIX,
    RUN_FORMAT,
    Manifest,
    SuiteEntry,
    TaskEntry,
    Totals,
)
from fairtrial.records.secrets import arm_without_secrets
from fairtrial.records.task import Task
from fairtrial.running.arms import arm_entry
from fairtrial.running.context import TrialContext
from fairtrial.running.engine import Engine
from fairtrial.running.machine import describe_machine
from fairtrial.running.request import RunRequest
from fairtrial.running.run_progress import RunProgress
from fairtrial.running.spec import ResolvedArm
from fairtrial.selection.fairness import fairness_flags, is_unfair
from fairtrial.selection.families import families
from fairtrial.selection.instructions import signs_of_fix
from fairtrial.selection.size import lines_of
from fairtrial.store.runs import Run, Runs

IDENTITY_VERSION = 1
_DIFFERENCES_SHOWN = 4


def new_manifest(
    project: Project, request: RunRequest, context: TrialContext, engine: Engine
) -> Manifest:
    """Return the manifest of a run that is not yet stored, and so has no id."""
    jobs = engine.capacity.jobs
    if worker_jobs := sum(worker.jobs for worker in engine.workers.values()):
        jobs = min(jobs, worker_jobs)
    family_of = families(request.tasks)
    is_held_out = request.design.choice.held_out
    # A run that confirms another takes its tasks as they were.
    described = {} if request.confirms else _fixes_in_instructions(project, request)
    entries = {
        task.id: _task_entry(task, family_of.get(task.id), task.id in described)
        for task in request.tasks
    }
    has_only_images = all(task.has_image for task in request.tasks)
    isolation = (context.containers if has_only_images else context.sandbox).isolation
    return Manifest(
        format=RUN_FORMAT,
        id="",
        contract=request.design,
        arms={name: arm_entry(resolved) for name, resolved in request.arms.items()},
        machine=describe_machine(isolation, jobs),
        totals=Totals(started=now()),
        suite=SuiteEntry(
            hash=digest(sorted(task.hash for task in request.tasks))[:16],
            revision=project.repository.resolve("HEAD") if project.is_repository else None,
            grader=GRADER_VERSION,
            grading_envelope=project.settings.tests.envelope,
            regression_scope=project.settings.tests.regression_scope,
            regression_time=project.settings.tests.regression_time,
            lint=project.settings.lint,
            weights=request.weights,
            held_out_use=len(project.suite.held_out_uses()) + 1 if is_held_out else None,
            left_out={} if request.design.choice.flagged else described,
            tasks=entries,
        ),
    )


def _fixes_in_instructions(project: Project, request: RunRequest) -> dict[str, str]:
    """Return the tasks whose fix any arm's instructions describe, each with the evidence."""
    files = {item for resolved in request.arms.values() for item in resolved.files.items()}
    versions = sorted(
        (path, text_of(file.data)) for path, file in files if file and is_text_for_a_model(path)
    )
    if not versions:
        return {}
    described = {}
    for task in request.tasks:
        if task.has_image:
            continue
        is_in_base = partial(project.repository_of(task).holds_text, task.facts.base)
        if sign := next(signs_of_fix(task, versions, is_in_base), None):
            described[task.id] = sign
    return described


def _task_entry(task: Task, family: str | None, is_described: bool) -> TaskEntry:
    flags = [flag.name for flag in fairness_flags(task)] if is_unfair(task) else []
    return TaskEntry(
        hash=task.hash,
        repository=task.facts.repository,
        commit=task.facts.commit,
        category=task.facts.category,
        prompt=task.prompt_kind,
        date=task.facts.date,
        flags=(*flags, INSTRUCTIONS_HAVE_FIX) if is_described else tuple(flags),
        family=family,
        lines=lines_of(task),
        authors=task.authors,
        limits=task.limits,
    )


def with_endpoints(manifest: Manifest, arms: Mapping[str, ResolvedArm]) -> Manifest:
    """Return the manifest with the arms' present endpoints added to those that it records.

    A run may be resumed through another address. The stored form joins the addresses with commas.
    Any secret that the first release stored is taken out on the way.
    """
    entries = {}
    for name, entry in manifest.arms.items():
        endpoints = dict(entry.endpoints)
        for api, address in arm_entry(arms[name]).endpoints.items():
            recorded = endpoints.setdefault(api, address)
            if address not in recorded.split(", "):
                endpoints[api] = f"{recorded}, {address}"
        entries[name] = entry.replace(
            endpoints=endpoints, settings=arm_without_secrets(entry.settings)
        )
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
        if is_open and not _identity_differences(run.manifest, requested, any_seed):
            return run
    if not RunProgress(latest).remaining(latest.manifest):
        return None
    if latest.is_false_start:
        return None  # It has no result that a new run could lose.
    differences = _identity_differences(latest.manifest, requested, any_seed)
    summary = "; ".join(differences[:_DIFFERENCES_SHOWN])
    if len(differences) > _DIFFERENCES_SHOWN:
        summary += f"; and {len(differences) - _DIFFERENCES_SHOWN} more"
    raise FairtrialError(
        f"run {latest.manifest.id} is unfinished, and cannot be resumed: {summary}",
        "Undo the change to resume it, or pass `--new` to start another run.",
    )


def _identity_differences(old: Manifest, new: Manifest, any_seed: bool) -> list[str]:
    """Describe each part of the identity that differs between two manifests."""
    # An arm that only one run has is one difference, not one for each of its settings.
    shared_arms = old.arms.keys() & new.arms.keys()
    before, after = _identity(old, shared_arms), _identity(new, shared_arms)
    if any_seed:
        after["seed"] = before["seed"]
    if old.suite.regression_time is None:  # It goes on as it began, with the whole scope.
        after.pop("grader.regression_time", None)
    differences = []
    for key in before | after:
        if before.get(key) != after.get(key):
            label = key.replace(".settings.", ".")
            was, is_now = before.get(key, "absent"), after.get(key, "absent")
            differences.append(f"{label} was {was}, is {is_now}")
    return differences


def _identity(manifest: Manifest, detailed_arms: set[str]) -> dict[str, str]:
    """Return a run's identity, which is all that can change its results, as text by dotted name.

    Scheduling (jobs, the run's dollar cap) and labels (categories) are left out on purpose.
    """
    design, suite = manifest.contract, manifest.suite
    stopping_rule = design.model_dump(mode="json", include={"bar"}) | {"weights": suite.weights}
    fields = {"settings", "harness_version", "provider_model", "contents"}
    grader_fields = {"grader", "grading_envelope", "regression_scope", "regression_time"}
    arms = {
        # The first release stored an arm's secrets.
        name: entry.replace(settings=arm_without_secrets(entry.settings))
        for name, entry in manifest.arms.items()
        if name in detailed_arms
    }
    identity = {
        "identity version": IDENTITY_VERSION,
        "arms": sorted(manifest.arms),
        "arm": {name: arm.model_dump(mode="json", include=fields) for name, arm in arms.items()},
        "trials": design.trials,
        "seed": design.seed,
        "stop_early": design.stop_early,
        "stop_early rule": design.stopping_rule,
        "stopping rule": stopping_rule if design.stop_early else None,
        "task": {name: entry.hash[:12] for name, entry in suite.tasks.items()},
        "lint": None if suite.lint is None else f"[{', '.join(suite.lint)}]",
        "sandbox": manifest.machine.sandbox.kind,
        "image": manifest.machine.sandbox.image,
        "grader": suite.model_dump(mode="json", include=grader_fields),
    }
    return flatten(identity)
