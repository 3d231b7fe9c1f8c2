"""Join the files that describe one SWE-bench run, and add the failures that none of them lists."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial, TaskSets
from fairtrial.features.results.readers.swebench.files import InstanceReport, Submission, TaskList
from fairtrial.features.results.readers.trajectories import Trajectory
from fairtrial.features.results.readers.values import run_folder
from fairtrial.features.results.source import TrialArtifacts
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import WarningCode

TrialFile = TypeVar("TrialFile", InstanceReport, Trajectory)
_MAX_TASKS = 100_000
_TRIAL_FOLDERS = ("logs", "trajs", "trajectories")


def join(files: list[ImportedFile], other_tasks: TaskSets) -> list[ImportedFile]:
    """Return the files with each trial once. Reports with no run are gathered by their folder."""
    reports = [file for file in files if isinstance(file, InstanceReport)]
    trajectories = [file for file in files if isinstance(file, Trajectory)]
    others = [file for file in files if not isinstance(file, InstanceReport | Trajectory)]
    joined = _without_summaries(others)
    by_folder: dict[Path, Submission] = {}
    for report in _attach(joined, reports):
        folder = report.folder
        (trial,) = report.trials
        if folder not in by_folder:
            home = folder.parent if folder.name == "logs" else folder
            by_folder[folder] = Submission(folder, arm=trial.arm, home=home, root=report.root)
        by_folder[folder].trials.append(trial)
        if not report.has_verdict:
            by_folder[folder].no_verdict.add(trial.task)
    joined += by_folder.values()
    joined += _attach(joined, trajectories)
    _add_unlisted_tasks(joined, other_tasks)
    return joined


def _without_summaries(files: list[ImportedFile]) -> list[ImportedFile]:
    """Drop each results.json that has per-instance details, which say the same and more."""
    runs = [file for file in files if isinstance(file, Submission)]
    details_by_home = {run.home: run for run in runs if run.path.stem == "per_instance_details"}
    summaries = [run for run in runs if run.path.stem == "results" and run.home in details_by_home]
    for summary in summaries:
        details = details_by_home[summary.home]
        details.published_rate = summary.published_rate
        differing = {trial.task for trial in details.trials if trial.resolved}
        differing ^= {trial.task for trial in summary.trials if trial.resolved}
        _warn_of_conflicts(details, summary.path, sorted(differing))
    return [file for file in files if file not in summaries]


def _attach(files: Sequence[ImportedFile], trial_files: Sequence[TrialFile]) -> list[TrialFile]:
    """Add what each trial's own file says to its run. Return those that fit no trial of a run."""
    runs = [file for file in files if isinstance(file, Submission)]
    by_run: dict[Submission, dict[str, list[TrialFile]]] = defaultdict(lambda: defaultdict(list))
    unattached = []
    for file in trial_files:
        candidates = _possible_runs(runs, file)
        if len(candidates) == 1:
            by_run[candidates[0]][file.trials[0].task].append(file)
        else:
            unattached.append(file)
    for run in runs:
        trials = {trial.task: trial for trial in run.trials}
        conflicts = []
        trajectory_arms = []
        for task, task_files in by_run[run].items():
            if run.omits_failures and task not in trials:
                trials[task] = ImportedTrial(run.arm, task, resolved=False)
                run.trials.append(trials[task])
            if len(task_files) > 1 or task not in trials:
                unattached += task_files
                continue
            (record,) = task_files[0].trials
            if record.resolved is None:
                trajectory_arms.append(record.arm)
            elif record.resolved != trials[task].resolved:
                conflicts.append(task)
                trials[task].resolved = record.resolved
                trials[task].grade = None
            _fill_gaps(trials[task], record)
        _warn_of_conflicts(run, run.path, conflicts)
        if len(set(trajectory_arms)) == 1:  # Trajectories that agree describe the run's arm.
            conditions = trajectory_arms[0].conditions | run.arm.conditions
            run.arm = run.arm._replace(conditions=conditions)
            for trial in run.trials:
                trial.arm = run.arm
    return unattached


def _possible_runs(runs: list[Submission], file: InstanceReport | Trajectory) -> list[Submission]:
    """Return the runs that a trial's file names, or lies beside, or was given together with."""
    if isinstance(file, InstanceReport) and file.run:
        # Several arms' runs may have one name. The harness writes each beside its `logs` folder.
        namesakes = [run for run in runs if run.path.stem == file.run]
        beside = [run for run in namesakes if run.path.parent == file.folder.parents[2].parent]
        return beside or namesakes
    folder = run_folder(file.path, file.trials[0].task)
    homes = (folder, folder.parent) if folder.name in _TRIAL_FOLDERS else (folder,)
    beside = [run for run in runs if run.home in homes]
    if not beside and isinstance(file, Trajectory) and all(run.root != file.root for run in runs):
        return runs
    return beside


def _fill_gaps(trial: ImportedTrial, record: ImportedTrial) -> None:
    """Give a trial what another record of it knows and it does not."""
    for name in ("stop", "grade", "cost_usd", "tokens_in", "tokens_out"):
        if getattr(trial, name) is None:
            setattr(trial, name, getattr(record, name))
    if trial.read_artifacts and record.read_artifacts:
        trial.read_artifacts = partial(_read_both, trial.read_artifacts, record.read_artifacts)
    else:
        trial.read_artifacts = record.read_artifacts


def _read_both(*readers: Callable[[], TrialArtifacts]) -> TrialArtifacts:
    fields = zip(*(read() for read in readers), strict=True)
    return TrialArtifacts._make(first or second for first, second in fields)


def _warn_of_conflicts(run: Submission, report: Path, tasks: Sequence[str]) -> None:
    if names := format_list(tasks, 3):
        text = f"{report.name} disagrees with the trials' own records, which we use: {names}."
        run.warn(WarningCode.RESULTS_DISAGREE, text)


def pool_shards(files: list[ImportedFile]) -> None:
    """Move the trials of an arm's runs into the first of them, if they share out the tasks."""
    shards_by_arm = defaultdict(list)
    for file in files:
        if isinstance(file, Submission) and file.no_verdict:
            shards_by_arm[file.trials[0].arm].append(file)
    for shards in shards_by_arm.values():
        graded = [t for shard in shards for t in shard.trials if t.task not in shard.no_verdict]
        graded_by_task = {trial.task: trial for trial in graded}
        if len(shards) == 1 or len(graded_by_task) < len(graded):
            continue
        trials = {trial.task: trial for shard in shards for trial in shard.trials} | graded_by_task
        for shard in shards:
            shard.published_rate = None
            shard.trials = []
        shards[0].trials = list(trials.values())
        shards[0].no_verdict = trials.keys() - graded_by_task.keys()


def _add_unlisted_tasks(files: Sequence[ImportedFile], others: TaskSets) -> None:
    """Complete each run from a dataset that fits it. `others` are the tasks of other sources."""
    runs = [file for file in files if isinstance(file, Submission)]
    incomplete = [run for run in runs if run.omits_failures]
    task_lists = [file for file in files if isinstance(file, TaskList)]
    predictions = [file for file in task_lists if "pred" in file.path.name]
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
