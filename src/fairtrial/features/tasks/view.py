"""What the `tasks` commands print, as blocks and as JSON."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fairtrial.features.mine.task_summaries import (
    flag_summary,
    rejection_json,
    task_json,
    task_state,
)
from fairtrial.files.json_access import Json
from fairtrial.files.trees import text_of
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, next_step
from fairtrial.output.format import dollars, format_list, plural, shortened
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.records.task import UNLIKE_PUBLISHED, Rejection, Task
from fairtrial.selection.fairness import all_flags

if TYPE_CHECKING:  # Listing tasks should not load the miner.
    from fairtrial.features.tasks.add import AddedTasks

_ID_AND_TITLE_WIDTH = 52
_MIN_TITLE_WIDTH = 20


def suite_json(tasks: Sequence[Task], rejections: Sequence[Rejection]) -> Json:
    """Return the document of `tasks --json`."""
    return {"tasks": list(map(task_json, tasks)), "rejected": list(map(rejection_json, rejections))}


def suite_blocks(
    tasks: Sequence[Task], rejections: Sequence[Rejection], *, list_rejected: bool
) -> list[Block]:
    """Return a table of the tasks, or of the rejected commits, and a summary of both."""
    table = _rejection_table(rejections) if list_rejected else _task_table(tasks)
    counts = f"{plural(len(tasks), 'task')}; {plural(len(rejections), 'commit')} rejected."
    advice = "fairtrial mine"
    if tasks:
        advice = f"`fairtrial tasks show {tasks[0].id}`, or `fairtrial check`"
    return [*table, Paragraph(counts), *flag_summary(tasks), next_step(advice)]


def _task_table(tasks: Sequence[Task]) -> list[Block]:
    if not tasks:
        return []
    id_width = max(len(task.id) for task in tasks)
    title_width = max(_ID_AND_TITLE_WIDTH - id_width, _MIN_TITLE_WIDTH)
    rows = [
        [task.id, task.facts.category, task_state(task), shortened(task.facts.title, title_width)]
        for task in tasks
    ]
    return [TableBlock(["task", "category", "state", "title"], rows)]


def _rejection_table(rejections: Sequence[Rejection]) -> list[Block]:
    rows = [[entry.commit[:8], shortened(entry.title, 28), entry.reason] for entry in rejections]
    return [TableBlock(["commit", "title", "reason"], rows, "rll")] if rows else []


def task_detail_json(task: Task) -> Json:
    """Return the document of `tasks show --json`."""
    fix = text_of(task.fix) if task.fix else None
    return task_json(task) | {"tests": text_of(task.tests), "fix": fix}


def task_detail_blocks(task: Task, folder: Path) -> list[Block]:
    """Return everything about one task."""
    facts = task.facts
    sources = ", ".join(dict.fromkeys(passage.source for passage in facts.passages))
    runs_on = (facts.environment.toolchain, facts.environment.runtime, facts.environment.runner)
    rows = [
        ["commit", facts.commit or "none"],
        ["base", facts.base],
        ["date", f"{facts.date:%Y-%m-%d}"],
        ["category", facts.category],
        ["prompt", f"{task.prompt_kind} ({sources})" if sources else task.prompt_kind],
        ["environment", " ".join(dict.fromkeys(filter(None, runs_on)))],
        *([f"flag {flag.name}", flag.evidence] for flag in all_flags(task)),
    ]
    if state := task_state(task):
        rows.append(["state", f"{state}: {facts.retired}" if facts.retired else state])
    blocks: list[Block] = [Heading(task.id), TableBlock(["", ""], rows)]
    blocks += [Heading("Prompt"), Verbatim(task.prompt)]
    for title, tests in (("Targets", facts.targets), ("Quarantined as flaky", facts.quarantined)):
        if tests:
            blocks += [Heading(title), Verbatim("\n".join(tests))]
    patches = {"Check": task.check, "Hidden tests": task.tests, "Reference fix": task.fix}
    for title, patch in patches.items():
        if patch:
            blocks += [Heading(title), Verbatim(text_of(patch), is_diff=True)]
    blocks.append(Paragraph(f"Its files, which you can edit: {folder}", "quiet"))
    return [*blocks, next_step("edit its prompt.md if it is unfair, then `fairtrial check`")]


def new_state_blocks(state: str, ids: Sequence[str]) -> list[Block]:
    """Return a line that says which tasks were accepted, retired or held out."""
    return [Paragraph(f"{state}: {format_list(ids)}."), next_step("fairtrial tasks")]


def added_json(added: "AddedTasks") -> Json:
    """Return the document of `tasks add --json`."""
    drafts = [{"id": id, "needs": problem} for id, problem in added.problems.items()]
    return {"tasks": list(map(task_json, added.tasks)), "drafts": drafts}


def added_blocks(added: "AddedTasks", drafts_folder: Path) -> list[Block]:
    """Return the new tasks, and what each unfinished draft still needs."""
    if not added.problems:
        return [*_new_task_blocks(added), _suggest_reading(added.tasks)]
    rows = [[id, problem] for id, problem in added.problems.items()]
    instructions = (
        f"Drafts are in {drafts_folder}. "
        "Write a base in draft.yaml, and a check as a script `check` or as `tests.patch`."
    )
    table = TableBlock(["draft", "state"], rows)
    advice = next_step(f"fairtrial tasks add {rows[0][0]}")
    return [*_new_task_blocks(added), table, Paragraph(instructions), advice]


def imported_json(added: "AddedTasks") -> Json:
    """Return the document of `tasks add --swebench --json`."""
    groups = _ids_by_problem(added).items()
    left_out = [{"id": id, "reason": problem} for problem, ids in groups for id in ids]
    tasks = list(map(task_json, added.tasks))
    return {"tasks": tasks, "drafts": [], "known": added.existing_ids, "left_out": left_out}


def imported_blocks(added: "AddedTasks") -> list[Block]:
    """Return the imported instances, how they differ here, and why others were left out."""
    warnings = [
        CodedWarning(WarningCode.TARGETS_DIFFER, f"{task.id}: {flag.evidence}")
        for task in added.tasks
        for flag in task.facts.flags
        if flag.name in UNLIKE_PUBLISHED
    ]
    for problem, ids in _ids_by_problem(added).items():
        text = f"Left out {plural(len(ids), 'instance')} ({format_list(ids, 12)}): {problem}"
        warnings.append(CodedWarning(WarningCode.TASKS_LEFT_OUT, text))
    return [*_new_task_blocks(added), *warning_blocks(warnings), _suggest_reading(added.tasks)]


def _ids_by_problem(added: "AddedTasks") -> dict[str, list[str]]:
    groups = defaultdict(list)
    for id, problem in added.problems.items():
        groups[problem].append(id)
    return groups


def _new_task_blocks(added: "AddedTasks") -> list[Block]:
    tasks = added.tasks
    already = f"; the suite had {len(added.existing_ids)} already" if added.existing_ids else ""
    headline = Paragraph(f"Added {plural(len(tasks), 'task')}{already}.", "strong")
    problem = "has no reference fix, so nothing shows that it can be solved."
    unproven = [task.id for task in tasks if not task.fix]
    warnings = [CodedWarning(WarningCode.NO_REFERENCE_FIX, f"{id} {problem}") for id in unproven]
    return [headline, *_task_table(tasks), *flag_summary(tasks), *warning_blocks(warnings)]


def _suggest_reading(tasks: Sequence[Task]) -> Block:
    return next_step(f"fairtrial tasks show {tasks[0].id}" if tasks else "fairtrial tasks")


def rewrite_notice(model: str, tasks: Sequence[Task]) -> str:
    """Return the sentence that says what `tasks rewrite` will send to the model."""
    return f"{model} will be sent the prompts and hidden tests of {plural(len(tasks), 'task')}."


def rewritten_json(tasks: Sequence[Task], cost_usd: float | None) -> Json:
    """Return the document of `tasks rewrite --json`."""
    return {"tasks": list(map(task_json, tasks)), "cost_usd": cost_usd}


def rewritten_blocks(tasks: Sequence[Task], cost_usd: float | None) -> list[Block]:
    """Return how many prompts a model wrote, and at what cost."""
    summary = Paragraph(f"{plural(len(tasks), 'prompt')} model-written; cost: {dollars(cost_usd)}.")
    return [summary, *flag_summary(tasks), next_step("read them, with `fairtrial tasks show ID`")]
