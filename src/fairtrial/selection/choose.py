"""Choose tasks by name, size and state, or draw a sample of them."""

import fnmatch
from collections import Counter
from collections.abc import Mapping, Sequence

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.output.format import plural
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.base import digest
from fairtrial.records.manifest import RunSelection
from fairtrial.records.task import REAL_FAILURE, Task
from fairtrial.selection.fairness import describe_unfair_tasks, is_unfair
from fairtrial.selection.families import families
from fairtrial.selection.size import lines_of, size_name

_SHORTEST_COMMIT_PREFIX = 4


def split_patterns(arguments: Sequence[str]) -> list[str]:
    """Return the patterns in arguments that may each hold several, separated by commas."""
    return [part.strip() for argument in arguments for part in argument.split(",")]


def matching_ids(commits: Mapping[str, str | None], patterns: Sequence[str]) -> set[str]:
    """Return the task ids that match a glob, or whose commit in `commits` starts with it."""
    chosen = set()
    for pattern in split_patterns(patterns):
        ids = {id for id in commits if fnmatch.fnmatchcase(id, pattern)}
        prefix = pattern.rstrip("*").lower()
        if not ids and len(prefix) >= _SHORTEST_COMMIT_PREFIX:
            ids = {id for id, commit in commits.items() if (commit or "").startswith(prefix)}
        if not ids:
            raise FairtrialError(f"no task matches '{pattern}'", did_you_mean(pattern, commits))
        chosen |= ids
    return chosen


def matching_tasks(tasks: Sequence[Task], patterns: Sequence[str]) -> list[Task]:
    """Return the tasks that match a pattern, or all of them if there is no pattern."""
    if not tasks:
        raise FairtrialError("the suite has no tasks", "Run `fairtrial mine` first.")
    chosen = matching_ids({task.id: task.facts.commit for task in tasks}, patterns)
    return [task for task in tasks if task.id in chosen or not patterns]


def choose_tasks(
    project: Project, selection: RunSelection, progress: Progress, *, may_resume: bool = False
) -> list[Task]:
    """Return the tasks to run: those selected, less the retired, held-out and unfair ones."""
    suite = _as_in_unfinished_run(project, progress) if may_resume else project.tasks()
    matched = matching_tasks(suite, selection.tasks)
    active = [task for task in matched if not task.facts.retired]
    if not active:
        fix = "Mine new ones, or `fairtrial tasks retire --undo ID`."
        raise FairtrialError("all these tasks are retired", fix)
    active = _of_the_wanted_kind(active, selection)
    tasks = [task for task in active if task.facts.held_out == selection.held_out]
    if not tasks and selection.held_out:
        fix = "Run `fairtrial tasks hold-out --share 20%`."
        raise FairtrialError("none of these tasks is held out", fix)
    if not tasks:
        raise FairtrialError("all these tasks are held out", "Pass `--held-out`, which is counted.")
    if not selection.held_out and len(tasks) < len(active):
        progress.note(f"Runs leave out {plural(len(active) - len(tasks), 'held-out task')}.")
    if not selection.flagged:
        tasks = _without_unfair(tasks, split_patterns(selection.tasks), progress)
    return _sample(tasks, selection.sample, project.settings.seed) if selection.sample else tasks


def _of_the_wanted_kind(tasks: list[Task], selection: RunSelection) -> list[Task]:
    """Apply `--size` and `--real-failures`."""
    if sizes := selection.sizes:
        tasks = [task for task in tasks if size_name(lines_of(task)) in sizes]
        if not tasks:
            fix = f"Mine some: `fairtrial mine --size {','.join(sizes)} --want 50`."
            raise FairtrialError(f"none of these tasks is {' or '.join(sizes)}", fix)
    if selection.real_failures:
        tasks = [task for task in tasks if task.has_flag(REAL_FAILURE)]
        if not tasks:
            cause = "none of these tasks comes from a conversation in which an agent was corrected"
            raise FairtrialError(cause, "Run `fairtrial mine --conversations PATH`.")
    return tasks


def _as_in_unfinished_run(project: Project, progress: Progress) -> list[Task]:
    """Return the suite's tasks, without the corrections made since an unfinished run began."""
    tasks = project.tasks()
    runs = project.runs.all()
    if not runs or runs[-1].manifest.totals.ended:
        return tasks
    run = runs[-1]
    earlier = {
        id: run.task(id)
        for id, entry in run.manifest.suite.tasks.items()
        if project.suite.has_earlier_version(id, entry.hash)
    }
    if not earlier or not any(history.counted for history in run.histories()):
        return tasks
    progress.note(
        f"Run {run.manifest.id} began before the correction of {plural(len(earlier), 'task')}, and "
        "keeps its own versions. `--new` starts a run on the corrected ones."
    )
    return [earlier.get(task.id, task) for task in tasks]


def _without_unfair(tasks: list[Task], named: Sequence[str], progress: Progress) -> list[Task]:
    """Leave out the tasks whose prompts seem unfair, except those that are named in full."""
    unfair = [task for task in tasks if is_unfair(task) and task.id not in named]
    fix = "Edit their prompts, `fairtrial tasks accept ID`, or pass `--include-flagged`."
    if len(unfair) == len(tasks):
        raise FairtrialError(f"there is no task to run. {describe_unfair_tasks(unfair)}", fix)
    if unfair:
        progress.note(f"{describe_unfair_tasks(unfair)} {fix}")
    unfair_ids = {task.id for task in unfair}
    return [task for task in tasks if task.id not in unfair_ids]


def draw_held_out(project: Project, share: float) -> list[str]:
    """Return the ids of the further tasks to hold out, so that `share` of the usable ones are."""
    usable = [task for task in project.suite.tasks() if not (task.facts.retired or is_unfair(task))]
    available = [task for task in usable if not task.facts.held_out]
    already_held_out = len(usable) - len(available)
    count = max(0, round(share * len(usable)) - already_held_out)
    # A task that stays in ordinary runs would give its relatives away.
    family_of = families(project.suite.tasks())
    drawn: dict[str, None] = {}
    sample = _sample(available, count, "held out")
    for task in sorted(sample, key=lambda task: task.id in family_of):
        if len(drawn) < count:
            relatives = [id for id in family_of if family_of[id] == family_of.get(task.id)]
            drawn |= dict.fromkeys([task.id, *relatives])
    return list(drawn)


def _sample(tasks: Sequence[Task], size: int, seed: object) -> list[Task]:
    """Draw tasks with the categories in proportion, and the same ones each time."""
    totals = Counter(task.facts.category for task in tasks)
    drawn: Counter[str] = Counter()
    # How far down its own shuffled category each task is, from 0 to 1.
    depths = {}
    for task in sorted(tasks, key=lambda task: digest(seed, task.id)):
        category = task.facts.category
        depths[task.id] = drawn[category] / totals[category]
        drawn[category] += 1
    chosen = sorted(depths, key=lambda id: depths[id])[:size]
    return [task for task in tasks if task.id in chosen]
