"""Simulated agents with known true rates, for measuring how often the statistics are wrong."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
from scipy import special

from fairtrial.stats.core import Floats, Ints, Weighting, family_shares

TWIN, DISTINCT, SKEWED = "twin", "distinct", "skewed"
_STEPS = 20_000


@functools.cache
def _quantiles(mean: float, icc: float) -> Floats:
    size = 1 / icc - 1
    found = special.betaincinv(mean * size, (1 - mean) * size, (np.arange(_STEPS) + 0.5) / _STEPS)
    return np.asarray(found)


@dataclass(frozen=True)
class World:
    """Tasks' pass rates are Beta, and the two agents' are joined by a Gaussian copula.

    In a skewed world, the candidate loses a tenth of the tasks outright and gains on the rest.
    `weights` is plain, mild (two to one) or heavy (a tenth of the tasks hold half the weight).
    `families` gives the sizes of the families of related tasks, repeated until every task has one.
    Within a family, how hard the tasks are and which agent they suit correlate by `kinship`.
    """

    tasks: int
    trials: int
    kind: str = DISTINCT
    mean: float = 0.55
    icc: float = 0.7
    gap: float = 0.0
    weights: str = "plain"
    families: tuple[int, ...] = (1,)
    kinship: float = 0.0

    @property
    def family_of_task(self) -> Ints:
        sizes = np.resize(self.families, self.tasks)
        return np.repeat(np.arange(self.tasks), sizes)[: self.tasks]

    @property
    def design(self) -> Weighting:
        weights = np.ones(self.tasks)
        if self.weights == "mild":
            weights[: self.tasks // 2] = 2
        elif self.weights == "heavy":
            weights[: self.tasks // 10] = 9
        if self.kinship:
            families = self.family_of_task
            return Weighting(
                self.tasks, weights * family_shares(self.tasks, families), None, families
            )
        return Weighting(self.tasks, weights)

    def _related(self, normal: Floats, draw: np.random.Generator) -> Floats:
        if not self.kinship:
            return normal
        shared = draw.standard_normal(normal.shape)[..., self.family_of_task]
        return np.sqrt(self.kinship) * shared + np.sqrt(1 - self.kinship) * normal

    def chances(self, runs: int, draw: np.random.Generator, candidates: int = 1) -> list[Floats]:
        """The baseline's chance on each task of each run, and then each candidate's."""
        first, *noises = self._related(
            draw.standard_normal((candidates + 1, runs, self.tasks)), draw
        )
        baseline = self._rates(first, self.mean)
        return [baseline, *(self._candidate(baseline, first, noise, draw) for noise in noises)]

    def _rates(self, normal: Floats, mean: float) -> Floats:
        places = np.minimum(special.ndtr(normal) * _STEPS, _STEPS - 1).astype(int)
        return _quantiles(mean, self.icc)[places]

    def _candidate(
        self, a: Floats, first: Floats, noise: Floats, draw: np.random.Generator
    ) -> Floats:
        if self.kind == SKEWED:
            gain = ((self.mean + self.gap) / 0.9 - self.mean) / (1 - self.mean)
            b = a + gain * (1 - a) if gain > 0 else a * (self.mean + self.gap) / 0.9 / self.mean
            luck = special.ndtr(noise) if self.kinship else draw.random(a.shape)
            return b * (luck > 0.1)
        link = 1.0 if self.kind == TWIN else 0.8
        return self._rates(link * first + np.sqrt(1 - link**2) * noise, self.mean + self.gap)
