"""A quantile of trials' values, by inverting the interval for a rate (Woodruff, 1952)."""

import bisect

import numpy as np

from fairtrial.records.estimate import Estimate
from fairtrial.stats.core import ALPHA, Floats, Ints, Weighting, floats
from fairtrial.stats.rate import rate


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
