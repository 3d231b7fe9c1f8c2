"""What a run would detect and cost."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from fairtrial.analysis.planning import TEACHES_NOTHING, Design, Plan
from fairtrial.records.words import dollars, duration, listed, plural
from fairtrial.report.blocks import Block, Grid, Heading, Paragraph, next_step, warnings

_ASSUMED = {
    "alike": "if the arms find the same tasks hard",
    "unlike": "if they have different strengths",
    "measured": "going by an earlier run of these arms",
}


def plan(found: Plan, arms: Sequence[str] = ()) -> list[Block]:
    usual, measured = found.configured, all(arm.measured for arm in found.arms.values())
    rows = [
        [_ASSUMED[name], _gap(gap), f"{found.tasks_needed[name]:,}"]
        for name, gap in usual.detectable_gap.items()
    ]
    expenses = [
        [
            name,
            dollars(arm.cost_usd),
            duration(arm.seconds),
            "earlier runs" if arm.measured else "its limits, at most",
        ]
        for name, arm in found.arms.items()
    ]
    blocks: list[Block] = [
        Heading(f"{plural(len(found.arms), 'arm')} × {_size(usual)}"),
        Grid(["", "smallest gap", f"tasks for {100 * found.gap:g} points"], rows, "lrr"),
        Paragraph(
            (
                "A gap of that size is found four times in five. More tasks help far more than "
                "more trials."
            ),
            "quiet",
        ),
        Grid(["arm", "cost of a trial", "time", "from"], expenses, "lrrl"),
        Paragraph(f"The run takes {_expense(usual, measured)}.", "strong"),
    ]
    command, then = shlex.join(["fairtrial", "run", *arms]), None
    if (budget := found.budget_usd) is not None:
        blocks.append(Heading(f"For {dollars(budget)}"))
        if best := found.best:
            gaps = " to ".join(
                dict.fromkeys(_gap(gap) for gap in best.detectable_gap.values())
            ).replace(" points to", " to")
            blocks.append(
                Paragraph(
                    (
                        f"Best: {_size(best)}, which detects {gaps} and takes "
                        f"{_expense(best, measured)}."
                    ),
                    "strong",
                )
            )
            then = _command(command, best, usual, budget)
        elif usual.cost_usd is not None:
            is_money = (
                min(gap or 1 for gap in usual.detectable_gap.values()) <= TEACHES_NOTHING
                and usual.cost_usd > budget
            )
            cause = (
                "This sum can teach nothing"
                if is_money
                else "With so few tasks, this sum can teach nothing"
            )
            blocks.append(
                Paragraph(
                    (
                        f"{cause}: no design within it detects even a gap of "
                        f"{100 * TEACHES_NOTHING:.0f} points."
                    ),
                    "strong",
                )
            )
            then = (
                "a larger `--budget`"
                if is_money
                else "more tasks, from `fairtrial mine --last 1000`"
            )
        if pilot := found.pilot:
            unknown = listed(
                name for name, arm in found.arms.items() if not arm.measured and arm.cost_usd != 0
            )
            blocks.append(
                Paragraph(
                    f"What {unknown} will really cost is unknown. A pilot of {_size(pilot)} "
                    "would measure it; then plan again."
                )
            )
            then = _command(command, pilot, usual, min(budget, pilot.cost_usd or budget / 10))
    return [*blocks, *warnings(found.warnings), next_step(then or command)]


def _gap(gap: float | None) -> str:
    return "none" if gap is None else f"{100 * gap:.1f} points"


def _size(design: Design) -> str:
    return f"{plural(design.tasks, 'task')} × {plural(design.trials, 'trial')}"


def _expense(design: Design, measured: bool) -> str:
    about = "about" if measured else "at most"
    if design.cost_usd is None:
        return (
            f"{about} {duration(design.seconds)}, at an unknown cost (`budget: {{cost_usd: 5}}` "
            "would bound it)"
        )
    return f"{about} {dollars(design.cost_usd)} and {duration(design.seconds)}"


def _command(start: str, design: Design, usual: Design, budget: float) -> str:
    sample = f" --sample {design.tasks}" * (design.tasks < usual.tasks)
    return f"{start}{sample} --trials {design.trials} --budget {budget:g}"
