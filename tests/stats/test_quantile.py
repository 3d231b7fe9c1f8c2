"""Quantiles and their intervals."""

import numpy as np

from fairtrial.stats.core import Weighting
from fairtrial.stats.estimates import quantile


def test_a_quantile_has_no_top_until_there_are_enough_tasks():
    def tail(n):
        return quantile(np.arange(1.0, n + 1), np.arange(n), 0.9, Weighting(n))

    assert tail(20).value == 18
    assert tail(20).high is None
    assert tail(200).low < tail(200).value == 180 < tail(200).high < 200
