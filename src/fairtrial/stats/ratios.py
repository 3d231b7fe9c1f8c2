"""The ratio of two arms' amounts on a typical task, with an interval that is exact."""

import math

import numpy as np
from scipy import special

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, floats

# Stands for the logarithm of a ratio with zero on one side, so that means and medians are numbers.
_BOUNDLESS = 1e6


def log_ratios(baseline: Floats, candidate: Floats) -> Floats:
    """Return the logarithm of each task's candidate over its baseline. Zero over zero is 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(candidate) - np.log(baseline)
    return floats(np.nan_to_num(logs, nan=0.0, posinf=_BOUNDLESS, neginf=-_BOUNDLESS))


def order_of_bounds(size: int, alpha: float = ALPHA) -> int:
    """Return the largest k for which P(Binomial(size, ½) < k) is at most alpha/2."""
    return int(np.count_nonzero(special.bdtr(np.arange(size), size, 0.5) <= alpha / 2))


def median_ratio(logs: Floats, alpha: float = ALPHA) -> Estimate | None:
    """Return the median ratio, between its k-th smallest and largest (Thompson, 1936).

    With too few tasks for any interval, return None.
    """
    k = order_of_bounds(len(logs), alpha)
    if not k:
        return None
    ordered = np.sort(logs)
    value, low, high = map(_ratio, (np.median(ordered), ordered[k - 1], ordered[-k]))
    return Estimate(value, low, high, 1 - alpha)


def _ratio(log: float) -> float | None:
    return round(math.exp(log), 12) if log < math.log(1e300) else None
