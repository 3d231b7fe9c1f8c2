"""Prove each task's grader before money is spent."""

from collections.abc import Sequence

from fairtrial.agents.registry import CONTROLS
from fairtrial.errors import FairtrialError
from fairtrial.features.check.controls import CheckedTask, Control, Controls
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.task import Task
from fairtrial.running.arms import choose_arms, resolve_arm
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import open_context, trial_settings
from fairtrial.running.spec import ResolvedArm, TrialSettings
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.choose import matching


def check(
    project: Project,
    patterns: Sequence[str] = (),
    *,
    jobs: int | None = None,
    sandbox: str | None = None,
    progress: Progress | None = None,
) -> list[CheckedTask]:
    config, progress = project.config, progress or Progress()
    tasks = [
        task
        for task in matching(project.suite.tasks(), patterns)
        if patterns or not task.facts.retired
    ]
    arms = choose_arms(config, ()) if config.arms else {}
    agents = [
        resolve_arm(config, name, arm, check_keys=False)
        for name, arm in arms.items()
        if arm.harness not in CONTROLS
    ]
    rules, results = trial_settings(project, 0, tasks), dict[str, CheckedTask]()
    with open_context(project, sandbox, progress) as site:

        def done(task: Task, result: CheckedTask) -> None:
            results[task.id] = result
            progress.step(f"{sum(not found.passed for found in results.values())} at fault")

        progress.stage("Checking tasks", len(tasks))
        for_each(site.sandbox, jobs, tasks, lambda task: _check(site, task, rules, agents), done)
    return [results[task.id] for task in tasks]


def _check(
    site: TrialContext, task: Task, rules: TrialSettings, agents: Sequence[ResolvedArm]
) -> CheckedTask:
    try:
        controls = Controls(site.grader(task, rules))
        if problem := controls.grader.prove().problem:
            return CheckedTask(
                task.id, False, [Control("reference", False, "grader_error", problem)]
            )
        found = list(controls.run())
        leak = controls.answer_in_workspace(site.history(task))
        for agent in agents or [ResolvedArm("any", Arm(command="true"))]:
            flags = site.view(task, agent, rules).flags
            leak = leak or next((f"{agent.name} can read {flag.evidence}" for flag in flags), None)
    except FairtrialError as error:
        return CheckedTask(
            task.id, False, [Control("reference", False, "grader_error", error.cause)]
        )
    found.append(Control("the fix is out of reach", not leak, None, leak or "no copy was found"))
    return CheckedTask(
        task.id,
        all(control.passed for control in found),
        found,
        controls.untested_part(),
        has_canary=all(flag.name != "no_canary" for flag in task.facts.flags),
    )
