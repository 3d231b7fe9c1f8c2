"""The weighted, clustered mean behind every interval. The task is the unit of evidence."""

import functools

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

ALPHA = 0.05
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def floats(values: ArrayLike) -> Floats:
    """Return the values as an array of floats."""
    return np.asarray(values, dtype=np.float64)


def z_upper(tail: float) -> float:
    """Return the value that a standard normal variable exceeds with the chance `tail`."""
    return float(-special.ndtri(tail))


@functools.lru_cache(maxsize=4096)
def t_upper(df: float, tail: float) -> float:
    """Return the value that Student's t exceeds with the chance `tail`."""
    return float(-special.stdtrit(df, tail))


def family_shares(tasks: int, families: Ints | None) -> Floats:
    """Return each task's share of its family, which is 1 for a task that stands alone."""
    return np.ones(tasks) if families is None else floats(1 / np.bincount(families)[families])


class Weighting:
    """How tasks are weighted and clustered. A single cluster is the same as none.

    The weights w sum to 1, and q = Σw² is one over the effective number of tasks (Kish, 1965).
    Tasks with the same number in `families` are one piece of evidence. q is then summed over the
    families, which are also the clusters unless others are given.
    """

    def __init__(
        self,
        tasks: int,
        weights: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        families: Ints | None = None,
    ) -> None:
        unscaled = family_shares(tasks, families) if weights is None else floats(weights)
        self.weights = unscaled / unscaled.sum()
        self.clusters: Ints | None = None
        if clusters is not None:
            names, groups = np.unique(np.asarray(clusters), return_inverse=True)
            self.clusters = groups if len(names) > 1 else None
        if self.clusters is None:
            self.clusters = families
        self.cluster_weights = self.sum_by_cluster(self.weights)
        units = self.weights if families is None else np.bincount(families, self.weights)
        self.q = float(units @ units)
        self.effective_clusters = 1 / float(self.cluster_weights @ self.cluster_weights)
        self.df = round(self.effective_clusters - 1, 9)

    @property
    def gives_verdict(self) -> bool:
        """Whether there are enough independent clusters to estimate a variance."""
        return self.df >= 1

    def sum_by_cluster(self, values: Floats) -> Floats:
        return values if self.clusters is None else floats(np.bincount(self.clusters, values))

    def moments(self, values: Floats) -> tuple[float, float]:
        """Return the weighted mean and its cluster-robust variance (Bell and McCaffrey, 2002)."""
        mean = float(self.weights @ values)
        if self.df <= 0:
            return mean, 0.0
        residuals = self.sum_by_cluster(self.weights * (values - mean))
        return mean, float(np.sum(residuals**2 / (1 - self.cluster_weights)))
