"""What `plan` shows."""

import shlex
from collections.abc import Sequence

from fairtrial.features.plan.plan import LARGEST_USEFUL_GAP, Plan, TrialDesign
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, next_step
from fairtrial.output.format import dollars, duration, format_list, plural
from fairtrial.output.warnings import warning_blocks

_ASSUMPTIONS = {
    "alike": "only for near-identical arms",
    "unlike": "for arms with different strengths",
    "measured": "going by an earlier run of these arms",
}
_POWER = "A run has an 80% chance to detect a true gap of the smallest size."
_HUGE_GAP = f"even a gap of {100 * LARGEST_USEFUL_GAP:.0f} points"
_MORE_TASKS = "more tasks, from `fairtrial mine --want 100`"


def plan_blocks(
    plan: Plan,
    arm_names: Sequence[str] = (),
    globs: Sequence[str] = (),
    trials: int | None = None,
    jobs: int | None = None,
) -> list[Block]:
    """Return the view of a plan. It ends with a command that runs the arms and tasks planned."""
    configured = plan.configured
    gaps = [
        [_ASSUMPTIONS[name], _describe_gap(gap), f"{plan.tasks_needed[name]:,}"]
        for name, gap in configured.detectable_gap.items()
    ]
    expenses = []
    for name, arm in plan.arms.items():
        origin = "earlier runs" if arm.measured else "its limits, at most"
        expenses.append([name, dollars(arm.cost_usd), duration(arm.seconds), origin])
    is_capped = jobs is not None and jobs > plan.jobs
    remark = "this machine has room for no more" if is_capped else "`--jobs` changes that"
    at_once = f"The time is for {plural(plan.jobs, 'trial')} at once; {remark}."
    blocks: list[Block] = [
        Heading(f"{plural(len(plan.arms), 'arm')} × {_size(configured)}"),
        TableBlock(["", "smallest gap", f"tasks for {100 * plan.gap:g} points"], gaps, "lrr"),
        Paragraph(f"{_POWER} More tasks help far more than more trials.", "quiet"),
        TableBlock(["arm", "cost of a trial", "agent's time", "from"], expenses, "lrrl"),
        Paragraph(f"The run takes {_cost_and_time(plan, configured)}.", "strong"),
        Paragraph(f"{_describe_grading(plan)} {at_once}", "quiet"),
    ]
    if plan.swap_saving:
        text = (
            "If all you need is whether to switch, `stop_early: swap` saved about "
            f"{plan.swap_saving:.0%} of the trials in real runs no larger than this."
        )
        blocks.append(Paragraph(text))
    task_options = [word for glob in globs for word in ("--tasks", glob)]
    job_options = ["--jobs", str(jobs)] if jobs else []
    command = shlex.join(["fairtrial", "run", *arm_names, *task_options, *job_options])
    step = f"{command} --trials {trials}" if trials else command
    if plan.budget_usd is not None:
        advice, step = _budget_advice(plan, plan.budget_usd, command)
        blocks += advice
    elif not configured.is_useful:
        blocks.append(Paragraph(f"With so few tasks, a run cannot detect {_HUGE_GAP}.", "warning"))
        step = f"{_MORE_TASKS}; or `{step}` as a rehearsal"
    return [*blocks, *warning_blocks(plan.warnings), next_step(step)]


def _budget_advice(plan: Plan, budget: float, command: str) -> tuple[list[Block], str]:
    """Return what a budget buys, and the next step."""

    def command_for(design: TrialDesign, cap: float) -> str:
        sample = f" --sample {design.tasks}" if design.tasks < plan.configured.tasks else ""
        return f"{command}{sample} --trials {design.trials} --budget {cap:g}"

    blocks: list[Block] = [Heading(f"For {dollars(budget)}")]
    step = command
    if best := plan.best:
        gaps = _describe_gap(next(iter(best.detectable_gap.values())))
        text = f"Best: {_size(best)}, which detects {gaps} and takes {_cost_and_time(plan, best)}."
        blocks.append(Paragraph(text, "strong"))
        blocks.append(Paragraph("The rest of the budget is room for costs that run high.", "quiet"))
        step = command_for(best, budget)
    elif plan.configured.cost_usd is not None:
        is_too_small = plan.configured.cost_usd > budget and plan.configured.is_useful
        subject = "This budget" if is_too_small else "With so few tasks, this budget"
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


def _describe_gap(gap: float | None) -> str:
    return "too few tasks for any" if gap is None else f"{100 * gap:.1f} points"


def _size(design: TrialDesign) -> str:
    return f"{plural(design.tasks, 'task')} × {plural(design.trials, 'trial')}"


def _cost_and_time(plan: Plan, design: TrialDesign) -> str:
    qualifier = "about" if all(arm.measured for arm in plan.arms.values()) else "at most"
    time = duration(design.seconds + (design.grading_seconds or 0))
    if design.cost_usd is None:
        return f"{qualifier} {time}, at an unknown cost (`budget: {{cost_usd: 5}}` would bound it)"
    return f"{qualifier} {dollars(design.cost_usd)} and {time}"


def _describe_grading(plan: Plan) -> str:
    """Say how much of the run's time is for grading, and what that leaves out."""
    seconds = plan.configured.grading_seconds
    if seconds is None:
        return "That leaves out grading, whose time is not known until these tasks have been run."
    if all(arm.is_grading_measured for arm in plan.arms.values()):
        return f"That includes {duration(seconds)} for grading, going by earlier runs."
    return (
        f"That includes {duration(seconds)} for grading, going by the time of the tasks' hidden "
        "tests. It leaves out the other tests, which check each passing patch for regressions."
    )
