"""Which arms can be told apart, with a correction for testing every pair of them."""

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


class Ranking:
    """The gap between every pair of some arms, tested with Holm's correction for their number."""

    def __init__(self, table: ResultsTable, names: Sequence[str]) -> None:
        self._table = table
        self._index = {name: index for index, name in enumerate(names)}
        self._gaps, self._p_values = _all_gaps(table, names)

    def ranks(self) -> dict[str, Rank]:
        """Return the rank of each arm."""
        intervals = rank_intervals(self._gaps, self._p_values, self._table.alpha)
        return {name: Rank(*intervals[index]) for name, index in self._index.items()}

    def tells_apart(self, pair: Sequence[str]) -> bool:
        """Return whether two of the arms still differ after the correction."""
        first, second = sorted(self._index[name] for name in pair)
        firsts, seconds = holm_pairs(self._p_values, self._table.alpha)
        return bool(np.any((firsts == first) & (seconds == second)))

    def standings(self, names: Sequence[str]) -> list[str]:
        """Return a line for each of some arms, with a mark for how each of them stands against it.

        The marks are + for ahead, - for behind, = for cannot be told apart, and ? for not compared,
        as with an arm that is not ranked. They agree with the ranks.
        """
        has_task = np.zeros((len(self._index), len(self._table.tasks)), np.float32)
        for name, index in self._index.items():
            has_task[index, self._table.arms[name].counts.tasks] = 1
        marks = np.where(has_task @ has_task.T > 0, "=", "?")
        first, second = holm_pairs(self._p_values, self._table.alpha)
        for pairs in ((first, second), (second, first)):
            marks[pairs] = np.where(self._gaps[pairs] > 0, "+", "-")
        places = [place for place, name in enumerate(names) if name in self._index]
        indices = [self._index[names[place]] for place in places]
        everyone = np.full((len(names), len(names)), "?")
        everyone[np.ix_(places, places)] = marks[np.ix_(indices, indices)]
        return ["".join(row) for row in everyone]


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
