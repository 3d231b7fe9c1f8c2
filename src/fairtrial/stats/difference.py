"""The gaps between arms: paired, on one suite, or between totals; and the ranks that they give."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, Ints, Weighting, floats, t_upper, z_upper
from fairtrial.stats.estimates import clopper_pearson

Verdict = Literal["better", "worse", "inconclusive"]
SMALL_GAP = 0.03  # Machine set-up alone can move a rate by this much.


@dataclass(frozen=True)
class Difference:
    """The candidate's rate minus the baseline's, with its interval at the level 1 - `alpha`."""

    value: float
    low: float
    high: float
    p_value: float | None
    alpha: float = ALPHA

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.low, self.high, 1 - self.alpha)

    @property
    def verdict(self) -> Verdict:
        if self.low > 0:
            return "better"
        return "worse" if self.high < 0 else "inconclusive"


def paired_difference(
    differences: ArrayLike, design: Weighting | None = None, alpha: float = ALPHA
) -> Difference:
    """Return the gap on tasks like these, from each task's difference in shares of passes.

    It is a paired t interval (Student, 1908), mean ± t·√(variance + q²), widened to a Wilson
    bound. The term q² is the variance of one unseen task that flips outright.
    """
    gaps = floats(differences)
    design = design or Weighting(len(gaps))
    mean, variance = design.moments(gaps)
    mean = min(1.0, max(-1.0, round(mean, 12) + 0.0))  # Adding zero turns -0.0 into 0.0.
    if not design.gives_verdict:
        return Difference(mean, -1.0, 1.0, None, alpha)
    error = math.sqrt(variance + design.q**2)
    half_width = t_upper(design.df, alpha / 2) * error
    low = min(mean - half_width, -_wilson_bound(-mean, design, alpha))
    high = max(mean + half_width, _wilson_bound(mean, design, alpha))
    p_value = float(2 * special.stdtr(design.df, -abs(mean) / error))
    return Difference(mean, max(-1.0, low), min(1.0, high), p_value, alpha)


def _wilson_bound(x: float, design: Weighting, alpha: float) -> float:
    """Return (x + u/2 + √(ux(1 - x) + u²/4)) / (1 + u), where u = z²q (Wilson, 1927).

    It allows for rare tasks that one arm breaks outright, and never moves a bound across zero.
    """
    u = z_upper(alpha / 2) ** 2 * design.q
    square = u * x * (1 - x) + u**2 / 4
    return (x + u / 2 + math.sqrt(square)) / (1 + u) if square >= 0 else -1.0


def suite_difference(
    baseline: ArrayLike, candidate: ArrayLike, trials: ArrayLike, alpha: float = ALPHA
) -> Difference:
    """Return the gap on exactly these tasks, which must not justify a swap.

    Each of the n tasks is a stratum (Cochran, 1977). With the shares of passes a and b, the
    variance is Σ(a(1 - a) + b(1 - b)) / ((trials - 1)n²), plus that of one trial that flips.
    `trials` is one number, or a row for each arm with a number for each task. A lone trial shows
    no variance, and is given the largest possible, 1/4.
    """
    a, b = floats(baseline), floats(candidate)
    n = len(a)
    mean = float(np.mean(b - a))
    shares = np.stack([a, b])
    counts = np.broadcast_to(floats(trials), shares.shape)
    variances = np.where(counts > 1, shares * (1 - shares) / np.maximum(counts - 1, 1), 1 / 4)
    trials_per_arm = int(counts.sum()) // 2
    error = math.sqrt(float(variances.sum()) / n**2 + 1 / trials_per_arm**2)
    df = max(1, trials_per_arm - n)
    half_width = t_upper(df, alpha / 2) * error
    low, high = max(-1.0, mean - half_width), min(1.0, mean + half_width)
    return Difference(mean, low, high, float(2 * special.stdtr(df, -abs(mean) / error)), alpha)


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


def holm_pairs(p_values: Floats, alpha: float = ALPHA) -> tuple[Ints, Ints]:
    """Return the two arms of each pair that differs, corrected as in Holm (1979)."""
    first, second = np.triu_indices(len(p_values), 1)
    order = np.argsort(p_values[first, second], kind="stable")
    thresholds = alpha / (len(order) - np.arange(len(order)))
    significant = order[np.logical_and.accumulate(p_values[first, second][order] <= thresholds)]
    return first[significant], second[significant]


def rank_intervals(gaps: Floats, p_values: Floats, alpha: float = ALPHA) -> list[tuple[int, int]]:
    """Return each arm's best and worst rank from `all_pairs`, with all of them holding together."""
    arms = len(gaps)
    first, second = holm_pairs(p_values, alpha)
    second_wins = gaps[first, second] > 0
    losses = np.bincount(np.where(second_wins, first, second), minlength=arms)
    wins = np.bincount(np.where(second_wins, second, first), minlength=arms)
    return list(zip((1 + losses).tolist(), (arms - wins).tolist(), strict=True))


def total_interval(score: float, margin: float | None, tasks: int | None) -> Estimate:
    """Return a score's interval, from its published margin or else from its task count.

    Repeats cannot narrow it: without each task's results, they may all have been the same.
    """
    if margin:
        return Estimate(score, max(0.0, score - margin), min(1.0, score + margin))
    return clopper_pearson(score, tasks) if tasks else Estimate(score, None, None)


def widest_interval(score: float, margin: float | None, tasks: int | None) -> Estimate:
    """Return the union of both intervals, as a margin often covers only reruns of these tasks."""
    intervals = [total_interval(score, margin, None), total_interval(score, None, tasks)]
    lows = (interval.low for interval in intervals if interval.low is not None)
    highs = (interval.high for interval in intervals if interval.high is not None)
    return Estimate(score, min(lows, default=None), max(highs, default=None))


def unpaired(a: Estimate, b: Estimate) -> Estimate:
    """Return a - b, by squaring and adding the half-widths of both (Newcombe, 1998)."""
    if a.value is None or b.value is None:
        return Estimate(None, None, None)
    gap = round(a.value - b.value, 10)
    if a.low is None or a.high is None or b.low is None or b.high is None:
        return Estimate(gap, None, None)
    below = math.hypot(a.value - a.low, b.high - b.value)
    above = math.hypot(a.high - a.value, b.value - b.low)
    return Estimate(gap, gap - below, gap + above)
