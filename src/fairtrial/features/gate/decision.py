"""Decide from results whether the candidate may replace the baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.criteria_table import CRITERIA, CriterionResult, GateContext, Outcome
from fairtrial.features.gate.protected_tasks import Screening, protected_tasks
from fairtrial.features.results.comparison import Comparison, compare
from fairtrial.features.results.measures import Measures
from fairtrial.features.results.source import Source
from fairtrial.features.results.summary import Summary, describe_bet, is_doubtful
from fairtrial.features.results.table import ResultsTable, on_shared_tasks
from fairtrial.output.format import format_list
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.stats.swap import winner


@json_keys(
    "outcome criteria bar set_after_results frozen_outcome comparison suspects "
    "warnings warning_codes summary",
    warnings="warning_texts",
)
@dataclass(frozen=True)
class Decision(HasWarnings):
    """The gate's outcome, with the result of each criterion.

    `bar` holds the criteria as they were set. If the run froze others, `frozen_outcome` is what
    those give. `uses_defaults` is true if the run froze none and only the default one applies.
    `suspects` are the protected tasks that fresh trials would settle.
    """

    outcome: Outcome
    criteria: list[CriterionResult]
    bar: GateCriteria
    set_after_results: bool
    uses_defaults: bool
    frozen_outcome: Outcome | None
    comparison: Comparison
    suspects: list[str]
    warnings: Sequence[CodedWarning]

    @property
    def summary(self) -> Summary:
        """The comparison's summary, with what the criteria say to do in place of its own advice."""
        comparison = self.comparison
        old, new = comparison.baseline.name, comparison.candidate.name
        summary = comparison.summary
        if comparison.unfinished or comparison.sent_the_same:
            return summary
        advice = f"Replace {old} with {new}."
        if self.outcome != "pass":
            advice = self._why_to_keep(old, new)
        elif comparison.verdict != "inconclusive" and is_doubtful(comparison):
            advice = f"{new} meets the criteria. {summary.what_to_do}"
        # The bet and the larger run are about the gap, and know nothing of the other criteria.
        if [r.name for r in self.criteria if r.outcome != "pass"] != ["better"]:
            return replace(summary, what_to_do=advice, to_know_more=self._what_would_settle_it())
        if comparison.bet:
            advice += f" {describe_bet(comparison)}"
        return replace(summary, what_to_do=advice)

    def _why_to_keep(self, old: str, new: str) -> str:
        unmet = [f'"{r.requirement}"' for r in self.criteria if r.outcome == self.outcome]
        named = f"the {'criterion' if len(unmet) == 1 else 'criteria'} {format_list(unmet)}"
        if self.outcome == "fail":
            return f"Keep {old}, as {new} does not meet {named}."
        return f"Keep {old} for now. These results cannot tell whether {new} meets {named}."

    def _what_would_settle_it(self) -> str | None:
        """Return the advice to run more tasks, if an interval is what leaves the outcome open."""
        open_ones = [r.estimate for r in self.criteria if r.outcome == "inconclusive"]
        has_interval = any(estimate and estimate.low is not None for estimate in open_ones)
        if self.outcome != "inconclusive" or not has_interval:
            return None
        return "A run of more tasks gives narrower intervals. `fairtrial plan` says what it costs."


def decide(
    table: ResultsTable, criteria: GateCriteria, confirmations: Source | None = None
) -> Decision:
    """Apply the criteria to results, and to any trials that were run to confirm suspect tasks."""
    criteria = with_swap_candidate(table, criteria)
    if not (criteria.baseline and criteria.candidate):
        fix = f"Pass `--baseline ARM --candidate ARM`, from: {format_list(table.arms, 12)}."
        raise FairtrialError("the gate does not say which arms to compare", fix)
    names = table.find_arm(criteria.baseline), table.find_arm(criteria.candidate)
    criteria = criteria.replace(baseline=names[0], candidate=names[1])
    comparison = compare(table, *names, margin=criteria.margin, k=criteria.compared_k)
    manifest = table.source.manifest
    # A task that the run set aside is still protected, and so keeps the gate from passing.
    categories = {name: task.category for name, task in table.source.tasks.items()}
    if manifest:
        categories |= {
            name: manifest.suite.tasks[name].category for name in manifest.suite.left_out
        }
    protected = protected_tasks(criteria.must_not_regress, categories)
    screening = Screening(table, names, protected, confirmations) if protected else None
    context = GateContext(criteria, comparison, Measures(table, names[1]), screening)
    results = []
    for key, check in CRITERIA.items():
        value = getattr(criteria, key)
        if value is not None and (result := check(key, value, context)):
            results.append(result)
    if not results:
        fix = "Add a criterion, or remove `require: nothing`."
        raise FairtrialError("the gate has no criteria", fix)
    incomplete = list(_check_completeness(table, names))
    if comparison.sent_the_same:
        requirement, evidence = "the change reaches the model", "both arms sent the same thing"
        incomplete.append(CriterionResult("complete", requirement, "inconclusive", evidence))

    frozen = table.source.frozen_criteria
    frozen = frozen and with_swap_candidate(table, frozen)
    set_after_results = frozen is None or frozen.model_dump() != criteria.model_dump()
    defaults = GateCriteria().replace(baseline=names[0], candidate=names[1])
    uses_defaults = frozen is None and criteria.model_dump() == defaults.model_dump()
    frozen_outcome = None
    if frozen and set_after_results:
        frozen_outcome = decide(table, frozen, confirmations).outcome
    warnings = list(comparison.warnings)
    if set_after_results:
        warnings.insert(0, _late_criteria_warning(uses_defaults, frozen_outcome))
    return Decision(
        # To fail on a part of a run would be an unplanned interim analysis, just as to pass.
        outcome="inconclusive" if incomplete else _overall_outcome(results),
        criteria=[*results, *incomplete],
        bar=criteria,
        set_after_results=set_after_results,
        uses_defaults=uses_defaults,
        frozen_outcome=frozen_outcome,
        comparison=comparison,
        suspects=screening.tasks_to_confirm if screening else [],
        warnings=warnings,
    )


def _late_criteria_warning(uses_defaults: bool, frozen_outcome: Outcome | None) -> CodedWarning:
    """Return the warning that the criteria are not ones that the run recorded at its start."""
    if uses_defaults:
        text = (
            "No criteria were set before the run, so the default applies: the candidate must be "
            "shown to resolve more tasks than the baseline. To use your own, write them under "
            "`gate:` in fairtrial.yaml before the next run."
        )
    elif frozen_outcome:
        text = (
            "These criteria were set after the results. Those recorded at the start of the run "
            f"give: {frozen_outcome}."
        )
    else:
        text = "These criteria were set after the results. None were recorded before the trials."
    return CodedWarning(WarningCode.CRITERIA_SET_LATE, text)


def with_swap_candidate(table: ResultsTable, criteria: GateCriteria) -> GateCriteria:
    """Fill in the candidate of a run with several: its winner, or else its last leader."""
    manifest = table.source.manifest
    frozen = manifest.contract.bar if manifest and manifest.contract.stopping_rule else None
    if criteria.candidate or not (manifest and frozen and frozen.baseline):
        return criteria
    criteria = criteria.replace(baseline=criteria.baseline or frozen.baseline)
    if stop := table.source.early_stop:
        return criteria.replace(candidate=stop.leader)
    gaps = {}
    for name in manifest.arms:
        if name == frozen.baseline or name in manifest.dropped:
            continue
        if gap := table.paired_gap(table.arms[frozen.baseline].counts, table.arms[name].counts):
            gaps[name] = gap
    return criteria.replace(candidate=winner(gaps)) if gaps else criteria


def _check_completeness(table: ResultsTable, names: Sequence[str]) -> Iterator[CriterionResult]:
    """Yield an inconclusive result for each way in which the results are incomplete."""
    if table.source.unfinished:
        evidence = "it is unfinished; `fairtrial run` resumes it"
        yield CriterionResult("complete", "the run is finished", "inconclusive", evidence)
    for name in sorted(set(names).intersection(table.source.dropped)):
        evidence = f"the stopping rule dropped {name}"
        yield CriterionResult("complete", "both arms ran to the end", "inconclusive", evidence)
    shared, _ = on_shared_tasks(*(table.arms[name].counts for name in names))
    if absent := table.missing_categories(shared.tasks):
        requirement = "every weighted category is run"
        evidence = f"no shared task is in the category {absent[0]}"
        yield CriterionResult("complete", requirement, "inconclusive", evidence)


def _overall_outcome(results: list[CriterionResult]) -> Outcome:
    outcomes = {result.outcome for result in results}
    if "fail" in outcomes:
        return "fail"
    return "pass" if outcomes == {"pass"} else "inconclusive"
