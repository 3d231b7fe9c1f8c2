"""The swap decision. A criterion passes if all its interval meets the bar; fails if none does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.protected_tasks import Screening, screen
from fairtrial.features.results.comparison import Comparison, compare
from fairtrial.features.results.measures import TAIL, Measures, rate_of
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import ResultsTable, pair
from fairtrial.output.format import (
    dollars,
    duration,
    format_list,
    percent,
    plural,
    points,
    with_interval,
)
from fairtrial.records.estimate import Estimate
from fairtrial.records.gate_criteria import GateCriteria, ProtectedTasks
from fairtrial.stats.regressions import CONFIRMING_TRIALS

Outcome = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Criterion:
    name: str
    bar: str
    outcome: Outcome
    evidence: str
    estimate: Estimate | None = None


@dataclass(frozen=True)
class Decision:
    """`frozen_outcome` is what the run's own bar gives, when another is used."""

    outcome: Outcome
    criteria: list[Criterion]
    bar: GateCriteria
    set_after_results: bool
    frozen_outcome: Outcome | None
    comparison: Comparison
    suspects: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def decide(table: ResultsTable, bar: GateCriteria, fresh: Source | None = None) -> Decision:
    """`fresh` holds the trials that were run to confirm suspect tasks."""
    if not (bar.baseline and bar.candidate):
        fix = f"Pass `--baseline ARM --candidate ARM`, from: {format_list(table.arms, 12)}."
        raise FairtrialError("the bar does not say which arms to compare", fix)
    names = table.name_of(bar.baseline), table.name_of(bar.candidate)
    bar = bar.replace(baseline=names[0], candidate=names[1])
    found = compare(table, *names, margin=bar.margin)
    criteria = [*_gap(bar, found), *_levels(bar, Measures(table, names[1]))]
    suspects: list[str] = []
    if bar.must_not_regress != ProtectedTasks():
        screening = screen(table, names, bar.must_not_regress, fresh)
        criteria.append(_protection(screening))
        if screening.open and not (screening.regressed or screening.loss):
            suspects = screening.suspects
    if not criteria:
        raise FairtrialError(
            "the bar requires nothing", "Add a criterion, or remove `require: nothing`."
        )
    if table.source.unfinished:
        criteria.append(
            Criterion("complete", "the run is finished", "inconclusive", "it is not: resume it")
        )
    shared = pair(*(table.arms[name].counts for name in names))[0].tasks
    if absent := table.missing_categories(shared):
        said = f"no shared task is in the category {absent[0]}"
        criteria.append(
            Criterion("complete", "every weighted category is run", "inconclusive", said)
        )
    outcome = _overall(criteria)
    frozen = table.source.manifest.contract.bar if table.source.manifest else None
    is_late, by_frozen = frozen is None or frozen.model_dump() != bar.model_dump(), None
    warnings = list(found.warnings)
    if is_late:
        by_frozen = decide(table, frozen, fresh).outcome if frozen else None
        then = (
            f"The bar frozen at the start of the run gives: {by_frozen}."
            if frozen
            else "These results carry no frozen bar."
        )
        warnings.insert(0, f"This bar was set after the results. {then}")
    return Decision(
        outcome=outcome,
        criteria=criteria,
        bar=bar,
        set_after_results=is_late,
        frozen_outcome=by_frozen,
        comparison=found,
        suspects=suspects,
        warnings=warnings,
    )


def _overall(criteria: list[Criterion]) -> Outcome:
    if criteria[-1].name == "complete":
        return "inconclusive"  # Failing on a part would be an unplanned look, too.
    outcomes = {criterion.outcome for criterion in criteria}
    if "fail" in outcomes:
        return "fail"
    return "pass" if outcomes == {"pass"} else "inconclusive"


def _above(estimate: Estimate | None, limit: float) -> Outcome:
    if estimate and estimate.low is not None and estimate.low > limit:
        return "pass"
    if estimate and estimate.high is not None and estimate.high <= limit:
        return "fail"
    return "inconclusive"


def _gap(bar: GateCriteria, found: Comparison) -> Iterator[Criterion]:
    if bar.require == "nothing":
        return
    margin = bar.margin or 0.0
    outcome = _above(found.difference, -margin)
    evidence = f"{with_interval(found.difference, points)} points"
    if (
        outcome != "inconclusive"
        and _above(found.difference_without_infrastructure, -margin) != outcome
    ):
        outcome, evidence = "inconclusive", f"{evidence}, but not without infrastructure faults"
    elif (
        outcome == "pass"
        and _above(found.difference_with_missing or found.difference, -margin) != "pass"
    ):
        outcome, evidence = "inconclusive", f"{evidence}, but not with missing tasks as failures"
    elif outcome == "pass" and found.hypothesis and not margin:
        outcome, evidence = "inconclusive", f"{evidence}, a hypothesis under these conditions"
    asked = f"less than {100 * margin:g} points worse" if margin else "better than the baseline"
    yield Criterion(bar.require, asked, outcome, evidence, found.difference)


def _levels(bar: GateCriteria, measures: Measures) -> Iterator[Criterion]:
    if bar.min_rate is not None:
        yield _bound(
            "min_rate",
            "pass@1",
            rate_of(measures.table, measures.arm.counts),
            bar.min_rate,
            percent,
        )
    if wanted := bar.min_pass_hat_k:
        yield _bound(
            "min_pass_hat_k",
            f"pass^{wanted.k}",
            measures.reliability(wanted.k),
            wanted.rate,
            percent,
        )
    limits: list[tuple[str, str, Callable[[], Estimate], Callable[[float | None], str]]] = [
        ("max_regression_rate", "regressions", measures.regression_rate, percent),
        ("max_cost_per_solve_usd", "cost per solve", measures.cost_per_solve, dollars),
        (
            "max_tail_time",
            f"{100 * TAIL:.0f}th percentile time",
            lambda: measures.time(TAIL),
            duration,
        ),
        (
            "max_infrastructure_rate",
            "infrastructure faults",
            lambda: measures.failure_rate("infrastructure"),
            percent,
        ),
        ("min_acceptance_rate", "accepted in review", measures.acceptance_rate, percent),
        ("max_review_time", "review time", measures.review_seconds, duration),
    ]
    for key, what, measure, show in limits:
        if (limit := getattr(bar, key)) is not None:
            yield _bound(key, what, measure(), limit, show)


def _bound(
    key: str, what: str, found: Estimate, limit: float, show: Callable[[float | None], str]
) -> Criterion:
    is_floor = key.startswith("min")
    # Nothing is spent, or timed, so there is no interval and no doubt.
    low, high = (0.0, 0.0) if found.value == 0 and found.low is None else (found.low, found.high)
    under, over = high is not None and high <= limit, low is not None and low >= limit
    met, missed = (over, under and high != limit) if is_floor else (under, over and low != limit)
    outcome: Outcome = "pass" if met else "fail" if missed else "inconclusive"
    evidence = (
        "these results do not give it for every trial"
        if found.value is None and low is None
        else with_interval(found, show)
    )
    is_ideal = found.value == (1 if is_floor else 0) or (
        high is None and key == "max_tail_time" and found.value is not None
    )
    if outcome == "inconclusive" and is_ideal:
        evidence += "; too few tasks to ever pass"
    return Criterion(
        key, f"{what} at {'least' if is_floor else 'most'} {show(limit)}", outcome, evidence, found
    )


def _protection(found: Screening) -> Criterion:
    outcome: Outcome = "inconclusive"
    if found.regressed:
        outcome, evidence = "fail", f"regressed: {format_list(found.regressed)}"
    elif found.loss:
        outcome, evidence = (
            "fail",
            f"worse on them together: {with_interval(found.loss, points)} points",
        )
    elif found.open:
        evidence = f"suspect: {format_list(found.open)}; {CONFIRMING_TRIALS} fresh trials of each would tell"
        evidence += "" if found.can_fire else ", and so few trials never can"
    elif found.unrun:
        evidence = f"not run by both arms: {format_list(found.unrun)}"
    elif found.suspects:
        outcome, evidence = "pass", f"fresh trials did not confirm: {format_list(found.suspects)}"
    else:
        outcome, evidence = "pass", "none is suspect"
    count = plural(len(found.cells) + len(found.unrun), "protected task")
    return Criterion("must_not_regress", f"no regression on {count}", outcome, evidence)
