"""A quantile of trials' values, by inverting the interval for a rate (Woodruff, 1952)."""

import bisect

import numpy as np

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, Ints, Weighting, floats
from fairtrial.stats.rate import rate


def quantile(
    values: Floats, tasks: Ints, share: float, design: Weighting, alpha: float = ALPHA
) -> Estimate:
    """`tasks` gives each value's place in the design. Too few tasks leave the top unbounded."""
    trials, steps = floats(np.bincount(tasks)), np.unique(values)

    def first(end: str) -> float | None:
        def reaches(step: float) -> bool:
            below = rate(np.bincount(tasks, values <= step), trials, design, alpha)
            return bool(getattr(below, end) >= share - 1e-12)

        place = bisect.bisect_left(steps, True, key=reaches)
        return float(steps[place]) if place < len(steps) else None

    return Estimate(first("value"), first("high"), first("low"), 1 - alpha)
