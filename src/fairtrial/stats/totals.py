"""The gap between two totals, when the results of single tasks are not known."""

import math

from fairtrial.records.estimate import Estimate
from fairtrial.stats.rate import binomial


def total_interval(score: float, margin: float | None, tasks: int | None) -> Estimate:
    """From the published margin, or else from the task count. Repeats cannot narrow it: without
    each task's results, they may all have been the same."""
    if margin:
        return Estimate(score, max(0.0, score - margin), min(1.0, score + margin))
    return binomial(score, tasks) if tasks else Estimate(score, None, None)


def widest_interval(score: float, margin: float | None, tasks: int | None) -> Estimate:
    """A margin often covers only reruns of the same tasks, and not other tasks like them."""
    found = [total_interval(score, margin, None), total_interval(score, None, tasks)]
    lows = (each.low for each in found if each.low is not None)
    highs = (each.high for each in found if each.high is not None)
    return Estimate(score, min(lows, default=None), max(highs, default=None))


def unpaired(a: Estimate, b: Estimate) -> Estimate:
    """`a` minus `b`, by squaring and adding the two intervals (Newcombe, 1998)."""
    if a.value is None or b.value is None:
        return Estimate(None, None, None)
    gap = round(a.value - b.value, 10)
    if a.low is None or a.high is None or b.low is None or b.high is None:
        return Estimate(gap, None, None)
    below = math.hypot(a.value - a.low, b.high - b.value)
    above = math.hypot(a.high - a.value, b.value - b.low)
    return Estimate(gap, gap - below, gap + above)
