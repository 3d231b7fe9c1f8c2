"""Apply a corrected grader to a run's stored patches, for every arm alike. Old grades stay."""

import contextlib
import dataclasses
from collections import Counter

from fairtrial.errors import FairtrialError
from fairtrial.files.ownership import remove_tree
from fairtrial.git import apply_patch
from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import now
from fairtrial.records.grade import Grading
from fairtrial.records.manifest import Regrade
from fairtrial.records.notes import Regrading
from fairtrial.records.task import Task
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import open_context, prove_tasks, trial_settings
from fairtrial.sandbox.parallel import for_each
from fairtrial.store.runs import PATCH, Run
from fairtrial.store.suite import read_task, write_task


def regrade(
    project: Project,
    run: Run,
    reason: str,
    *,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Regrade:
    """The grader is the suite's tasks, the config's `tests` and this fairtrial, as they are now."""
    if not reason.strip():
        raise FairtrialError(
            "a regrade needs its reason, which every report shows", 'Add `--reason "…"`.'
        )
    if not run.manifest.totals.ended:
        cause = (
            f"run {run.manifest.id} is unfinished, and its other trials would meet the old grader"
        )
        raise FairtrialError(cause, "Finish it with `fairtrial run`, before changing its tasks.")
    with (
        project.exclusively("run"),
        open_context(project, run.manifest.machine.sandbox.kind, progress or Progress()) as site,
    ):
        for stored in (*run.confirmations.all(), run):
            done = _regrade(project, site, stored, reason.strip(), jobs, progress or Progress())
    return done


def _corrected(project: Project, run: Run, name: str) -> Task:
    old, folder = run.task(name), project.suite.folder(name)
    new = read_task(folder) if folder.is_dir() else old
    if new.facts.base != old.facts.base:
        raise FairtrialError(
            f"task {name} now starts from another commit, so the patches do not fit it",
            "Restore its base.",
        )
    return dataclasses.replace(new, prompt=old.prompt)


def _regrade(
    project: Project,
    site: TrialContext,
    run: Run,
    reason: str,
    jobs: int | None,
    progress: Progress,
) -> Regrade:
    manifest, number = run.manifest, len(run.manifest.regrades) + 1
    tasks = {name: _corrected(project, run, name) for name in manifest.task_names}
    rules = trial_settings(project, manifest.contract.seed, list(tasks.values()))
    for name, problem in prove_tasks(site, list(tasks.values()), rules, jobs, progress).items():
        raise FairtrialError(
            f"nothing was regraded, as task {name} is not sound: {problem.cause}", problem.fix
        )
    attempts = [h.counted for h in run.histories() if h.counted and h.counted.grading]
    before, after = Counter[str](), Counter[str]()

    def work(attempt: Attempt) -> Grading:
        grader = site.grader(tasks[attempt.task], rules)
        return grader.grade(apply_patch(grader.bench.base.tree, run.read(attempt, PATCH) or b""))

    def done(attempt: Attempt, grading: Grading) -> None:
        if grading.grade == "grader_error":
            raise FairtrialError(
                f"nothing was regraded, as grading {attempt.task} failed: {grading.detail}",
                "Try again.",
            )
        run.ledger.add(attempt, Regrading(number=number, grading=grading))
        before[attempt.arm] += attempt.grade == "resolved"
        after[attempt.arm] += grading.grade == "resolved"
        progress.step()

    progress.stage("Regrading", len(attempts))
    with contextlib.closing(run.ledger):
        for_each(site.sandbox, jobs, attempts, work, done)
    remove_tree(folder := run.root / f"regrades/{number}")
    for task in tasks.values():
        write_task(task, folder / "tasks" / task.id)
    entry = Regrade(
        time=now(),
        reason=reason,
        grader=GRADER_VERSION,
        grading_envelope=rules.grading,
        regression_scope=rules.regression_scope,
        tasks={
            name: task.hash
            for name, task in tasks.items()
            if task.hash != manifest.suite.tasks[name].hash
        },
        changed={arm: f"{before[arm]} to {after[arm]}" for arm in manifest.arms},
    )
    # Only now do the new grades count, all at once.
    run.update(manifest.replace(regrades=(*manifest.regrades, entry)))
    return entry
