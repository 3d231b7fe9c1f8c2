"""Rank intervals that hold together, from all pairs under Holm's correction."""

import numpy as np
from scipy import special

from fairtrial.stats.core import ALPHA, Floats, Weighting, floats


def all_pairs(left: Floats, right: Floats, design: Weighting) -> tuple[Floats, Floats]:
    """What `paired` gives for each row of `right` minus each row of `left`: gaps and p-values."""
    gaps = np.round((right @ design.weights)[None, :] - (left @ design.weights)[:, None], 12)
    if not design.gives_verdict:
        return gaps, np.ones(gaps.shape)

    def residuals(rows: Floats) -> Floats:
        by_task = design.weights * (rows - (rows @ design.weights)[:, None])
        return floats([design.by_cluster(row) for row in by_task]) / np.sqrt(1 - design.shares)

    a, b = residuals(left), residuals(right)
    variance = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1)[None, :] - 2 * a @ b.T
    error = np.sqrt(np.maximum(variance, 0) + design.q**2)
    return gaps, floats(2 * special.stdtr(design.df, -np.abs(gaps) / error))


def rank_intervals(gaps: Floats, p_values: Floats, alpha: float = ALPHA) -> list[tuple[int, int]]:
    """From square tables in which `gaps[a, b]` is b minus a."""
    count = len(gaps)
    a, b = np.triu_indices(count, 1)
    order = np.argsort(p_values[a, b], kind="stable")
    passes = p_values[a, b][order] <= alpha / (len(order) - np.arange(len(order)))
    kept = order[np.logical_and.accumulate(passes)]
    a, b = a[kept], b[kept]
    losers, winners = np.where(gaps[a, b] > 0, a, b), np.where(gaps[a, b] > 0, b, a)
    best, worst = (
        1 + np.bincount(losers, minlength=count),
        count - np.bincount(winners, minlength=count),
    )
    return list(zip(best.tolist(), worst.tolist(), strict=True))
