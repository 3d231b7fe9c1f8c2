"""What `tasks health` prints."""

from collections.abc import Sequence

from fairtrial.features.tasks.health import ENOUGH_TRIALS, CategoryShare, SuiteHealth
from fairtrial.output.blocks import Block, Paragraph, TableBlock, next_step
from fairtrial.output.format import percent, plural
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks

# A category draws a warning when its weight is this many times its share of the tasks.
_MAX_WEIGHT_PER_SHARE = 1.5


def health_blocks(health: SuiteHealth) -> list[Block]:
    """Return the tasks that have findings, a summary, and the mix of categories."""
    rows = [
        [task.id, f"{task.resolved}/{task.trials}", ", ".join(task.findings).replace("_", " ")]
        for task in health.tasks
        if task.findings
    ]
    untried = [task for task in health.tasks if task.trials < ENOUGH_TRIALS]
    summary = (
        f"Of {plural(len(health.tasks), 'task')}: {len(rows)} with a finding, "
        f"{len(untried)} with too few trials to judge."
    )
    if health.held_out_uses:
        summary += f" The held-out tasks were used {plural(len(health.held_out_uses), 'time')}."
    table = [TableBlock(["task", "resolved", "finding"], rows, "lrl")] if rows else []
    advice = next_step("`fairtrial tasks retire ID`, and `fairtrial mine` for new ones")
    return [*table, Paragraph(summary), *_category_blocks(health.categories), advice]


def _category_blocks(categories: Sequence[CategoryShare]) -> list[Block]:
    rows = []
    warnings = []
    for entry in categories:
        weight = "-" if entry.weight is None else percent(entry.weight)
        rows.append([entry.category, str(entry.tasks), percent(entry.share), weight])
        if entry.weight and entry.share < entry.weight / _MAX_WEIGHT_PER_SHARE:
            text = (
                f"{entry.category} is {weight} of the work but {percent(entry.share)} of the "
                "tasks, which widens every interval."
            )
            warnings.append(CodedWarning(WarningCode.CATEGORY_UNDERREPRESENTED, text))
    table = TableBlock(["category", "tasks", "share", "weight"], rows, "lrrr")
    return [table, *warning_blocks(warnings)]
