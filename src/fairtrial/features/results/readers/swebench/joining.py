"""Join the files that describe one trial: its run's report, its own report, its trajectory."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial
from fairtrial.features.results.readers.swebench.details import InstanceReport, run_folder
from fairtrial.features.results.readers.swebench.runs import Submission
from fairtrial.features.results.readers.trajectories import Trajectory
from fairtrial.features.results.source import TrialArtifacts
from fairtrial.output.format import format_list
from fairtrial.output.warnings import WarningCode

TrialFile = TypeVar("TrialFile", InstanceReport, Trajectory)
_TRIAL_FOLDERS = ("logs", "trajs", "trajectories")


def join_files(files: Sequence[ImportedFile]) -> list[ImportedFile]:
    """Return the files with each trial once. Reports with no run are gathered by their folder."""
    reports = [file for file in files if isinstance(file, InstanceReport)]
    trajectories = [file for file in files if isinstance(file, Trajectory)]
    joined = _without_summaries(
        [f for f in files if not isinstance(f, InstanceReport | Trajectory)]
    )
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
    return [*joined, *_attach(joined, trajectories)]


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
            run.arm = run.arm._replace(
                conditions=trajectory_arms[0].conditions | run.arm.conditions
            )
            for trial in run.trials:
                trial.arm = run.arm
    return unattached


def _possible_runs(runs: list[Submission], file: InstanceReport | Trajectory) -> list[Submission]:
    """Return the runs that a trial's file names, or lies beside, or was given together with."""
    if isinstance(file, InstanceReport) and file.run_name:
        return [run for run in runs if run.path.stem == file.run_name]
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
