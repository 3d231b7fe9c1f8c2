"""One arm's estimates, with intervals: rates, quantiles, and cost or time for each solve."""

import bisect
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, Ints, Weighting, floats, t_upper


def effective_size(
    shares: Floats, trials: Floats, design: Weighting, alpha: float = ALPHA
) -> float:
    """Return how many independent trials the results are worth: (p(1 - p) + q/2) / (v + q²/2).

    The rate p has the variance v. The q terms stop a v that is small by chance from inflating it.
    """
    p, v = design.moments(shares)
    size = (p * (1 - p) + design.q / 2) / (v + design.q**2 / 2)
    effective_trials = 1 / float(np.sum(design.weights**2 / trials))
    size = min(max(size, design.effective_clusters), effective_trials)
    if design.clusters is None:
        return size
    return size * (t_upper(1 / design.q - 1, alpha / 2) / t_upper(design.df, alpha / 2)) ** 2


def rate(
    passes: ArrayLike, trials: ArrayLike, design: Weighting | None = None, alpha: float = ALPHA
) -> Estimate:
    """Return a rate with its interval, from each task's number of passes."""
    counts = np.broadcast_to(floats(trials), floats(passes).shape)
    return share_rate(floats(passes) / counts, counts, design, alpha)


def share_rate(
    shares: Floats, trials: Floats, design: Weighting | None = None, alpha: float = ALPHA
) -> Estimate:
    """Return a rate from each task's share of passes (after Korn and Graubard, 1998)."""
    design = design or Weighting(len(shares))
    # Weights that sum to one only roughly must not turn "all" into "nearly all".
    mean = float(shares[0] if np.ptp(shares) == 0 else design.weights @ shares)
    return clopper_pearson(mean, effective_size(shares, trials, design, alpha), alpha)


def clopper_pearson(share: float, size: float, alpha: float = ALPHA) -> Estimate:
    """Return the exact interval for a share of independent trials (Clopper and Pearson, 1934)."""
    if not size > 1e-6:
        return Estimate(share, 0.0, 1.0, 1 - alpha)
    hits = share * size
    low = float(special.betaincinv(hits, size - hits + 1, alpha / 2)) if share > 0 else 0.0
    high = float(special.betaincinv(hits + 1, size - hits, 1 - alpha / 2)) if share < 1 else 1.0
    return Estimate(share, low, high, 1 - alpha)


def chance_all_pass(passes: ArrayLike, trials: ArrayLike, k: int) -> Floats:
    """Return each task's pass^k: C(passes, k) / C(trials, k) (Yao et al., 2024)."""
    chance = np.ones(floats(passes).shape)
    for drawn in range(k):
        chance *= np.maximum(floats(passes) - drawn, 0) / (floats(trials) - drawn)
    return chance


def chance_any_passes(passes: ArrayLike, trials: ArrayLike, k: int) -> Floats:
    """Return each task's pass@k: 1 - C(failures, k) / C(trials, k) (Chen et al., 2021)."""
    return 1 - chance_all_pass(floats(trials) - floats(passes), trials, k)


def quantile(
    values: Floats, tasks: Ints, share: float, design: Weighting, alpha: float = ALPHA
) -> Estimate:
    """Return a quantile, given each value's task, by inverting a rate's interval (Woodruff, 1952).

    With too few tasks, it has no upper bound.
    """
    trials = floats(np.bincount(tasks))
    steps = np.unique(values)

    def first_step(bound: str) -> float | None:
        def reaches_share(step: float) -> bool:
            share_below = rate(np.bincount(tasks, values <= step), trials, design, alpha)
            return bool(getattr(share_below, bound) >= share - 1e-12)

        index = bisect.bisect_left(steps, True, key=reaches_share)
        return float(steps[index]) if index < len(steps) else None

    return Estimate(first_step("value"), first_step("high"), first_step("low"), 1 - alpha)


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
