"""What a run would detect and cost."""

import shlex
from collections.abc import Mapping, Sequence

from fairtrial.features.plan.planner import TEACHES_NOTHING, Expense, Plan, TrialDesign
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, next_step, warnings
from fairtrial.output.format import dollars, duration, format_list, plural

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
        TableBlock(["", "smallest gap", f"tasks for {100 * found.gap:g} points"], rows, "lrr"),
        Paragraph(
            "A gap of that size is found four times in five. "
            "More tasks help far more than more trials.",
            "quiet",
        ),
        TableBlock(["arm", "cost of a trial", "time", "from"], expenses, "lrrl"),
        Paragraph(f"The run takes {_expense(usual, measured)}.", "strong"),
    ]
    then = command = shlex.join(["fairtrial", "run", *arms])
    if found.budget_usd is None and not _can_teach(usual):
        futile = (
            f"With so few tasks, a run cannot detect even a gap of {100 * TEACHES_NOTHING:.0f} "
            "points."
        )
        blocks.append(Paragraph(futile, "warning"))
        then = f"more tasks, from `fairtrial mine --last 1000`; or `{command}` as a rehearsal"
    if (budget := found.budget_usd) is not None:
        blocks.append(Heading(f"For {dollars(budget)}"))
        if best := found.best:
            blocks.append(_best(best, measured))
            then = _command(command, best, usual, budget)
        elif usual.cost_usd is not None:
            said, then = _teaches_nothing(usual, is_dear=usual.cost_usd > budget)
            blocks.append(said)
        if pilot := found.pilot:
            blocks.append(_pilot(pilot, found.arms))
            then = _command(command, pilot, usual, min(budget, pilot.cost_usd or budget / 10))
    return [*blocks, *warnings(found.warnings), next_step(then)]


def _best(design: TrialDesign, measured: bool) -> Block:
    gaps = " to ".join(dict.fromkeys(map(_gap, design.detectable_gap.values())))
    gaps = gaps.replace(" points to", " to")
    said = f"Best: {_size(design)}, which detects {gaps} and takes {_expense(design, measured)}."
    return Paragraph(said, "strong")


def _can_teach(design: TrialDesign) -> bool:
    return min(gap or 1 for gap in design.detectable_gap.values()) <= TEACHES_NOTHING


def _teaches_nothing(usual: TrialDesign, is_dear: bool) -> tuple[Block, str]:
    """Why not, and what would help."""
    if is_dear and _can_teach(usual):
        cause, then = "This sum can teach nothing", "a larger `--budget`"
    else:
        cause = "With so few tasks, this sum can teach nothing"
        then = "more tasks, from `fairtrial mine --last 1000`"
    said = f"{cause}: no design within it detects even a gap of {100 * TEACHES_NOTHING:.0f} points."
    return Paragraph(said, "strong"), then


def _pilot(design: TrialDesign, arms: Mapping[str, Expense]) -> Block:
    unknown = format_list(
        name for name, arm in arms.items() if not arm.measured and arm.cost_usd != 0
    )
    return Paragraph(
        f"What {unknown} will really cost is unknown. "
        f"A pilot of {_size(design)} would measure it; then plan again."
    )


def _gap(gap: float | None) -> str:
    return "none" if gap is None else f"{100 * gap:.1f} points"


def _size(design: TrialDesign) -> str:
    return f"{plural(design.tasks, 'task')} × {plural(design.trials, 'trial')}"


def _expense(design: TrialDesign, measured: bool) -> str:
    about = "about" if measured else "at most"
    if design.cost_usd is None:
        return (
            f"{about} {duration(design.seconds)}, at an unknown cost "
            "(`budget: {cost_usd: 5}` would bound it)"
        )
    return f"{about} {dollars(design.cost_usd)} and {duration(design.seconds)}"


def _command(start: str, design: TrialDesign, usual: TrialDesign, budget: float) -> str:
    sample = f" --sample {design.tasks}" if design.tasks < usual.tasks else ""
    return f"{start}{sample} --trials {design.trials} --budget {budget:g}"
