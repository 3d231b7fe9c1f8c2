"""The weighted, clustered mean behind every interval. The task is the unit of evidence."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

ALPHA = 0.05
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def floats(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float64)


def z_upper(tail: float) -> float:
    return float(-special.ndtri(tail))


@functools.lru_cache(maxsize=4096)
def t_upper(df: float, tail: float) -> float:
    return float(-special.stdtrit(df, tail))


class Weighting:
    """How n tasks are weighted and clustered. A single cluster is the same as none."""

    def __init__(
        self, n: int, weights: ArrayLike | None = None, clusters: ArrayLike | None = None
    ) -> None:
        given = np.ones(n) if weights is None else floats(weights)
        self.n, self.weights = n, given / given.sum()
        self.groups: Ints | None = None
        if clusters is not None:
            names, groups = np.unique(np.asarray(clusters), return_inverse=True)
            self.groups = groups if len(names) > 1 else None
        self.shares = self.by_cluster(self.weights)
        self.q = float(self.weights @ self.weights)
        self.effective_clusters = 1 / float(self.shares @ self.shares)
        self.df = round(self.effective_clusters - 1, 9)

    @property
    def gives_verdict(self) -> bool:
        return self.df >= 1

    def by_cluster(self, values: Floats) -> Floats:
        return values if self.groups is None else floats(np.bincount(self.groups, values))

    def moments(self, values: Floats) -> Moments:
        mean = float(self.weights @ values)
        if self.df <= 0:
            return Moments(mean, 0.0)
        residuals = self.by_cluster(self.weights * (values - mean))
        return Moments(mean, float(np.sum(residuals**2 / (1 - self.shares))))


@dataclass(frozen=True)
class Moments:
    """A mean, and the variance of that mean."""

    mean: float
    variance: float
