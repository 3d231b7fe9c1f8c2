"""`stop_early: swap`: drop the candidates that will not be chosen, and stop once it is decided."""

import numpy as np

from fairtrial.features.results.source import Source
from fairtrial.features.results.table import ResultsTable
from fairtrial.records.arm import KNOWN_RESULTS
from fairtrial.records.base import now
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.records.manifest import InterimAnalysis
from fairtrial.stats import stopping, swap


def why_no_swap_rule(table: ResultsTable, criteria: GateCriteria | None, rounds: int) -> str | None:
    """Return why a design may not use the rule, or None if its error rate has been simulated."""
    candidates = len(table.arms) - 1
    fewest = stopping.MIN_TASKS if candidates == 1 else swap.MIN_TASKS_FOR_SEVERAL
    if not 1 <= candidates <= swap.MAX_CANDIDATES:
        return f"it takes 2 to {swap.MAX_CANDIDATES + 1} arms, and this run has {len(table.arms)}"
    if criteria is None:
        return "this run has no gate criteria"
    if criteria.require != "better":
        return "it needs `require: better`"
    if any(arm.harness in KNOWN_RESULTS for arm in table.source.arms.values()):
        return "it would take `reference` or `noop` for a contender"
    if criteria.metric:
        return "it compares by pass@1"
    if candidates > 1 and criteria.candidate:
        return "it chooses the candidate itself, so the gate may name none"
    if rounds not in stopping.ROUNDS:
        allowed = f"{stopping.ROUNDS[0]} to {stopping.ROUNDS[-1]}"
        return f"it needs {allowed} trials, and this run has {rounds}"
    if table.count_units(np.arange(len(table.tasks))) < fewest:
        return f"it needs {fewest} tasks or more"
    if table.is_clustered:
        return "the tasks come from several repositories"
    return "it takes no weights" if table.weights else None


def swap_analysis(source: Source, groups: int) -> InterimAnalysis:
    """Apply the rule to a run whose remaining arms have had exactly its first `groups`."""
    manifest = source.manifest
    assert manifest and manifest.contract.bar and manifest.contract.bar.baseline
    table = ResultsTable(source)
    baseline_name = manifest.contract.bar.baseline
    baseline = table.arms[baseline_name].counts
    running = [name for name in manifest.arms if name not in (baseline_name, *manifest.dropped)]
    rounds_done = groups // len(table.tasks)
    units = table.count_units(np.arange(len(table.tasks)))
    advice = swap.swap_advice(
        baseline.passes,
        {name: table.arms[name].counts.passes for name in running},
        swap.Stage(max(rounds_done, 1), manifest.contract.trials, units),
        table.weighting(baseline.tasks),
        swap.levels(len(manifest.arms) - 1),
    )
    dropped = tuple(name for name in running if name not in (*advice.remaining, advice.leader))
    seen = tuple(table.tasks[index] for index in baseline.tasks)
    return InterimAnalysis(
        blocks=groups,
        time=now(),
        outcome=advice.outcome,
        difference=advice.difference.estimate,
        leader=advice.leader,
        dropped=dropped,
        rounds=rounds_done,
        tasks=seen if dropped and not rounds_done else (),
    )
