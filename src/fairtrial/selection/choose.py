"""Which of the suite's tasks a command works on."""

import fnmatch
from collections import Counter
from collections.abc import Mapping, Sequence

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.output.format import plural
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.base import digest
from fairtrial.records.manifest import RunSelection
from fairtrial.records.task import Task
from fairtrial.selection.fairness import is_unfair, left_out


def patterns_in(given: Sequence[str]) -> list[str]:
    return [part.strip() for each in given for part in each.split(",")]


def matching_ids(commits: Mapping[str, str | None], patterns: Sequence[str]) -> set[str]:
    """Tasks by a glob on their id, or by the start of the commit that `commits` gives them."""
    chosen = set()
    for pattern in patterns_in(patterns):
        found = {id for id in commits if fnmatch.fnmatchcase(id, pattern)}
        prefix = pattern.rstrip("*").lower()
        if not found and len(prefix) >= 4:
            found = {id for id, commit in commits.items() if (commit or "").startswith(prefix)}
        if not found:
            raise FairtrialError(f"no task matches '{pattern}'", did_you_mean(pattern, commits))
        chosen |= found
    return chosen


def matching(tasks: Sequence[Task], patterns: Sequence[str]) -> list[Task]:
    """All of them, if there is no pattern."""
    if not tasks:
        raise FairtrialError("the suite has no tasks", "Run `fairtrial mine` first.")
    chosen = matching_ids({task.id: task.facts.commit for task in tasks}, patterns)
    return [task for task in tasks if task.id in chosen or not patterns]


def choose_tasks(project: Project, choice: RunSelection, progress: Progress) -> list[Task]:
    """A flagged task that is named in full is wanted, flag or no flag."""
    named = patterns_in(choice.tasks)
    tasks = [
        task for task in matching(project.suite.tasks(), choice.tasks) if not task.facts.retired
    ]
    if not tasks:
        raise FairtrialError(
            "all these tasks are retired", "Mine new ones, or `fairtrial tasks retire --undo ID`."
        )
    if not (split := [task for task in tasks if task.facts.held_out == choice.held_out]):
        if choice.held_out:
            raise FairtrialError(
                "none of these tasks is held out", "Run `fairtrial tasks hold-out --share 20%`."
            )
        raise FairtrialError("all these tasks are held out", "Pass `--held-out`, which is counted.")
    if not choice.held_out and len(split) < len(tasks):
        progress.note(f"Runs leave out {plural(len(tasks) - len(split), 'held-out task')}.")
    unfair = [
        task for task in split if is_unfair(task) and not choice.flagged and task.id not in named
    ]
    fix = "Edit their prompts, `fairtrial tasks accept ID`, or pass `--include-flagged`."
    if len(unfair) == len(split):
        raise FairtrialError(f"there is no task to run. {left_out(unfair)}", fix)
    if unfair:
        progress.note(f"{left_out(unfair)} {fix}")
    fair = [task for task in split if task.id not in {other.id for other in unfair}]
    return _sampled(fair, choice.sample, project.settings.seed) if choice.sample else fair


def draw_held_out(project: Project, share: float) -> list[str]:
    tasks = [task for task in project.suite.tasks() if not (task.facts.retired or is_unfair(task))]
    free = [task for task in tasks if not task.facts.held_out]
    more = max(0, round(share * len(tasks)) - (len(tasks) - len(free)))
    return [task.id for task in _sampled(free, more, "held out")]


def _sampled(tasks: Sequence[Task], size: int, seed: object) -> list[Task]:
    """The same draw each time, with the categories in proportion."""
    totals, seen, places = Counter(task.facts.category for task in tasks), Counter[str](), {}
    for task in sorted(tasks, key=lambda task: digest(seed, task.id)):
        places[task.id] = seen[task.facts.category] / totals[task.facts.category]
        seen[task.facts.category] += 1
    chosen = sorted(places, key=places.__getitem__)[:size]
    return [task for task in tasks if task.id in chosen]
