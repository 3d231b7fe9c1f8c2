"""The gate's criteria. To add one, add its key to `GateCriteria` and an entry to `CRITERIA`.

A criterion passes if its whole interval meets the requirement, and fails if none of it does.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from fairtrial.features.gate.protected_tasks import Screening
from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.measures import TAIL_TIME, Measures, rate_of
from fairtrial.features.results.quality import QUALITY, quality_counts
from fairtrial.output import format as fmt
from fairtrial.output.json import json_keys
from fairtrial.records.estimate import Estimate
from fairtrial.records.gate_criteria import GateCriteria, ProtectedTasks, Reliability
from fairtrial.stats.regressions import CONFIRMING_TRIALS, chance_of_suspicion

Outcome = Literal["pass", "fail", "inconclusive"]


@json_keys("name bar outcome evidence estimate", bar="requirement")
@dataclass(frozen=True)
class CriterionResult:
    """How one criterion came out. Every view of a decision shows just these fields."""

    name: str
    requirement: str
    outcome: Outcome
    evidence: str
    estimate: Estimate | None = None


@dataclass(frozen=True)
class GateContext:
    """What the criteria are checked against. There is a screening if tasks are protected."""

    criteria: GateCriteria
    comparison: Comparison
    candidate: Measures
    screening: Screening | None


@dataclass(frozen=True)
class Threshold:
    """A criterion that holds an estimate for the candidate to a limit.

    `needs_many_tasks` marks an estimate whose interval has no top until there are enough tasks.
    """

    direction: Literal["at least", "at most"]
    title: str
    show: Callable[[float | None], str]
    measure: Callable[[Measures], Estimate]
    needs_many_tasks: bool = False

    def __call__(self, key: str, limit: float, context: GateContext) -> CriterionResult:
        estimate = self.measure(context.candidate)
        outcome = self._outcome(estimate, limit)
        evidence = fmt.with_interval(estimate, self.show)
        if estimate.value is None and estimate.low is None:
            evidence = "these results do not give it for every trial"
        best_possible = 1 if self.direction == "at least" else 0
        has_no_top = self.needs_many_tasks and estimate.value is not None and estimate.high is None
        if outcome == "inconclusive" and (estimate.value == best_possible or has_no_top):
            evidence += "; with this few tasks, even the best result could not pass"
        requirement = f"{self.title} {self.direction} {self.show(limit)}"
        return CriterionResult(key, requirement, outcome, evidence, estimate)

    def _outcome(self, estimate: Estimate, limit: float) -> Outcome:
        if estimate.value == 0 and estimate.low is None:
            # Nothing was spent, or timed, so there is no interval and no doubt.
            estimate = Estimate(0.0, 0.0, 0.0)
        low = -math.inf if estimate.low is None else estimate.low
        high = math.inf if estimate.high is None else estimate.high
        if self.direction == "at least":
            is_met, is_missed = low >= limit, high < limit
        else:
            is_met, is_missed = high <= limit, low > limit
        if is_met:
            return "pass"
        return "fail" if is_missed else "inconclusive"


_at_least = partial(Threshold, "at least")
_at_most = partial(Threshold, "at most")


def _check_gap(key: str, require: str, context: GateContext) -> CriterionResult | None:
    """Check that the candidate is better than the baseline, or within the margin of it."""
    if require == "nothing":
        return None
    comparison = context.comparison
    margin = context.criteria.margin or 0.0

    def outcome_for(gap: Estimate | None) -> Outcome:
        if gap and gap.low is not None and gap.low > -margin:
            return "pass"
        return "fail" if gap and gap.high is not None and gap.high <= -margin else "inconclusive"

    outcome = outcome_for(comparison.difference)
    clean_outcome = outcome_for(comparison.difference_without_infrastructure)
    strict_outcome = outcome_for(comparison.difference_with_missing or comparison.difference)
    doubt = ""
    if outcome not in ("inconclusive", clean_outcome):
        doubt = ", but not without infrastructure faults"
    elif outcome == "pass" and strict_outcome != "pass":
        doubt = ", but not with missing tasks as failures"
    elif outcome == "pass" and comparison.hypothesis and not margin:
        doubt = ", a hypothesis under these conditions"
    return CriterionResult(
        require,
        f"less than {100 * margin:g} points worse" if margin else "better than the baseline",
        "inconclusive" if doubt else outcome,
        f"{fmt.with_interval(comparison.difference, fmt.points)} points{doubt}",
        comparison.difference,
    )


def _check_pass_hat_k(key: str, limit: Reliability, context: GateContext) -> CriterionResult:
    threshold = _at_least(f"pass^{limit.k}", fmt.percent, lambda arm: arm.pass_hat_k(limit.k))
    return threshold(key, limit.rate, context)


def _check_ratio(amount: str, key: str, limit: float, context: GateContext) -> CriterionResult:
    """Check a ratio on a typical task. To pass, the totals must be known and meet the limit too."""
    requirement = f"{amount} at most {fmt.multiple(limit)} the baseline's"
    ratio = context.comparison.ratios[amount]
    if ratio is None:
        evidence = f"it needs the {amount} of both arms on more tasks, all from one repository"
        return CriterionResult(key, requirement, "inconclusive", evidence)
    typical = ratio.typical
    size = fmt.multiple_with_interval(typical)
    evidence = f"{size} on a typical task; {fmt.multiple(ratio.totals)} in all"
    if ratio.left_out:
        evidence += f"; unknown for {fmt.plural(ratio.left_out, 'task')}"
    outcome: Outcome = "inconclusive"
    if typical.low is None or typical.low > limit:
        outcome = "fail"
    elif not ratio.left_out and all(
        each is not None and each <= limit for each in (typical.high, ratio.totals)
    ):
        outcome = "pass"
    return CriterionResult(key, requirement, outcome, evidence, typical)


def _quality(direction: Literal["at least", "at most"], measure: str) -> Threshold:
    def rate(arm: Measures) -> Estimate:
        return rate_of(arm.table, quality_counts(arm.arm, measure))

    return Threshold(direction, QUALITY[measure].title, fmt.percent, rate)


def _check_protected(key: str, _: ProtectedTasks, context: GateContext) -> CriterionResult | None:
    if not context.screening:
        return None
    outcome, evidence = _screening_outcome(context.screening)
    tasks = fmt.plural(len(context.screening.tasks), "protected task")
    return CriterionResult(key, f"no regression on {tasks}", outcome, evidence)


def _screening_outcome(screening: Screening) -> tuple[Outcome, str]:
    if screening.regressed:
        return "fail", f"regressed: {fmt.format_list(screening.regressed)}"
    if loss := screening.combined_loss:
        return "fail", f"worse on them together: {fmt.with_interval(loss, fmt.points)} points"
    if screening.unsettled:
        advice = f"{CONFIRMING_TRIALS} fresh trials of each would tell"
        if not screening.has_enough_trials:
            advice += ", as the run has too few trials to show a regression"
        return "inconclusive", f"suspect: {fmt.format_list(screening.unsettled)}; {advice}"
    if screening.set_aside:
        tasks = fmt.format_list(screening.set_aside)
        return "inconclusive", f"set aside by the run: {tasks}; `fairtrial check` shows why"
    if screening.not_run:
        return "inconclusive", f"not run by both arms: {fmt.format_list(screening.not_run)}"
    if screening.suspects:
        return "pass", f"fresh trials did not confirm: {fmt.format_list(screening.suspects)}"
    missed = 1 - chance_of_suspicion(0.9, 0.5, screening.fewest_trials)
    limit = f"a task's fall from 90% to 50% would go unseen {missed:.0%} of the time"
    return "pass", f"none is suspect; with {fmt.plural(screening.fewest_trials, 'trial')}, {limit}"


# By key of `GateCriteria`, in the order shown. An entry is called, if the key is set, with the
# key, its value and the context.
CRITERIA: Mapping[str, Callable[[str, Any, GateContext], CriterionResult | None]] = {
    "require": _check_gap,
    "min_rate": _at_least("pass@1", fmt.percent, Measures.resolve_rate),
    "min_pass_hat_k": _check_pass_hat_k,
    "max_regression_rate": _at_most("regressions", fmt.percent, Measures.regression_rate),
    "max_cost_per_solve_usd": _at_most("cost per solve", fmt.dollars, Measures.cost_per_solve),
    "max_cost_ratio": partial(_check_ratio, "cost"),
    "max_time_ratio": partial(_check_ratio, "time"),
    "max_tail_time": _at_most(
        TAIL_TIME, fmt.duration, Measures.tail_seconds, needs_many_tasks=True
    ),
    "max_infrastructure_rate": _at_most(
        "infrastructure faults", fmt.percent, lambda arm: arm.failure_rate("infrastructure")
    ),
    "min_acceptance_rate": _at_least("accepted in review", fmt.percent, Measures.acceptance_rate),
    "max_review_time": _at_most("review time", fmt.duration, Measures.review_seconds),
    "max_lint_rate": _quality("at most", "lint"),
    "min_own_tests_rate": _quality("at least", "own_tests"),
    "max_oversized_rate": _quality("at most", "oversized"),
    "max_stray_files_rate": _quality("at most", "stray_files"),
    "max_false_claim_rate": _quality("at most", "false_claims"),
    "must_not_regress": _check_protected,
}
