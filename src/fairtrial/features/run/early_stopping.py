"""The stopping rule, applied to a run's trials so far under its frozen bar."""

from dataclasses import replace

import numpy as np

from fairtrial.features.gate.criteria import decide
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import ResultsTable, pair
from fairtrial.output.format import format_list
from fairtrial.records.base import now
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.records.manifest import InterimAnalysis
from fairtrial.stats import stopping
from fairtrial.stats.difference import paired


def why_no_early_stop(table: ResultsTable, bar: GateCriteria, rounds: int) -> str | None:
    """Why a design may not stop early: its error rate has not been simulated."""
    tasks = len(table.tasks)
    if len(table.arms) != 2:
        return f"it compares two arms, and this run has {len(table.arms)}"
    if bar.require == "nothing":
        return "the bar requires neither `better` nor `no_worse`"
    if rounds not in stopping.ROUNDS:
        return (
            f"it needs {stopping.ROUNDS[0]} to {stopping.ROUNDS[-1]} trials, and this run has "
            f"{rounds}"
        )
    if tasks < stopping.FEWEST_TASKS:
        return f"it needs {stopping.FEWEST_TASKS} tasks or more"
    if table.is_clustered:
        return "the tasks come from several repositories"
    if (
        1 / table.design(np.arange(tasks)).q
        < max(stopping.LEAST_EVEN * tasks, stopping.FEWEST_TASKS) - 1e-9
    ):
        return "a few tasks hold too much of the weight"
    return None


def interim_analysis(
    source: Source, bar: GateCriteria, blocks: int, rounds: int
) -> InterimAnalysis:
    """`source` holds exactly the first `blocks` of the run's order."""
    table = ResultsTable(source)
    a, b = pair(
        *(table.arms[table.name_of(name or "")].counts for name in (bar.baseline, bar.candidate))
    )
    design, done = table.design(a.tasks), blocks // len(source.tasks)
    advice = stopping.look(a.passes, b.passes, done, rounds, design, bar.margin or 0.0)
    difference = paired(b.shares - a.shares, design, advice.alpha).estimate
    note = "" if advice.chance is None else f"{advice.chance:.0%} chance of a verdict"
    look = InterimAnalysis(
        blocks=blocks, time=now(), outcome=advice.outcome, difference=difference, note=note
    )
    if advice.outcome != "clear":
        return look
    criteria = decide(ResultsTable(replace(source, stop=look, unfinished=False)), bar).criteria
    undecided = [criterion.name for criterion in criteria if criterion.outcome == "inconclusive"]
    if undecided and criteria[0].outcome != "fail":
        return look.replace(
            outcome="continue", note=f"the gap is clear, but not {format_list(undecided)}"
        )
    return look
