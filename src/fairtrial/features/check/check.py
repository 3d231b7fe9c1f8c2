"""Prove each task's grader by running its controls."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairtrial.agents.registry import CONTROLS
from fairtrial.errors import FairtrialError
from fairtrial.features.check.controls import Control, Controls
from fairtrial.features.check.weak_tests import unnoticed_mutation, untested_part
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.task import TEST_WRITING, Task
from fairtrial.running.arms import choose_arms, resolve_arm
from fairtrial.running.context import TrialContext
from fairtrial.running.image_proof import prove_image_task
from fairtrial.running.local_context import open_context, trial_settings
from fairtrial.running.spec import ResolvedArm, TrialSettings
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.choose import matching_tasks

_MAX_LOG_END = 300


@json_keys("id passed controls weak unnoticed_mutation has_canary", weak="untested_part")
@dataclass(frozen=True)
class CheckedTask:
    """A task's controls. A part of its reference fix that no test needs is not a failure."""

    id: str
    controls: list[Control]
    untested_part: str | None = None
    has_canary: bool = True
    has_reference: bool = True
    unnoticed_mutation: str | None = None

    @property
    def weakness(self) -> str | None:
        """A wrong version of the fix that resolves the task, in words."""
        if self.untested_part:
            return f"without its change to {self.untested_part}"
        return f"with {self.unnoticed_mutation}" if self.unnoticed_mutation else None

    @property
    def passed(self) -> bool:
        """Whether every control got the grade that it should."""
        return all(control.passed for control in self.controls)


def check(
    project: Project,
    patterns: Sequence[str] = (),
    *,
    jobs: int | None = None,
    sandbox: str | None = None,
    progress: Progress | None = None,
) -> list[CheckedTask]:
    """Run the controls of the tasks that match some patterns, or of all that are not retired."""
    config = project.config
    progress = progress or Progress()
    tasks = matching_tasks(project.suite.tasks(), patterns)
    tasks = [task for task in tasks if patterns or not task.facts.retired]
    configured = choose_arms(config, ()) if config.arms else {}
    agents = {name: arm for name, arm in configured.items() if arm.harness not in CONTROLS}
    arms = [resolve_arm(config, name, arm, check_keys=False) for name, arm in agents.items()]
    settings = trial_settings(project, 0, tasks)
    results: dict[str, CheckedTask] = {}
    project.make_state_folder()

    def record(task: Task, result: CheckedTask) -> None:
        results[task.id] = result
        failed = [control.name for control in result.controls if not control.passed]
        project.failed_checks.record(task, failed)
        progress.step(f"{sum(not checked.passed for checked in results.values())} at fault")

    with open_context(project, sandbox, progress, tasks) as context:
        progress.stage("Checking tasks", len(tasks))
        for_each(context.sandbox, jobs, tasks, lambda t: _check(context, t, settings, arms), record)
    return [results[task.id] for task in tasks]


def _check(
    context: TrialContext, task: Task, settings: TrialSettings, arms: Sequence[ResolvedArm]
) -> CheckedTask:
    if task.has_image:
        return _check_image_task(context, task, settings)
    try:
        controls = Controls(context.grader(task, settings))
        if problem := controls.grader.check_reference().problem:
            raise FairtrialError(problem)
        results = list(controls.run())
        if not all(control.passed for control in results):
            controls.grader.forget_proof()
        leak = controls.answer_in_workspace(context.history(task))
        for arm in arms or [ResolvedArm("any", Arm(command="true"))]:
            for flag in context.view(task, arm, settings).flags:
                leak = leak or f"{arm.name} can read {flag.evidence}"
    except FairtrialError as error:
        return CheckedTask(task.id, [Control("reference", False, "grader_error", error.cause)])
    results.append(Control("the fix is out of reach", not leak, None, leak or "no copy was found"))
    has_canary = not task.has_flag("no_canary")
    has_reference = task.fix is not None
    sources = {} if task.facts.kind == TEST_WRITING else controls.fixed_sources
    untested = untested_part(controls.grader, sources)
    mutation = None if untested else unnoticed_mutation(controls.grader, sources)
    return CheckedTask(task.id, results, untested, has_canary, has_reference, mutation)


def _check_image_task(context: TrialContext, task: Task, settings: TrialSettings) -> CheckedTask:
    """Check that a task's solution resolves it, and that doing nothing gets a lower reward."""
    engine = context.containers.tool.name  # Raises if there is none, which is no task's fault.
    try:
        with context.builder.progress.doing(f"running {task.id} with {engine}"):
            runner = context.image_runner(task, settings)
            proof = prove_image_task(runner, context.builder.cache, afresh=True)
    except FairtrialError as error:
        return CheckedTask(task.id, [Control("reference", False, "grader_error", error.cause)])
    controls = []
    for name, grading in (("reference", proof.reference), ("nothing", proof.nothing)):
        if grading:
            wanted = ("resolved",) if name == "reference" else ("incorrect", "incomplete")
            passed = grading.grade in wanted
            log_end = " ".join(grading.log.split())[-_MAX_LOG_END:]
            said = "" if passed or not log_end else f". It ended with: {log_end}"
            controls.append(Control(name, passed, grading.grade, grading.detail + said))
    return CheckedTask(task.id, controls, has_reference=task.has_reference)
