"""Assemble other tools' files into one source, with each trial counted once."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.readers.arms import ImportedArm, resolve_arms
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial, TaskSets
from fairtrial.features.results.readers.collect import ScanResult
from fairtrial.features.results.readers.registry import READERS
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import CodedWarning, WarningCode


def assemble(scans: Sequence[ScanResult], other_tasks: TaskSets = ()) -> Source:
    """Return the scans' imported files as a source. `other_tasks` are those of other sources."""
    files = _joined_files(scans, other_tasks)
    warnings = [warning for file in files for warning in file.warnings]
    warnings += _check_planned(files)
    arms = resolve_arms(trial.arm for file in files for trial in file.trials)
    warnings += _drop_copies(files, arms)
    imported = [trial for file in files for trial in file.trials]
    warnings += _separate_datasets(imported)
    tasks, task_warnings = _tasks([trial for trial in imported if trial.resolved is not None])
    warnings += task_warnings
    graded: list[Trial] = []
    ungraded: list[Trial] = []
    counts: Counter[tuple[str, str, bool]] = Counter()
    for trial in imported:
        arm = arms[trial.arm].name
        is_graded = trial.resolved is not None
        counts[arm, trial.task, is_graded] += 1
        destination = graded if is_graded else ungraded
        destination.append(_as_trial(trial, arm, counts[arm, trial.task, is_graded]))
    if ungraded:
        text = (
            f"No rate counts the {plural(len(ungraded), 'trial')} with no grade. Name the grader's "
            "report beside a trajectory to score it; `fairtrial audit` needs none."
        )
        warnings.append(CodedWarning(WarningCode.UNGRADED_TRIALS, text))
    warnings += _pooling_warnings(files, arms)
    warnings += _skipped_warnings(scans)
    arm_names = {trial.arm for trial in graded or ungraded}
    early_stops = [trial.early_stop for trial in imported if trial.early_stop]
    return Source(
        format_list((scan.root.name for scan in scans), 3),
        {info.name: info for info in arms.values() if info.name in arm_names},
        tasks,
        graded,
        warnings=list(dict.fromkeys(warnings)),
        early_stop=early_stops[0] if early_stops else None,
        unfinished=any(file.unfinished for file in files),
        ungraded=ungraded,
    )


def _joined_files(scans: Sequence[ScanResult], other_tasks: TaskSets) -> list[ImportedFile]:
    """Return the files after each reader has joined its own, with the user's names for arms."""
    files = [file for scan in scans for file in scan.files]
    for reader in READERS:
        if reader.join:
            files = reader.join(files, other_tasks)
    if not any(file.trials for file in files):
        fix = "Name a file that holds a result for each trial."
        if reasons := [warning.text for file in files for warning in file.warnings]:
            raise FairtrialError(reasons[0].removesuffix("."), fix)
        raise FairtrialError("names tasks, but holds no results", fix, scans[0].root)
    for scan in scans:
        if scan.arm_name:
            _name_arms(scan.arm_name, [t for f in files if f.root == scan.root for t in f.trials])
    for reader in READERS:
        if reader.pool:
            reader.pool(files)
    for file in files:
        file.finish()
    return [file for file in files if file.trials or file.warnings]


def _name_arms(name: str, trials: Sequence[ImportedTrial]) -> None:
    """Give the user's name to the trials' only arm, or make it the prefix of several."""
    trials = [trial for trial in trials if trial.resolved is not None] or trials
    has_several_arms = len({trial.arm for trial in trials}) > 1
    origin = Path(name)
    for trial in trials:
        if has_several_arms:
            trial.arm = trial.arm._replace(name=f"{name}/{trial.arm.name}")
        else:
            trial.arm = trial.arm._replace(name=name, origin=origin)


def _as_trial(trial: ImportedTrial, arm: str, number: int) -> Trial:
    return Trial(
        arm,
        trial.task,
        number,
        bool(trial.resolved),
        trial.stop,
        "resolved" if trial.resolved else trial.grade,
        seconds=trial.seconds,
        cost_usd=trial.cost_usd,
        tokens_in=trial.tokens_in,
        tokens_out=trial.tokens_out,
        read_artifacts=trial.read_artifacts,
    )


def _check_planned(files: Sequence[ImportedFile]) -> Iterator[CodedWarning]:
    sizes_by_plan = defaultdict(list)
    for file in files:
        if file.planned:
            count, plan = file.planned
            if len(file.trials) != count:
                sizes_by_plan[plan].append(f"{file.label} has {len(file.trials):,}")
    for plan, sizes in sizes_by_plan.items():
        text = f"{plan}, but {format_list(sizes, 12)}. A rate covers the results that are there."
        yield CodedWarning(WarningCode.MISSING_RESULTS, text)


def _drop_copies(
    files: Sequence[ImportedFile], arms: dict[ImportedArm, ArmInfo]
) -> Iterator[CodedWarning]:
    """Keep each of an arm's trials only in the file whose name sorts last, and yield warnings.

    That file is the newest: a retried log is named after its time, and a rescored one has a suffix.
    """

    def identity(trial: ImportedTrial) -> tuple[str, str | None]:
        return arms[trial.arm].name, trial.id

    outcomes: dict[tuple[str, str | None], bool | None] = {}
    repeated: list[str] = []
    overruled: list[str] = []
    for file in sorted(files, key=lambda file: file.path.stem, reverse=True):
        if copies := [trial for trial in file.trials if identity(trial) in outcomes]:
            if all(copy.resolved == outcomes[identity(copy)] for copy in copies):
                repeated.append(file.path.name)
            else:
                overruled.append(file.path.name)
            file.trials = [trial for trial in file.trials if identity(trial) not in outcomes]
            file.unfinished = file.unfinished and bool(file.trials)
        outcomes |= {identity(trial): trial.resolved for trial in file.trials if trial.id}
    if names := format_list(repeated, 3):
        text = f"Trials that another file repeats are counted once: {names}."
        yield CodedWarning(WarningCode.DUPLICATE_TRIALS, text)
    if names := format_list(overruled, 3):
        text = f"A later file grades the trials of {names} differently, and is used instead."
        yield CodedWarning(WarningCode.RESULTS_DISAGREE, f"{text} Name one file to choose.")


def _separate_datasets(trials: Sequence[ImportedTrial]) -> Iterator[CodedWarning]:
    """Prefix tasks with their dataset where datasets share ids for mostly different content."""
    hashes: dict[str, dict[str, str]] = defaultdict(dict)
    for trial in trials:
        if trial.dataset:
            hashes[trial.dataset][trial.task] = trial.task_info.hash or trial.dataset
    clashing = []
    for first, second in itertools.combinations(hashes, 2):
        shared = hashes[first].keys() & hashes[second].keys()
        if sum(hashes[first][task] != hashes[second][task] for task in shared) > len(shared) / 2:
            clashing += [first, second]
    datasets = dict.fromkeys(clashing)
    for trial in trials:
        if trial.dataset in datasets:
            trial.task = f"{trial.dataset}/{trial.task}"
    if datasets:
        yield CodedWarning(
            WarningCode.TASKS_NOT_PAIRED,
            f"Tasks of {format_list(datasets)} share ids but are not known to be the same, so "
            "they are not paired. If they are, `fairtrial export csv` gives ids that you can edit.",
        )


def _tasks(trials: Sequence[ImportedTrial]) -> tuple[dict[str, TaskInfo], list[CodedWarning]]:
    """Return the tasks, and warnings. If there are several datasets, each is a category."""
    by_task = defaultdict(list)
    for trial in trials:
        by_task[trial.task].append(trial)
    has_several_datasets = len({first.dataset for first, *_ in by_task.values()} - {None}) > 1
    tasks = {}
    changed = []
    for task, repeats in by_task.items():
        info = repeats[0].task_info
        dataset = repeats[0].dataset if has_several_datasets else None
        tasks[task] = info._replace(hash=None, category=info.category or dataset)
        if len({trial.task_info.hash for trial in repeats} - {None}) > 1:
            changed.append(task)
    text = f"These tasks differ between runs, and are paired by name: {format_list(changed, 3)}."
    return tasks, [CodedWarning(WarningCode.TASKS_CHANGED, text)] if changed else []


def _skipped_warnings(scans: Sequence[ScanResult]) -> Iterator[CodedWarning]:
    """Warn of unread files whose names promise results. A folder of results holds much else."""
    paths = [
        str(path.relative_to(scan.root))
        for scan in scans
        for path in scan.skipped
        if any(word in path.name.lower() for word in ("result", "report", "eval"))
    ]
    if paths:
        text = f"Not read, as they are in no format that we know: {format_list(paths, 3)}."
        yield CodedWarning(WarningCode.INPUT_IGNORED, text)


def _pooling_warnings(
    files: list[ImportedFile], arms: dict[ImportedArm, ArmInfo]
) -> Iterator[CodedWarning]:
    """Yield warnings of runs that were pooled in one arm, and of namesakes that were not."""
    tasks_by_run: dict[str, dict[Path, set[object]]] = defaultdict(lambda: defaultdict(set))
    for file in files:
        for trial in file.trials:
            if trial.resolved is not None:
                tasks_by_run[arms[trial.arm].name][file.path].add((trial.dataset, trial.task))
    pooled = []
    for name, runs in tasks_by_run.items():
        if len(set().union(*runs.values())) < sum(map(len, runs.values())):
            pooled.append(f"{name} ({format_list(_distinguishing_parts(list(runs)), 2)})")
    if pooled:
        text = f"Several runs count as trials of one arm: {format_list(pooled)}."
        yield CodedWarning(WarningCode.ARMS_POOLED, f"{text} NAME=PATH keeps them apart.")
    namesakes: dict[str, dict[str, Conditions]] = defaultdict(dict)
    for arm, info in arms.items():
        if info.name in tasks_by_run:
            namesakes[arm.name][info.name] = info.conditions
    for group in namesakes.values():
        first, *others = group.values()
        if others:
            differing = sorted({change.name for other in others for change in first.diff(other)})
            reason = f", as they differ in {format_list(differing, 4)}" if differing else ""
            places = _distinguishing_parts([next(iter(tasks_by_run[name])) for name in group])
            names = format_list(f"{n} (from {p})" for n, p in zip(group, places, strict=True))
            yield CodedWarning(WarningCode.ARMS_KEPT_APART, f"Kept apart{reason}: {names}.")


def _distinguishing_parts(paths: Sequence[Path]) -> Sequence[str]:
    """Return each path's first part that is not the same in all of them."""
    for parts in zip(*(path.parts for path in paths), strict=False):
        if len(set(parts)) > 1:
            return parts
    return [path.name for path in paths]
