"""The scorecard and the comparison."""

from __future__ import annotations

from fairtrial.analysis.comparison import Comparison
from fairtrial.analysis.scorecard import Scorecard
from fairtrial.records.words import UNKNOWN, dollars, listed, percent, with_interval
from fairtrial.report.blocks import Block, Grid, Heading, Paragraph, warnings


def scorecard(card: Scorecard) -> list[Block]:
    rows = [
        [
            a.name,
            a.harness or UNKNOWN,
            str(a.tasks),
            with_interval(a.resolve_rate),
            dollars(a.cost_per_solve_usd.value),
        ]
        for a in card.arms
    ]
    reliability = [
        [arm.name, arm.harness or UNKNOWN, k, percent(arm.pass_at_k[k]), percent(arm.pass_hat_k[k])]
        for arm in card.arms
        for k in list(arm.pass_at_k)[1:]
    ]
    return [
        Heading(f"Scorecard for {card.source}"),
        Grid(["arm", "harness", "tasks", "pass@1 [95%]", "cost/solve"], rows, "llrrr"),
        *(
            [Grid(["arm", "harness", "k", "pass@k", "pass^k"], reliability, "llrrr")]
            if reliability
            else []
        ),
        *warnings(card.warnings),
    ]


def comparison(found: Comparison) -> list[Block]:
    sides = (found.baseline, found.candidate)
    rows = [
        [side.name, side.harness or UNKNOWN, with_interval(side.resolve_rate)] for side in sides
    ]
    return [
        Paragraph(found.sentence, "strong"),
        Grid(["arm", "harness", "pass@1 [95%]"], rows, "llr"),
        Paragraph(f"They differ in: {listed(found.differs_in, 20) or 'nothing recorded'}."),
        *warnings(found.warnings),
    ]
