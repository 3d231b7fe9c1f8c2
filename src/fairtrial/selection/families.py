"""Which tasks are related, and so are one piece of evidence between them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from fairtrial.output.format import format_list, plural
from fairtrial.records.task import Task


def families(tasks: Sequence[Task]) -> dict[str, str]:
    """Return the family of each task that shares a change or a ticket with another.

    A family is named after the first of its tasks' ids.
    """
    leaders = {task.id: task.id for task in tasks}

    def leader_of(id: str) -> str:
        while leaders[id] != id:
            id = leaders[id]
        return id

    holders: dict[tuple[str, str], str] = {}
    for task in tasks:
        facts = task.facts
        for shared in filter(None, (facts.commit, *facts.commits, *facts.tickets)):
            other = holders.setdefault((facts.repository, shared), task.id)
            first, second = sorted([leader_of(other), leader_of(task.id)])
            leaders[second] = first
    family_of = {id: leader_of(id) for id in leaders}
    sizes = Counter(family_of.values())
    return {id: family for id, family in family_of.items() if sizes[family] > 1}


def shared_targets_warning(tasks: Sequence[Task]) -> str | None:
    """Return a warning if tasks that count as independent have a target in common."""
    family_of = families(tasks)
    holders = defaultdict(list)
    for task in tasks:
        if task.check:
            continue  # All check scripts have the same target.
        for target in task.facts.targets:
            holders[task.facts.repository, target].append(task.id)
    shared = [ids for ids in holders.values() if len({family_of.get(id, id) for id in ids}) > 1]
    if not (ids := list(dict.fromkeys(id for group in shared for id in group))):
        return None
    return (
        f"{plural(len(ids), 'task')} share a target with another ({format_list(ids, 4)}). They "
        "count as independent, so if they are about one problem, intervals are a little too narrow."
    )
