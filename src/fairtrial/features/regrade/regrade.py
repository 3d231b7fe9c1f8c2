"""Grade a run's stored patches again, for every arm alike. The old grades are kept."""

import contextlib
import dataclasses
from collections import Counter
from functools import partial

from fairtrial.errors import FairtrialError
from fairtrial.files.ownership import remove_tree
from fairtrial.git import GitError, apply_patch
from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.output.blocks import Block, Paragraph, TableBlock, next_step
from fairtrial.output.format import format_list
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.attempt import Attempt, Grading
from fairtrial.records.base import now
from fairtrial.records.manifest import Regrade, run_number
from fairtrial.records.notes import Note, Regrading
from fairtrial.records.task import Task
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import open_context, trial_settings
from fairtrial.running.proof import prove_tasks
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.patches import require_patches
from fairtrial.store.runs import Run
from fairtrial.store.suite import read_task, write_task


def regrade(
    project: Project,
    run: Run,
    reason: str,
    jobs: int | None,
    progress: Progress,
    *,
    whole_suite: bool = False,
    only: str | None = None,
) -> Regrade:
    """Regrade a run and its confirming runs with today's tasks, test settings and grader.

    With `whole_suite`, every pass is run against all the other tests, however long that takes.
    So are the passes of a run or a task whose earlier grades came from the whole suite.
    With `only`, just that task is regraded, under the test settings that the run had.
    """
    reason = reason.strip()
    if not reason:
        fix = 'Add `--reason "…"`.'
        raise FairtrialError("a regrade needs its reason, which every report shows", fix)
    manifest = run.manifest
    if not manifest.totals.ended:
        cause = f"run {manifest.id} is unfinished, and its other trials would meet the old grader"
        raise FairtrialError(cause, "Finish it with `fairtrial run`, before changing its tasks.")
    require_patches(manifest, "regraded", progress)
    sandbox = manifest.machine.sandbox.kind
    with project.lock("run"), open_context(project, sandbox, progress) as context:
        regrade_run = partial(_regrade_run, project, context)
        for confirmation in run.confirmations.all():
            if not only or only in confirmation.manifest.task_names:
                regrade_run(confirmation, reason, jobs, progress, whole_suite, only)
        return regrade_run(run, reason, jobs, progress, whole_suite, only)


def _corrected_task(project: Project, run: Run, name: str) -> Task:
    """Return the suite's present version of a task, with the prompt that the agents were given."""
    old = run.task(name)
    folder = project.suite.folder(name)
    new = read_task(folder) if folder.is_dir() else old
    if new.facts.base != old.facts.base:
        if project.suite.has_earlier_version(name, old.hash):
            return old  # Mining moved the task to a rebased commit, which the patches may not fit.
        cause = f"task {name} now starts from another commit, so the patches do not fit it"
        raise FairtrialError(cause, "Restore its base.")
    return dataclasses.replace(new, prompt=old.prompt)


def _regrade_run(
    project: Project,
    context: TrialContext,
    run: Run,
    reason: str,
    jobs: int | None,
    progress: Progress,
    whole_suite: bool,
    only: str | None,
) -> Regrade:
    manifest = run.manifest
    number = len(manifest.regrades) + 1
    names = [only] if only else manifest.task_names
    names = [name for name in names if name not in manifest.image_task_names]
    tasks = {task.id: task for task in run.tasks()}
    tasks |= {name: _corrected_task(project, run, name) for name in names}
    settings = trial_settings(project, manifest.contract.seed, list(tasks.values()))
    if only:
        last = manifest.last_grader
        settings = dataclasses.replace(
            settings,
            grading_envelope=last.grading_envelope,
            regression_scope=last.regression_scope,
            regression_time=last.regression_time,
        )
    # A narrower check than the last would turn a proven regression back into a pass.
    in_full = dataclasses.replace(settings, regression_time=None)
    if whole_suite or manifest.last_grader.regression_time is None:
        settings = in_full
    problems = prove_tasks(context, [tasks[name] for name in names], settings, jobs, progress)
    for name, problem in problems.items():
        cause = f"nothing was regraded, as task {name} is not sound: {problem.cause}"
        raise FairtrialError(cause, problem.fix)
    counted = (history.counted for history in run.histories())
    attempts = [attempt for attempt in counted if attempt and attempt.grading]
    resolved_before = Counter(attempt.arm for attempt in attempts if attempt.grade == "resolved")
    kept = [attempt for attempt in attempts if attempt.task not in names]
    resolved_after = Counter(attempt.arm for attempt in kept if attempt.grade == "resolved")
    attempts = [attempt for attempt in attempts if attempt.task in names]
    checked_in_full = {attempt.task for attempt in attempts if _was_checked_in_full(attempt)}

    def grade(attempt: Attempt) -> Grading:
        chosen = in_full if attempt.task in checked_in_full else settings
        grader = context.grader(tasks[attempt.task], chosen)
        try:
            changes = apply_patch(grader.test_runner.base.tree, run.patch(attempt))
        except GitError as error:
            raise run.patch_error(attempt, f"does not apply ({error.cause})") from None
        return grader.grade(changes)

    def record(attempt: Attempt, grading: Grading) -> None:
        if grading.grade == "grader_error":
            cause = f"nothing was regraded, as grading {attempt.task} failed: {grading.detail}"
            raise FairtrialError(cause, "Try again.")
        lost_its_pass = attempt.grade == "resolved" and grading.grade != "resolved"
        if lost_its_pass and attempt.has_redacted_patch and attempt.grading:
            progress.note(
                f"Trial {attempt.trial} of {attempt.arm} on {attempt.task} stays resolved: its "
                f"stored patch is {grading.grade}, but a secret was taken out of it."
            )
            grading = attempt.grading
        run.ledger.add_note(attempt, Regrading(number=number, grading=grading))
        if grading.grade == "resolved":
            resolved_after[attempt.arm] += 1
        progress.step()

    progress.stage("Regrading", len(attempts))
    with contextlib.closing(run.ledger):
        # A regrade that was interrupted has left grades under this number, which must not count.
        stale = {key for key, _, note in run.ledger.notes() if _has_number(note, number)}
        for attempt in kept:
            if attempt.key in stale and attempt.grading:
                run.ledger.add_note(attempt, Regrading(number=number, grading=attempt.grading))
        for_each(context.sandbox, jobs, attempts, grade, record)
    folder = run.root / f"regrades/{number}"
    remove_tree(folder)
    for task in tasks.values():
        write_task(task, folder / "tasks" / task.id)
    changed = [name for name in tasks if tasks[name].hash != manifest.suite.tasks[name].hash]
    entry = Regrade(
        time=now(),
        reason=reason,
        grader=GRADER_VERSION,
        grading_envelope=settings.grading_envelope,
        regression_scope=settings.regression_scope,
        regression_time=settings.regression_time,
        tasks={name: tasks[name].hash for name in changed},
        changed={arm: f"{resolved_before[arm]} to {resolved_after[arm]}" for arm in manifest.arms},
    )
    # Only now do the new grades count, all at once.
    run.update(manifest.replace(regrades=(*manifest.regrades, entry)))
    return entry


def _was_checked_in_full(attempt: Attempt) -> bool:
    return attempt.grading is not None and attempt.grading.regression_check == "complete"


def _has_number(note: Note, number: int) -> bool:
    return isinstance(note, Regrading) and note.number == number


def regrade_blocks(regrade: Regrade, run: Run) -> list[Block]:
    """Return each arm's resolved trials before and after, and the tasks that changed."""
    table = TableBlock(["arm", "passes, before to after"], list(regrade.changed.items()), "lr")
    tasks = format_list(regrade.tasks) or "none"
    summary = Paragraph(f"Tasks that differ from the run's: {tasks}. The old grades are kept.")
    return [table, summary, next_step(f"fairtrial report {run_number(run.manifest.id)}")]
