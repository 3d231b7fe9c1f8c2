"""Prove tasks before they are used: each must build, and its reference must resolve it."""

from collections.abc import Sequence

from fairtrial.environments.services import ServiceError
from fairtrial.errors import BuildError, FairtrialError, SandboxError
from fairtrial.files import lfs
from fairtrial.output.progress import Progress
from fairtrial.records.envelope import TaskLimits
from fairtrial.records.task import Task
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import TrialSettings
from fairtrial.sandbox.parallel import for_each
from fairtrial.units import GIB


class UnsoundTask(FairtrialError):
    """A task was built and its tests were run, but they cannot tell a fix from none."""


def prove_tasks(
    context: TrialContext,
    tasks: Sequence[Task],
    settings: TrialSettings,
    jobs: int | None,
    progress: Progress,
) -> dict[str, FairtrialError]:
    """Build every task and check that its reference resolves it. Return the problems, by task."""

    def prove(task: Task) -> FairtrialError | None:
        if task.has_image:
            return _image_problem(context, task, settings)
        try:
            grader = context.grader(task, settings)
            problem = grader.reference_check.problem
        except (BuildError, ServiceError) as error:
            return error
        context.history(task)
        if not problem:
            return None
        if absent := lfs.pointer_paths(grader.test_runner.reference):
            return UnsoundTask(f"{problem}; {lfs.describe_missing(absent)}", lfs.FETCH_ADVICE)
        return UnsoundTask(problem, "Edit the task, or mine it again.")

    progress.stage("Testing the reference fixes", len(tasks))
    problems = for_each(context.sandbox, jobs, tasks, prove, lambda *_: progress.step())
    return {task.id: problem for task, problem in zip(tasks, problems, strict=True) if problem}


def _image_problem(
    context: TrialContext, task: Task, settings: TrialSettings
) -> FairtrialError | None:
    """Return why a task with its own image cannot be run here, if it cannot."""
    cores, memory = context.containers.tool.capacity
    limits = task.limits or TaskLimits()
    if (limits.cpus or 0) > cores or (limits.memory or 0) > memory:
        cause = f"it asks for more than the {cores} cores or {memory / GIB:.1f} GiB that are here"
        return BuildError(cause, "Use a larger machine, or lower `limits` in its task.yaml.")
    try:
        problem = context.image_proof(task, settings).problem
    except (BuildError, SandboxError) as error:
        return error
    fix = f"`fairtrial check --tasks {task.id}` shows what its verifier printed."
    return UnsoundTask(problem, fix) if problem else None
