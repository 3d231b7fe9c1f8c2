"""Which of the suite's tasks a command works on."""

from __future__ import annotations

import fnmatch
from collections import Counter
from collections.abc import Sequence

from fairtrial.errors import FairtrialError
from fairtrial.records.base import digest, nearest
from fairtrial.records.task import Task
from fairtrial.workflows.project import Project


def matching(tasks: Sequence[Task], patterns: Sequence[str]) -> list[Task]:
    """Tasks by a glob on their id, or by the start of their commit's hash."""
    if not tasks:
        raise FairtrialError("the suite has no tasks", "Run `fairtrial mine` first.")
    chosen = set()
    for pattern in (part.strip() for given in patterns for part in given.split(",")):
        found = {task.id for task in tasks if fnmatch.fnmatchcase(task.id, pattern)}
        prefix = pattern.rstrip("*").lower()
        found = found or {
            t.id for t in tasks if len(prefix) >= 4 and (t.facts.commit or "").startswith(prefix)
        }
        if not found:
            raise FairtrialError(
                f"no task matches '{pattern}'", nearest(pattern, (t.id for t in tasks))
            )
        chosen |= found
    return [task for task in tasks if task.id in chosen or not patterns]


def choose_tasks(
    project: Project, patterns: Sequence[str], sample: int | None = None
) -> list[Task]:
    tasks = matching(project.suite.tasks(), patterns)
    return _sampled(tasks, sample, project.settings.seed) if sample else tasks


def _sampled(tasks: Sequence[Task], size: int, seed: int | None) -> list[Task]:
    """The same draw each time, with the categories in proportion."""
    totals, seen, places = Counter(task.facts.category for task in tasks), Counter[str](), {}
    for task in sorted(tasks, key=lambda task: digest(seed, task.id)):
        places[task.id] = seen[task.facts.category] / totals[task.facts.category]
        seen[task.facts.category] += 1
    chosen = sorted(places, key=places.__getitem__)[:size]
    return [task for task in tasks if task.id in chosen]
