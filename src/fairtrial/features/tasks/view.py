"""Tasks, and the commits that gave none."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from fairtrial.files.trees import text_of
from fairtrial.output.blocks import (
    Block,
    Heading,
    Paragraph,
    TableBlock,
    Verbatim,
    next_step,
    warnings,
)
from fairtrial.output.format import format_list, plural, shortened
from fairtrial.records.task import UNLIKE_PUBLISHED, Rejection, Task
from fairtrial.selection.fairness import all_flags, is_unfair, left_out


def task_json(task: Task) -> dict[str, object]:
    facts = task.facts
    shown = {
        "id",
        "title",
        "commit",
        "base",
        "date",
        "category",
        "targets",
        "quarantined",
        "repository",
        "passages",
        "accepted",
        "held_out",
        "retired",
    }
    return facts.model_dump(mode="json", include=shown) | {
        "prompt": task.prompt,
        "flags": list(dict.fromkeys(flag.name for flag in all_flags(task))),
        "flag_evidence": {flag.name: flag.evidence for flag in all_flags(task)},
        "runs_by_default": _state_of(task) in ("", "accepted"),
        "prompt_kind": task.prompt_kind,
        "hash": task.hash,
    }


def rejection_json(rejection: Rejection) -> dict[str, object]:
    return rejection.model_dump(mode="json", include={"commit", "title", "kind", "reason", "fix"})


def _state_of(task: Task) -> str:
    facts = task.facts
    states = {
        "retired": facts.retired,
        "flagged": is_unfair(task),
        "held out": facts.held_out,
        "accepted": facts.accepted,
        "unlike": any(flag.name in UNLIKE_PUBLISHED for flag in facts.flags),
    }
    return next((state for state, holds in states.items() if holds), "")


def task_list(tasks: Sequence[Task]) -> list[Block]:
    width = 52 - max((len(task.id) for task in tasks), default=0)
    rows = [
        [t.id, t.facts.category, _state_of(t), shortened(t.facts.title, max(width, 20))]
        for t in tasks
    ]
    return [TableBlock(["task", "category", "state", "title"], rows)] if rows else []


def flag_summary(tasks: Sequence[Task]) -> list[Block]:
    blocks: list[Block] = []
    if unfair := [task for task in tasks if is_unfair(task) and not task.facts.retired]:
        text = (
            f"{left_out(unfair)} `fairtrial tasks show ID` says why; edit its prompt.md, or "
            "`fairtrial tasks accept ID`."
        )
        blocks.append(Paragraph(text))
    others = Counter(
        flag.evidence
        for task in tasks
        for flag in task.facts.flags
        if flag.name in ("other_runtime", "no_canary", "check_visible")
    )
    return blocks + [
        Paragraph(f"{plural(count, 'task')}: {evidence}.", "warning")
        for evidence, count in others.most_common(3)
    ]


def added(
    tasks: Sequence[Task], drafts: Mapping[str, str], known: Sequence[str], folder: Path
) -> list[Block]:
    if not drafts:
        return [*_added(tasks, known), _read_the_first(tasks)]
    how = (
        f"Drafts are in {folder}. "
        "Write a base in draft.yaml, and a check as a script `check` or as `tests.patch`."
    )
    return [
        *_added(tasks, known),
        TableBlock(["draft", "state"], [list(row) for row in drafts.items()]),
        Paragraph(how),
        next_step(f"fairtrial tasks add {next(iter(drafts))}"),
    ]


def imported(
    tasks: Sequence[Task], known: Sequence[str], left_out: Mapping[str, Sequence[str]]
) -> list[Block]:
    """Published instances as tasks. `left_out` gives ids by reason."""
    said = [
        f"{task.id}: {flag.evidence}"
        for task in tasks
        for flag in task.facts.flags
        if flag.name in UNLIKE_PUBLISHED
    ]
    said += [
        f"Left out {plural(len(ids), 'instance')} ({format_list(ids, 12)}): {reason}"
        for reason, ids in left_out.items()
    ]
    return [*_added(tasks, known), *warnings(said), _read_the_first(tasks)]


def _added(tasks: Sequence[Task], known: Sequence[str]) -> list[Block]:
    already = f"; the suite had {len(known)} already" if known else ""
    unproven = [
        f"{task.id} has no reference fix, so nothing shows that it can be solved."
        for task in tasks
        if not task.fix
    ]
    return [
        Paragraph(f"Added {plural(len(tasks), 'task')}{already}.", "strong"),
        *task_list(tasks),
        *flag_summary(tasks),
        *warnings(unproven),
    ]


def _read_the_first(tasks: Sequence[Task]) -> Block:
    return next_step(f"fairtrial tasks show {tasks[0].id}" if tasks else "fairtrial tasks")


def rejection_list(rejected: Sequence[Rejection]) -> list[Block]:
    rows = [[r.commit[:8], shortened(r.title, 28), r.reason] for r in rejected]
    return [TableBlock(["commit", "title", "reason"], rows, "rll")] if rows else []


def task_detail(task: Task, folder: Path) -> list[Block]:
    facts, environment = task.facts, task.facts.environment
    sources = ", ".join(dict.fromkeys(passage.source for passage in facts.passages))
    runs_on = (environment.toolchain, environment.runtime, environment.runner)
    rows = [
        ["commit", facts.commit or "none"],
        ["base", facts.base],
        ["date", f"{facts.date:%Y-%m-%d}"],
        ["category", facts.category],
        ["prompt", f"{task.prompt_kind} ({sources})" if sources else task.prompt_kind],
        ["environment", " ".join(dict.fromkeys(filter(None, runs_on)))],
        *([f"flag {flag.name}", flag.evidence] for flag in all_flags(task)),
    ]
    if state := _state_of(task):
        rows.append(["state", f"{state}: {facts.retired}" if facts.retired else state])
    blocks: list[Block] = [
        Heading(task.id),
        TableBlock(["", ""], rows),
        Heading("Prompt"),
        Verbatim(task.prompt),
    ]
    for title, tests in (("Targets", facts.targets), ("Quarantined as flaky", facts.quarantined)):
        blocks += [Heading(title), Verbatim("\n".join(tests))] if tests else []
    for title, patch in (
        ("Check", task.check),
        ("Hidden tests", task.tests),
        ("Reference fix", task.fix),
    ):
        blocks += [Heading(title), Verbatim(text_of(patch), is_diff=True)] if patch else []
    return [*blocks, Paragraph(f"Its files, which you can edit: {folder}", "quiet")]
