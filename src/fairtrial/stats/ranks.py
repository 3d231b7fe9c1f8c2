"""Rank intervals that hold together, from all pairs under Holm's correction (Holm, 1979)."""

import numpy as np
from scipy import special

from fairtrial.stats.core import ALPHA, Floats, Weighting, floats


def all_pairs(left: Floats, right: Floats, design: Weighting) -> tuple[Floats, Floats]:
    """Return the gaps and p-values for each row of `right` minus each row of `left`.

    With two rows' scaled residuals a and b, the variance of their gap is Σa² + Σb² - 2a·b.
    """
    gaps = np.round((right @ design.weights)[None, :] - (left @ design.weights)[:, None], 12)
    if not design.gives_verdict:
        return gaps, np.ones(gaps.shape)

    def residuals(rows: Floats) -> Floats:
        by_task = design.weights * (rows - (rows @ design.weights)[:, None])
        by_cluster = floats([design.sum_by_cluster(row) for row in by_task])
        return by_cluster / np.sqrt(1 - design.cluster_weights)

    a, b = residuals(left), residuals(right)
    variance = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1)[None, :] - 2 * a @ b.T
    error = np.sqrt(np.maximum(variance, 0) + design.q**2)
    return gaps, floats(2 * special.stdtr(design.df, -np.abs(gaps) / error))


def rank_intervals(gaps: Floats, p_values: Floats, alpha: float = ALPHA) -> list[tuple[int, int]]:
    """Return each arm's best and worst rank from `all_pairs`, corrected as in Holm (1979)."""
    arms = len(gaps)
    first, second = np.triu_indices(arms, 1)
    order = np.argsort(p_values[first, second], kind="stable")
    thresholds = alpha / (len(order) - np.arange(len(order)))
    significant = order[np.logical_and.accumulate(p_values[first, second][order] <= thresholds)]
    first, second = first[significant], second[significant]
    second_wins = gaps[first, second] > 0
    losses = np.bincount(np.where(second_wins, first, second), minlength=arms)
    wins = np.bincount(np.where(second_wins, second, first), minlength=arms)
    return list(zip((1 + losses).tolist(), (arms - wins).tolist(), strict=True))
