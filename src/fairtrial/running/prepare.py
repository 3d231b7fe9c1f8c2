"""The checks and set-up before a run's first trial, so that no paid trial meets a broken one."""

import uuid

from fairtrial.agents.registry import CONTROLS
from fairtrial.errors import FairtrialError
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.arm import NO_INSTRUCTIONS
from fairtrial.records.manifest import Manifest, TaskEntry, workers_differ_warning
from fairtrial.records.task import Task
from fairtrial.running.arms import require_prices
from fairtrial.running.context import TrialContext
from fairtrial.running.engine import Engine, LocalEngine
from fairtrial.running.local_context import sandbox_options
from fairtrial.running.machine import capacity_for, size_of
from fairtrial.running.proof import UnsoundTask, prove_tasks
from fairtrial.running.request import RunRequest
from fairtrial.running.spec import TrialSettings


def check_arms(
    project: Project, request: RunRequest, cap_usd: float | None, progress: Progress
) -> None:
    """Refuse arms that cannot work with these tasks and this cap; note those that cannot win."""
    has_services = any(task.facts.environment.services for task in request.tasks)
    has_other_repositories = bool(project.other_repositories) and any(
        project.repository_of(task) is not project.repository
        for task in request.tasks
        if not task.has_image
    )
    images = filter(None, (task.facts.image for task in request.tasks))
    online = [image for image in images if image.solution.network != "gateway"]
    arms_using_fix = []
    for name, resolved in request.arms.items():
        require_prices(project.config, resolved, cap_usd)
        if has_services and resolved.arm.envelope.network == "open":
            cause = f"arm {name} has an open network, so its trials would share their services"
            raise FairtrialError(cause, "List the hosts that it needs instead.")
        if resolved.arm.instructions not in (None, NO_INSTRUCTIONS) and has_other_repositories:
            cause = f"arm {name} has this repository's instructions, and some tasks are another's"
            raise FairtrialError(cause, "Choose this repository's tasks with `--tasks`.")
        if resolved.arm.instructions and any(task.has_image for task in request.tasks):
            cause = (
                f"arm {name} sets `instructions`, which cannot replace those in a task's own image"
            )
            raise FairtrialError(cause, "Use `files`, or choose other tasks with `--tasks`.")
        if resolved.arm.harness in ("reference", "simulated"):
            arms_using_fix.append(name)
        if (
            online
            and resolved.arm.harness not in CONTROLS
            and resolved.arm.envelope.network == "gateway"
        ):
            progress.note(
                f"Arm {name} can reach only its model, and {plural(len(online), 'task')} "
                "would let an agent use the network. To allow that, set `network` under `envelope`."
            )
    tasks_without_fix = [task.id for task in request.tasks if not task.has_reference]
    if arms_using_fix and tasks_without_fix:
        arms, tasks = format_list(arms_using_fix), format_list(tasks_without_fix)
        progress.note(f"With no reference fix, {arms} cannot solve {tasks}.")


def prepare_run(
    context: TrialContext,
    request: RunRequest,
    manifest: Manifest,
    settings: TrialSettings,
    progress: Progress,
) -> Manifest:
    """Install the harnesses and prove the tasks. Return the manifest with what that showed.

    A task that its reference fails is set aside. So is one that cannot be built, unless the run
    has started or no other task is left: that is more likely a passing fault of this machine.
    """
    arms = dict(manifest.arms)
    for name, resolved in request.arms.items():
        entry, harness = arms[name], resolved.arm.harness
        if entry.harness_version and harness != "command":
            progress.note(f"Preparing {harness} {entry.harness_version}")
        for has_image in sorted({task.has_image for task in request.tasks}):
            if installed := context.installed(resolved.arm, portable=has_image):
                arms[name] = entry.replace(install="cached" if installed.was_cached else "cold")

    tasks = [task for task in request.tasks if task.id not in manifest.suite.left_out]
    problems = prove_tasks(context, tasks, settings, request.jobs, progress)
    is_stored = bool(manifest.id)
    for task_id, problem in problems.items():
        if not isinstance(problem, UnsoundTask) and (is_stored or len(problems) == len(tasks)):
            raise FairtrialError(f"task {task_id} cannot be run here: {problem.cause}", problem.fix)
    left_out = dict(manifest.suite.left_out)
    for task_id, problem in problems.items():
        progress.note(f"Setting {task_id} aside for every arm: {problem.cause}")
        left_out[task_id] = problem.cause
    sound_tasks = [task for task in tasks if task.id not in problems]

    for name, resolved in request.arms.items():
        views = [context.view(task, resolved, settings) for task in sound_tasks]
        if places := [view.flags[0].evidence for view in views if view.flags]:
            progress.note(
                f"Arm {name} may find the fix of {plural(len(places), 'task')} in {places[0]}, "
                "which cannot be hidden. Those trials will be flagged answer_reachable."
            )
    entries = dict(manifest.suite.tasks)
    with_images = [task for task in sound_tasks if task.has_image]
    proofs = {task.id: context.image_proof(task, settings) for task in with_images}
    if silent := [id for id, proof in proofs.items() if proof.nothing.grade == "grader_error"]:
        progress.note(
            f"Warning: doing nothing gets no reward at all on {format_list(silent)}, not even 0. "
            "So wrong work there will count as a grader error, which can prevent a verdict."
        )
    for task in with_images:
        entries[task.id] = _with_image(
            entries[task.id], task, context.image_runner(task, settings).image.id
        )
    suite = manifest.suite.replace(left_out=left_out, tasks=entries)
    return manifest.replace(arms=arms, suite=suite)


def _with_image(entry: TaskEntry, task: Task, image_id: str) -> TaskEntry:
    """Return a task's entry with its image, which must be the one that the run began with."""
    image = f"sha256:{image_id}"
    if entry.image not in (None, image):
        cause = f"the image of task {task.id} has been built or pulled anew since the run began"
        raise FairtrialError(cause, "Pass `--new` to start another run.")
    return entry.replace(image=image)


def open_engine(
    project: Project, context: TrialContext, request: RunRequest, progress: Progress
) -> Engine:
    """Return an engine on this machine, or on the Dask cluster that the request names."""
    if request.scheduler is None:
        arms = [resolved.arm for resolved in request.arms.values()]
        capacity = capacity_for(arms, request.jobs, progress, size_of(context.sandbox))
        return LocalEngine(context, capacity)
    if names := [task.id for task in request.tasks if task.has_image]:
        cause = f"workers cannot run tasks that have their own images, such as {names[0]}"
        raise FairtrialError(cause, "Run them on one machine, without `--scheduler`.")
    try:
        from fairtrial.running.cluster import DaskEngine
        from fairtrial.running.worker import WorkerSetup
    except ImportError:
        fix = "Install fairtrial with its `dask` extra."
        raise FairtrialError("Dask is not installed", fix) from None
    options = sandbox_options(project, context.sandbox.isolation.kind)
    if options.image.dockerfile:
        fix = "Push the image, and name it under `container.image`."
        raise FairtrialError("workers cannot build this machine's Dockerfile", fix)
    tests = project.settings.tests
    resolved = list(request.arms.values())
    setup = WorkerSetup(uuid.uuid4().hex, options, tests.build_env, tests.download_from, resolved)
    engine = DaskEngine(request.scheduler, context, setup, request.jobs, progress)
    if warning := workers_differ_warning(engine.workers):
        progress.note(f"Warning: {warning}")
    return engine
