"""What mining found, and why the other commits gave no task."""

from collections import Counter
from collections.abc import Sequence

from fairtrial.features.mine.progress import MiningResult
from fairtrial.features.mine.task_summaries import flag_summary, rejection_json, task_json
from fairtrial.output.blocks import Block, Paragraph, TableBlock
from fairtrial.output.format import plural
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.records.task import Rejection

MIN_USEFUL_TASKS = 10
MAX_FIXES_SHOWN = 2
_FEW_TASKS = CodedWarning(
    WarningCode.FEW_TASKS,
    "So few tasks can hardly give a verdict. A larger `--last`, such as 1000, may find more.",
)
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
}


def mining_summary(result: MiningResult) -> list[Block]:
    """Return the counts of tasks and of rejected commits, with advice and warnings."""
    text = (
        f"{plural(len(result.tasks), 'task')} ({result.new} new) from "
        f"{plural(result.commits, 'commit')}; "
        f"{plural(result.candidates, 'change')} touched both source code and tests."
    )
    if flaky := sum(len(task.facts.quarantined) for task in result.tasks):
        text += f" {plural(flaky, 'flaky test')} quarantined."
    inside_merges = len(result.tasks) + len(result.rejected) - result.commits
    if inside_merges > 0:
        text += f" {inside_merges:,} more commits were read inside merges."
    warnings = list(result.warnings)
    if 0 < len(result.tasks) < MIN_USEFUL_TASKS:
        warnings.append(_FEW_TASKS)
    return [
        Paragraph(text, "strong"),
        *_rejection_summary(result.rejected),
        *flag_summary(result.tasks),
        *warning_blocks(warnings),
    ]


def mining_json(result: MiningResult) -> dict[str, object]:
    """Return the document that `mine --json` prints."""
    return {
        "commits": result.commits,
        "candidates": result.candidates,
        "new": result.new,
        "tasks": [task_json(task) for task in result.tasks],
        "rejected": [rejection_json(rejection) for rejection in result.rejected],
        "warnings": result.warning_texts,
        "warning_codes": result.warning_codes,
    }


def _rejection_summary(rejected: Sequence[Rejection]) -> list[Block]:
    if not rejected:
        return []
    counts = Counter(rejection.kind for rejection in rejected)
    rows = [[str(count), _REASONS.get(kind, kind)] for kind, count in counts.most_common()]
    blocks: list[Block] = [TableBlock(["rejected", "because the commit"], rows, "rl")]
    fixable = Counter((rejection.reason, rejection.fix) for rejection in rejected if rejection.fix)
    for (reason, fix), count in fixable.most_common(MAX_FIXES_SHOWN):
        blocks.append(Paragraph(f"{plural(count, 'commit')}: {reason}\nFix: {fix}", "warning"))
    return blocks
