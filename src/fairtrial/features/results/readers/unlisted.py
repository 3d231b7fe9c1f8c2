"""A SWE-bench submission names only some of its failures. The rest must still count."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial
from fairtrial.output.format import plural


def complete(readings: Sequence[ImportedFile], others: Sequence[Collection[str]]) -> None:
    """`others` are the tasks of sources that name them all."""
    lists = [
        {*reading.tasks} for reading in readings if reading.tasks and not _is_own(reading, readings)
    ]
    lists += [{r.task for r in x.results} for x in readings if not x.is_open and not x.is_part]
    lists += [{*tasks} for tasks in others]
    short = [reading for reading in readings if reading.is_open]
    own = {id(r): {x.task for x in r.results} | _predicted(r, readings) for r in short}
    for reading in short:
        known, size = own[id(reading)], reading.size
        fitting = [tasks for tasks in lists if known <= tasks and size in (None, len(tasks))]
        if fitting:
            tasks = max(fitting, key=len)
        elif size:
            # A task that nobody resolved counts the same under any name.
            tasks = known.union(*(own[id(other)] for other in short if other.size == size))
            tasks = tasks if len(tasks) <= size else known
            tasks |= {f"unlisted-{number + 1}" for number in range(min(size, 10**5) - len(tasks))}
        elif _predicted(reading, readings):
            tasks = known
            reading.warnings.append(
                f"{reading.path.name} is scored on the {plural(len(tasks), 'task')} that it or its "
                "predictions name. A task that it skipped is not counted."
            )
        else:
            raise FairtrialError(
                "names the resolved tasks, but not how many there were in all",
                "Also name the dataset's instances (.json or .jsonl), or a run report on it.",
                reading.path,
            )
        _fill(reading, tasks, is_absent=False)
    for reading in readings:
        if reading.system and reading.path.is_dir():
            _complete_logs(reading, readings)


def _fill(reading: ImportedFile, tasks: Collection[str], is_absent: bool) -> None:
    assert reading.system
    unseen = sorted({*tasks} - {result.task for result in reading.results})
    reading.results += (
        ImportedTrial(reading.system, task, False, is_absent=is_absent) for task in unseen
    )


def _complete_logs(reading: ImportedFile, readings: Sequence[ImportedFile]) -> None:
    """The harness writes no report for a patch that is empty or does not apply."""
    _fill(reading, [log.parent.name for log in reading.path.glob("*/run_instance.log")], True)
    known = {result.task for result in reading.results}
    lists = [
        other.tasks for other in readings if "pred" in other.path.name and known <= {*other.tasks}
    ]
    if lists:
        _fill(reading, min(lists, key=len), True)
    else:
        reading.warnings.append(
            f"{reading.path.name} has logs but no run report or predictions, "
            "so its rate leaves out any instance whose patch was empty, and may be too high. "
            "Name either of them too."
        )


def join_shards(readings: Sequence[ImportedFile]) -> list[ImportedFile]:
    """Runs of one system that share out the tasks between them are one run."""
    partial: dict[object, list[ImportedFile]] = defaultdict(list)
    for reading in readings:
        if any(result.is_absent for result in reading.results):
            partial[reading.results[0].system.key].append(reading)
    for first, *rest in partial.values():
        results = [result for shard in (first, *rest) for result in shard.results]
        ran = [result for result in results if not result.is_absent]
        if rest and len({result.task for result in ran}) == len(ran):
            first.results = list({result.task: result for result in (*results, *ran)}.values())
            for shard in (first, *rest):
                shard.published, shard.results = None, shard.results if shard is first else []
    return [reading for reading in readings if reading.results or reading.warnings]


def _is_own(listing: ImportedFile, readings: Sequence[ImportedFile]) -> bool:
    return "pred" in listing.path.name and any(
        r.is_open and r.home == listing.home for r in readings
    )


def _predicted(reading: ImportedFile, readings: Sequence[ImportedFile]) -> set[str]:
    beside = (
        other for other in readings if other.home == reading.home and "pred" in other.path.name
    )
    return {task for other in beside for task in other.tasks}
