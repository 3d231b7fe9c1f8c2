"""Which arms can be told apart, once every pair of them is allowed for."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairtrial.features.results.table import ResultsTable
from fairtrial.output.json import json_keys
from fairtrial.stats.core import Floats
from fairtrial.stats.difference import all_pairs, holm_pairs, rank_intervals


@json_keys("low high")
@dataclass(frozen=True)
class Rank:
    """The best and the worst rank that an arm may have, where 1 is the top."""

    low: int
    high: int


def ranks(table: ResultsTable) -> dict[str, Rank]:
    """Return the rank of each arm that was not dropped."""
    names = [name for name in table.arms if name not in table.source.dropped]
    intervals = rank_intervals(*_all_gaps(table, names), table.alpha)
    return {name: Rank(*interval) for name, interval in zip(names, intervals, strict=True)}


def standings(table: ResultsTable, names: Sequence[str]) -> list[str]:
    """Return a line for each of some arms, with a mark for how each of them stands against it.

    The marks are + for ahead, - for behind, = for cannot be told apart, and ? for not compared.
    They agree with the ranks.
    """
    ranked = [name for name in names if name not in table.source.dropped]
    gaps, p_values = _all_gaps(table, ranked)
    has_task = np.zeros((len(ranked), len(table.tasks)), np.float32)
    for row, name in enumerate(ranked):
        has_task[row, table.arms[name].counts.tasks] = 1
    marks = np.where(has_task @ has_task.T > 0, "=", "?")
    first, second = holm_pairs(p_values, table.alpha)
    for pairs in ((first, second), (second, first)):
        marks[pairs] = np.where(gaps[pairs] > 0, "+", "-")
    everyone = np.full((len(names), len(names)), "?")
    places = [place for place, name in enumerate(names) if name not in table.source.dropped]
    everyone[np.ix_(places, places)] = marks
    return ["".join(row) for row in everyone]


def survives_holm(table: ResultsTable, names: Sequence[str], pair: Sequence[str]) -> bool:
    """Return whether two of some arms still differ when every pair of those is allowed for."""
    _, p_values = _all_gaps(table, names)
    first, second = sorted(map(names.index, pair))
    firsts, seconds = holm_pairs(p_values, table.alpha)
    return bool(np.any((firsts == first) & (seconds == second)))


def _all_gaps(table: ResultsTable, names: Sequence[str]) -> tuple[Floats, Floats]:
    """Return every pair's gap and p-value. For speed, arms with the same tasks go as a group."""
    counts = [table.arms[name].counts for name in names]
    gaps = np.zeros((len(counts), len(counts)))
    p_values = np.ones_like(gaps)
    arms_by_tasks: dict[bytes, list[int]] = defaultdict(list)
    for index, arm_counts in enumerate(counts):
        arms_by_tasks[arm_counts.tasks.tobytes()].append(index)
    groups = [
        (arms, counts[arms[0]].tasks, np.array([counts[arm].shares for arm in arms]))
        for arms in arms_by_tasks.values()
    ]
    for group_a, group_b in itertools.combinations_with_replacement(groups, 2):
        arms_a, tasks_a, shares_a = group_a
        arms_b, tasks_b, shares_b = group_b
        tasks, in_a, in_b = np.intersect1d(
            tasks_a, tasks_b, assume_unique=True, return_indices=True
        )
        if len(tasks):
            gap, p_value = all_pairs(shares_a[:, in_a], shares_b[:, in_b], table.weighting(tasks))
            gaps[np.ix_(arms_a, arms_b)] = gap
            gaps[np.ix_(arms_b, arms_a)] = -gap.T
            p_values[np.ix_(arms_a, arms_b)] = p_value
            p_values[np.ix_(arms_b, arms_a)] = p_value.T
    return gaps, p_values
