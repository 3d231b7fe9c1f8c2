"""Resolve rates: Clopper-Pearson on an effective sample size (after Korn and Graubard, 1998)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, Weighting, floats, t_upper


def effective_size(
    shares: Floats, trials: Floats, design: Weighting, alpha: float = ALPHA
) -> float:
    found, q = design.moments(shares), design.q
    # The q terms stop a variance that is small by luck from inflating the size.
    size = (found.mean * (1 - found.mean) + q / 2) / (found.variance + q**2 / 2)
    size = min(max(size, design.effective_clusters), 1 / float(np.sum(design.weights**2 / trials)))
    if design.groups is None:
        return size
    return size * (t_upper(1 / q - 1, alpha / 2) / t_upper(design.df, alpha / 2)) ** 2


def rate(
    passes: ArrayLike, trials: ArrayLike, design: Weighting | None = None, alpha: float = ALPHA
) -> Estimate:
    counts = np.broadcast_to(floats(trials), floats(passes).shape)
    return share_rate(floats(passes) / counts, counts, design, alpha)


def share_rate(
    shares: Floats, trials: Floats, design: Weighting | None = None, alpha: float = ALPHA
) -> Estimate:
    design = design or Weighting(len(shares))
    # Weights that sum to one only roughly must not turn "all" into "nearly all".
    p = float(shares[0] if np.ptp(shares) == 0 else design.weights @ shares)
    return binomial(p, effective_size(shares, trials, design, alpha), alpha)


def binomial(p: float, size: float, alpha: float = ALPHA) -> Estimate:
    if not size > 1e-6:
        return Estimate(p, 0.0, 1.0, 1 - alpha)
    hits = p * size
    low = float(special.betaincinv(hits, size - hits + 1, alpha / 2)) if p > 0 else 0.0
    high = float(special.betaincinv(hits + 1, size - hits, 1 - alpha / 2)) if p < 1 else 1.0
    return Estimate(p, low, high, 1 - alpha)


def all_of(passes: ArrayLike, trials: ArrayLike, k: int) -> Floats:
    """For each task, the chance that k trials drawn from its own all pass: C(c, k) / C(n, k)."""
    chance = np.ones(floats(passes).shape)
    for drawn in range(k):
        chance *= np.maximum(floats(passes) - drawn, 0) / (floats(trials) - drawn)
    return chance


def any_of(passes: ArrayLike, trials: ArrayLike, k: int) -> Floats:
    return 1 - all_of(floats(trials) - floats(passes), trials, k)
