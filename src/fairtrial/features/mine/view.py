"""What mining found and why other commits gave no task. `tasks` shares these summaries."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairtrial.features.mine.authors.report import author_blocks
from fairtrial.features.mine.conversations.report import conversation_blocks
from fairtrial.output.blocks import Block, Paragraph, TableBlock
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.records.task import TEST_WRITING, UNLIKE_PUBLISHED, Rejection, Task
from fairtrial.selection.fairness import (
    all_flags,
    describe_unfair_tasks,
    is_unfair,
    runs_by_default,
)
from fairtrial.selection.size import lines_of, size_name

if TYPE_CHECKING:  # Listing tasks should not load the miner.
    from fairtrial.features.mine.corrections import Correction
    from fairtrial.features.mine.result import MiningResult

_TASK_KEYS = (
    "id title commit base date category targets quarantined repository passages accepted "
    "held_out retired kind tickets amendments"
)
_ENVIRONMENT_FLAGS = ("other_runtime", "no_canary", "check_visible")
_HISTORY_FLAGS = {
    "reverted": "Reverted later, so the reference fix may be wrong",
    "reverts": "Reverts of earlier commits, which an agent can read in the history",
}
_MAX_ENVIRONMENT_WARNINGS = 3
MIN_USEFUL_TASKS = 10
MAX_FIXES_SHOWN = 2
_MOST_COMMITS_NAMED = 3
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
    "joined": "makes one task together with the next commit",
    "too_large": "changes too many files, or too large ones",
    "lfs_missing": "needs Git LFS files that this clone lacks",
    "first_commit": "is the first commit",
}


def task_json(task: Task) -> dict[str, object]:
    """Return a task as `--json` prints it."""
    flags = all_flags(task)
    return task.facts.model_dump(mode="json", include=set(_TASK_KEYS.split())) | {
        "prompt": task.prompt,
        "flags": list(dict.fromkeys(flag.name for flag in flags)),
        "flag_evidence": {flag.name: flag.evidence for flag in flags},
        "runs_by_default": runs_by_default(task),
        "prompt_kind": task.prompt_kind,
        "authors": task.authors,
        "lines": lines_of(task),
        "size": size_name(lines_of(task)),
        "hash": task.hash,
    }


def rejection_json(rejection: Rejection) -> dict[str, object]:
    """Return a rejected commit as `--json` prints it."""
    return rejection.model_dump(mode="json", include={"commit", "title", "kind", "reason", "fix"})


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
        cause = f"{describe_unfair_tasks(unfair)} `fairtrial tasks show ID` says why"
        blocks.append(Paragraph(f"{cause}; edit its prompt.md, or `fairtrial tasks accept ID`."))
    for name, text in _HISTORY_FLAGS.items():
        if ids := [task.id for task in tasks if task.has_flag(name) and not task.facts.retired]:
            blocks.append(Paragraph(f"{text}: {format_list(ids)}.", "warning"))
    flags = [flag for task in tasks for flag in task.facts.flags]
    counts = Counter(flag.evidence for flag in flags if flag.name in _ENVIRONMENT_FLAGS)
    for evidence, count in counts.most_common(_MAX_ENVIRONMENT_WARNINGS):
        blocks.append(Paragraph(f"{plural(count, 'task')}: {evidence}.", "warning"))
    return blocks


def _is_unlike(task: Task) -> bool:
    """Whether an imported task behaves here unlike it did where it was published."""
    return any(flag.name in UNLIKE_PUBLISHED for flag in task.facts.flags)


def mining_summary(result: "MiningResult") -> list[Block]:
    """Return the counts of tasks and of rejected commits, with advice and warnings."""
    text = (
        f"{plural(len(result.tasks), 'task')} ({result.new} new) from "
        f"{plural(result.commits, 'commit')}; "
        f"{plural(result.candidates, 'change')} touched both source code and tests."
    )
    if result.unexamined:
        text += f" That includes {result.unexamined:,} that went unexamined."
    if result.of_other_sizes:
        text += f" {result.of_other_sizes:,} were of other sizes."
    whole_tickets = sum(task.facts.derived and bool(task.facts.commits) for task in result.tasks)
    if whole_tickets:
        text += f" The tasks include {plural(whole_tickets, 'whole ticket')} of several changes."
    if test_writing := sum(task.facts.kind == TEST_WRITING for task in result.tasks):
        text += f" {test_writing:,} of the tasks ask for a test."
    if flaky := sum(len(task.facts.flaky_tests) for task in result.tasks):
        text += f" {plural(flaky, 'flaky test')} quarantined."
    if result.commits_in_merges:
        text += f" {result.commits_in_merges:,} more commits were read inside merges."
    if result.ready is not None:
        text += f" The suite has {plural(result.ready, 'task')} that would run."
    warnings = list(result.warnings)
    if 0 < len(result.tasks) < MIN_USEFUL_TASKS and result.ready is None:
        few_tasks = f"So few tasks can hardly give a verdict. {_how_to_get_more(result)}"
        warnings.append(CodedWarning(WarningCode.FEW_TASKS, few_tasks))
    details = [
        *_rejection_summary(result.rejected),
        *_correction_summary(result),
        *(conversation_blocks(result.conversations) if result.conversations else ()),
        *(author_blocks(result.author) if result.author else ()),
        *flag_summary(result.tasks),
    ]
    return [Paragraph(text, "strong"), *details, *warning_blocks(warnings)]


def _how_to_get_more(result: "MiningResult") -> str:
    if not result.is_whole_history:
        return "`fairtrial mine --want 100` reads further back."
    advice = "There are no older commits."
    if any(rejection.kind == "no_tests" for rejection in result.rejected) and not result.author:
        advice += " `fairtrial mine --with ARM` pays an agent to write tests for untested changes."
    return advice


def mining_json(result: "MiningResult") -> dict[str, object]:
    """Return the document that `mine --json` prints."""
    return {
        "commits": result.commits,
        "candidates": result.candidates,
        "unexamined": result.unexamined,
        "new": result.new,
        "tasks": [task_json(task) for task in result.tasks],
        "rejected": [rejection_json(rejection) for rejection in result.rejected],
        "setups": [working.as_json() for working in result.setups],
        "reexamined": result.reexamined,
        "corrected": [_correction_json(correction) for correction in result.corrected],
        "author": result.author,
        "conversations": result.conversations,
        "warnings": result.warning_texts,
        "warning_codes": result.warning_codes,
    }


def _correction_json(correction: "Correction") -> dict[str, object]:
    return {
        "id": correction.task.id,
        "changed": correction.changed,
        "hash": correction.task.hash,
        "earlier_hash": correction.earlier.hash,
        "retired": correction.task.facts.retired,
    }


def _correction_summary(result: "MiningResult") -> list[Block]:
    sentences = []
    if result.reexamined:
        sentences.append(f"Examined {plural(result.reexamined, 'task')} of an older miner again.")
    if not result.corrected:
        return [Paragraph(f"{sentence} None needed correcting.") for sentence in sentences]
    sentences.append(
        f"Corrected {plural(len(result.corrected), 'task')}. Earlier runs keep the versions that "
        "they ran; `fairtrial regrade` applies the new tests to one."
    )
    rows = []
    for correction in result.corrected:
        reason = correction.task.facts.retired
        changed = f"retired: {reason}" if reason else ", ".join(correction.changed)
        rows.append([correction.task.id, changed])
    return [Paragraph(" ".join(sentences)), TableBlock(["corrected", "what changed"], rows, "ll")]


def _rejection_summary(rejected: Sequence[Rejection]) -> list[Block]:
    if not rejected:
        return []
    counts = Counter(rejection.kind for rejection in rejected)
    rows = [[str(count), _REASONS.get(kind, kind)] for kind, count in counts.most_common()]
    blocks: list[Block] = [TableBlock(["rejected", "because the commit"], rows, "rl")]
    fixable = Counter((rejection.reason, rejection.fix) for rejection in rejected if rejection.fix)
    for (reason, fix), count in fixable.most_common(MAX_FIXES_SHOWN):
        commits = [each.commit[:8] for each in rejected if (each.reason, each.fix) == (reason, fix)]
        which = f"{plural(count, 'commit')} ({format_list(commits, _MOST_COMMITS_NAMED)})"
        blocks.append(Paragraph(f"{which}: {reason}\nFix: {fix}", "warning"))
    return blocks
