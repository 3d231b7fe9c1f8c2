"""Rank intervals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.estimates import columns, task_rows

from fairtrial.stats.core import Weighting
from fairtrial.stats.difference import all_pairs, paired_difference, rank_intervals


def test_arms_that_cannot_be_told_apart_share_their_ranks():
    arms = np.array([[5] * 20, [4, 3] * 10, [3, 4] * 10, [0, 1] * 10]) / 5
    ranks = rank_intervals(*all_pairs(arms, arms, Weighting(20)))
    assert ranks == [(1, 1), (2, 3), (2, 3), (4, 4)]


@given(task_rows, st.booleans())
def test_all_pairs_at_once_agree_with_one_pair(rows, clustered):
    a, b, design = columns(rows, clustered)
    gaps, p_values = all_pairs(a[None] / 5, b[None] / 5, design)
    result = paired_difference((b - a) / 5, design)
    p_value = 1 if result.p_value is None else result.p_value
    assert gaps[0, 0] == pytest.approx(result.value, abs=1e-4)
    assert p_values[0, 0] == pytest.approx(p_value, abs=1e-4)
