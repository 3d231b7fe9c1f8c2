"""Add the failures that a SWE-bench submission does not list, since they must still count."""

from collections.abc import Collection, Sequence

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial
from fairtrial.features.results.readers.swebench.runs import Submission, TaskList
from fairtrial.features.results.readers.trajectories import Trajectory
from fairtrial.output.format import plural
from fairtrial.output.warnings import WarningCode

_MAX_TASKS = 100_000


def add_unlisted_tasks(files: Sequence[ImportedFile], others: Sequence[Collection[str]]) -> None:
    """Complete each run from a dataset that fits it. `others` are the tasks of other sources."""
    runs = [file for file in files if isinstance(file, Submission)]
    incomplete = [run for run in runs if run.omits_failures]
    task_lists = [file for file in files if isinstance(file, TaskList)]
    predictions = [file for file in task_lists if file.is_predictions]
    # A run's own predictions may skip tasks, so they do not stand for its dataset.
    own = {run: [p for p in predictions if p.path.parent == run.home] for run in incomplete}
    datasets = [file.tasks for file in task_lists if not any(file in own[run] for run in own)]
    datasets += [_tasks(f) for f in files if f not in own and not isinstance(f, Trajectory)]
    datasets += map(set, others)
    named = {run: _tasks(run).union(*(file.tasks for file in own[run])) for run in incomplete}
    for run, tasks in named.items():
        fitting = [d for d in datasets if tasks <= d and run.size in (None, len(d))]
        if fitting:
            tasks = max(fitting, key=len)
        elif run.size:
            pooled = tasks.union(*(named[other] for other in named if other.size == run.size))
            tasks = _padded(pooled if len(pooled) <= run.size else tasks, run.size)
        elif any(file.tasks for file in own[run]):
            run.warn(
                WarningCode.MISSING_RESULTS,
                f"{run.path.name} is scored on the {plural(len(tasks), 'task')} that it or its "
                "predictions name. A task that it skipped is not counted.",
            )
        else:
            cause = "names the resolved tasks, but not how many there were in all"
            fix = "Also name the dataset's instances (.json or .jsonl), or a run report on it."
            raise FairtrialError(cause, fix, run.path)
        _add_failures(run, tasks)
    for run in runs:
        if run.path.is_dir():
            _complete_logs(run, predictions)


def _tasks(file: ImportedFile) -> set[str]:
    return {trial.task for trial in file.trials}


def _padded(tasks: set[str], size: int) -> set[str]:
    """Invent names up to `size`: a task that nobody resolved counts the same under any name."""
    return tasks | {f"unlisted-{n + 1}" for n in range(min(size, _MAX_TASKS) - len(tasks))}


def _add_failures(run: Submission, tasks: set[str]) -> set[str]:
    """Add an unresolved trial for each of the tasks that the run lacks, and return those tasks."""
    missing = tasks - _tasks(run)
    run.trials += [ImportedTrial(run.arm, task, resolved=False) for task in sorted(missing)]
    return missing


def _complete_logs(run: Submission, predictions: Sequence[TaskList]) -> None:
    """Complete a folder of logs, which has no report for a patch that is empty or did not apply."""
    started = {log.parent.name for log in run.path.glob("*/run_instance.log")}
    run.no_verdict |= _add_failures(run, started)
    if fitting := [file.tasks for file in predictions if _tasks(run) <= file.tasks]:
        run.no_verdict |= _add_failures(run, min(fitting, key=len))
    else:
        run.warn(
            WarningCode.MISSING_RESULTS,
            f"{run.path.name} has logs but no run report or predictions, so its rate leaves out "
            "any instance whose patch was empty, and may be too high. Name either of them too.",
        )
