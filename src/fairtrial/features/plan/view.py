"""The view of a plan: what a run would detect and cost."""

import shlex
from collections.abc import Sequence

from fairtrial.features.plan.planner import LARGEST_USEFUL_GAP, Plan, TrialDesign
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, next_step
from fairtrial.output.format import dollars, duration, format_list, plural
from fairtrial.output.warnings import warning_blocks

_ASSUMPTIONS = {
    "alike": "if the arms find the same tasks hard",
    "unlike": "if they have different strengths",
    "measured": "going by an earlier run of these arms",
}
_POWER = (
    "A gap of that size is found four times in five. More tasks help far more than more trials."
)
_HUGE_GAP = f"even a gap of {100 * LARGEST_USEFUL_GAP:.0f} points"
_MORE_TASKS = "more tasks, from `fairtrial mine --last 1000`"


def plan_blocks(plan: Plan, arm_names: Sequence[str] = ()) -> list[Block]:
    """Return the view of a plan. It ends with a command that runs the named arms."""
    configured = plan.configured
    gaps = [
        [_ASSUMPTIONS[name], _gap_range([gap]), f"{plan.tasks_needed[name]:,}"]
        for name, gap in configured.detectable_gap.items()
    ]
    expenses = []
    for name, arm in plan.arms.items():
        origin = "earlier runs" if arm.measured else "its limits, at most"
        expenses.append([name, dollars(arm.cost_usd), duration(arm.seconds), origin])
    blocks: list[Block] = [
        Heading(f"{plural(len(plan.arms), 'arm')} × {_size(configured)}"),
        TableBlock(["", "smallest gap", f"tasks for {100 * plan.gap:g} points"], gaps, "lrr"),
        Paragraph(_POWER, "quiet"),
        TableBlock(["arm", "cost of a trial", "time", "from"], expenses, "lrrl"),
        Paragraph(f"The run takes {_cost_and_time(plan, configured)}.", "strong"),
    ]
    step = command = shlex.join(["fairtrial", "run", *arm_names])
    if plan.budget_usd is not None:
        advice, step = _budget_advice(plan, plan.budget_usd, command)
        blocks += advice
    elif not _is_useful(configured):
        blocks.append(Paragraph(f"With so few tasks, a run cannot detect {_HUGE_GAP}.", "warning"))
        step = f"{_MORE_TASKS}; or `{command}` as a rehearsal"
    return [*blocks, *warning_blocks(plan.warnings), next_step(step)]


def _budget_advice(plan: Plan, budget: float, command: str) -> tuple[list[Block], str]:
    """Return what a budget buys, and the next step."""

    def command_for(design: TrialDesign, cap: float) -> str:
        sample = f" --sample {design.tasks}" if design.tasks < plan.configured.tasks else ""
        return f"{command}{sample} --trials {design.trials} --budget {cap:g}"

    blocks: list[Block] = [Heading(f"For {dollars(budget)}")]
    step = command
    if best := plan.best:
        gaps = _gap_range(list(best.detectable_gap.values()))
        text = f"Best: {_size(best)}, which detects {gaps} and takes {_cost_and_time(plan, best)}."
        blocks.append(Paragraph(text, "strong"))
        step = command_for(best, budget)
    elif plan.configured.cost_usd is not None:
        is_too_small = plan.configured.cost_usd > budget and _is_useful(plan.configured)
        subject = "This sum" if is_too_small else "With so few tasks, this sum"
        text = f"{subject} can teach nothing: no design within it detects {_HUGE_GAP}."
        blocks.append(Paragraph(text, "strong"))
        step = "a larger `--budget`" if is_too_small else _MORE_TASKS
    if pilot := plan.pilot:
        unmeasured = format_list(name for name, arm in plan.arms.items() if arm.needs_pilot)
        text = f"What {unmeasured} will really cost is unknown. A pilot of {_size(pilot)}"
        blocks.append(Paragraph(f"{text} would measure it; then plan again."))
        # A pilot of unknown cost gets a tenth of the budget.
        step = command_for(pilot, min(budget, pilot.cost_usd or budget / 10))
    return blocks, step


def _is_useful(design: TrialDesign) -> bool:
    return any(gap and gap <= LARGEST_USEFUL_GAP for gap in design.detectable_gap.values())


def _gap_range(gaps: Sequence[float | None]) -> str:
    """Return gaps as in "9.1 to 15.0 points"."""
    distinct = dict.fromkeys("none" if gap is None else f"{100 * gap:.1f}" for gap in gaps)
    return " to ".join(distinct) + ("" if gaps[-1] is None else " points")


def _size(design: TrialDesign) -> str:
    return f"{plural(design.tasks, 'task')} × {plural(design.trials, 'trial')}"


def _cost_and_time(plan: Plan, design: TrialDesign) -> str:
    qualifier = "about" if all(arm.measured for arm in plan.arms.values()) else "at most"
    time = duration(design.seconds)
    if design.cost_usd is None:
        return f"{qualifier} {time}, at an unknown cost (`budget: {{cost_usd: 5}}` would bound it)"
    return f"{qualifier} {dollars(design.cost_usd)} and {time}"
