"""The gap between two totals, when the results of single tasks are not known."""

import math

from fairtrial.records.estimate import Estimate
from fairtrial.stats.rate import clopper_pearson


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
