"""Other tools' results as one source: each trial once, in its arm, on a task that pairs."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers import values
from fairtrial.features.results.readers.arms import about_arms, arms_of, rename
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial
from fairtrial.features.results.readers.joining import join
from fairtrial.features.results.readers.search import ScanResult
from fairtrial.features.results.readers.unlisted import complete, join_shards
from fairtrial.features.results.source import Source, Trial
from fairtrial.output.format import format_list, plural


def assemble(found: Sequence[ScanResult], other_tasks: Sequence[Collection[str]] = ()) -> Source:
    readings = join([reading for each in found for reading in each.readings])
    complete(readings, other_tasks)
    if not any(reading.results for reading in readings):
        said = [warning for reading in readings for warning in reading.warnings]
        cause = said[0] if said else "names tasks, but holds no results."
        fix = "Name a file that holds a result for each trial."
        raise FairtrialError(cause.removesuffix("."), fix, None if said else found[0].root)
    for each in found:
        if each.name:
            rename(each.name, [reading for reading in readings if reading.root == each.root])
    readings = join_shards(readings)
    warnings = [*_checks(readings), *_drop_copies(readings)]
    results = [result for reading in readings for result in reading.results]
    arms, prefixes = arms_of(readings), _prefixes(results)
    trials, ungraded, counts = list[Trial](), list[Trial](), Counter[tuple[str, str, bool]]()
    by_task: dict[str, list[ImportedTrial]] = defaultdict(list)
    for result in results:
        arm, task = arms[result.system.key].name, prefixes.get(result.dataset, "") + result.task
        counts[key := (arm, task, result.resolved is None)] += 1
        if result.resolved is None:
            ungraded.append(_trial(result, arm, task, counts[key]))
        else:
            trials.append(_trial(result, arm, task, counts[key]))
            by_task[task].append(result)
    several = len({same[0].dataset for same in by_task.values()} - {None}) > 1
    tasks = {
        task: first.about._replace(
            hash=None, category=first.about.category or (first.dataset if several else None)
        )
        for task, (first, *_) in by_task.items()
    }
    if prefixes:
        warnings.append(
            f"Tasks of {format_list(map(str, prefixes))} share ids but are not known to be the same, so "
            "they are not paired. If they are, `fairtrial export csv` gives ids that you can edit."
        )
    if changed := [
        t for t, same in by_task.items() if len({r.about.hash for r in same} - {None}) > 1
    ]:
        warnings.append(
            f"These tasks differ between runs, and are paired by name: {format_list(changed, 3)}."
        )
    if ungraded:
        warnings.append(
            f"No rate counts the {plural(len(ungraded), 'trial')} with no grade. Name the grader's "
            "report beside a trajectory to score it; `fairtrial audit` needs none."
        )
    shown = {trial.arm for trial in trials or ungraded}
    return Source(
        format_list((each.root.name for each in found), 3),
        {info.name: info for info in arms.values() if info.name in shown},
        tasks,
        trials,
        warnings=list(dict.fromkeys([*warnings, *about_arms(readings, arms), *_skipped(found)])),
        stop=next((result.early_stop for result in results if result.early_stop), None),
        unfinished=any(reading.unfinished for reading in readings),
        ungraded=ungraded,
    )


def _trial(result: ImportedTrial, arm: str, task: str, number: int) -> Trial:
    return Trial(
        arm,
        task,
        number,
        bool(result.resolved),
        result.stop,
        "resolved" if result.resolved else result.grade,
        seconds=result.seconds,
        cost_usd=result.cost_usd,
        tokens_in=result.tokens_in,
        tokens_out=result.tokens_out,
        work=result.work,
    )


def _checks(readings: Sequence[ImportedFile]) -> Iterator[str]:
    unplanned: dict[str, list[str]] = defaultdict(list)
    for reading in readings:
        name, results = reading.path.name, reading.results
        if reading.system and results:
            name = results[0].system.info.name
        elif name.startswith("result"):
            name = f"{reading.path.parent.name}/{name}"
        yield from reading.warnings
        yield from values.disagreement(name, reading.published, results)
        if absent := [result.task for result in results if result.is_absent]:
            passes, others = sum(bool(r.resolved) for r in results), len(results) - len(absent)
            yield (
                f"{name} has no verdict on {plural(len(absent), 'task')}, which count as "
                f"unresolved, as in SWE-bench: {format_list(absent, 3)}. It resolved {passes:,} of the "
                f"other {others:,}."
            )
        if reading.planned and len(results) != reading.planned[0]:
            unplanned[reading.planned[1]].append(f"{name} has {len(results):,}")
    for planned, sizes in unplanned.items():
        yield f"{planned}, but {format_list(sizes, 12)}. A rate covers the results that are there."


def _drop_copies(readings: Sequence[ImportedFile]) -> Iterator[str]:
    """The later name stays: a retried log is named after its time, and a rescored one is longer."""
    seen, copied, overruled = dict[str | None, ImportedTrial](), list[str](), list[str]()
    for reading in sorted(readings, key=lambda reading: reading.path.stem, reverse=True):
        copies = [result for result in reading.results if result.id and result.id in seen]
        if copies:
            agree = all(copy.resolved == seen[copy.id].resolved for copy in copies)
            (copied if agree else overruled).append(reading.path.name)
            reading.results = [r for r in reading.results if not r.id or r.id not in seen]
            reading.unfinished &= bool(reading.results)
        seen |= {result.id: result for result in reading.results}
    if copied:
        yield f"Trials that another file repeats are counted once: {format_list(copied, 3)}."
    if overruled:
        yield (
            f"A later file grades the trials of {format_list(overruled, 3)} differently, and is used "
            "instead. Name one file to choose."
        )


def _prefixes(results: Sequence[ImportedTrial]) -> dict[str | None, str]:
    """Task 1 of one dataset is not task 1 of another, unless their content mostly agrees."""
    contents: dict[str, dict[str, str]] = defaultdict(dict)
    for result in results:
        if result.dataset:
            contents[result.dataset][result.task] = result.about.hash or result.dataset
    prefixes: dict[str | None, str] = {}
    for (a, ours), (b, theirs) in itertools.combinations(contents.items(), 2):
        shared = ours.keys() & theirs.keys()
        if 2 * sum(ours[task] != theirs[task] for task in shared) > len(shared):
            prefixes |= {a: f"{a}/", b: f"{b}/"}
    return prefixes


def _skipped(found: Sequence[ScanResult]) -> Iterator[str]:
    """Only files whose names promise results: a folder of results holds much else."""
    words = ("result", "report", "eval")
    paths = [
        str(path.relative_to(each.root))
        for each in found
        for path in each.skipped
        if any(word in path.name.lower() for word in words)
    ]
    if paths:
        yield f"Not read, as they are in no format that we know: {format_list(paths, 3)}."
