"""One arm's results in each of its runs, on the tasks that those share."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.history.changes import Change, changes_between
from fairtrial.features.results.measures import Measures
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.source import Source, Trial
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.format import format_list
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode
from fairtrial.project import Project
from fairtrial.records.attempt import RETRIED
from fairtrial.records.estimate import Estimate
from fairtrial.records.manifest import run_number
from fairtrial.stats import drift
from fairtrial.store.runs import Run


@json_keys("run date trials resolve_rate cost_per_trial_usd median_seconds judge_agreement changes")
@dataclass(frozen=True)
class Point:
    """An arm in one run, on the shared tasks, and what had changed since the run before."""

    run: str
    date: datetime
    trials: int
    resolve_rate: Estimate
    cost_per_trial_usd: Estimate
    median_seconds: Estimate
    judge_agreement: Estimate | None
    changes: Sequence[Change]


@json_keys("measure run")
@dataclass(frozen=True)
class Alarm:
    """The run at which a fall in the pass rate, or a rise in cost, was established."""

    measure: Literal["resolve_rate", "cost"]
    run: str


@json_keys("arm tasks runs alarms warnings warning_codes", warnings="warning_texts")
@dataclass(frozen=True)
class History(HasWarnings):
    """An arm over time. `tasks` are those on which every one of its `runs` is shown."""

    arm: str
    tasks: list[str]
    runs: list[Point]
    alarms: list[Alarm]
    warnings: Sequence[CodedWarning]


def history(project: Project, arm: str, since: str | None = None) -> History:
    """Return an arm's history, from its first run or from the one named."""
    arm, runs = _runs_of(project, arm, since)
    sources = {run.manifest.id: _only(read_run(run), arm) for run in runs}
    whole = {name: source for name, source in sources.items() if _is_whole(source)}
    if not whole:
        raise FairtrialError(f"{arm} has no run that went to its end", "Run `fairtrial run`.")
    shown, shared = _with_shared_tasks(whole)
    points, previous = [], None
    for name in shown:
        source = _on_tasks(whole[name], shared)
        points.append(
            _point(source, arm, changes_between(previous, source, arm) if previous else [])
        )
        previous = source
    partial = [name for name in sources if name not in whole]
    warnings = list(_warnings(partial, [name for name in whole if name not in shown]))
    assert previous
    return History(arm, sorted(previous.tasks), points, list(_alarms(whole)), warnings)


def _runs_of(project: Project, typed: str, since: str | None) -> tuple[str, list[Run]]:
    project.runs.find()  # Raises if there is none.
    first = project.runs.find(since).root.name if since else ""
    runs = [run for run in project.runs.all() if run.root.name >= first]
    names = list(dict.fromkeys(name for run in runs for name in run.manifest.arms))
    matches = [typed] if typed in names else [n for n in names if n.lower() == typed.lower()]
    if not matches:
        raise FairtrialError(f"no run has an arm called '{typed}'", did_you_mean(typed, names))
    return matches[0], [run for run in runs if matches[0] in run.manifest.arms]


def _only(source: Source, arm: str) -> Source:
    """Return one arm's trials, without those lost to an outage, which is no change in the agent."""
    trials = [trial for trial in source.trials if trial.arm == arm and trial.stop not in RETRIED]
    return replace(source, arms={arm: source.arms[arm]}, trials=trials, weights={}, level=None)


def _is_whole(source: Source) -> bool:
    """Return whether a run's end did not depend on its results, which would bias them."""
    return bool(source.trials) and not (source.unfinished or source.early_stop or source.dropped)


def _hashes(source: Source) -> set[str]:
    return {source.tasks[trial.task].hash or trial.task for trial in source.trials}


def _with_shared_tasks(sources: dict[str, Source]) -> tuple[list[str], set[str]]:
    """Return the runs to show and the tasks that they share: at least half of the latest's."""
    *earlier, latest = sources
    shown, shared = [latest], _hashes(sources[latest])
    fewest = len(shared) / 2
    for name in reversed(earlier):
        if len(common := shared & _hashes(sources[name])) >= fewest:
            shown, shared = [name, *shown], common
    return shown, shared


def _on_tasks(source: Source, hashes: set[str]) -> Source:
    tasks = {name: task for name, task in source.tasks.items() if task.hash in hashes}
    return replace(source, tasks=tasks, trials=[t for t in source.trials if t.task in tasks])


def _point(source: Source, arm: str, changes: Sequence[Change]) -> Point:
    assert source.manifest
    measures = Measures(ResultsTable(source), arm)
    judge = measures.judge_scores()
    return Point(
        run=source.manifest.id,
        date=source.manifest.totals.started,
        trials=len(source.trials),
        resolve_rate=measures.resolve_rate(),
        cost_per_trial_usd=measures.cost_per_trial(),
        median_seconds=measures.time_quantile(0.5),
        judge_agreement=judge.agreement if judge and judge.compared else None,
        changes=changes,
    )


def _alarms(sources: dict[str, Source]) -> Iterator[Alarm]:
    """Yield the alarms that have fired. Each task is compared only with its own past."""

    def series(value_of: Callable[[Trial], float | None]) -> drift.Series:
        runs: list[dict[str, list[float]]] = []
        for source in sources.values():
            runs.append(defaultdict(list))
            for trial in source.trials:
                if (value := value_of(trial)) is not None:
                    runs[-1][source.tasks[trial.task].hash or trial.task].append(value)
        return runs

    names = list(sources)
    if (index := drift.first_fall_in_rate(series(lambda trial: trial.resolved))) is not None:
        yield Alarm("resolve_rate", names[index])
    if (index := drift.first_rise_in_cost(series(lambda trial: trial.whole_cost))) is not None:
        yield Alarm("cost", names[index])


def _warnings(partial: Sequence[str], with_other_tasks: Sequence[str]) -> Iterator[CodedWarning]:
    if partial:
        text = f"Runs that are unfinished or stopped early are not used: {_numbers(partial)}."
        yield CodedWarning(WarningCode.UNFINISHED, text)
    if with_other_tasks:
        numbers = _numbers(with_other_tasks)
        text = f"Runs that share few tasks with the latest are not shown: {numbers}."
        note = "The alarm still uses the tasks that they do share."
        yield CodedWarning(WarningCode.UNEVEN_TASKS, f"{text} {note}")


def _numbers(runs: Sequence[str]) -> str:
    return format_list(map(run_number, runs))
