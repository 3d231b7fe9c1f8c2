"""One arm's estimates, with intervals: rates, quantiles, and cost or time for each solve."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, Weighting, floats, t_upper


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
