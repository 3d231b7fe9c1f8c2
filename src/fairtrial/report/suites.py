"""Tasks, and the commits that gave none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fairtrial.records.base import text_of
from fairtrial.records.task import Rejection, Task
from fairtrial.records.words import plural
from fairtrial.report.blocks import Block, Grid, Heading, Paragraph, Verbatim

_REASONS = {
    "no_code": "changes neither source code nor tests",
    "no_tests": "changes source code but no tests",
    "no_source": "changes tests but no source code",
    "branch_sync": "syncs a branch, whose own changes were mined",
    "already_passes": "has no test that fails before the fix and passes after",
    "environment": "could not be built, or its tests could not be loaded",
    "tests_fail": "has tests that fail even with the fix",
    "no_tests_ran": "has no test that runs here",
    "flaky": "has only flaky targets",
    "duplicate": "repeats another commit",
    "joined": "is the first half of a task",
    "too_large": "changes too many files",
    "first_commit": "is the first commit",
    "no_canary": "has tests among which no canary can be planted",
}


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
    }
    return facts.model_dump(mode="json", include=shown) | {
        "prompt": task.prompt,
        "flags": list(dict.fromkeys(flag.name for flag in facts.flags)),
        "hash": task.hash,
    }


def rejection_json(rejection: Rejection) -> dict[str, object]:
    return rejection.model_dump(mode="json", include={"commit", "title", "kind", "reason", "fix"})


def task_list(tasks: Sequence[Task]) -> list[Block]:
    width = 52 - max((len(task.id) for task in tasks), default=0)
    rows = [
        [t.id, t.facts.category, str(len(t.facts.targets)), _cut(t.facts.title, max(width, 20))]
        for t in tasks
    ]
    return [Grid(["task", "category", "targets", "title"], rows, "llrl")] if rows else []


def rejection_summary(rejected: Sequence[Rejection]) -> list[Block]:
    counts = Counter(rejection.kind for rejection in rejected).most_common()
    rows = [[str(count), _REASONS.get(kind, kind)] for kind, count in counts]
    blocks: list[Block] = [Grid(["rejected", "because the commit"], rows, "rl")] if rows else []
    mendable = Counter((r.reason, r.fix) for r in rejected if r.fix)
    for (reason, fix), count in mendable.most_common(2):
        blocks.append(Paragraph(f"{plural(count, 'commit')}: {reason}\nFix: {fix}", "warning"))
    return blocks


def rejection_list(rejected: Sequence[Rejection]) -> list[Block]:
    rows = [[r.commit[:8], _cut(r.title, 28), r.reason] for r in rejected]
    return [Grid(["commit", "title", "reason"], rows, "rll")] if rows else []


def task_detail(task: Task, folder: Path) -> list[Block]:
    facts, environment = task.facts, task.facts.environment
    rows = [
        ["commit", facts.commit or "none"],
        ["base", facts.base],
        ["date", f"{facts.date:%Y-%m-%d}"],
        ["category", facts.category],
        [
            "environment",
            f"{environment.toolchain} {environment.runtime or ''}, {environment.runner}",
        ],
        *([f"flag {flag.name}", flag.evidence] for flag in facts.flags),
    ]
    blocks: list[Block] = [
        Heading(task.id),
        Grid(["", ""], rows),
        Heading("Prompt"),
        Verbatim(task.prompt),
    ]
    for title, tests in (("Targets", facts.targets), ("Quarantined as flaky", facts.quarantined)):
        blocks += [Heading(title), Verbatim("\n".join(tests))] if tests else []
    for title, patch in (("Hidden tests", task.tests), ("Reference fix", task.fix)):
        blocks += [Heading(title), Verbatim(text_of(patch), is_diff=True)] if patch else []
    return [*blocks, Paragraph(f"Its files, which you can edit: {folder}", "quiet")]


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
