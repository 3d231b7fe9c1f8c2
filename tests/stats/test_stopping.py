"""When a run may stop early."""

import numpy as np
from support.estimates import near

from fairtrial.stats import stopping
from fairtrial.stats.core import Weighting


def test_a_hopeless_run_stops():
    a, b = np.array([(2, 2)] * 14 + [(0, 0)] * 10 + [(1, 2)] * 3 + [(2, 1)] * 3, float).T
    forecast = stopping.forecast(a, b, 2, 5, Weighting(30))
    assert tuple(forecast) == near(0.1, 0.08762, 0.03651, 0.01642)
    assert stopping.interim_advice(a, b, 2, 5, Weighting(30)).outcome == "futile"


def test_analyses_come_after_rounds_and_within_a_large_first_round():
    assert stopping.interim_points(30, 3) == [30, 60]
    assert stopping.interim_points(60, 2) == [30, 60]
    assert stopping.interim_points(100, 2) == [25, 50, 100]
