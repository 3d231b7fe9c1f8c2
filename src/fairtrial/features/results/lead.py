"""Why one arm leads: the tasks won and lost, and the causes and categories that make the gap."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairtrial.features.results.table import ResultsTable
from fairtrial.output.format import UNKNOWN
from fairtrial.output.json import json_keys
from fairtrial.stats.core import Ints

_NO_PART = 1e-9


@json_keys("won lost by_category by_cause")
@dataclass(frozen=True)
class Lead:
    """The tasks that the candidate won and lost, by the most first, and parts of the gap in pass@1.

    The parts by category add up to that gap, and so do the parts by cause of failure.
    """

    won: list[str]
    lost: list[str]
    by_category: dict[str, float]
    by_cause: dict[str, float]


def explain_lead(table: ResultsTable, names: Sequence[str], tasks: Ints) -> Lead:
    """Return what makes up the candidate's gap on some tasks. None of it is tested for chance."""
    old, new = (table.arms[name].on_tasks(tasks) for name in names)
    gaps = new.counts.shares - old.counts.shares
    weights = table.weighting(tasks).weights
    order = np.argsort(-np.abs(gaps), kind="stable")
    by_category: dict[str, float] = defaultdict(float)
    for category, part in zip(table.categories[tasks], weights * gaps, strict=True):
        by_category[table.category_names[category]] += part
    by_cause: dict[str, float] = defaultdict(float)
    for arm, sign in ((old, 1), (new, -1)):
        for row, part in zip(arm.rows, (weights / arm.counts.trials)[arm.row_tasks], strict=True):
            if not row.resolved:
                by_cause[row.cause] += sign * part
    return Lead(
        won=[table.tasks[tasks[index]] for index in order if gaps[index] > _NO_PART],
        lost=[table.tasks[tasks[index]] for index in order if gaps[index] < -_NO_PART],
        by_category=_largest_first(by_category) if len(by_category) > 1 else {},
        by_cause=_largest_first(by_cause) if by_cause.keys() - {UNKNOWN} else {},
    )


def _largest_first(parts: dict[str, float]) -> dict[str, float]:
    names = sorted(parts, key=lambda name: (-round(abs(parts[name]), 9), name))
    return {name: round(float(parts[name]), 12) for name in names if abs(parts[name]) > _NO_PART}
