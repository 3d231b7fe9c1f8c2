"""What it costs to take the arm that leads, when the gap is not established."""

import math
from typing import NamedTuple

from scipy import special

from fairtrial.stats.core import Floats, Weighting
from fairtrial.stats.difference import Difference


class Loss(NamedTuple):
    """The loss in pass rate against knowing the truth: expected, and at worst."""

    expected: float
    worst: float


def loss_of_taking_leader(gaps: Floats, design: Weighting, printed: Difference) -> Loss:
    """Return the losses, by the unit normal loss integral (Raiffa and Schlaifer, 1961)."""
    mean, variance = design.moments(gaps)
    error = math.sqrt(variance + design.q**2)
    z = abs(mean) / error
    density = math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    expected = error * (density - z * float(special.ndtr(-z)))
    if printed.value:
        worst = -printed.low if printed.value > 0 else printed.high
    else:
        worst = max(-printed.low, printed.high)
    return Loss(expected, worst)
