"""The paired difference between two arms: one interval, from which every verdict is read."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Weighting, floats, t_upper, z_upper

Verdict = Literal["better", "worse", "inconclusive"]
# Machine set-up alone can move a rate by this much.
SMALL_GAP = 0.03


@dataclass(frozen=True)
class Difference:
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
        return "better" if self.low > 0 else "worse" if self.high < 0 else "inconclusive"


def paired(
    differences: ArrayLike, design: Weighting | None = None, alpha: float = ALPHA
) -> Difference:
    """From each task's candidate-minus-baseline share of passes, for tasks like these."""
    values = floats(differences)
    design = design or Weighting(len(values))
    found, q = design.moments(values), design.q
    mean = min(1.0, max(-1.0, round(found.mean, 12) + 0.0))
    if not design.gives_verdict:
        return Difference(mean, -1.0, 1.0, None, alpha)
    # q² is the variance of one unseen task that flips outright.
    error = math.sqrt(found.variance + q**2)
    reach, u = t_upper(design.df, alpha / 2) * error, z_upper(alpha / 2) ** 2 * q
    low = max(-1.0, min(mean - reach, -_wilson_bound(-mean, u)))
    high = min(1.0, max(mean + reach, _wilson_bound(mean, u)))
    return Difference(
        mean, low, high, float(2 * special.stdtr(design.df, -abs(mean) / error)), alpha
    )


def _wilson_bound(x: float, u: float) -> float:
    """Allows for rare tasks that one arm breaks outright. It never moves a bound across zero."""
    square = u * x * (1 - x) + u**2 / 4
    return (x + u / 2 + math.sqrt(square)) / (1 + u) if square >= 0 else -1.0


def on_this_suite(
    baseline: ArrayLike, candidate: ArrayLike, trials: int, alpha: float = ALPHA
) -> Difference:
    """From shares of passes, for exactly these tasks. It must not justify a swap."""
    a, b = floats(baseline), floats(candidate)
    n, mean = len(a), float(np.mean(b - a))
    within = float(np.sum(a * (1 - a) + b * (1 - b))) / ((trials - 1) * n**2)
    error, df = math.sqrt(within + 1 / (n * trials) ** 2), n * (trials - 1)
    reach, p_value = (
        t_upper(df, alpha / 2) * error,
        float(2 * special.stdtr(df, -abs(mean) / error)),
    )
    return Difference(mean, max(-1.0, mean - reach), min(1.0, mean + reach), p_value, alpha)
