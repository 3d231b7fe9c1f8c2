"""Did one task get worse? Exact tests, since each task has only a few trials."""

import functools
from collections.abc import Sequence
from math import comb, prod
from typing import NamedTuple

from fairtrial.stats.core import ALPHA

CONFIRMING_TRIALS = 10
_SUSPECT_DROP = 2 / 5


class Cell(NamedTuple):
    """One task's passes and trials, for the baseline and then the candidate."""

    a: int
    a_trials: int
    b: int
    b_trials: int

    @property
    def is_suspect(self) -> bool:
        return self.a / self.a_trials - self.b / self.b_trials >= _SUSPECT_DROP - 1e-9


@functools.lru_cache(maxsize=4096)
def fisher(cell: Cell) -> float:
    """One-sided: the chance of so few passes for the candidate, given the total."""
    total = cell.a + cell.b
    ways = sum(comb(cell.b_trials, b) * comb(cell.a_trials, total - b) for b in range(cell.b + 1))
    return ways / comb(cell.a_trials + cell.b_trials, total)


def is_confirmed(fresh: Cell, suspects: int) -> bool:
    return fisher(fresh) <= ALPHA / suspects


def min_p_adjusted(p_value: float, cells: Sequence[Cell]) -> float:
    """The chance that any task shows so small a p-value by luck (Westfall and Wolfinger, 1997)."""

    def attainable(cell: Cell) -> float:
        total = cell.a + cell.b
        splits = range(max(0, total - cell.a_trials), min(total, cell.b_trials) + 1)
        values = (fisher(cell._replace(a=total - b, b=b)) for b in splits)
        return max((p for p in values if p <= p_value * (1 + 1e-9)), default=0.0)

    return 1 - prod(1 - attainable(cell) for cell in cells)
