"""The checks and set-up before a run's first trial, so that no paid trial meets a broken one."""

from collections.abc import Mapping, Sequence

from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError
from fairtrial.output.format import format_list
from fairtrial.output.progress import Progress
from fairtrial.records.manifest import ArmEntry, Manifest
from fairtrial.records.task import Task
from fairtrial.running.arms import require_prices
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import prove_tasks
from fairtrial.running.request import RunRequest
from fairtrial.running.spec import TrialSettings


def check_arms(
    config: Config, request: RunRequest, cap_usd: float | None, progress: Progress
) -> None:
    """Refuse arms that cannot work with these tasks and this cap; note those that cannot win."""
    has_services = any(task.facts.environment.services for task in request.tasks)
    arms_using_fix = []
    for name, resolved in request.arms.items():
        require_prices(config, resolved, cap_usd)
        if has_services and resolved.arm.envelope.network == "open":
            raise FairtrialError(
                f"arm {name} has an open network, so its trials would share their services",
                "List the hosts that it needs instead.",
            )
        if resolved.arm.harness in ("reference", "simulated"):
            arms_using_fix.append(name)
    tasks_without_fix = [task.id for task in request.tasks if task.fix is None]
    if arms_using_fix and tasks_without_fix:
        progress.note(
            f"With no reference fix, {format_list(arms_using_fix)} cannot solve "
            f"{format_list(tasks_without_fix)}."
        )


def prepare_run(
    context: TrialContext,
    request: RunRequest,
    manifest: Manifest,
    settings: TrialSettings,
    progress: Progress,
    *,
    resumes: bool,
) -> Manifest:
    """Install the harnesses and prove the tasks. Return the manifest with what that showed.

    A new run leaves out the tasks that are broken here. A resumed run cannot change its tasks.
    """
    arms = _install_harnesses(context, request, manifest.arms, progress)
    tasks = [task for task in request.tasks if task.id not in manifest.suite.left_out]
    problems = prove_tasks(context, tasks, settings, request.jobs, progress)
    if problems and (resumes or len(problems) == len(tasks)):
        task_id, problem = next(iter(problems.items()))
        raise FairtrialError(f"task {task_id} cannot be run here: {problem.cause}", problem.fix)
    left_out = dict(manifest.suite.left_out)
    for task_id, problem in problems.items():
        progress.note(f"Leaving out {task_id}: {problem.cause}")
        left_out[task_id] = problem.cause
    sound_tasks = [task for task in tasks if task.id not in problems]
    _note_reachable_answers(context, request, sound_tasks, settings, progress)
    return manifest.replace(arms=arms, suite=manifest.suite.replace(left_out=left_out))


def _install_harnesses(
    context: TrialContext, request: RunRequest, entries: Mapping[str, ArmEntry], progress: Progress
) -> dict[str, ArmEntry]:
    """Install each arm's harness, and return the entries with whether it came from the cache."""
    updated = dict(entries)
    for name, resolved in request.arms.items():
        entry, harness = entries[name], resolved.arm.harness
        if entry.harness_version and harness != "command":
            progress.note(f"Preparing {harness} {entry.harness_version}")
        if installed := context.installed(resolved.arm):
            updated[name] = entry.replace(install="cached" if installed.was_cached else "cold")
    return updated


def _note_reachable_answers(
    context: TrialContext,
    request: RunRequest,
    tasks: Sequence[Task],
    settings: TrialSettings,
    progress: Progress,
) -> None:
    for name, resolved in request.arms.items():
        views = [context.view(task, resolved, settings) for task in tasks]
        places = [view.flags[0].evidence for view in views if view.flags]
        if places:
            progress.note(
                f"Arm {name} may find the fix of {len(places)} tasks in {places[0]}, "
                "which cannot be hidden. Those trials will be flagged answer_reachable."
            )
