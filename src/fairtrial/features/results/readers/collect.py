"""Find the results in files and folders, and assemble other tools' files into one source."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.readers.arms import ImportedArm, resolve_arms
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial, InputFile, TaskSets
from fairtrial.features.results.readers.registry import READERS
from fairtrial.features.results.readers.table import read_as_last_resort
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.files.text import is_packed
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.store.runs import MANIFEST, Run

_MAX_FILES = 200_000
_SUFFIXES = tuple(suffix for reader in READERS for suffix in reader.suffixes)
_NAME_A_FORMAT = (
    f"Name a run, or results as one of: {'; '.join(reader.title for reader in READERS)}. "
    "For totals, use `fairtrial leaderboard`."
)


@dataclass
class ScanResult:
    """What a path holds: complete `sources`, and `files` that have yet to be assembled."""

    root: Path
    arm_name: str | None
    arm_by_path: dict[Path, str | None]
    was_read_before: bool = False
    files: list[ImportedFile] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    covered: set[Path] = field(default_factory=set)

    def visit(self, path: Path) -> bool:
        """Record a path, and return whether it is new. One reached in two ways is read once."""
        real_path = path.resolve()
        if real_path not in self.arm_by_path:
            self.arm_by_path[real_path] = self.arm_name
            return True
        if self.arm_name and self.arm_by_path[real_path] not in (None, self.arm_name):
            cause = f"is named both {self.arm_by_path[real_path]} and {self.arm_name}"
            raise FairtrialError(cause, "Give each arm results of its own.", path)
        self.was_read_before = True
        return False

    def covers(self, folder: Path) -> bool:
        """Return whether what has been read makes it needless to read a folder."""
        return folder in self.covered or folder.parent in self.covered


def scan_path(root: Path, arm_name: str | None, arm_by_path: dict[Path, str | None]) -> ScanResult:
    """Read a file or folder. `arm_by_path` gathers what is read, with the user's name for each."""
    scan = ScanResult(root, arm_name, arm_by_path)
    file = InputFile(root)
    if root.is_dir():
        _read_folder(scan)
    elif scan.visit(root) and not _read_file(scan, file):
        if is_packed(file.head):
            fix = "Unpack an archive, or save a spreadsheet as CSV, and name that."
            raise file.error("is an archive or a spreadsheet, which we do not open", fix)
        source = read_as_last_resort(file)
        if not source:
            raise file.error("is in no format that we know", _NAME_A_FORMAT)
        scan.sources.append(source)
    if not (scan.files or scan.sources or scan.was_read_before):
        raise FairtrialError("holds no results that we can read", _NAME_A_FORMAT, root)
    return scan


def _read_file(scan: ScanResult, file: InputFile) -> bool:
    """Add a file's results to the scan. Return False if no reader recognises it."""
    for reader in READERS:
        contents = reader.read(file)
        for content in contents:
            if isinstance(content, Source):
                scan.sources.append(content)
                continue
            content.root = scan.root
            scan.files.append(content)
            if content.covers:
                scan.covered.add(content.covers)
        if contents:
            return True
    if not is_packed(file.head) and not file.text.strip():
        raise file.error("is empty", "Copy or download it again, or remove it.")
    if file.head.lstrip().startswith(b"<"):
        raise file.error("is a web page or XML", "Download the raw file.")
    return False


def _read_folder(scan: ScanResult) -> None:
    entries = 0
    for top, subfolders, names in os.walk(scan.root, onerror=_raise, followlinks=True):
        folder = Path(top)
        if not scan.visit(folder):
            subfolders.clear()
            continue
        entries += len(names) + 1
        if entries > _MAX_FILES:
            cause = f"holds more than {_MAX_FILES:,} files"
            raise FairtrialError(cause, "Name the folders that hold the results.", scan.root)
        if MANIFEST in names and "ledger.sqlite" in names:
            scan.sources.append(read_run(Run(folder)))
            scan.covered.add(folder)
        # A file that heads its folder goes first, as it may make the others needless.
        for name in sorted(names, key=lambda name: (not name.startswith("result"), name)):
            path = folder / name
            if scan.covers(folder):
                break
            if name.startswith(".") or not name.lower().endswith(_SUFFIXES) or not path.is_file():
                continue
            if scan.visit(path) and not _read_file(scan, InputFile(path, scan.root)):
                scan.skipped.append(path)
        visible = [n for n in subfolders if not n.startswith(".") and n != "node_modules"]
        subfolders[:] = [] if scan.covers(folder) else sorted(visible)


def _raise(error: OSError) -> None:
    raise error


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
