"""What came of verifying a bundle, and of grading its patches again."""

import dataclasses
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.config.settings import CONFIG_NAME
from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.unpack import still_needed, unpack
from fairtrial.git import GitError, apply_patch
from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.output.format import format_list
from fairtrial.output.progress import Progress
from fairtrial.project import STATE, Project
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import digest
from fairtrial.records.grade import Grade, Grading
from fairtrial.records.task import Task
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import open_context, prove_tasks
from fairtrial.running.spec import TrialSettings
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.fairness import is_unfair
from fairtrial.store.bundle import Bundle, open_bundle, sha256_of
from fairtrial.store.bundle.run import with_confirmations
from fairtrial.store.runs import PATCH, Run


@dataclass(frozen=True)
class RegradedTrial:
    run: str
    arm: str
    task: str
    trial: int
    stored: Grade | None
    fresh: Grade
    detail: str


@dataclass(frozen=True)
class ReplayResult:
    """`agreed` is None when nothing was graded. `ungraded` could not be graded on this machine."""

    run: str
    sha256: str
    files: int
    tasks: int
    agreed: int | None = None
    differences: Sequence[RegradedTrial] = ()
    ungraded: Sequence[RegradedTrial] = ()
    warnings: Sequence[str] = ()
    run_again: str | None = None


_UNPACKED = f"{STATE}/bundle.sha256"


def verify(path: Path) -> ReplayResult:
    """Nothing is left behind, and none of the bundle's code is run."""
    with open_bundle(path) as bundle, tempfile.TemporaryDirectory(prefix="fairtrial-") as scratch:
        _unpack(bundle, bundle.run.tasks(), Path(scratch), path)
        return _verified(bundle, path)


def replay(
    project: Project,
    path: Path,
    *,
    sandbox: str | None = None,
    jobs: int | None = None,
    allow_mounts: bool = False,
    progress: Progress | None = None,
) -> ReplayResult:
    """`project` is an empty folder, or one in which this bundle was replayed before."""
    folder, progress = project.folder, progress or Progress()
    with open_bundle(path) as bundle:
        found, tasks = _verified(bundle, path), bundle.run.tasks()
        if not allow_mounts:
            _refuse_mounts(bundle.run)
        if not _holds(folder, found.sha256, path):
            with tempfile.TemporaryDirectory(".part", ".", folder) as name:
                _unpack(bundle, tasks, draft := Path(name), path)
                (draft / _UNPACKED).write_text(found.sha256)
                for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == STATE):
                    entry.rename(folder / entry.name)
        # Graded from the verified copy, whatever has since been done in the folder.
        with project.exclusively("run"), open_context(project, sandbox, progress) as site:
            rows = [
                row
                for run in with_confirmations(bundle.run)
                for row in _grade(site, run, jobs, progress)
            ]
        warnings, manifest = list(still_needed(bundle)), bundle.run.manifest
    if (version := manifest.last_grader.grader) != GRADER_VERSION:
        warnings.append(f"The run had grader {version}, and this fairtrial has {GRADER_VERSION}.")
    again = ["fairtrial", "run", "--new"]
    if any(task.facts.held_out for task in tasks):
        again.append("--held-out")
    if any(map(is_unfair, tasks)):
        again.append("--include-flagged")
    graded = [row for row in rows if row.fresh != "grader_error" or row.stored == row.fresh]
    return dataclasses.replace(
        found,
        agreed=sum(row.fresh == row.stored for row in graded),
        differences=[row for row in graded if row.fresh != row.stored],
        ungraded=[row for row in rows if row.fresh == "grader_error" != row.stored],
        warnings=warnings,
        run_again=shlex.join(again),
    )


def _verified(bundle: Bundle, path: Path) -> ReplayResult:
    manifest = bundle.run.manifest
    return ReplayResult(
        manifest.id, sha256_of(path), len(bundle.index.files), len(manifest.task_names)
    )


def _refuse_mounts(run: Run) -> None:
    """Builds have the network, so a task could send away whatever it has mounted."""
    tasks = [task for stored in with_confirmations(run) for task in stored.tasks()]
    if mounts := sorted({path for task in tasks for path in task.facts.environment.mounts}):
        raise FairtrialError(
            f"this bundle's tasks ask to read {format_list(mounts, len(mounts))} on this machine",
            "If you trust it with that, pass `--allow-mounts`.",
        )


def _holds(folder: Path, sha256: str, path: Path) -> bool:
    """Whether this bundle is unpacked here. If it is not, the folder must be empty."""
    if (mark := folder / _UNPACKED).is_file() and mark.read_text() == sha256:
        return True
    # An empty file is what a shell makes first for `> result.json`.
    if others := sorted(
        entry.name
        for entry in folder.iterdir()
        if not entry.is_file()
        or entry.name == CONFIG_NAME
        or (entry.stat().st_size and not entry.samefile(path))
    ):
        raise FairtrialError(
            f"a bundle is replayed in an empty folder, and this one holds {format_list(others, 3)}",
            f"mkdir replay && cd replay && fairtrial replay {shlex.quote(str(path.resolve()))}",
        )
    return False


def _unpack(bundle: Bundle, tasks: Sequence[Task], folder: Path, path: Path) -> None:
    try:
        unpack(bundle, tasks, folder)
        commits = {
            c for found in bundle.index.histories if not found.submodule for c in found.commits
        }
        if lost := [task.id for task in tasks if task.facts.base not in commits]:
            raise GitError(f"it lacks the commit that task {lost[0]} starts from")
    except GitError as error:
        raise FairtrialError(error.cause, "Get the bundle again.", path) from None


def _grade(
    site: TrialContext, run: Run, jobs: int | None, progress: Progress
) -> list[RegradedTrial]:
    manifest, tasks = run.manifest, {task.id: task for task in run.tasks()}
    last = manifest.last_grader
    rules = TrialSettings(manifest.contract.seed, last.grading_envelope, last.regression_scope)
    problems = prove_tasks(site, list(tasks.values()), rules, jobs, progress)
    alike: dict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for history in run.histories():
        if (attempt := history.counted) and attempt.grading:
            alike[attempt.task, digest(run.read(attempt, PATCH))].append(attempt)
    rows: list[RegradedTrial] = []

    def work(attempts: list[Attempt]) -> Grading:
        if problem := problems.get(attempts[0].task):
            return Grading(grade="grader_error", detail=problem.cause)
        grader = site.grader(tasks[attempts[0].task], rules)
        try:
            changes = apply_patch(grader.bench.base.tree, run.read(attempts[0], PATCH) or b"")
        except GitError as error:
            return Grading(grade="grader_error", detail=f"its patch does not apply: {error.cause}")
        if changes == grader.bench.fix:
            # As in a run: regressions are measured against the reference, so it can have none.
            grader = site.grader(grader.task, dataclasses.replace(rules, regression_scope=()))
        return grader.grade(changes, use_cache=False)

    def done(attempts: list[Attempt], fresh: Grading) -> None:
        rows.extend(
            RegradedTrial(manifest.id, *a.key, a.grade, fresh.grade, fresh.detail) for a in attempts
        )
        progress.step()

    progress.stage("Grading distinct patches", len(alike))
    for_each(site.sandbox, jobs, alike.values(), work, done)
    return sorted(rows, key=lambda row: (row.arm, row.task, row.trial))
