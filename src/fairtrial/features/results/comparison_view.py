"""The view of a comparison, in parts that the page and the gate also show."""

from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.conditions import SENT_SETTINGS
from fairtrial.features.results.quality import QUALITY
from fairtrial.features.results.setup_use import setup_use_blocks
from fairtrial.features.results.summary import summary_blocks
from fairtrial.features.results.view import cost_per_solve_cell, format_level, other_run_blocks
from fairtrial.output import format as fmt
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock
from fairtrial.output.format import UNKNOWN, shortened, with_interval
from fairtrial.output.warnings import warning_blocks

_MOST_PARTS = 4
_MAX_VALUE_WIDTH = 120
_KINDS = {
    "model": "This compares models, with all else fixed",
    "harness": "This compares harnesses, with the model fixed",
    "infrastructure": "This compares infrastructure, with the agent fixed",
    "product": "This compares whole products: the gap cannot be put down to any one difference",
    "repeat": "No setting differs, so any gap is chance or drift",
    "unknown": "Too little is recorded to say what this compares",
}
_KINDS_WITH_OTHER_REQUESTS = {
    "model": "This compares models",
    "repeat": "The arms have the same settings",
}


def comparison_blocks(comparison: Comparison) -> list[Block]:
    """Return all that `fairtrial compare` prints."""
    return [
        Paragraph(comparison.sentence, "strong"),
        *summary_blocks(comparison.summary, is_final=not comparison.unfinished),
        rates_table(comparison),
        *ratio_blocks(comparison),
        *paired_quality_blocks(comparison),
        *setup_use_blocks(comparison.setup_use),
        *lead_blocks(comparison),
        Heading("Conditions"),
        *difference_blocks(comparison),
        *other_run_blocks(comparison.earlier_runs),
        *warning_blocks(comparison.warnings),
    ]


def rates_table(comparison: Comparison) -> TableBlock:
    """Return the two arms' rates, with their costs if either has one."""
    arms = (comparison.baseline, comparison.candidate)
    headers = ["arm", "harness", f"{comparison.metric} [{format_level([comparison.difference])}]"]
    rows = [[arm.name, arm.harness or UNKNOWN, with_interval(arm.resolve_rate)] for arm in arms]
    if any(arm.cost_per_solve_usd.low for arm in arms):
        headers.append("cost per solve")
        for row, arm in zip(rows, arms, strict=True):
            row.append(cost_per_solve_cell(arm.cost_per_solve_usd, arm.cost_complete))
    return TableBlock(headers, rows, "llrr")


def ratio_blocks(comparison: Comparison) -> list[Block]:
    """Return the table of what the candidate used, over what the baseline did."""
    rows = []
    for name, ratio in comparison.ratios.items():
        if ratio and not ratio.is_empty:
            cells = [fmt.multiple_with_interval(ratio.typical), fmt.multiple(ratio.totals)]
            if ratio.totals is None:
                cells = ["the baseline used none", "no ratio"]
            unknown = f" ({ratio.left_out} unknown)" if ratio.left_out else ""
            rows.append([name, *cells, f"{ratio.tasks}{unknown}"])
    title = Heading(
        f"What {comparison.candidate.name} used, as a multiple of {comparison.baseline.name}"
    )
    table = TableBlock(["", "on a typical task", "in all", "tasks"], rows, "lrrr")
    return [title, table] if rows else []


def paired_quality_blocks(comparison: Comparison) -> list[Block]:
    """Return the table of what a reviewer would notice in each arm's work."""
    rows = [
        [
            QUALITY[measure].title,
            fmt.percent(rate.baseline.value),
            fmt.percent(rate.candidate.value),
            with_interval(rate.difference, fmt.points),
        ]
        for measure, rate in comparison.quality.items()
    ]
    headers = ["", comparison.baseline.name, comparison.candidate.name, "gap, points"]
    table = TableBlock(headers, rows, "lrrr")
    return [Heading("Could the patches be merged?"), table] if rows else []


def lead_blocks(comparison: Comparison) -> list[Block]:
    """Return the tasks won and lost, and the parts of the gap."""
    lead = comparison.lead
    if not (lead.won or lead.lost):
        return []
    blocks: list[Block] = [Heading("Where the gap comes from")]
    for word, tasks in (("better", lead.won), ("worse", lead.lost)):
        if tasks:
            count = f"{comparison.candidate.name} did {word} on {fmt.plural(len(tasks), 'task')}"
            blocks.append(Paragraph(f"{count}: {fmt.format_list(tasks, _MOST_PARTS)}."))
    parts = {"category": lead.by_category, "failures:": lead.by_cause}
    rows = [
        [f"{kind} {name.replace('_', ' ')}", fmt.points(part)]
        for kind, shares in parts.items()
        for name, part in list(shares.items())[:_MOST_PARTS]
    ]
    if rows:
        blocks.append(TableBlock(["part", "points of the gap in pass@1"], rows, "lr"))
    return blocks


def describe_kind(comparison: Comparison) -> str:
    """Return a sentence that says what is being compared: models, harnesses or more."""
    sent = [SENT_SETTINGS[name] for name in comparison.differs_in if name in SENT_SETTINGS]
    if sent and comparison.kind in _KINDS_WITH_OTHER_REQUESTS:
        subject = _KINDS_WITH_OTHER_REQUESTS[comparison.kind]
        return f"{subject}, but their requests also differed in {fmt.format_list(sent)}."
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
