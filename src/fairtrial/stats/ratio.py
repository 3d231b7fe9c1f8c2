"""Cost or time for each solve, with approximate intervals on the log scale."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Weighting, floats, t_upper
from fairtrial.stats.rate import rate

_LARGEST_EXPONENT = 50


def per_solve(
    amounts: ArrayLike,
    passes: ArrayLike,
    trials: ArrayLike,
    design: Weighting | None = None,
    alpha: float = ALPHA,
) -> Estimate:
    """Return the amount for each solve, from each task's mean amount over all of its trials.

    The log-scale half-widths a of the amount and b of the rate, with the correlation r, join as
    √(a² + b² - 2rab). This is the MOVER method (Zou and Donner, 2008).
    """
    spent = floats(amounts)
    shares = floats(passes) / floats(trials)
    design = design or Weighting(len(spent))
    mean, variance = design.moments(spent)
    solved = rate(passes, trials, design, alpha)
    assert solved.value is not None and solved.low is not None and solved.high is not None
    value = mean / solved.value if solved.value else None
    if mean == 0 or not design.gives_verdict:
        return Estimate(value, None, None, 1 - alpha)
    a = t_upper(design.df, alpha / 2) * math.sqrt(variance) / mean
    if value is None:
        return Estimate(None, mean * math.exp(-a) / solved.high, None, 1 - alpha)
    both_vary = np.ptp(spent) > 1e-12 * mean and np.ptp(shares) > 0
    r = float(np.corrcoef(spent, shares)[0, 1]) if both_vary else 0.0

    def joined(b: float) -> float:
        return math.sqrt(max(0.0, a**2 + b**2 - 2 * r * a * b))

    below = joined(math.log(solved.high / solved.value))
    above = joined(math.log(solved.value / solved.low)) if solved.low > 0 else math.inf
    high = value * math.exp(above) if above < _LARGEST_EXPONENT else None
    return Estimate(value, value * math.exp(-below), high, 1 - alpha)


def positive_mean(amounts: ArrayLike, design: Weighting, alpha: float = ALPHA) -> Estimate:
    """Return a positive mean, with a t interval for its log (the delta method; Cramér, 1946)."""
    mean, variance = design.moments(floats(amounts))
    if not design.gives_verdict:
        return Estimate(mean, None, None, 1 - alpha)
    half_width = t_upper(design.df, alpha / 2) * math.sqrt(variance) / mean
    return Estimate(mean, mean * math.exp(-half_width), mean * math.exp(half_width), 1 - alpha)
