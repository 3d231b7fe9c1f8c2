"""Verify a bundle, unpack it as a project, and grade its patches again."""

import dataclasses
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.unpack import missing_for_rerun, unpack, unpack_once
from fairtrial.git import GitError, apply_patch
from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.output.format import format_list
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode
from fairtrial.project import Project
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import digest
from fairtrial.records.grade import Grade, Grading
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import open_context, prove_tasks
from fairtrial.running.spec import TrialSettings
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.fairness import is_unfair
from fairtrial.store.bundle import Bundle, open_bundle, sha256_of
from fairtrial.store.bundle.run import with_confirmations
from fairtrial.store.runs import PATCH, Run


@json_keys("run arm task trial stored fresh detail")
@dataclass(frozen=True)
class RegradedTrial:
    """A trial's stored grade, and the fresh one that it got on this machine."""

    run: str
    arm: str
    task: str
    trial: int
    stored: Grade | None
    fresh: Grade
    detail: str


@json_keys(
    "run sha256 files tasks agreed differences ungraded warnings warning_codes run_again",
    warnings="warning_texts",
)
@dataclass(frozen=True)
class ReplayResult(HasWarnings):
    """A verified bundle, and how its fresh grades compare with the stored ones.

    `agreed` is None if it was only verified. The `ungraded` could not be graded on this machine.
    """

    run: str
    sha256: str
    files: int
    tasks: int
    agreed: int | None = None
    differences: Sequence[RegradedTrial] = ()
    ungraded: Sequence[RegradedTrial] = ()
    warnings: Sequence[CodedWarning] = ()
    run_again: str | None = None


def verify(path: Path) -> ReplayResult:
    """Check a bundle's hashes and commits. Nothing is left behind, and none of its code is run."""
    with open_bundle(path) as bundle, tempfile.TemporaryDirectory(prefix="fairtrial-") as scratch:
        unpack(bundle, Path(scratch))
        return _summary(bundle)


def replay(
    project: Project,
    path: Path,
    sandbox: str | None = None,
    jobs: int | None = None,
    allow_mounts: bool = False,
    progress: Progress | None = None,
) -> ReplayResult:
    """Unpack and regrade a bundle, in a folder that is empty or has replayed this bundle before."""
    progress = progress or Progress()
    trials: list[RegradedTrial] = []
    with open_bundle(path) as bundle:
        summary = _summary(bundle)
        if not allow_mounts:
            _refuse_mounts(bundle.run)
        unpack_once(bundle, summary.sha256, project.folder)
        # The verified copy is graded, whatever has since been done in the folder.
        with project.lock("run"), open_context(project, sandbox, progress) as context:
            for run in with_confirmations(bundle.run):
                trials += _regrade(context, run, jobs, progress)
        warnings = list(missing_for_rerun(bundle))
        version = bundle.run.manifest.last_grader.grader
        command = _rerun_command(bundle.run)
    if version != GRADER_VERSION:
        text = f"The run had grader {version}, and this fairtrial has {GRADER_VERSION}."
        warnings.append(CodedWarning(WarningCode.GRADER_DIFFERS, text))
    changed = [trial for trial in trials if trial.fresh != trial.stored]
    return dataclasses.replace(
        summary,
        agreed=len(trials) - len(changed),
        differences=[trial for trial in changed if trial.fresh != "grader_error"],
        ungraded=[trial for trial in changed if trial.fresh == "grader_error"],
        warnings=warnings,
        run_again=command,
    )


def _summary(bundle: Bundle) -> ReplayResult:
    manifest = bundle.run.manifest
    sha256 = sha256_of(bundle.path)
    return ReplayResult(manifest.id, sha256, len(bundle.index.files), len(manifest.task_names))


def _refuse_mounts(run: Run) -> None:
    """Refuse tasks that mount folders: builds have the network, and could send their files away."""
    tasks = [task for stored in with_confirmations(run) for task in stored.tasks()]
    if mounts := sorted({path for task in tasks for path in task.facts.environment.mounts}):
        cause = (
            f"this bundle's tasks ask to read {format_list(mounts, len(mounts))} on this machine"
        )
        raise FairtrialError(cause, "If you trust it with that, pass `--allow-mounts`.")


def _rerun_command(run: Run) -> str:
    tasks = run.tasks()
    command = ["fairtrial", "run", "--new"]
    if any(task.facts.held_out for task in tasks):
        command.append("--held-out")
    if any(map(is_unfair, tasks)):
        command.append("--include-flagged")
    return shlex.join(command)


def _regrade(
    context: TrialContext, run: Run, jobs: int | None, progress: Progress
) -> list[RegradedTrial]:
    """Grade each distinct patch of a run once, with the run's last grading settings."""
    manifest = run.manifest
    tasks = {task.id: task for task in run.tasks()}
    last = manifest.last_grader
    settings = TrialSettings(manifest.contract.seed, last.grading_envelope, last.regression_scope)
    problems = prove_tasks(context, list(tasks.values()), settings, jobs, progress)
    by_patch: dict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for attempt in (history.counted for history in run.histories()):
        if attempt and attempt.grading:
            by_patch[attempt.task, digest(run.read(attempt, PATCH))].append(attempt)
    trials: list[RegradedTrial] = []

    def grade(attempts: list[Attempt]) -> Grading:
        task = tasks[attempts[0].task]
        if problem := problems.get(task.id):
            return Grading(grade="grader_error", detail=problem.cause)
        grader = context.grader(task, settings)
        try:
            changes = apply_patch(grader.test_runner.base.tree, run.read(attempts[0], PATCH) or b"")
        except GitError as error:
            return Grading(grade="grader_error", detail=f"its patch does not apply: {error.cause}")
        if changes == grader.test_runner.fix:
            # As in a run: regressions are measured against the reference, so it can have none.
            grader = context.grader(task, dataclasses.replace(settings, regression_scope=()))
        return grader.grade(changes, use_cache=False)

    def record(attempts: list[Attempt], fresh: Grading) -> None:
        for old in attempts:
            trial = RegradedTrial(manifest.id, *old.key, old.grade, fresh.grade, fresh.detail)
            trials.append(trial)
        progress.step()

    progress.stage("Grading distinct patches", len(by_patch))
    for_each(context.sandbox, jobs, by_patch.values(), grade, record)
    return sorted(trials, key=lambda trial: (trial.arm, trial.task, trial.trial))
