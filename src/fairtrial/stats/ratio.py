"""Cost or time for each solve: two intervals joined on the log scale (MOVER). Approximate."""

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
    """`amounts` is each task's mean for one trial, failed trials included."""
    spent, shares = floats(amounts), floats(passes) / floats(trials)
    design = design or Weighting(len(spent))
    cost, solved, level = design.moments(spent), rate(passes, trials, design, alpha), 1 - alpha
    assert solved.value is not None and solved.low is not None and solved.high is not None
    value = cost.mean / solved.value if solved.value else None
    if cost.mean == 0 or not design.gives_verdict:
        return Estimate(value, None, None, level)
    a = t_upper(design.df, alpha / 2) * math.sqrt(cost.variance) / cost.mean
    if value is None:
        return Estimate(None, cost.mean * math.exp(-a) / solved.high, None, level)
    varies = np.ptp(spent) > 1e-12 * cost.mean and np.ptp(shares) > 0
    rho = float(np.corrcoef(spent, shares)[0, 1]) if varies else 0.0

    def reach(other: float) -> float:
        return math.sqrt(max(0.0, a**2 + other**2 - 2 * rho * a * other))

    up = reach(math.log(solved.value / solved.low)) if solved.low > 0 else math.inf
    high = value * math.exp(up) if up < _LARGEST_EXPONENT else None
    return Estimate(
        value, value * math.exp(-reach(math.log(solved.high / solved.value))), high, level
    )


def positive_mean(amounts: ArrayLike, design: Weighting, alpha: float = ALPHA) -> Estimate:
    """The amount's half of `per_solve`, by itself."""
    found = design.moments(floats(amounts))
    if not design.gives_verdict:
        return Estimate(found.mean, None, None, 1 - alpha)
    reach = t_upper(design.df, alpha / 2) * math.sqrt(found.variance) / found.mean
    return Estimate(
        found.mean, found.mean * math.exp(-reach), found.mean * math.exp(reach), 1 - alpha
    )
