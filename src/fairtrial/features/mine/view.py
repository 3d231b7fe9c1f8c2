"""What mining found, and why the other commits gave no task."""

from collections import Counter
from collections.abc import Sequence

from fairtrial.features.mine.progress import MiningResult
from fairtrial.features.mine.task_summaries import flag_summary, rejection_json, task_json
from fairtrial.output.blocks import Block, Paragraph, TableBlock, warnings
from fairtrial.output.format import plural
from fairtrial.records.task import Rejection

ENOUGH = 10
_FEW = "So few tasks can hardly give a verdict. A larger `--last`, such as 1000, may find more."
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


def mining_summary(mined: MiningResult) -> list[Block]:

    text = (
        f"{plural(len(mined.tasks), 'task')} ({mined.new} new) from "
        f"{plural(mined.commits, 'commit')}; "
        f"{plural(mined.candidates, 'change')} touched both source code and tests."
    )
    if flaky := sum(len(task.facts.quarantined) for task in mined.tasks):
        text += f" {plural(flaky, 'flaky test')} quarantined."
    if (split := len(mined.tasks) + len(mined.rejected) - mined.commits) > 0:
        text += f" {split:,} more commits were read inside merges."
    return [
        Paragraph(text, "strong"),
        *_rejections(mined.rejected),
        *flag_summary(mined.tasks),
        *warnings([*mined.warnings, *([_FEW] if 0 < len(mined.tasks) < ENOUGH else [])]),
    ]


def mining_json(mined: MiningResult) -> dict[str, object]:
    return {
        "commits": mined.commits,
        "candidates": mined.candidates,
        "new": mined.new,
        "tasks": [task_json(task) for task in mined.tasks],
        "rejected": [rejection_json(rejection) for rejection in mined.rejected],
        "warnings": mined.warnings,
    }


def _rejections(rejected: Sequence[Rejection]) -> list[Block]:
    counts = Counter(rejection.kind for rejection in rejected).most_common()
    rows = [[str(count), _REASONS.get(kind, kind)] for kind, count in counts]
    blocks: list[Block] = (
        [TableBlock(["rejected", "because the commit"], rows, "rl")] if rows else []
    )
    mendable = Counter((r.reason, r.fix) for r in rejected if r.fix)
    for (reason, fix), count in mendable.most_common(2):
        blocks.append(Paragraph(f"{plural(count, 'commit')}: {reason}\nFix: {fix}", "warning"))
    return blocks
