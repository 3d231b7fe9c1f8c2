"""Gaps between published totals."""

import numpy as np
import pytest
from scipy import stats

from fairtrial.stats.difference import total_interval, unpaired


@pytest.mark.parametrize("tasks", [20, 66, 133])
def test_equal_agents_are_seldom_told_apart(tasks):
    totals = [total_interval(passes / tasks, None, tasks) for passes in range(tasks + 1)]
    ahead = np.array([[unpaired(a, b).low > 0 for b in totals] for a in totals])
    chances = (stats.binom.pmf(range(tasks + 1), tasks, p) for p in np.arange(0.05, 1, 0.05))
    assert 0.02 < max(2 * chance @ ahead @ chance for chance in chances) <= 0.05
