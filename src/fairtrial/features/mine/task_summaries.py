"""How tasks and rejected commits are summarised, by `mine` and by `tasks` alike."""

from collections import Counter
from collections.abc import Sequence

from fairtrial.output.blocks import Block, Paragraph
from fairtrial.output.format import plural
from fairtrial.records.task import UNLIKE_PUBLISHED, Rejection, Task
from fairtrial.selection.fairness import all_flags, describe_unfair_tasks, is_unfair

_TASK_KEYS = (
    "id title commit base date category targets quarantined repository passages accepted "
    "held_out retired"
)
_REJECTION_KEYS = "commit title kind reason fix"
_ENVIRONMENT_FLAGS = ("other_runtime", "no_canary", "check_visible")
_MAX_ENVIRONMENT_WARNINGS = 3


def task_json(task: Task) -> dict[str, object]:
    """Return a task as `--json` prints it."""
    flags = all_flags(task)
    is_set_aside = task.facts.retired or task.facts.held_out or is_unfair(task)
    return task.facts.model_dump(mode="json", include=set(_TASK_KEYS.split())) | {
        "prompt": task.prompt,
        "flags": list(dict.fromkeys(flag.name for flag in flags)),
        "flag_evidence": {flag.name: flag.evidence for flag in flags},
        "runs_by_default": not is_set_aside and (task.facts.accepted or not _is_unlike(task)),
        "prompt_kind": task.prompt_kind,
        "hash": task.hash,
    }


def rejection_json(rejection: Rejection) -> dict[str, object]:
    """Return a rejected commit as `--json` prints it."""
    return rejection.model_dump(mode="json", include=set(_REJECTION_KEYS.split()))


def task_state(task: Task) -> str:
    """Return the word that lists show for a task's state; it is empty for an ordinary task."""
    if task.facts.retired:
        return "retired"
    if is_unfair(task):
        return "flagged"
    if task.facts.held_out:
        return "held out"
    if task.facts.accepted:
        return "accepted"
    return "unlike" if _is_unlike(task) else ""


def flag_summary(tasks: Sequence[Task]) -> list[Block]:
    """Say which tasks are left out as unfair, and give the commonest environment warnings."""
    blocks: list[Block] = []
    if unfair := [task for task in tasks if is_unfair(task) and not task.facts.retired]:
        text = (
            f"{describe_unfair_tasks(unfair)} `fairtrial tasks show ID` says why; "
            "edit its prompt.md, or "
            "`fairtrial tasks accept ID`."
        )
        blocks.append(Paragraph(text))
    flags = [flag for task in tasks for flag in task.facts.flags]
    counts = Counter(flag.evidence for flag in flags if flag.name in _ENVIRONMENT_FLAGS)
    for evidence, count in counts.most_common(_MAX_ENVIRONMENT_WARNINGS):
        blocks.append(Paragraph(f"{plural(count, 'task')}: {evidence}.", "warning"))
    return blocks


def _is_unlike(task: Task) -> bool:
    """Whether an imported task behaves here unlike it did where it was published."""
    return any(flag.name in UNLIKE_PUBLISHED for flag in task.facts.flags)
