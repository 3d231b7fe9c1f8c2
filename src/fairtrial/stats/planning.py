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

    def task_variance(self, trials: int) -> float:
        """Return the variance of one task's measured gap."""
        return self.between + self.within / trials


ALIKE = Noise(0.01, 0.14)  # Typical of agents that find the same tasks hard.
UNLIKE = Noise(0.09, 0.14)  # Typical of agents with different strengths.


def measured_noise(baseline: Floats, candidate: Floats, trials: Floats) -> Noise:
    """Estimate the noise from a pilot's shares of passes, with two or more trials of each task."""
    within = (baseline * (1 - baseline) + candidate * (1 - candidate)) * trials / (trials - 1)
    between = float(np.var(candidate - baseline, ddof=1) - np.mean(within / trials))
    return Noise(max(0.0, between), float(np.mean(within)))


def detectable_gap(tasks: float, variance: float) -> float:
    """Return the smallest true gap that gives a verdict with the chance `POWER`."""
    if tasks < 2:
        return math.inf
    half_width = t_upper(tasks - 1, ALPHA / 2) * math.sqrt(variance / tasks + 1 / tasks**2)
    return half_width + z_upper(1 - POWER) * math.sqrt(variance / tasks)


def tasks_needed(gap: float, variance: float) -> int:
    """Return the fewest tasks that detect a gap."""
    sizes = range(MAX_TASKS)
    return bisect.bisect_left(sizes, True, key=lambda size: detectable_gap(size, variance) <= gap)


def tasks_for_margin(margin: float, variance: float) -> int:
    """Return the tasks that equal arms need to show that one is not worse by a margin."""
    for_unseen_losses = math.ceil(z_upper(ALPHA / 2) ** 2 * (1 - margin) / margin)
    return max(tasks_needed(margin, variance), for_unseen_losses)
