"""What leaving out each section of an instructions file did, in a run made by `--ablate`."""

from fairtrial.features.results.comparison import Comparison, compare
from fairtrial.features.results.table import ResultsTable, on_shared_tasks
from fairtrial.output import format as fmt
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock
from fairtrial.records.manifest import WHOLE_FILE

_FINDINGS = {"worse": "it helps", "better": "it hurts", "inconclusive": "not shown"}


def ablation(table: ResultsTable) -> list[Comparison]:
    """Compare each arm of an ablation with the whole file. Any other source gives nothing."""
    manifest = table.source.manifest
    if not (manifest and manifest.contract.choice.ablate):
        return []
    whole = table.arms[WHOLE_FILE].counts
    return [
        compare(table, WHOLE_FILE, name)
        for name, arm in table.arms.items()
        if name != WHOLE_FILE and len(on_shared_tasks(whole, arm.counts)[0].tasks)
    ]


def ablation_blocks(comparisons: list[Comparison]) -> list[Block]:
    """Return the table of each section's effect."""
    if not comparisons:
        return []
    has_costs = any((cost := each.ratios["cost"]) and not cost.is_empty for each in comparisons)
    rows = [["arm", "gap, points", "the section", "cost"], *map(_row, comparisons)]
    headers, *rows = rows if has_costs else [row[:-1] for row in rows]
    level = fmt.confidence(1 - comparisons[0].difference.level)
    note = (
        f"Each arm is set against the whole file. Intervals are at {level}, so that the chance of "
        f"any false finding on pass rates among the {len(comparisons)} is at most 5%. "
        '"Not shown" does not mean that a section is useless.'
    )
    return [Heading("What each section does"), TableBlock(headers, rows, "lrlr"), Paragraph(note)]


def _row(comparison: Comparison) -> list[str]:
    cost = comparison.ratios["cost"]
    finding = _FINDINGS[comparison.verdict]
    if comparison.sent_the_same:
        finding = "never sent"
    elif comparison.unfinished:
        finding = "unfinished"
    return [
        comparison.candidate.name,
        fmt.with_interval(comparison.difference, fmt.points),
        finding,
        fmt.multiple_with_interval(cost.typical) if cost else fmt.UNKNOWN,
    ]
