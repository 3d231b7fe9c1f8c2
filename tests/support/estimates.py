"""Data for the tests of statistics, whose reference values were worked out apart from the code."""

import numpy as np
import pytest
from hypothesis import strategies as st

from fairtrial.stats.core import Weighting

A = np.array([5, 5, 4, 0, 0, 3, 5, 1, 0, 2])
B = np.array([5, 5, 5, 2, 0, 5, 4, 4, 1, 5])
PLAIN = Weighting(10)
WEIGHTED = Weighting(10, weights=[3, 3, 3, 3, 1, 1, 1, 1, 1, 1])
CLUSTERED = Weighting(10, clusters=np.arange(10) // 2)
task_rows = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 4), st.integers(0, 9)),
    min_size=2,
    max_size=50,
)


def near(*values):
    return pytest.approx(values, abs=1e-4)


def parts(estimate):
    """Return an estimate's value and bounds."""
    return estimate.value, estimate.low, estimate.high


def columns(rows, clustered):
    a, b, weights, clusters = np.array(rows).T
    return a, b, Weighting(len(rows), weights, clusters if clustered else None)
