"""The top of the page: the decision, what it costs, and what to do next."""

from dataclasses import dataclass, field
from typing import Literal

from fairtrial.features.gate.decision import Decision
from fairtrial.features.report.overview import Overview
from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.scorecard import ArmScore
from fairtrial.features.results.summary import WHAT_TO_DO, is_doubtful, summary_lines
from fairtrial.features.results.view import format_level
from fairtrial.output.format import UNKNOWN, cost_so_far, percent, plural

# An arm that costs this share of the other's or less, for each trial and for each solved task, is
# named in an undecided headline.
_MUCH_CHEAPER = 2 / 3


@dataclass(frozen=True)
class Opening:
    """A headline, and the lines beneath it by their labels."""

    headline: str
    lines: dict[str, str] = field(default_factory=dict)
    tone: Literal["pass", "fail", "inconclusive"] = "inconclusive"


def opening(overview: Overview) -> Opening:
    """Return what a reader who stops after a few lines must know."""
    comparison, decision = overview.comparison, overview.decision
    if comparison is None:
        return _lone_arm(overview.card.arms[0])
    summary = (decision or comparison).summary
    findings = summary_lines(summary, is_final=not comparison.unfinished)
    advice = findings.pop(WHAT_TO_DO)
    lines = {
        "Next step": advice,
        "Cost": _costs(comparison),
        "Evidence": comparison.sentence,
        **findings,
    }
    if reason := _why_undecided(comparison, decision):
        return Opening(f"No decision yet: {reason}.", lines)
    if decision:
        return Opening(_gate_headline(decision), lines, decision.outcome)
    old, new = comparison.baseline.name, comparison.candidate.name
    if comparison.verdict == "inconclusive":
        return Opening(f"No clear winner between {old} and {new}{_saving(comparison)}.", lines)
    best, other = (new, old) if comparison.verdict == "better" else (old, new)
    return Opening(f"Choose {best}: it resolves more tasks than {other}.", lines, "pass")


def _why_undecided(comparison: Comparison, decision: Decision | None) -> str | None:
    if comparison.sent_the_same:
        return "the change never reached the model"
    if comparison.unfinished:
        return "the run is unfinished"
    has_failed = decision and decision.outcome == "fail"
    if comparison.verdict != "inconclusive" and is_doubtful(comparison) and not has_failed:
        return "there is a gap, but a run of these two alone must confirm it"
    return None


def _gate_headline(decision: Decision) -> str:
    comparison = decision.comparison
    old, new = comparison.baseline.name, comparison.candidate.name
    if decision.outcome == "pass":
        return f"Replace {old} with {new}: it meets your criteria."
    if decision.outcome == "fail":
        return f"Keep {old}: {new} fails your criteria."
    return f"Keep {old} for now: {new} is not shown to meet your criteria{_saving(comparison)}."


def _saving(comparison: Comparison) -> str:
    """Return the end of a sentence that names a much cheaper arm, or nothing."""
    arms = (comparison.baseline, comparison.candidate)
    if not all(arm.cost_complete for arm in arms):
        return ""
    cheap, dear = sorted(arms, key=lambda arm: arm.cost_per_trial_usd or 0)
    per_trial = [arm.cost_per_trial_usd or 0 for arm in (cheap, dear)]
    per_solve = [arm.cost_per_solve_usd.value or 0 for arm in (cheap, dear)]
    if not all(0 < low <= _MUCH_CHEAPER * high for low, high in (per_trial, per_solve)):
        return ""
    # The cost of a solved task is not quoted, since it rests on the gap that is still in doubt.
    ratio = per_trial[0] / per_trial[1]
    share = f"{ratio:.0%}" if ratio >= 0.01 else "under 1%"
    return f", but here {cheap.name} cost {share} as much for each trial"


def _costs(comparison: Comparison) -> str:
    """Return the sentence that says what each arm paid for a solved task, with no interval."""
    arms = (comparison.candidate, comparison.baseline)
    if not any(arm.cost_per_solve_usd.value for arm in arms):
        return "These results record no spending for a solved task."
    parts = []
    for arm in arms:
        cost = arm.cost_per_solve_usd
        if cost.value is not None:
            spent = cost_so_far(cost.value, arm.cost_complete)
            parts.append(f"{arm.name} spent {spent} for each task that it solved")
        elif arm.resolve_rate.value == 0:
            parts.append(f"{arm.name} solved no task")
        else:
            parts.append(f"the cost of {arm.name} is not known")
    return f"Here, {parts[0]}, and {parts[1]}."


def _lone_arm(arm: ArmScore) -> Opening:
    if not arm.trials:
        return Opening("No trial has a grade, so there is no rate to give.")
    rate = arm.resolve_rate
    harness = arm.harness or f"an {UNKNOWN} harness"
    headline = (
        f"{arm.name}, under {harness}, resolved {percent(rate.value)} on "
        f"{plural(arm.tasks, 'task')} ({format_level([rate])} interval "
        f"{percent(rate.low)} to {percent(rate.high)})."
    )
    return Opening(headline, {"Next step": "No other arm ran these tasks, so there is no verdict."})
