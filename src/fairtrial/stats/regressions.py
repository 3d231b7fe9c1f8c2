"""Whether one task got worse. The tests are exact, since each task has only a few trials."""

import functools
from collections.abc import Sequence
from math import ceil, comb, prod
from typing import NamedTuple

import numpy as np
from scipy import special

from fairtrial.stats.core import ALPHA

CONFIRMING_TRIALS = 10
_SUSPECT_DROP = 2 / 5


class TaskCounts(NamedTuple):
    """One task's 2×2 table: the baseline's `a` passes and the candidate's `b`, with the trials."""

    a: int
    a_trials: int
    b: int
    b_trials: int

    @property
    def is_suspect(self) -> bool:
        """Whether the share of passes fell far enough to be worth fresh trials."""
        return self.a / self.a_trials - self.b / self.b_trials >= _SUSPECT_DROP - 1e-9


@functools.lru_cache(maxsize=4096)
def fisher_p_value(cell: TaskCounts) -> float:
    """Return the chance of b or fewer passes for the candidate, given a + b (Fisher, 1935)."""
    total = cell.a + cell.b
    ways = sum(comb(cell.b_trials, b) * comb(cell.a_trials, total - b) for b in range(cell.b + 1))
    return ways / comb(cell.a_trials + cell.b_trials, total)


def is_confirmed(fresh: TaskCounts, suspects: int) -> bool:
    """Return whether fresh trials confirm a regression, under Bonferroni's correction."""
    return fisher_p_value(fresh) <= ALPHA / suspects


def min_p_adjusted(p_value: float, cells: Sequence[TaskCounts]) -> float:
    """Return the chance that any task gets so small a p-value (Westfall and Wolfinger, 1997)."""

    def chance_as_small(cell: TaskCounts) -> float:
        total = cell.a + cell.b
        possible = range(max(0, total - cell.a_trials), min(total, cell.b_trials) + 1)
        p_values = (fisher_p_value(cell._replace(a=total - b, b=b)) for b in possible)
        return max((other for other in p_values if other <= p_value * (1 + 1e-9)), default=0.0)

    return 1 - prod(1 - chance_as_small(cell) for cell in cells)


def chance_of_suspicion(before: float, after: float, trials: int) -> float:
    """Return the chance that a task whose pass rate falls between two values becomes a suspect."""

    lost = ceil(_SUSPECT_DROP * trials - 1e-9)
    chances_before = np.diff(special.bdtr(np.arange(trials + 1), trials, before), prepend=0)
    return float(chances_before[lost:] @ special.bdtr(np.arange(trials + 1 - lost), trials, after))
