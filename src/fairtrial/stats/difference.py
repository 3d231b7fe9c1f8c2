"""The gaps between arms: paired, on one suite, or between totals; and the ranks that they give."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Weighting, floats, t_upper, z_upper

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
    baseline: ArrayLike, candidate: ArrayLike, trials: int, alpha: float = ALPHA
) -> Difference:
    """Return the gap on exactly these tasks, which must not justify a swap.

    Each of the n tasks is a stratum (Cochran, 1977). With the shares of passes a and b, the
    variance is Σ(a(1 - a) + b(1 - b)) / ((trials - 1)n²), plus that of one trial that flips.
    """
    a, b = floats(baseline), floats(candidate)
    n = len(a)
    mean = float(np.mean(b - a))
    within = float(np.sum(a * (1 - a) + b * (1 - b))) / ((trials - 1) * n**2)
    error = math.sqrt(within + 1 / (n * trials) ** 2)
    df = n * (trials - 1)
    half_width = t_upper(df, alpha / 2) * error
    low, high = max(-1.0, mean - half_width), min(1.0, mean + half_width)
    return Difference(mean, low, high, float(2 * special.stdtr(df, -abs(mean) / error)), alpha)
