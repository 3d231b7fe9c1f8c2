"""What helps to choose when the pass rates are not told apart: the better bet, and the cheaper."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairtrial.features.results.measures import Measures
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.json import json_keys
from fairtrial.stats import planning
from fairtrial.stats.bet import loss_of_taking_leader
from fairtrial.stats.core import Floats, Ints
from fairtrial.stats.difference import Difference

MIN_TASKS_FOR_BET = 10
MIN_TASKS_FOR_CHEAPER = 20
_GAPS_WORTH_KNOWING = (0.10, 0.05, 0.025)


@json_keys("arm expected_loss worst_loss extra_cost_usd break_even_usd")
@dataclass(frozen=True)
class Bet:
    """The arm to take if one must be taken, and the pass rate that this may lose.

    If it costs more for each trial, it pays only where a solve is worth `break_even_usd`.
    """

    arm: str
    expected_loss: float
    worst_loss: float
    extra_cost_usd: float | None = None
    break_even_usd: float | None = None


@json_keys("gap tasks trials cost_usd")
@dataclass(frozen=True)
class LargerRun:
    """The size and cost of a new run that has an 80% chance of finding a true gap."""

    gap: float
    tasks: int
    trials: int
    cost_usd: float | None


def _mean_costs(arms: Sequence[Measures]) -> list[float] | None:
    """Return each arm's mean cost for a trial, or None unless all are known."""
    costs = [arm.mean(lambda row: row.whole_cost) for arm in arms]
    known = [cost for cost in costs if cost is not None]
    return known if len(known) == len(arms) else None


def better_bet(
    table: ResultsTable, names: Sequence[str], tasks: Ints, gaps: Floats, gap: Difference
) -> Bet | None:
    """Return the arm that leads, or None where the method does not hold."""
    is_plain = not (table.weights or table.is_clustered or table.source.unfinished)
    if not is_plain or table.count_units(tasks) < MIN_TASKS_FOR_BET:
        return None
    loss = loss_of_taking_leader(gaps, table.weighting(tasks), gap)
    costs = _mean_costs([Measures(table, name, tasks) for name in names])
    takes_candidate = gap.value > 0 if gap.value else bool(costs and costs[1] < costs[0])
    taken, other = (1, 0) if takes_candidate else (0, 1)
    extra_cost = costs[taken] - costs[other] if costs else 0
    if extra_cost <= 0 or not gap.value:
        return Bet(names[taken], loss.expected, loss.worst)
    return Bet(names[taken], loss.expected, loss.worst, extra_cost, extra_cost / abs(gap.value))


def cheaper_for_each_solve(table: ResultsTable, names: Sequence[str], tasks: Ints) -> str | None:
    """Return the arm whose whole interval of cost per solve lies below the other's, if one does."""
    arms = [Measures(table, name, tasks) for name in names]
    if table.count_units(tasks) < MIN_TASKS_FOR_CHEAPER or not _mean_costs(arms):
        return None
    costs = [arm.cost_per_solve() for arm in arms]
    for name, own, other in zip(names, costs, reversed(costs), strict=True):
        if own.high is not None and other.low is not None and own.high < other.low:
            return name
    return None


def larger_run(
    table: ResultsTable, names: Sequence[str], tasks: Ints, gaps: Floats
) -> LargerRun | None:
    """Return a run that would find the largest gap worth knowing that this one could miss."""
    if table.is_clustered:
        return None
    arms = [Measures(table, name, tasks) for name in names]
    trials = round(float(np.mean([arm.arm.counts.trials.mean() for arm in arms])))
    weighting = table.weighting(tasks)
    variance = planning.UNLIKE.task_variance(trials)
    if table.count_units(tasks) >= MIN_TASKS_FOR_CHEAPER:
        variance = max(float(np.var(gaps, ddof=1)), planning.ALIKE.task_variance(trials))
    costs = _mean_costs(arms)
    for gap in _GAPS_WORTH_KNOWING:
        needed = math.ceil(planning.tasks_needed(gap, variance) * weighting.q * len(tasks) - 1e-9)
        if needed > len(tasks):
            return LargerRun(gap, needed, trials, needed * trials * sum(costs) if costs else None)
    return None
