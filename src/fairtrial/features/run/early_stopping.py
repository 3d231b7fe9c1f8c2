"""The stopping rule, applied to a run's trials so far under its frozen gate criteria."""

from dataclasses import replace

import numpy as np

from fairtrial.features.gate.decision import decide
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import ResultsTable, on_shared_tasks
from fairtrial.output.format import format_list
from fairtrial.records.base import now
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.records.manifest import InterimAnalysis
from fairtrial.running.engine import ROUNDING_ERROR
from fairtrial.stats import stopping
from fairtrial.stats.difference import paired_difference


def why_no_early_stop(
    table: ResultsTable, criteria: GateCriteria | None, rounds: int
) -> str | None:
    """Return why a design may not stop early, or None if its error rate has been simulated."""
    tasks = len(table.tasks)
    if len(table.arms) != 2:
        return f"it compares two arms, and this run has {len(table.arms)}"
    if criteria and criteria.require == "nothing":
        return "the bar requires neither `better` nor `no_worse`"
    if rounds not in stopping.ROUNDS:
        allowed = f"{stopping.ROUNDS[0]} to {stopping.ROUNDS[-1]}"
        return f"it needs {allowed} trials, and this run has {rounds}"
    if tasks < stopping.MIN_TASKS:
        return f"it needs {stopping.MIN_TASKS} tasks or more"
    if table.is_clustered:
        return "the tasks come from several repositories"
    effective_tasks = 1 / table.weighting(np.arange(tasks)).q
    if (
        effective_tasks
        < max(stopping.MIN_EFFECTIVE_SHARE * tasks, stopping.MIN_TASKS) - ROUNDING_ERROR
    ):
        return "a few tasks hold too much of the weight"
    return None if criteria else "this run has no bar"


def interim_analysis(
    source: Source, criteria: GateCriteria, groups: int, rounds: int
) -> InterimAnalysis:
    """Decide whether to stop, given a source that holds exactly the run's first `groups`."""
    table = ResultsTable(source)
    baseline, candidate = on_shared_tasks(
        table.arms[table.find_arm(criteria.baseline or "")].counts,
        table.arms[table.find_arm(criteria.candidate or "")].counts,
    )
    weighting = table.weighting(baseline.tasks)
    rounds_done = groups // len(source.tasks)
    advice = stopping.interim_advice(
        baseline.passes, candidate.passes, rounds_done, rounds, weighting, criteria.margin or 0.0
    )
    analysis = InterimAnalysis(
        blocks=groups,
        time=now(),
        outcome=advice.outcome,
        difference=paired_difference(
            candidate.shares - baseline.shares, weighting, advice.alpha
        ).estimate,
        note="" if advice.chance is None else f"{advice.chance:.0%} chance of a verdict",
    )
    if advice.outcome != "clear":
        return analysis
    # A clear loss ends the run. A clear win must wait until every other criterion is decided.
    as_stopped = ResultsTable(replace(source, early_stop=analysis, unfinished=False))
    results = decide(as_stopped, criteria).criteria
    undecided = [result.name for result in results if result.outcome == "inconclusive"]
    gap_result = results[0]
    if undecided and gap_result.outcome != "fail":
        note = f"the gap is clear, but not {format_list(undecided)}"
        return analysis.replace(outcome="continue", note=note)
    return analysis
