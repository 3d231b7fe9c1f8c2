"""The smallest gap that a design detects, and the tasks that a gap needs (after Miller, 2024)."""

import bisect
import math
from dataclasses import dataclass

import numpy as np

from fairtrial.stats.core import ALPHA, Floats, t_upper, z_upper

POWER = 0.8
MAX_TASKS = 10**7


@dataclass(frozen=True)
class Noise:
    """The variance of the true gap `between` tasks, and of both arms' trials `within` a task."""

    between: float
    within: float

    def of_a_task(self, trials: int) -> float:
        return self.between + self.within / trials


# Typical of agents that find the same tasks hard, and of agents with different strengths.
ALIKE, UNLIKE = Noise(0.01, 0.14), Noise(0.09, 0.14)


def measured_noise(a: Floats, b: Floats, trials: Floats) -> Noise:
    """From a pilot's shares of passes, with at least two trials of each task."""
    within = (a * (1 - a) + b * (1 - b)) * trials / (trials - 1)
    between = float(np.var(b - a, ddof=1) - np.mean(within / trials))
    return Noise(max(0.0, between), float(np.mean(within)))


def detectable_gap(tasks: float, variance: float) -> float:
    if tasks < 2:
        return math.inf
    reach = t_upper(tasks - 1, ALPHA / 2) * math.sqrt(variance / tasks + 1 / tasks**2)
    return reach + z_upper(1 - POWER) * math.sqrt(variance / tasks)


def tasks_needed(gap: float, variance: float) -> int:
    return bisect.bisect_left(
        range(MAX_TASKS), True, key=lambda n: detectable_gap(n, variance) <= gap
    )
