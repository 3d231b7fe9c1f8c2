"""The view of a comparison, whose parts the gate's memo and the page also show."""

from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.scorecard_view import format_level, other_run_blocks, per_solve_cell
from fairtrial.output.blocks import Block, Paragraph, TableBlock
from fairtrial.output.format import UNKNOWN, shortened, with_interval
from fairtrial.output.warnings import warning_blocks

_MAX_VALUE_WIDTH = 120
_KINDS = {
    "model": "This compares models, with all else fixed",
    "harness": "This compares harnesses, with the model fixed",
    "infrastructure": "This compares infrastructure, with the agent fixed",
    "product": "This compares whole products: the gap cannot be put down to any one difference",
    "repeat": "No setting differs, so any gap is chance or drift",
    "unknown": "Too little is recorded to say what this compares",
}


def comparison_blocks(comparison: Comparison) -> list[Block]:
    """Return all that `fairtrial compare` prints."""
    return [
        Paragraph(comparison.sentence, "strong"),
        rates_table(comparison),
        *difference_blocks(comparison),
        *other_run_blocks(comparison.earlier_runs),
        *warning_blocks(comparison.warnings),
    ]


def rates_table(comparison: Comparison) -> TableBlock:
    """Return the two arms' rates, with their costs if either has one."""
    arms = (comparison.baseline, comparison.candidate)
    headers = ["arm", "harness", f"pass@1 [{format_level([comparison.difference])}]"]
    rows = [[arm.name, arm.harness or UNKNOWN, with_interval(arm.resolve_rate)] for arm in arms]
    if any(arm.cost_per_solve_usd.low for arm in arms):
        headers.append("cost per solve")
        for row, arm in zip(rows, arms, strict=True):
            row.append(per_solve_cell(arm.cost_per_solve_usd))
    return TableBlock(headers, rows, "llrr")


def describe_kind(comparison: Comparison) -> str:
    """Return a sentence that says what is being compared: models, harnesses or more."""
    if comparison.conditions_known or comparison.kind in ("unknown", "product"):
        return f"{_KINDS[comparison.kind]}."
    return f"{_KINDS[comparison.kind]}, as far as the source says."


def difference_blocks(comparison: Comparison) -> list[Block]:
    """Return the kind and scope of the comparison, and the conditions that differ."""
    blocks: list[Block] = [Paragraph(f"{describe_kind(comparison)} {comparison.scope}")]
    rows = [
        [name, *("unset" if text is None else shortened(text, _MAX_VALUE_WIDTH) for text in texts)]
        for name, texts in comparison.differences.items()
    ]
    if rows:
        headers = ["differs in", comparison.baseline.name, comparison.candidate.name]
        blocks.append(TableBlock(headers, rows))
    return blocks
